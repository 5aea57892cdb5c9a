//! One run of a kernel: its grid and its arguments, held against what the kernel says it takes.

use kfd_sys::Plain;
use kfd_sys::aql::{FenceScope, Header, KernelDispatch, PacketType};

use crate::code::{Argument, ArgumentKind, Hidden};
use crate::error::ensure;
use crate::{Buffer, Error, Kernel, Result};

/// No GPU has larger work-groups.
const MOST_GROUP_SIZE: u32 = 1024;
/// HIP's default.
const STACK_BYTES: u32 = 1024;

/// A kernel with its grid and its arguments, for [`Batch::launch`](crate::Batch::launch), which
/// checks them. It can be launched any number of times.
///
/// Give the arguments in the order in which the source declares them.
///
/// ```
/// use std::time::Duration;
///
/// use kfd_thunk::{Launch, Memory};
///
/// # let gpu = kfd_sim::open("orion-o6")?.acquire(0)?;
/// // kernel void reverse_dynamic(global uint *data, local uint *lds)
/// let module = gpu.load(include_bytes!("../tests/kernels/lds.co"))?;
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
#[must_use = "a launch does nothing until a batch takes it"]
pub struct Launch {
    pub(crate) kernel: Kernel,
    pub(crate) buffers: Vec<Buffer>,
    dimensions: usize,
    grid: [u32; 3],
    group: [u32; 3],
    arguments: Vec<Given>,
    dynamic_lds: u32,
    stack: u32,
    null_services: bool,
}

#[derive(Clone, Debug)]
enum Given {
    Value(Vec<u8>),
    Pointer(u64),
    /// This many bytes of LDS.
    Local(u32),
}

impl Launch {
    /// A launch in one, two or three dimensions. Both sizes count work-items, not groups.
    pub fn new<const N: usize>(kernel: &Kernel, grid: [u32; N], group: [u32; N]) -> Self {
        const { assert!(1 <= N && N <= 3, "a grid has 1 to 3 dimensions") };
        let padded = |sizes: [u32; N]| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        Self {
            kernel: kernel.clone(),
            buffers: Vec::new(),
            dimensions: N,
            grid: padded(grid),
            group: padded(group),
            arguments: Vec::new(),
            dynamic_lds: 0,
            stack: STACK_BYTES,
            null_services: false,
        }
    }

    /// The next argument points to a buffer, which the work keeps alive.
    pub fn buffer(mut self, buffer: &Buffer) -> Self {
        self.buffers.push(buffer.clone());
        self.pointer(buffer.address())
    }

    /// The next argument is null, or points to memory that something else keeps alive.
    pub fn pointer(self, address: u64) -> Self {
        self.argument(Given::Pointer(address))
    }

    /// The next argument is a number or a struct.
    pub fn value(self, value: impl Plain) -> Self {
        self.bytes(value.as_bytes())
    }

    /// The next argument is a value with these bytes.
    pub fn bytes(self, bytes: &[u8]) -> Self {
        self.argument(Given::Value(bytes.to_vec()))
    }

    /// The next argument is an OpenCL `local` pointer, to this much LDS in each group.
    pub fn local(self, bytes: u32) -> Self {
        self.argument(Given::Local(bytes))
    }

    /// Gives each group this much LDS straight after the static, for HIP's `extern __shared__`.
    pub fn dynamic_lds(mut self, bytes: u32) -> Self {
        self.dynamic_lds = bytes;
        self
    }

    /// The scratch that each work-item gets on top of the fixed amount, if the kernel has a
    /// [dynamic stack](crate::code::KernelInfo::dynamic_stack). The default is 1024 bytes.
    pub fn stack(mut self, bytes: u32) -> Self {
        self.stack = bytes;
        self
    }

    /// Passes null for each [service](Hidden::Service) that the kernel asks for, instead of
    /// refusing it.
    ///
    /// A compiler asks for all that it cannot prove unused, as in unoptimised code. A kernel that
    /// does then call `printf` or `malloc`, or fails an `assert`, causes a memory fault.
    pub fn null_services(mut self) -> Self {
        self.null_services = true;
        self
    }

    fn argument(mut self, argument: Given) -> Self {
        self.arguments.push(argument);
        self
    }

    /// Checks everything, and returns the packet and the arguments whose address it still lacks.
    /// `queue` is the address of the queue's `amd_queue_t`.
    pub(crate) fn encode(&self, queue: u64) -> Result<(KernelDispatch, Vec<u8>)> {
        let info = self.kernel.info();
        self.check_grid()?;
        let mut arguments = vec![0; info.argument_bytes as usize];
        let lds = self.place_explicit(&mut arguments)?;
        self.place_hidden(&mut arguments, lds, queue)?;

        let stack = if info.dynamic_stack { self.stack } else { 0 };
        let (kind, scope) = (PacketType::KERNEL_DISPATCH, FenceScope::SYSTEM);
        let packet = KernelDispatch {
            header: Header::new(kind, true, scope, scope),
            setup: self.dimensions as u16,
            workgroup_size_x: self.group[0] as u16,
            workgroup_size_y: self.group[1] as u16,
            workgroup_size_z: self.group[2] as u16,
            grid_size_x: self.grid[0],
            grid_size_y: self.grid[1],
            grid_size_z: self.grid[2],
            private_segment_size: info.scratch_bytes.saturating_add(stack),
            group_segment_size: lds,
            kernel_object: self.kernel.address(),
            ..Default::default()
        };
        Ok((packet, arguments))
    }

