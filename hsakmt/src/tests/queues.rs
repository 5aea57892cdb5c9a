use std::mem::offset_of;

use kfd_sim::Board;
use kfd_sys::aql::{AmdQueue, Header, HsaQueue};
use kfd_sys::kfd::CreateQueue;
use kfd_sys::{Errno, Ioctl};

use super::machine::Machine;
use super::rig::*;
use crate::abi::*;
use crate::boundary::{Outcome, Ptr};
use crate::loans::lend;
use crate::queue::Setup;

const READ_INDEX: usize = offset_of!(AmdQueue, read_dispatch_id);
/// How ROCr allocates a ring.
const RING: MemFlags = HOST.union(MemFlags::EXECUTE_ACCESS);

/// What ROCr has ready when it asks for a queue.
struct Aql {
    amd_queue: u64,
    setup: Setup,
    error_word: u64,
}

impl Aql {
    fn new(rig: &Rig, packets: u32, copies: u64) -> Self {
        let allocated = (u64::from(packets) * 64).next_multiple_of(4 * KIB);
        Self::inside(rig, allocated, RING, packets, copies)
    }

    /// With the ring at the start of an allocation of so many bytes.
    fn inside(rig: &Rig, allocated: u64, mut flags: MemFlags, packets: u32, copies: u64) -> Self {
        let bytes = u64::from(packets) * 64;
        flags.set(MemFlags::AQL_QUEUE_MEMORY, copies == 2);
        let ring = rig.mapped(0, allocated, flags).unwrap();
        (0..bytes)
            .step_by(64)
            .for_each(|slot| at(ring + slot).write(Header::INVALID.0).unwrap());
        let amd_queue = rig
            .mapped(GPU, 4 * KIB, PINNED | MemFlags::GTT_ACCESS)
            .unwrap();
        let contents = AmdQueue {
            hsa_queue: HsaQueue {
                base_address: ring,
                size: packets,
                ..Default::default()
            },
            read_dispatch_id_field_base_byte_offset: READ_INDEX as u32,
            ..Default::default()
        };
        at(amd_queue).write(contents).unwrap();
        Self {
            amd_queue,
            setup: setup(ring, bytes * copies),
            error_word: 0,
        }
    }

    fn create(&self, rig: &Rig) -> Outcome<u64> {
        let mut resource = QueueResource {
            error_word: self.error_word,
            read_pointer: self.amd_queue + READ_INDEX as u64,
            write_pointer: self.amd_queue + offset_of!(AmdQueue, write_dispatch_id) as u64,
            ..Default::default()
        };
        rig.create_queue(
            GPU,
            QueueKind::COMPUTE_AQL,
            self.setup,
            Ptr::NULL,
            ptr(&mut resource),
        )?;
        Ok(resource.id)
    }

    fn packets(&self) -> u32 {
        at::<AmdQueue>(self.amd_queue)
            .read()
            .unwrap()
            .hsa_queue
            .size
    }
}

#[test]
fn the_orion_o6_gets_its_queue_under_the_override() {
    let rig = Rig::new(
        &Board::named("orion-o6").unwrap(),
        &[("HSA_OVERRIDE_GFX_VERSION", "11.0.0")],
    );
    let queue = Aql::new(&rig, 64, 1).create(&rig).unwrap();
    let sizes: Vec<_> = rig
        .live()
        .queues
        .values()
        .map(|made| made.ctx_save_restore_size)
        .collect();
    assert_eq!(sizes, [0xaa4000]);
    rig.destroy_queue(queue).unwrap();
    assert_eq!(
        refusal(rig.destroy_queue(queue), "not a live queue"),
        Status::INVALID_PARAMETER
    );
    rig.finish();
}

#[test]
fn a_ring_below_a_page_grows_to_fill_it() {
    for (chip, pages, copies) in [
        ("gfx1102", 4, 1),
        ("gfx1102", 16, 1),
        ("gfx1102", 64, 1),
        ("gfx803", 64, 2),
    ] {
        let rig = Rig::new(&board(&[chip], "6.12.90", pages), &[]);
        let aql = Aql::new(&rig, 64, copies);
        let queue = aql.create(&rig).unwrap();
        assert_eq!(u64::from(aql.packets()) * 64, pages * KIB);
        let told: Vec<_> = rig
            .live()
            .queues
            .values()
            .map(|made| u64::from(made.ring_size))
            .collect();
        assert_eq!(told, [pages * KIB * copies]);
        for slot in (0..pages * KIB).step_by(64) {
            assert_eq!(
                at::<u16>(aql.setup.ring + slot).read().unwrap(),
                Header::INVALID.0
            );
        }
        // The driver cannot update a doubled ring.
        if copies == 1 {
            rig.update_queue(
                queue,
                Setup {
                    priority: 3,
                    ..aql.setup
                },
            )
            .unwrap();
        }
        rig.finish();
    }
}

