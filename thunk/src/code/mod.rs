//! Reading the GPU code that clang and hipcc write. Nothing here needs a GPU.
//!
//! A [`CodeObject`] is an ELF shared object for one [`Target`], and a [`Bundle`] holds several.
//! Both borrow their bytes. No input makes them panic, and what they allocate is in proportion to
//! its real length, whatever sizes it declares.
//!
//! ```
//! use kfd_thunk::code::CodeObject;
//!
//! let bundle = include_bytes!("../../examples/kernels/vector_add.hsaco");
//! let object = CodeObject::select(bundle, &"gfx90a:sramecc+:xnack-".parse()?)?;
//! assert_eq!(object.target().to_string(), "gfx90a");
//!
//! let kernel = &object.kernels()[0];
//! assert_eq!((&*kernel.name, kernel.wave_size), ("vector_add", 64));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bundle;
#[cfg(feature = "compressed")]
pub mod compressed;
mod elf;
mod image;
mod kernel;
mod metadata;
mod target;

pub use bundle::{Bundle, BundleEntry};
pub(crate) use elf::Function;
pub use elf::{CodeObject, Global};
pub use kernel::{Argument, ArgumentKind, Hidden, KernelInfo, Pointee};
pub use target::{ParseTargetError, Processor, Target};

type Result<T, E = CodeError> = std::result::Result<T, E>;

/// Why some GPU code cannot be read or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CodeError {
    /// The bytes are something else.
    #[error("this is neither an AMDGPU code object nor an offload bundle")]
    Foreign,
    /// They are cut short, or contradict themselves.
    #[error("the GPU code is damaged: {0}")]
    Damaged(String),
    /// They are in a form that this crate does not read.
    #[error("{0}")]
    Unsupported(String),
    /// None of the code runs on the GPU.
    #[error("the GPU is {gpu}, and the code is for {}", list(found))]
    #[non_exhaustive]
    WrongTarget {
        /// What the GPU is.
        gpu: Target,
        /// What there is code for.
        found: Vec<String>,
    },
    /// The code uses a symbol that it does not define.
    #[error("the GPU code uses {0:?}, which it does not define")]
    Undefined(String),
    /// It has no kernel of this name.
    #[error("the GPU code has no kernel named {0:?}")]
    NoSuchKernel(String),
    /// It exports no variable of this name.
    #[error("the GPU code exports no variable named {0:?}")]
    NoSuchGlobal(String),
}

fn list(targets: &[String]) -> String {
    match targets {
        [] => "no GPU".to_owned(),
        _ => targets.join(", "),
    }
}

/// A [`CodeError::Damaged`] with a formatted message.
macro_rules! damaged {
    ($($message:tt)+) => {
        $crate::code::CodeError::Damaged(format!($($message)+))
    };
}
use damaged;

/// Returns [`damaged!`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::code::damaged!($($message)+));
        }
    };
}
use require;

/// The part of `bytes` that a header names, if it is all there.
fn part(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    bytes.get(offset as usize..)?.get(..length as usize)
}
