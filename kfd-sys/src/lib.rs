//! The ABI of AMD's compute driver, and nothing else.
//!
//! | Module | Holds |
//! | --- | --- |
//! | [`kfd`] | Every ioctl of `/dev/kfd`, and the structures they point to |
//! | [`drm`] | The render-node calls that a compute client needs |
//! | [`sysfs`] | The flags and enumerations in the driver's topology files |
//! | [`aql`] | Compute packets, and the queue, signal and kernel structures that the GPU reads |
//! | [`sdma`] | Copy-engine packets |
//!
//! Each structure is [`Plain`] bytes, has a [`Layout`] that decodes it at run time, and prints on
//! one line. Flags and enumerations keep values that have no name here, since the driver may be
//! newer than this crate. Layouts are those of a 64-bit process, the only kind the driver admits.
//!
//! # Making a call
//!
//! ```no_run
//! use std::{fs::File, os::fd::AsRawFd};
//!
//! use kfd_sys::{Ioctl, kfd::GetVersion};
//!
//! let device = File::options().read(true).write(true).open("/dev/kfd")?;
//! let mut version = GetVersion::default();
//! // SAFETY: the argument is the request's own, and it holds no pointers.
//! unsafe { kfd_sys::ioctl(device.as_raw_fd(), GetVersion::REQUEST, (&raw mut version).cast()) }?;
//! println!("KFD {}.{}", version.major_version, version.minor_version);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Decoding someone else's
//!
//! ```
//! use kfd_sys::{Request, kfd};
//!
//! let call = kfd::call(Request(0x4008_4b15).number()).unwrap();
//! let argument = [4, 0, 0, 0, 0x39, 0x30, 0, 0];
//! assert_eq!(call.name, "ACQUIRE_VM");
//! assert_eq!(
//!     call.layout.display(&argument).to_string(),
//!     "AcquireVm { drm_fd: 4, gpu_id: 12345 }"
//! );
//! ```
//!
//! # How it is checked
//!
//! Sizes and the absence of padding are asserted whenever the crate is compiled, which takes no C
//! compiler. `cargo test` also has a C compiler hold sizes, offsets, constants and request codes
//! against the kernel's and ROCr's headers, for x86-64 and aarch64, and prints a line starting with
//! `skipped:` for whatever the machine's headers or compilers cannot judge. To leave nothing out:
//!
//! ```sh
//! KFD_HEADERS=$(cross/headers) KFD_REQUIRE_ALL=1 cargo test -p kfd-sys
//! ```
//!
//! ROCr's two C++ headers, for SDMA packets and the kernel descriptor, hold only fixed-width
//! integers and are compiled for the host alone. None of these headers has [`sdma::Write`].

#[macro_use]
mod macros;

pub mod aql;
pub mod drm;
pub mod kfd;
pub mod sdma;
pub mod sysfs;

mod errno;
mod layout;
mod plain;
mod request;

#[cfg(test)]
mod headers;

pub use errno::Errno;
pub use layout::{Described, Field, Layout, Style};
pub use plain::Plain;
pub use request::{Call, Ioctl, Request, ioctl};
