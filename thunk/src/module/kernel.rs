//! A kernel of a loaded module.

use std::fmt;
use std::sync::Arc;

use crate::Module;
use crate::code::KernelInfo;
use crate::launch::Signature;

/// A kernel of a [`Module`], for a [`Launch`](crate::Launch). Clones share it, and cost less than
/// looking it up again.
#[derive(Clone)]
pub struct Kernel(Arc<Prepared>);

/// What every launch needs, with nothing left to look up.
struct Prepared {
    module: Module,
    info: KernelInfo,
    signature: Signature,
    address: u64,
}

impl Kernel {
    pub(super) fn new(module: &Module, info: &KernelInfo) -> Self {
        Self(Arc::new(Prepared {
            module: module.clone(),
            info: info.clone(),
            signature: Signature::of(info),
            address: module.0.image.address() + info.descriptor_offset,
        }))
    }

    /// Its arguments, and what it needs.
    #[inline]
    pub fn info(&self) -> &KernelInfo {
        &self.0.info
    }

    /// The address of its descriptor: a dispatch packet's `kernel_object`.
    ///
    /// Whoever builds that packet also sees to [scratch](crate::Queue::reserve_scratch) and to
    /// [instruction caches](kfd_sys::aql::pm4_invalidate_code_caches), as a batch does for its own.
    #[inline]
    pub fn address(&self) -> u64 {
        self.0.address
    }

    #[inline]
    pub(crate) fn module(&self) -> &Module {
        &self.0.module
    }

    #[inline]
    pub(crate) fn signature(&self) -> &Signature {
        &self.0.signature
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({}, {:#x})", self.info().name, self.address())
    }
}
