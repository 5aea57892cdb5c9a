//! One run of a kernel: its grid and its arguments, held against what the kernel says it takes.

mod arguments;
mod encode;
mod recycled;
mod signature;

use kfd_sys::Plain;

use crate::{Array, Buffer, Kernel};
use arguments::Arguments;
pub(crate) use encode::Surroundings;
use recycled::Recycled;
pub(crate) use signature::Signature;

/// HIP's default.
const STACK_BYTES: u32 = 1024;

/// A kernel with its grid and its arguments, for [`Stream::launch`](crate::Stream::launch) or
/// [`Batch::launch`](crate::Batch::launch), which check them. It can be launched any number of times.
///
/// Give the arguments in the order in which the source declares them. A thread reuses the memory of the
/// launches that it has dropped.
///
/// ```
/// use std::time::Duration;
///
/// use kfd_thunk::{Launch, Memory};
///
/// # let gpu = kfd_sim::open("orion-o6")?.acquire(0)?;
/// // kernel void reverse_dynamic(global uint *data, local uint *lds)
/// let module = gpu.load(include_bytes!("../../tests/kernels/lds.co"))?;
/// let (kernel, data) = (module.kernel("reverse_dynamic")?, gpu.alloc(Memory::GTT, 24)?);
/// data.write(0, &[1u32, 2, 3, 4, 5, 6])?;
///
/// let launch = Launch::new(&kernel, [6], [3]).buffer(&data).local(12);
/// let queue = gpu.queue()?;
/// // SAFETY: each work-item touches one word of `data`, and one of LDS.
/// let done = unsafe { queue.batch().launch(&launch) }?.submit()?;
/// done.wait(Duration::from_secs(10))?;
///
/// let mut reversed = [0u32; 6];
/// data.read(0, &mut reversed)?;
/// assert_eq!(reversed, [3, 2, 1, 6, 5, 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a launch does nothing until a stream or a batch takes it"]
pub struct Launch {
    pub(crate) kernel: Kernel,
    parts: Recycled,
}

#[derive(Debug, Default)]
struct Parts {
    dimensions: usize,
    grid: [u32; 3],
    group: [u32; 3],
    arguments: Arguments,
    dynamic_lds: u32,
    stack: u32,
    null_services: bool,
}

impl Launch {
    /// A launch in one, two or three dimensions. Both sizes count work-items, not groups.
    #[inline]
    pub fn new<const N: usize>(kernel: &Kernel, grid: [u32; N], group: [u32; N]) -> Self {
        const { assert!(1 <= N && N <= 3, "a grid has 1 to 3 dimensions") };
        let padded = |sizes: [u32; N]| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        let (grid, group, signature) = (padded(grid), padded(group), kernel.signature());
        let mut parts = Recycled::take();
        (parts.dimensions, parts.grid, parts.group) = (N, grid, group);
        (parts.dynamic_lds, parts.stack, parts.null_services) = (0, STACK_BYTES, false);
        parts.arguments.bytes.resize(signature.bytes, 0);
        signature.place_grid(&mut parts.arguments.bytes, N, grid, group);
        let kernel = kernel.clone();
        Self { kernel, parts }
    }

    /// The next argument points to a buffer, which the work keeps alive.
    #[inline]
    pub fn buffer(self, buffer: &Buffer) -> Self {
        self.keep(buffer).pointer(buffer.address())
    }

    /// The next argument points to an array, which the work keeps alive. If the kernel says
    /// [what it points to](crate::code::Argument::pointee), the elements must have that size.
    #[inline(always)]
    pub fn array<T: Plain>(mut self, array: &Array<T>) -> Self {
        (self.parts.arguments).array(&self.kernel, array.buffer(), size_of::<T>(), 0);
        self
    }

    /// The same, and the array must have an element for every work-item in the grid.
    #[inline]
    pub fn elementwise<T: Plain>(mut self, array: &Array<T>) -> Self {
        let items = self.parts.grid.map(u128::from).iter().product();
        (self.parts.arguments).array(&self.kernel, array.buffer(), size_of::<T>(), items);
        self
    }

    /// The next argument is null, or points to memory that something else keeps alive.
    #[inline]
    pub fn pointer(mut self, address: u64) -> Self {
        self.parts.arguments.pointer(&self.kernel, address);
        self
    }

    /// The next argument is a number or a struct.
    #[inline]
    pub fn value(self, value: impl Plain) -> Self {
        self.bytes(value.as_bytes())
    }

    /// The next argument is a value with these bytes.
    #[inline]
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.parts.arguments.value(&self.kernel, bytes);
        self
    }

    /// The next argument is an OpenCL `local` pointer, to this much LDS in each group.
    pub fn local(mut self, bytes: u32) -> Self {
        self.parts.arguments.local(&self.kernel, bytes);
        self
    }

    /// Keeps a buffer alive and mapped that is no argument, such as one that a stored pointer names.
    #[inline]
    pub fn keep(mut self, buffer: &Buffer) -> Self {
        self.parts.arguments.buffers.push(buffer.clone());
        self
    }

    /// Gives each group this much LDS straight after the static, for HIP's `extern __shared__`.
    pub fn dynamic_lds(mut self, bytes: u32) -> Self {
        self.parts.dynamic_lds = bytes;
        self
    }

    /// The scratch that each work-item gets on top of the fixed amount, if the kernel has a
    /// [dynamic stack](crate::code::KernelInfo::dynamic_stack). The default is 1024 bytes.
    pub fn stack(mut self, bytes: u32) -> Self {
        self.parts.stack = bytes;
        self
    }

    /// Passes null for each [service](crate::code::Hidden::Service) that the kernel declares, even
    /// one that this crate does not know and would refuse. A kernel that then uses one causes a
    /// memory fault.
    pub fn null_services(mut self) -> Self {
        self.parts.null_services = true;
        self
    }

    /// The buffers that it keeps.
    #[inline]
    pub(crate) fn buffers(&self) -> &[Buffer] {
        &self.parts.arguments.buffers
    }
}

impl From<&Self> for Launch {
    fn from(launch: &Self) -> Self {
        launch.clone()
    }
}
