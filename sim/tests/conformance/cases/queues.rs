//! What can be done with a queue once it exists.

use super::*;

impl Subject<'_> {
    /// Updates a new queue to what it is already, but for a change.
    fn update(&mut self, change: impl FnOnce(&mut Self, &mut UpdateQueue)) -> Outcome<UpdateQueue> {
        let CreateQueue {
            ring_base_address,
            queue_id,
            ring_size,
            queue_percentage,
            queue_priority,
            ..
        } = self.good_queue();
        let mut args = UpdateQueue {
            ring_base_address,
            queue_id,
            ring_size,
            queue_percentage,
            queue_priority,
        };
        change(self, &mut args);
        self.call(args)
    }

    /// Confines a new queue, with a change to the request.
    fn mask(&mut self, mut mask: u32, change: impl FnOnce(&mut SetCuMask)) -> Outcome<SetCuMask> {
        let queue_id = self.good_queue().queue_id;
        let mut args = SetCuMask {
            queue_id,
            num_cu_mask: 32,
            cu_mask_ptr: address_of(&mut mask),
        };
        change(&mut args);
        self.call(args)
    }

    fn destroy_queue(&self, queue_id: u32) -> Outcome<DestroyQueue> {
        self.call(DestroyQueue { queue_id, pad: 0 })
    }

    /// Creates a queue with a ring whose handle is known.
    fn queue_and_ring(&mut self) -> (u32, Buffer) {
        let ring = self.mapped(0x1_0000, GTT);
        (
            self.queue(|_, q| q.ring_base_address = ring.address)
                .unwrap()
                .queue_id,
            ring,
        )
    }
}

cases! {
    "queues have ids and doorbells in turn" |c| {
        let (args, slice) = (c.good(), 3 << 62 | u64::from(c.gpu_id) << 46);
        (0..3).try_for_each(|id| c.create(args).map(|queue| {
            assert_eq!((queue.queue_id, queue.doorbell_offset), (id, slice + 8 * u64::from(id)));
        }))
    } => |_| Accepted;
    "destroy a queue twice" |c| {
        let queue = c.good_queue();
        c.destroy_queue(queue.queue_id).unwrap();
        c.destroy_queue(queue.queue_id)
    } => |_| Failed(EINVAL);
    "unmap a queue's ring" |c| {
        let (_, ring) = c.queue_and_ring();
        c.unmap(ring)
    } => |s| from(s, "6.12", Failed(Errno::EBUSY), Accepted);
    "unmap a destroyed queue's ring" |c| {
        let (queue, ring) = c.queue_and_ring();
        c.destroy_queue(queue).and_then(|_| c.unmap(ring))
    } => |_| Accepted;
    "unmap a refused queue's ring" |c| {
        let (good, ring) = (c.good(), c.mapped(0x1_0000, GTT));
        _ = c.call(CreateQueue { ring_base_address: ring.address, ctl_stack_size: 1, ..good });
        c.unmap(ring)
    } => |_| Accepted;

    "update to idle" |c| c.update(|_, q| q.queue_percentage = 0) => |_| Accepted;
    "update to no ring" |c| c.update(|_, q| q.ring_base_address = 0) => |_| Accepted;
    "update to another ring"
        |c| c.update(|c, q| q.ring_base_address = c.mapped(0x1_0000, GTT).address)
        => |_| Accepted;
    "update to percentage 101" |c| c.update(|_, q| q.queue_percentage = 101) => |_| Failed(EINVAL);
    "update to priority 16" |c| c.update(|_, q| q.queue_priority = 16) => |_| Failed(EINVAL);
    "update to a ring in the kernel" |c| c.update(|_, q| q.ring_base_address = KERNEL)
        => |_| Failed(EFAULT);
    "update to an odd ring size" |c| c.update(|_, q| q.ring_size = 0x3000) => |_| Failed(EINVAL);
    "update to a ring that is not mapped" |c| c.update(|c, q| q.ring_base_address = c.hole())
        => |s| from(s, "6.12", Failed(EFAULT), Accepted);
    "update to a 4 KiB ring in one CPU page"
        |c| c.update(|c, q| (q.ring_base_address, q.ring_size) = (c.pages(1), 4096))
        => |s| if s.page == 4096 { Accepted } else { Failed(EFAULT) };
    "update an unknown queue" |c| c.update(|_, q| q.queue_id = 77) => |_| Failed(EFAULT);

    "a mask" |c| c.mask(0xff, |_| ()) => |_| Accepted;
    "a mask that splits a pair of compute units" |c| c.mask(0x7, |_| ())
        => |s| s.since("6.12").then_some(Failed(EINVAL));
    "a mask of no bits" |c| c.mask(0xff, |m| m.num_cu_mask = 0) => |_| Failed(EINVAL);
    "a mask of 8 bits" |c| c.mask(0xff, |m| m.num_cu_mask = 8) => |_| Failed(EINVAL);
    "a mask at a bad address" |c| c.mask(0xff, |m| m.cu_mask_ptr = NOWHERE) => |_| Failed(EFAULT);
    "a mask for an unknown queue" |c| c.mask(0xff, |m| m.queue_id = 77) => |_| Failed(EFAULT);
}