#[test]
fn a_ring_that_no_amd_queue_describes_is_left_for_the_driver_to_judge() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 16), &[]);
    let aql = Aql::new(&rig, 64, 1);
    at(aql.amd_queue).write(AmdQueue::default()).unwrap();
    assert_eq!(
        refusal(aql.create(&rig), "rule ring-mapping"),
        Status::ERROR
    );
    assert_eq!(aql.packets(), 0);
}

#[test]
fn a_refused_queue_names_its_rule_and_leaves_all_as_it_was() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 16), &[]);
    let mut aql = Aql::new(&rig, 64, 1);
    let before = rig.live();
    aql.setup.percentage = 101;
    assert_eq!(refusal(aql.create(&rig), "rule percentage"), Status::ERROR);
    aql.setup.percentage = 100;
    rig.unmap(aql.amd_queue).unwrap();
    assert_eq!(
        refusal(aql.create(&rig), "rule write-pointer-mapping"),
        Status::ERROR
    );
    assert_eq!((aql.packets(), rig.live().handles), (64, before.handles));
}

#[test]
fn a_small_ring_can_be_offered_again_after_a_timeout() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 16), &[]);
    for allocated in [4 * KIB, 16 * KIB] {
        let aql = Aql::inside(&rig, allocated, RING, 64, 1);
        rig.audit.fail_next(CreateQueue::NAME, Errno::ETIME);
        assert_eq!(refusal(aql.create(&rig), "ETIME"), Status::ERROR);
        aql.create(&rig).unwrap();
        assert_eq!(aql.packets(), 256);
    }
}

#[test]
fn a_ring_grows_however_rocr_rounded_its_allocation() {
    for (chip, copies) in [("gfx1102", 1), ("gfx803", 2)] {
        let rig = Rig::new(&board(&[chip], "6.12.90", 64), &[]);
        // ROCr 6.1 rounds to 4096 bytes, and 6.2 to a page.
        for (allocated, packets) in [(4, 16), (4, 64), (16, 256), (64, 64), (64, 256)] {
            let aql = Aql::inside(&rig, allocated * KIB, RING, packets, copies);
            aql.create(&rig).unwrap();
            assert_eq!(aql.packets(), 1024);
        }
    }
}

#[test]
fn a_ring_does_not_grow_over_the_callers_other_data() {
    let rig = Rig::new(&board(&["gfx1102"], "6.12.90", 64), &[]);
    for (allocated, flags, offset, data) in [
        (16, RING, 4 * KIB, 0x5a5a),
        (16, RING, 4 * KIB, 0),
        (64, HOST, 4 * KIB, 0),
        (64, RING, 4 * KIB, Header::INVALID.0),
        (64, RING, 64 * KIB - 2, 0x5a5a),
    ] {
        let aql = Aql::inside(&rig, allocated * KIB, flags, 64, 1);
        let place = at::<u16>(aql.setup.ring + offset);
        place.write(data).unwrap();
        let made = aql.create(&rig);
        assert_eq!((place.read().unwrap(), aql.packets()), (data, 64));
        refusal(made, "rule ring-mapping");
    }

    let mut aql = Aql::inside(&rig, 64 * KIB, RING, 64, 1);
    aql.error_word = aql.setup.ring + 4 * KIB;
    refusal(aql.create(&rig), "rule ring-mapping");
}

#[test]
fn a_grown_ring_serves_a_second_queue() {
    for (chip, allocated, copies) in [("gfx1102", 4, 1), ("gfx1102", 16, 1), ("gfx803", 4, 2)] {
        let rig = Rig::new(&board(&[chip], "6.12.90", 16), &[]);
        let aql = Aql::inside(&rig, allocated * KIB, RING, 64, copies);
        rig.destroy_queue(aql.create(&rig).unwrap()).unwrap();
        // What a packet that has run leaves behind.
        at(aql.setup.ring + 8 * KIB + 8).write(7u64).unwrap();
        rig.audit.fail_next(CreateQueue::NAME, Errno::ENOMEM);
        refusal(aql.create(&rig), "ENOMEM");
        assert_eq!(aql.packets(), 256);

        let queue = aql.create(&rig).unwrap();
        let told = Vec::from_iter(rig.live().queues.values().map(|made| made.ring_size));
        assert_eq!((aql.packets(), told), (256, vec![0x4000 * copies as u32]));
        if copies == 1 {
            rig.update_queue(queue, aql.setup).unwrap();
        }
        rig.finish();
    }
}

#[test]
fn a_lent_cu_mask_outlasts_the_next_one() {
    let (_, rig) = Machine::start();
    let queue = Aql::new(&rig, 64, 1).create(&rig).unwrap();
    let masks = [&[0x3][..], &[0xc], &[0x30; 32]];
    let lent = masks.map(|mask| {
        let bits = 32 * mask.len() as u32;
        rig.set_cu_mask(queue, bits, lend(mask)).unwrap();
        output(|info| rig.queue_info(queue, info)).unwrap()
    });
    for (info, mask) in lent.iter().zip(masks) {
        let words = info.cu_mask_bits as usize / 32;
        assert_eq!({ info.cu_mask }.read_all(words).unwrap(), mask);
    }
}
