//! From addresses in loaded code to names.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use crate::code::{Function, KernelInfo};
use crate::driver::lock;

/// A place in running code, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// The kernel that was launched.
    pub kernel: Option<String>,
    /// The function that the instruction is in, which may be that kernel, and its offset there.
    pub function: Option<(String, u64)>,
    /// The instruction's address in its code object, as `llvm-objdump -d` and `addr2line` count.
    pub offset: Option<u64>,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kernel {
            Some(kernel) => write!(f, "kernel {kernel:?}")?,
            None => write!(f, "a kernel")?,
        }
        match (&self.function, self.offset) {
            (Some((name, offset)), _) if Some(name) == self.kernel.as_ref() => {
                write!(f, " at offset {offset:#x}")
            }
            (Some((name, offset)), _) => write!(f, " at offset {offset:#x} of {name:?}"),
            (None, Some(offset)) => write!(f, " at {offset:#x} in its code object"),
            (None, None) => Ok(()),
        }
    }
}

/// The names in a module. It holds nothing of the GPU's, so any thread can drop it at any time.
pub(crate) struct Symbols {
    pub addresses: Range<u64>,
    /// In order of name.
    pub kernels: Vec<KernelInfo>,
    pub functions: Vec<Function>,
}

/// Those of every module on a GPU.
#[derive(Default)]
pub(crate) struct Directory(Mutex<Vec<Weak<Symbols>>>);

impl Directory {
    pub(crate) fn add(&self, symbols: &Arc<Symbols>) {
        let mut all = lock(&self.0);
        all.retain(|symbols| symbols.strong_count() > 0);
        all.push(Arc::downgrade(symbols));
    }

    /// The module that holds an address, and the offset in it.
    fn find(&self, address: u64) -> Option<(Arc<Symbols>, u64)> {
        let symbols = (lock(&self.0).iter().filter_map(Weak::upgrade))
            .find(|symbols| symbols.addresses.contains(&address))?;
        let offset = address - symbols.addresses.start;
        Some((symbols, offset))
    }

    /// The kernel that a dispatch packet names.
    pub(crate) fn kernel(&self, descriptor: u64) -> Option<KernelInfo> {
        let (symbols, offset) = self.find(descriptor)?;
        let mut kernels = symbols.kernels.iter();
        kernels.find(|k| k.descriptor_offset == offset).cloned()
    }

    /// Names an instruction. `launched` is believed only if that is in no kernel's own code.
    pub(crate) fn site(&self, address: Option<u64>, launched: Option<&KernelInfo>) -> Site {
        let mut site = Site {
            kernel: launched.map(|kernel| kernel.name.clone()),
            ..Site::default()
        };
        let Some((symbols, offset)) = address.and_then(|address| self.find(address)) else {
            return site;
        };
        site.offset = Some(offset);
        let within = |kernel: &KernelInfo| offset.wrapping_sub(kernel.entry_offset());
        if let Some(kernel) = symbols.kernels.iter().find(|k| within(k) < k.code_bytes) {
            site.kernel = Some(kernel.name.clone());
            site.function = Some((kernel.name.clone(), within(kernel)));
        } else if let Some(found) = (symbols.functions.iter()).find(|f| f.offsets.contains(&offset))
        {
            site.function = Some((found.name.clone(), offset - found.offsets.start));
        }
        site
    }
}
