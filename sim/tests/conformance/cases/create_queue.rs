//! CREATE_QUEUE, row by row, with the good calls next to the bad.

use std::thread;
use std::time::Duration;

use kfd_sys::kfd::QueueType;
use kfd_thunk::rules::Rule::{self, *};

use super::*;
use crate::harness::in_child;

const SDMA: QueueType = QueueType::SDMA;
const BY_ENGINE: QueueType = QueueType::SDMA_BY_ENG_ID;
const ALWAYS: SvmFlags = SvmFlags::GPU_ALWAYS_MAPPED;
const UNKNOWN_TYPE: Answer = Refused(Errno(524), Rule::QueueType);

impl Subject<'_> {
    /// Makes the same request so many times. Only the last may fail.
    fn queues(
        &mut self,
        count: u32,
        change: impl FnOnce(&mut CreateQueue),
    ) -> Outcome<CreateQueue> {
        let mut args = self.good();
        change(&mut args);
        for _ in 1..count {
            self.create(args).unwrap();
        }
        self.create(args)
    }

    /// For a failure that needs the queues to reach the scheduler. The driver may evict a process
    /// for a moment, and then takes any queue without scheduling it. So success is tried again.
    fn scheduled_queues(&mut self, count: u32) -> Outcome {
        let args = self.good();
        for _ in 0..100 {
            let queues: Outcome<Vec<_>> = (0..count).map(|_| self.call(args)).collect();
            for CreateQueue { queue_id, .. } in queues? {
                self.call(DestroyQueue { queue_id, pad: 0 }).unwrap();
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn slots(&self) -> u32 {
        self.node().properties.get("num_cp_queues").unwrap() as u32
    }

    /// Declares a save area that is so much larger than the node's, with a buffer to match.
    fn cwsr(&mut self, excess: i32) -> Outcome<CreateQueue> {
        self.queue(|c, q| {
            q.ctx_save_restore_size = q.ctx_save_restore_size.strict_add_signed(excess);
            let total = c.total(q.ctx_save_restore_size);
            q.ctx_save_restore_address = c.mapped(total, VRAM).address;
        })
    }

    /// Puts the save area in anonymous memory, of which `share` makes SVM ranges.
    fn cwsr_in_svm(
        &mut self,
        share: impl FnOnce(&mut Self, u64, u64) -> Outcome,
    ) -> Outcome<CreateQueue> {
        self.queue(|c, q| {
            let bytes = c.total(q.ctx_save_restore_size).next_multiple_of(SVM_BLOCK);
            q.ctx_save_restore_address = c.anonymous(bytes);
            share(c, q.ctx_save_restore_address, bytes).unwrap();
        })
    }

    fn cwsr_buffer(&mut self, extra_pages: i64, flags: AllocFlags) -> Outcome<CreateQueue> {
        self.queue(|c, q| {
            let bytes = c
                .total(q.ctx_save_restore_size)
                .strict_add_signed(extra_pages * c.page as i64);
            q.ctx_save_restore_address = c.mapped(bytes, flags).address;
        })
    }

    /// Declares a ring of `size` in a buffer of `bytes`.
    fn ring(&mut self, size: u32, bytes: u64) -> Outcome<CreateQueue> {
        self.queue(|c, q| (q.ring_size, q.ring_base_address) = (size, c.mapped(bytes, GTT).address))
    }
}

/// A rule that came with 6.12, before which the driver did not look at a queue's buffers.
fn checked(s: &Setting, rule: Rule) -> Answer {
    from(s, "6.12", Refused(EINVAL, rule), Accepted)
}

fn larger_cwsr(s: &Setting) -> Answer {
    if s.since("6.12.59, 6.17.9, 6.18") && !s.strict_cwsr {
        Accepted
    } else {
        checked(s, CwsrSize)
    }
}

/// Each queue's descriptor takes a CPU page from a pool, which then runs dry before another limit.
fn few_descriptors(s: &Setting) -> bool {
    !s.since("7.0") && (s.page == 64 << 10 || s.page == 16 << 10 && s.max_queues < 127)
}

cases! {
    "an AQL queue" |c| c.queue(|_, _| ()) => |_| Accepted;
    "a PM4 queue" |c| c.queue(|_, q| q.queue_type = QueueType::COMPUTE) => |_| Accepted;
    "an SDMA queue needs no EOP buffer or save area" |c| c.queue(|_, q| {
        (q.queue_type, q.eop_buffer_size, q.ctx_save_restore_address, q.ctl_stack_size) = (SDMA, 1, 0, 1);
    }) => |_| Accepted;
    "the 88 bytes of an older thunk" |c| {
        let mut args = CreateQueue { metadata_ring_size: 3, ..c.good() };
        c.raw(CreateQueue::REQUEST.with_size(88), address_of(&mut args))
    } => |_| Accepted;
    "the longer argument of a newer one" |c| {
        let mut bytes = [c.good().as_bytes(), &[0xff; 64]].concat();
        c.raw(CreateQueue::REQUEST.with_size(160), address_of(&mut bytes[..])).map(|()| assert_eq!(bytes[96..], [0xff; 64]))
    } => |_| Accepted;

    [1] "from a forked child" |c| {
        let args = c.good();
        let errno = in_child(|| c.call(args).map_or_else(|errno| errno.0, |_| 0).to_string());
        match errno.parse().unwrap() {
            0 => Ok(()),
            errno => Err(Errno(errno)),
        }
    } => |_| Failed(Errno::EBADF);
    [1] "a bad argument pointer" |c| c.raw(CreateQueue::REQUEST, NOWHERE) => |_| Failed(EFAULT);
    [1] "an argument that runs off its page" |c| {
        let end = c.anonymous(1 << 16) + (1 << 16);
        c.raw(CreateQueue::REQUEST, end - 8)
    } => |_| Failed(EFAULT);

    [2] "percentage 0" |c| c.queue(|_, q| q.queue_percentage = 0) => |_| Accepted;
    [2] "percentage 101" |c| c.queue(|_, q| q.queue_percentage = 101)
        => |_| Refused(EINVAL, Percentage);
    [2] "bits above the percentage" |c| c.queue(|_, q| q.queue_percentage = 1 << 16 | 100)
        => |s| from(s, "6.12", Accepted, Refused(EINVAL, Percentage));
    [2] "the percentage comes before the ring"
        |c| c.queue(|_, q| (q.queue_percentage, q.ring_base_address) = (101, KERNEL))
        => |_| Refused(EINVAL, Percentage);
    [3] "priority 15" |c| c.queue(|_, q| q.queue_priority = 15) => |_| Accepted;
    [3] "priority 16" |c| c.queue(|_, q| q.queue_priority = 16) => |_| Refused(EINVAL, Priority);
    [4] "a ring in the kernel" |c| c.queue(|_, q| q.ring_base_address = KERNEL)
        => |_| Refused(EFAULT, UserAddress);
    [4] "a ring just above user space" |c| c.queue(|_, q| q.ring_base_address = 1 << 48)
        => |_| Refused(EFAULT, UserAddress);
    [4] "the ring's address comes before its size"
        |c| c.queue(|_, q| (q.ring_base_address, q.ring_size) = (KERNEL, 3))
        => |_| Refused(EFAULT, UserAddress);
    [5] "a ring of three pages" |c| c.ring(0x3_0000, 0x3_0000) => |_| Refused(EINVAL, RingSize);
    [5] "a ring of size 0" |c| c.ring(0, 4096) => |_| Accepted;
    [5] "a ring of 256 bytes is raised to 1024" |c| c.ring(256, 4096).map(|queue| {
        assert_eq!(queue.ring_size, if c.setting.since("6.1.135, 6.12.24, 6.16") { 1024 } else { 256 });
    }) => |_| Accepted;
    [6] "a metadata ring of 3 bytes" |c| c.queue(|_, q| q.metadata_ring_size = 3)
        => |s| from(s, "7.0", Refused(EINVAL, MetadataRingSize), Accepted);
    [7] "a read pointer in the kernel" |c| c.queue(|_, q| q.read_pointer_address = KERNEL)
        => |_| Refused(EFAULT, UserAddress);
    [7] "a write pointer in the kernel" |c| c.queue(|_, q| q.write_pointer_address = KERNEL)
        => |_| Refused(EFAULT, UserAddress);
    [8] "an EOP buffer in the kernel" |c| c.queue(|_, q| q.eop_buffer_address = KERNEL)
        => |_| Refused(EFAULT, UserAddress);
    [8] "a save area in the kernel, even for SDMA"
        |c| c.queue(|_, q| (q.queue_type, q.ctx_save_restore_address) = (SDMA, KERNEL))
        => |_| Refused(EFAULT, UserAddress);
    [9] "type 5" |c| c.queue(|_, q| q.queue_type = QueueType(5)) => |_| UNKNOWN_TYPE;
    [9] "the type comes before the GPU"
        |c| c.queue(|_, q| (q.queue_type, q.gpu_id) = (QueueType(!0), NO_GPU))
        => |_| UNKNOWN_TYPE;

    [10] "an unknown GPU" |c| c.queue(|_, q| q.gpu_id = NO_GPU) => |_| Refused(EINVAL, GpuId);
    [10] "an argument of zeros" |c| c.create(CreateQueue::default()) => |_| Refused(EINVAL, GpuId);
    [11] "before acquiring" (Opened)
        |c| c.create(CreateQueue { gpu_id: c.gpu_id, ..Default::default() })
        => |_| Refused(Errno::ESRCH, VmAcquired);
    [12] "the last SDMA engine"
        |c| c.queue(|_, q| (q.queue_type, q.sdma_engine_id) = (BY_ENGINE, 1))
        => |s| from(s, "6.12", Accepted, UNKNOWN_TYPE);
    [12] "one SDMA engine further"
        |c| c.queue(|_, q| (q.queue_type, q.sdma_engine_id) = (BY_ENGINE, 2))
        => |s| from(s, "6.12", Refused(EINVAL, SdmaEngine), UNKNOWN_TYPE);
    [12] "SDMA engine -1" |c| c.queue(|_, q| (q.queue_type, q.sdma_engine_id) = (BY_ENGINE, !0))
        => |s| from(s, "6.12", Refused(EINVAL, SdmaEngine), UNKNOWN_TYPE);
    [12] "an engine that other types ignore"
        |c| c.queue(|_, q| (q.queue_type, q.sdma_engine_id) = (SDMA, 99))
        => |_| Accepted;

    [14] "an old kernel's write pointer in two pages"
        |c| c.queue(|c, q| q.write_pointer_address = c.pages(2))
        => |s| (!s.since("6.12")).then_some(Refused(EINVAL, WritePointerMapping));
    [15] "a write pointer in two pages" |c| c.queue(|c, q| q.write_pointer_address = c.pages(2))
        => |s| s.since("6.12").then_some(Refused(EINVAL, WritePointerMapping));
    [15] "a null write pointer" |c| c.queue(|_, q| q.write_pointer_address = 0)
        => |_| Refused(EINVAL, WritePointerMapping);
    [15] "a write pointer that is allocated and not mapped"
        |c| c.queue(|c, q| q.write_pointer_address = c.one(GTT).address)
        => |_| Refused(EINVAL, WritePointerMapping);
    [15] "a write pointer at the end of its CPU page"
        |c| c.queue(|c, q| q.write_pointer_address = c.pages(1) + c.page - 8)
        => |s| if s.page == 4096 { Accepted } else { checked(s, WritePointerMapping) };
    [15] "a read pointer that is not mapped" |c| c.queue(|c, q| q.read_pointer_address = c.hole())
        => |s| checked(s, ReadPointerMapping);
    [15] "a read pointer in two pages" |c| c.queue(|c, q| q.read_pointer_address = c.pages(2))
        => |s| checked(s, ReadPointerMapping);
    [15] "a read pointer in a userptr"
        |c| c.queue(|c, q| q.read_pointer_address = c.one_mapped(USERPTR).address)
        => |_| Accepted;

    [16] "a null ring" |c| c.queue(|_, q| q.ring_base_address = 0) => |s| checked(s, RingMapping);
    [16] "a ring in a larger buffer" |c| c.ring(0x1_0000, 0x2_0000) => |s| checked(s, RingMapping);
    [16] "a ring in a smaller buffer" |c| c.ring(0x2_0000, 0x1_0000) => |s| checked(s, RingMapping);
    [16] "a ring in the second half of a buffer"
        |c| c.queue(|c, q| q.ring_base_address = c.mapped(0x2_0000, GTT).address + 0x1_0000)
        => |s| checked(s, RingMapping);
    [16] "a ring that starts inside its first GPU page"
        |c| c.queue(|_, q| q.ring_base_address += 0x100)
        => |_| Accepted;
    [16] "a ring of 4 KiB" |c| c.ring(4096, 4096)
        => |s| if s.page == 4096 || s.since("7.0") { Accepted } else { checked(s, RingMapping) };
    [16] "a ring of 1 KiB in a large buffer" |c| c.ring(1024, 0x2_0000)
        => |s| from(s, "7.0", Refused(EINVAL, RingMapping), Accepted);
    [16] "a ring in a userptr"
        |c| c.queue(|c, q| q.ring_base_address = c.mapped(0x1_0000, USERPTR).address)
        => |_| Accepted;
    [16] "a ring that is mapped twice, as for gfx8" |c| c.queue(|c, q| {
        q.ring_base_address = c.mapped(0x2_0000, GTT | AllocFlags::AQL_QUEUE_MEM).address;
        q.ring_size = 0x2_0000;
    }) => |s| checked(s, RingMapping);
    [16] "a ring with no room for its metadata" |c| c.queue(|_, q| q.metadata_ring_size = 0x4_0000)
        => |s| from(s, "7.0", Refused(EINVAL, RingMapping), Accepted);
    [16] "a ring with room for its metadata" |c| c.queue(|c, q| {
        (q.ring_base_address, q.metadata_ring_size) = (c.mapped(0x5_0000, GTT).address, 0x4_0000);
    }) => |s| from(s, "7.0", Accepted, checked(s, RingMapping));
    [16] "SDMA has no metadata"
        |c| c.queue(|_, q| (q.queue_type, q.metadata_ring_size) = (SDMA, 0x4_0000))
        => |_| Accepted;
    [16] "an SDMA ring in a smaller buffer"
        |c| c.queue(|_, q| (q.queue_type, q.ring_size) = (SDMA, 0x2_0000))
        => |s| checked(s, RingMapping);

    [17] "no EOP buffer" |c| c.queue(|_, q| (q.eop_buffer_address, q.eop_buffer_size) = (0, 1))
        => |_| Accepted;
    [17] "a small EOP buffer" |c| c.queue(|_, q| q.eop_buffer_size = 2048)
        => |s| checked(s, EopSize);
    [17] "a large EOP buffer"
        |c| c.queue(|c, q| (q.eop_buffer_address, q.eop_buffer_size) = (c.mapped(0x2_0000, VRAM).address, 0x2_0000))
        => |s| from(s, "6.12.75, 6.18.16, 6.19.6, 7.0", Accepted, checked(s, EopSize));
    [17] "the high half of the EOP size is ignored" |c| c.queue(|_, q| q.eop_buffer_size |= 1 << 32)
        => |_| Accepted;
    [18] "an EOP buffer that is not mapped" |c| c.queue(|c, q| q.eop_buffer_address = c.hole())
        => |s| checked(s, EopMapping);
    [18] "an EOP buffer in two pages" |c| c.queue(|c, q| q.eop_buffer_address = c.pages(2))
        => |s| checked(s, EopMapping);
    [19] "a larger control stack" |c| c.queue(|_, q| q.ctl_stack_size += 0x1000)
        => |s| checked(s, ControlStackSize);
    [19] "a smaller control stack" |c| c.queue(|_, q| q.ctl_stack_size -= 0x1000)
        => |s| checked(s, ControlStackSize);
    [19] "a PM4 queue with no control stack"
        |c| c.queue(|_, q| (q.queue_type, q.ctl_stack_size) = (QueueType::COMPUTE, 0))
        => |s| checked(s, ControlStackSize);
    [20] "a smaller save area" |c| c.cwsr(-0x1_0000) => |s| checked(s, CwsrSize);
    [20] "a save area one byte larger" |c| c.cwsr(1) => |s| larger_cwsr(s);
    [20] "a gfx1102's save area sized as for gfx1100" |c| c.cwsr(0x40_0000) => |s| larger_cwsr(s);
    [21] "a null save area" |c| c.queue(|_, q| q.ctx_save_restore_address = 0)
        => |s| checked(s, CwsrMapping);
    [21] "a save area in a userptr" |c| c.cwsr_buffer(0, USERPTR) => |_| Accepted;
    [21] "a save area's buffer a page larger" |c| c.cwsr_buffer(1, VRAM)
        => |s| checked(s, CwsrMapping);
    [21] "a save area's buffer a page smaller" |c| c.cwsr_buffer(-1, VRAM)
        => |s| checked(s, CwsrMapping);
    [21] "a save area in always-mapped SVM"
        |c| c.cwsr_in_svm(|c, at, bytes| c.share_by_svm(at, bytes, ALWAYS))
        => |_| Accepted;
    [21] "a save area in two such ranges" |c| c.cwsr_in_svm(|c, at, bytes| {
        c.share_by_svm(at, SVM_BLOCK, ALWAYS | SvmFlags::GPU_EXEC)?;
        c.share_by_svm(at + SVM_BLOCK, bytes - SVM_BLOCK, ALWAYS)
    }) => |_| Accepted;
    [21] "a save area that SVM covers in part"
        |c| c.cwsr_in_svm(|c, at, _| c.share_by_svm(at, SVM_BLOCK, ALWAYS))
        => |s| checked(s, CwsrMapping);
    [21] "a save area that starts inside a long enough SVM range, and ends beyond it" |c| c.queue(|c, q| {
        let bytes = c.total(q.ctx_save_restore_size).next_multiple_of(SVM_BLOCK);
        let range = c.anonymous(bytes);
        c.share_by_svm(range, bytes, ALWAYS).unwrap();
        q.ctx_save_restore_address = range + SVM_BLOCK;
    }) => |_| Accepted;
    [21] "a save area in SVM that may be unmapped"
        |c| c.cwsr_in_svm(|c, at, bytes| c.share_by_svm(at, bytes, SvmFlags::empty()))
        => |s| checked(s, CwsrMapping);
    [21] "a save area in SVM that the GPU may not access" |c| c.cwsr_in_svm(|c, at, bytes| {
        c.svm(SvmOp::SET_ATTR, at, bytes, &[(SvmAttributeType::SET_FLAGS, ALWAYS.bits())]).map(drop)
    }) => |s| checked(s, CwsrMapping);

    [22] "128 idle queues" |c| c.queues(128, |q| q.queue_percentage = 0)
        => |s| (s.max_queues > 127 && !few_descriptors(s)).then_some(Refused(Errno::ENOSPC, QueueCount));
    [25] "one active queue more than there are slots" |c| c.queues(c.slots() + 1, |_| ())
        => |s| s.oversubscription.then_some(Accepted);
    [25] "the same, without oversubscription" |c| c.scheduled_queues(c.slots() + 1)
        => |s| (!s.oversubscription).then_some(Failed(Errno::EPERM));
    [27] "a write pointer of another GPU's" |c| c.queue(|c, q| {
        c.select(1);
        let pointer = c.one(GTT);
        c.select(0);
        q.write_pointer_address = c.map(pointer).unwrap().address;
    }) => |s| (s.gpus > 1).then_some(checked(s, WritePointerDevice));
    [28] "a write pointer in a userptr"
        |c| c.queue(|c, q| q.write_pointer_address = c.one_mapped(USERPTR).address)
        => |_| Refused(Errno::EPERM, WritePointerMemory);
    [28] "a write pointer in VRAM" |c| c.queue(|c, q| {
        // New VRAM is not cleared.
        q.write_pointer_address = c.one_mapped(VRAM).address;
        q.ring_base_address = c.empty_ring(q.ring_size);
    }) => |_| Accepted;
    [29] "one idle queue more than the GPU allows"
        |c| c.queues(c.setting.max_queues + 1, |q| q.queue_percentage = 0)
        => |s| (s.max_queues < 127 && !few_descriptors(s)).then_some(Failed(Errno::EPERM));
    [30] "thirteen SDMA queues" |c| c.queues(13, |q| q.queue_type = SDMA) => |_| Failed(ENOMEM);
    [30] "seven queues on one SDMA engine" |c| c.queues(7, |q| q.queue_type = BY_ENGINE)
        => |s| s.since("6.12").then_some(Failed(ENOMEM));
    [30] "an XGMI queue with no XGMI" |c| c.queue(|_, q| q.queue_type = QueueType::SDMA_XGMI)
        => |_| Failed(ENOMEM);
    [31] "61 idle queues" |c| c.queues(61, |q| q.queue_percentage = 0)
        => |s| (s.max_queues == 4096).then_some(if few_descriptors(s) { Failed(ENOMEM) } else { Accepted });
    [35] "an idle queue does not need MES" (MesDead) |c| c.queue(|_, q| q.queue_percentage = 0)
        => |_| Accepted;
    [35] "MES does not answer" (MesDead) |c| c.scheduled_queues(1) => |_| Failed(Errno::ETIMEDOUT);
}
