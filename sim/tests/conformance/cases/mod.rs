//! The table.
//!
//! An entry is `[ROW] "name" (START) |c| calls => |s| answer;`, where the row and the start are
//! optional. `c` is the client, and `s` the [`Setting`].

/// A call's own results are dropped: only whether it failed, and how, is the answer.
macro_rules! cases {
    ($($([$row:literal])? $name:literal $(($start:ident))? |$c:ident| $run:expr => |$s:pat_param| $expected:expr;)*) => {
        pub(super) fn cases() -> Vec<Case> {
            vec![$(Case {
                row: None$(.or(Some($row)))?,
                name: $name,
                start: None$(.or(Some(Start::$start)))?.unwrap_or(Start::Acquired),
                run: |$c| $run.map(drop),
                expected: |$s| $expected.into(),
            }),*]
        }
    };
}

mod bring_up;
mod create_queue;
mod events;
mod memory;
mod queues;
mod sharing;

use kfd_sys::kfd::*;
use kfd_sys::{Errno, Ioctl, Plain, Request};

use crate::common::{Buffer, GTT, Outcome, SVM_BLOCK, USERPTR, VRAM, address_of, entry};
use crate::harness::Answer::{self, Accepted, Failed, Refused};
use crate::harness::{Case, Start, Subject};
use crate::setting::Setting;

const EINVAL: Errno = Errno::EINVAL;
const EFAULT: Errno = Errno::EFAULT;
const ENOMEM: Errno = Errno::ENOMEM;

/// No GPU has this id, which is wider than the driver's hash.
const NO_GPU: u32 = 0x1_2345;
/// In user space, and never mapped.
const NOWHERE: u64 = 8;
/// Beyond user space.
const KERNEL: u64 = 0xffff_8000_0000_0000;

pub(crate) fn all() -> Vec<Case> {
    // Queues come last, since they end by making MES hang.
    let parts = [
        bring_up::cases,
        memory::cases,
        sharing::cases,
        events::cases,
        queues::cases,
        create_queue::cases,
    ];
    parts.iter().flat_map(|part| part()).collect()
}

/// An answer that changed with some kernel: see [`Setting::since`].
fn from(s: &Setting, releases: &str, newer: Answer, older: Answer) -> Answer {
    if s.since(releases) { newer } else { older }
}

/// What a call gives that this kernel does not have.
fn unknown_call(s: &Setting) -> Answer {
    from(
        s,
        "6.1.159, 6.12.58, 6.17.8, 6.18",
        Failed(Errno::ENOTTY),
        Failed(EINVAL),
    )
}

impl Subject<'_> {
    /// A request for an AQL queue that every kernel accepts, with new buffers.
    fn good(&mut self) -> CreateQueue {
        let area = self.setting.save_area();
        let (pointers, total) = (self.pages(1), self.total(area.cwsr));
        CreateQueue {
            ring_base_address: self.mapped(0x1_0000, GTT | AllocFlags::EXECUTABLE).address,
            ring_size: 0x1_0000,
            write_pointer_address: pointers + 56,
            read_pointer_address: pointers + 128,
            eop_buffer_address: self.mapped(0x1000, VRAM).address,
            eop_buffer_size: 0x1000,
            ctx_save_restore_address: self.mapped(total, VRAM).address,
            ctx_save_restore_size: area.cwsr,
            ctl_stack_size: area.stack,
            gpu_id: self.gpu_id,
            queue_type: QueueType::COMPUTE_AQL,
            queue_percentage: 100,
            queue_priority: 7,
            ..CreateQueue::default()
        }
    }

    /// Makes that request, with a change.
    fn queue(&mut self, change: impl FnOnce(&mut Self, &mut CreateQueue)) -> Outcome<CreateQueue> {
        let mut args = self.good();
        change(self, &mut args);
        self.create(args)
    }

    fn good_queue(&mut self) -> CreateQueue {
        self.queue(|_, _| ()).unwrap()
    }

    /// The size of the buffer for a save area that is declared as `cwsr`.
    fn total(&self, cwsr: u32) -> u64 {
        u64::from(cwsr + self.setting.save_area().debugger).next_multiple_of(self.page)
    }

    /// The address of so many CPU pages of GTT that the GPU has mapped.
    fn pages(&mut self, count: u64) -> u64 {
        let bytes = count * self.page;
        self.mapped(bytes, GTT).address
    }

    /// One page that is allocated, and not mapped.
    fn one(&mut self, flags: AllocFlags) -> Buffer {
        let page = self.page;
        self.alloc(page, flags).unwrap()
    }

    fn one_mapped(&mut self, flags: AllocFlags) -> Buffer {
        let buffer = self.one(flags);
        self.map(buffer).unwrap()
    }

    /// A handle of this GPU's that stands for nothing.
    fn no_handle(&self) -> u64 {
        u64::from(self.gpu_id) << 32 | 9999
    }

    fn doorbell_slice(&self) -> u64 {
        self.page.max(8192)
    }
}
