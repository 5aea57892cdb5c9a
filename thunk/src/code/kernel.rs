//! What a code object says about each of its kernels.

use kfd_sys::aql::KernelDescriptor;

/// A kernel's arguments, and what it needs in order to run.
///
/// Where the metadata and the descriptor both give a figure, it is the descriptor's, since that
/// is the one which the GPU reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Its name, which for C++ is mangled.
    pub name: String,
    /// The explicit arguments in order, and then the hidden ones.
    pub arguments: Vec<Argument>,
    /// The size of them all.
    pub argument_bytes: u32,
    /// The alignment that they need: a power of two.
    pub argument_alignment: u32,
    /// Vector registers for each work-item.
    pub vgprs: u32,
    /// Accumulation registers for each work-item.
    pub agprs: u32,
    /// Scalar registers for each wave.
    pub sgprs: u32,
    /// How many vector registers the compiler had to spill.
    pub vgpr_spills: u32,
    /// How many scalar registers it had to spill.
    pub sgpr_spills: u32,
    /// Static LDS for each work-group.
    pub lds_bytes: u32,
    /// Scratch for each work-item.
    pub scratch_bytes: u32,
    /// Recursion, indirect calls or `alloca` may take more scratch than that.
    pub dynamic_stack: bool,
    /// Work-items in a wave: 32 or 64.
    pub wave_size: u32,
    /// The most work-items that a group may have.
    pub max_group_size: u32,
    /// The one shape that a group may have, if the source gave one.
    pub required_group_size: Option<[u32; 3]>,
    /// The code assumes that the grid is a whole number of groups.
    pub uniform_groups: bool,
    /// The length of its own instructions, without the functions that it calls.
    pub code_bytes: u64,
    /// Its descriptor.
    pub descriptor: KernelDescriptor,
    /// Where that is in the loaded image.
    pub descriptor_offset: u64,
}

impl KernelInfo {
    /// Where its first instruction is in the loaded image.
    pub fn entry_offset(&self) -> u64 {
        (self.descriptor_offset).wrapping_add_signed(self.descriptor.kernel_code_entry_byte_offset)
    }
}

/// One of a kernel's arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument {
    /// Where it goes among the arguments.
    pub offset: u32,
    /// Its size.
    pub bytes: u32,
    /// What it is.
    pub kind: ArgumentKind,
    /// What it points to, if the metadata names a built-in type. OpenCL C's does, and HIP's does not.
    pub pointee: Option<Pointee>,
}

/// A number or a vector of them, such as `float4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pointee {
    /// The size of one number.
    pub scalar_bytes: u8,
    /// The size of the whole.
    pub bytes: u8,
}

impl Pointee {
    pub(super) fn of(pointer_type: &str) -> Option<Self> {
        let name = pointer_type.strip_suffix('*')?;
        let (scalar, lanes) = name.split_at(name.trim_end_matches(char::is_numeric).len());
        let scalar_bytes = match scalar {
            "char" | "uchar" => 1,
            "short" | "ushort" | "half" => 2,
            "int" | "uint" | "float" => 4,
            "long" | "ulong" | "double" => 8,
            _ => return None,
        };
        let lanes = match lanes {
            "" => 1,
            "2" => 2,
            "3" | "4" => 4,
            "8" => 8,
            "16" => 16,
            _ => return None,
        };
        Some(Self {
            scalar_bytes,
            bytes: scalar_bytes * lanes,
        })
    }
}

/// What an [`Argument`] is: its `.value_kind`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArgumentKind {
    /// A number or a struct.
    Value,
    /// A pointer to global or constant memory.
    Pointer,
    /// An OpenCL `local` pointer: the offset of some LDS that the runtime sets aside.
    Local {
        /// What that offset must be a multiple of.
        alignment: u32,
    },
    /// The runtime supplies it.
    Hidden(Hidden),
    /// An image, a sampler, a pipe or a queue, by the metadata's name for it.
    Other(String),
}

/// An argument that the runtime supplies. A number is an axis: 0 for x, to 2 for z.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hidden {
    /// How many whole groups the grid has.
    BlockCount(usize),
    /// The size of a whole group.
    GroupSize(usize),
    /// The size of the last group, if that is not whole.
    Remainder(usize),
    /// OpenCL's offset to global ids.
    GlobalOffset(usize),
    /// How many dimensions the grid has.
    Dimensions,
    /// The LDS that a group has beyond the static.
    DynamicLds,
    /// The high half of the scratch aperture's base, on gfx8.
    PrivateBase,
    /// The high half of the LDS aperture's base, on gfx8.
    SharedBase,
    /// The address of the queue's `amd_queue_t`.
    Queue,
    /// A place that the kernel does not read.
    Unused,
    /// What a language's runtime provides for `printf`, `malloc`, grid-wide barriers or device
    /// enqueue, by the metadata's name for it. Kinds that are newer than this crate come here too.
    Service(String),
}

impl ArgumentKind {
    pub(super) fn named(name: &str, alignment: u32) -> Self {
        match name {
            "by_value" => Self::Value,
            "global_buffer" => Self::Pointer,
            "dynamic_shared_pointer" => Self::Local { alignment },
            _ => match name.strip_prefix("hidden_") {
                Some(hidden) => Self::Hidden(Hidden::named(hidden)),
                None => Self::Other(name.to_owned()),
            },
        }
    }
}

impl Hidden {
    fn named(name: &str) -> Self {
        let (stem, axis) = (["_x", "_y", "_z"].iter().enumerate())
            .find_map(|(axis, suffix)| Some((name.strip_suffix(suffix)?, Some(axis))))
            .unwrap_or((name, None));
        match (stem, axis) {
            ("block_count", Some(axis)) => Self::BlockCount(axis),
            ("group_size", Some(axis)) => Self::GroupSize(axis),
            ("remainder", Some(axis)) => Self::Remainder(axis),
            ("global_offset", Some(axis)) => Self::GlobalOffset(axis),
            ("grid_dims", None) => Self::Dimensions,
            ("dynamic_lds_size", None) => Self::DynamicLds,
            ("private_base", None) => Self::PrivateBase,
            ("shared_base", None) => Self::SharedBase,
            ("queue_ptr", None) => Self::Queue,
            ("none", None) => Self::Unused,
            _ => Self::Service(format!("hidden_{name}")),
        }
    }
}
