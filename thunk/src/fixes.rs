//! The driver's fixes, and the kernels that have each.
//!
//! The versions are those of the trees and changelogs that were read.
//!
//! ```
//! use kfd_thunk::{KernelVersion, fixes};
//!
//! assert_eq!(fixes::TRAP_AREA.to_string(), "Linux 6.12.81, 6.18.22, 6.19.12, 7.0 or later");
//! assert!(fixes::TRAP_AREA.is_in(KernelVersion(6, 18, 22)));
//! assert!(!fixes::TRAP_AREA.is_in(KernelVersion(6, 19, 0)));
//! ```

use crate::{KernelChange, KernelVersion as V};

/// The trap handler's area is large enough for pages above 4 KiB.
pub const TRAP_AREA: KernelChange =
    KernelChange::new((7, 0), &[V(6, 12, 81), V(6, 18, 22), V(6, 19, 12)]);

/// SVM counts in the GPU's pages, not in the CPU's.
pub const SVM_IN_GPU_PAGES: KernelChange = KernelChange::new((7, 0), &[]);

/// A ring below 1024 bytes is taken to be 1024 bytes.
pub const SMALL_RING_RAISED: KernelChange =
    KernelChange::new((6, 16), &[V(6, 1, 135), V(6, 12, 24)]);

/// The doubly mapped AQL ring of gfx7 and gfx8 counts as half its size.
pub const LEGACY_RING_HALVED: KernelChange = KernelChange::new((6, 16), &[V(6, 12, 19)]);

/// A ring's size is rounded up to a CPU page.
pub const RING_ROUNDED_UP: KernelChange = KernelChange::new((7, 0), &[]);

/// The EOP buffer may be larger than the node's size.
pub const EOP_BUFFER: KernelChange =
    KernelChange::new((7, 0), &[V(6, 12, 75), V(6, 18, 16), V(6, 19, 6)]);

/// The context-save area may be larger than the node's size.
pub const LARGER_SAVE_AREA: KernelChange = KernelChange::new((6, 18), &[V(6, 12, 59), V(6, 17, 9)]);

/// The control stack is rounded up to 4096 bytes, not to a CPU page.
pub const STACK_IN_GPU_PAGES: KernelChange =
    KernelChange::new((7, 0), &[V(6, 18, 24), V(6, 19, 14)]);

/// sysfs has `cwsr_size` and `ctl_stack_size`.
pub const SIZES_IN_SYSFS: KernelChange = KernelChange::new((6, 19), &[V(6, 12, 64), V(6, 18, 4)]);

/// gfx1151 is known to have the large register file.
pub const GFX1151_REGISTERS: KernelChange =
    KernelChange::new((6, 19), &[V(6, 12, 64), V(6, 18, 4)]);

/// The trap handler's area became two CPU pages. This is the fault that [`TRAP_AREA`] mends.
pub const TRAP_AREA_OVERRUN: KernelChange = KernelChange::new((6, 9), &[]);

/// A queue's buffers are checked when it is created, and stay mapped while it exists.
pub const BUFFERS_CHECKED: KernelChange = KernelChange::new((6, 12), &[]);

/// Only the low byte of `queue_percentage` is the percentage.
pub const PERCENTAGE_IN_LOW_BYTE: KernelChange = KernelChange::new((6, 12), &[]);

/// An SDMA queue can be asked for on a given engine.
pub const SDMA_BY_ENGINE: KernelChange = KernelChange::new((6, 12), &[]);

/// A queue can have a metadata ring.
pub const METADATA_RING: KernelChange = KernelChange::new((7, 0), &[]);