    fn check_grid(&self) -> Result<()> {
        let info = self.kernel.info();
        let (grid, group) = (
            &self.grid[..self.dimensions],
            &self.group[..self.dimensions],
        );
        let (name, most) = (&info.name, info.max_group_size.min(MOST_GROUP_SIZE));
        ensure!(!grid.contains(&0), "a grid of {grid:?} is empty");
        ensure!(
            (1..=most).contains(&group.iter().copied().fold(1, u32::saturating_mul)),
            "{name} takes groups of 1 to {most} work-items, not of {group:?}"
        );
        if let Some(required) = info.required_group_size {
            ensure!(
                self.group == required,
                "{name} takes groups of {required:?}, not of {group:?}"
            );
        }
        ensure!(
            !info.uniform_groups
                || grid
                    .iter()
                    .zip(group)
                    .all(|(grid, group)| grid % group == 0),
            "{name} takes whole groups, and a grid of {grid:?} does not divide into {group:?}"
        );
        Ok(())
    }

    /// Returns how much LDS a group needs in all.
    fn place_explicit(&self, into: &mut [u8]) -> Result<u32> {
        let info = self.kernel.info();
        let declared =
            (info.arguments.iter()).filter(|a| !matches!(a.kind, ArgumentKind::Hidden(_)));
        let (name, count, given) = (&info.name, declared.clone().count(), self.arguments.len());
        let plural = if count == 1 { "" } else { "s" };
        ensure!(
            count == given,
            "{name} takes {count} argument{plural}, not {given}"
        );

        let mut lds = u64::from(info.lds_bytes) + u64::from(self.dynamic_lds);
        for (index, (argument, given)) in declared.zip(&self.arguments).enumerate() {
            match (&argument.kind, given) {
                (ArgumentKind::Value, Given::Value(value))
                    if value.len() == argument.bytes as usize =>
                {
                    place(into, argument, value);
                }
                (ArgumentKind::Pointer, Given::Pointer(address)) => {
                    place(into, argument, address.as_bytes());
                }
                (&ArgumentKind::Local { alignment }, &Given::Local(bytes)) => {
                    lds = lds.next_multiple_of(alignment.into());
                    place(into, argument, lds.as_bytes());
                    lds += u64::from(bytes);
                }
                _ => {
                    let (wanted, given) = (describe(argument), given.describe());
                    return Err(Error::Invalid(format!(
                        "argument {index} of {name} is {wanted}, not {given}"
                    )));
                }
            }
        }

        let node = self.kernel.module.0.gpu.node();
        let most = (node.properties.nonzero("lds_size_in_kb").unwrap_or(64)).saturating_mul(1024);
        ensure!(
            lds <= most.into(),
            "{name} would have {lds} bytes of LDS, and a group can have {most}"
        );
        Ok(lds as u32)
    }

    fn place_hidden(&self, into: &mut [u8], lds: u32, queue: u64) -> Result<()> {
        let (info, gpu) = (self.kernel.info(), &self.kernel.module.0.gpu);
        for argument in &info.arguments {
            let ArgumentKind::Hidden(hidden) = &argument.kind else {
                continue;
            };
            let value: u64 = match *hidden {
                Hidden::BlockCount(axis) => (self.grid[axis] / self.group[axis]).into(),
                Hidden::GroupSize(axis) => self.group[axis].into(),
                Hidden::Remainder(axis) => (self.grid[axis] % self.group[axis]).into(),
                Hidden::Dimensions => self.dimensions as u64,
                Hidden::DynamicLds => (lds - info.lds_bytes).into(),
                Hidden::PrivateBase => gpu.device().apertures.scratch_base >> 32,
                Hidden::SharedBase => gpu.device().apertures.lds_base >> 32,
                Hidden::Queue => queue,
                Hidden::Service(ref service) if !self.null_services => {
                    return Err(Error::Unsupported(format!(
                        "{} asks for {service}, and there is no printf, hostcall, heap, grid \
                         barrier or device enqueue here",
                        info.name
                    )));
                }
                Hidden::GlobalOffset(_) | Hidden::Unused | Hidden::Service(_) => 0,
            };
            place(into, argument, value.as_bytes());
        }
        Ok(())
    }
}

/// Writes as much of a little-endian value as its argument has room for.
fn place(into: &mut [u8], argument: &Argument, value: &[u8]) {
    let field = into.iter_mut().skip(argument.offset as usize);
    for (byte, &value) in field.take(argument.bytes as usize).zip(value) {
        *byte = value;
    }
}

fn describe(argument: &Argument) -> String {
    match &argument.kind {
        ArgumentKind::Pointer => "a pointer".to_owned(),
        ArgumentKind::Local { .. } => "a local pointer".to_owned(),
        ArgumentKind::Other(kind) => format!("of the kind {kind:?}"),
        _ => format!("a value of {} bytes", argument.bytes),
    }
}

impl Given {
    fn describe(&self) -> String {
        match self {
            Self::Pointer(_) => "a pointer".to_owned(),
            Self::Local(_) => "a local pointer".to_owned(),
            Self::Value(value) => format!("a value of {} bytes", value.len()),
        }
    }
}
