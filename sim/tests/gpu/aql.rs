//! Compute queues.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;

use kfd_sim::{Board, Gpu, Sim};
use kfd_sys::aql::*;
use kfd_sys::kfd::*;
use kfd_sys::{Errno, Plain};

use crate::common::{Client, GTT, USERPTR, VRAM};
use crate::rig::*;

fn sim(gfx: &str) -> Sim {
    Sim::new(&board(&[gfx]), &[]).unwrap()
}

#[test]
fn every_gpu_wraps_its_ring_and_interrupts() {
    for gpu in Gpu::all() {
        let sim = sim(&gpu.gfx.to_string());
        let mut client = Client::ready(&sim);
        let (_idle, rig) = (Rig::aql(&mut client), Rig::aql(&mut client));
        let (done, event) = interrupting_signal(&mut client, GTT);
        for _ in 0..3000 {
            rig.submit(&barrier(0));
        }
        rig.submit(&barrier(done));
        await_event(&client, event);
        assert_eq!((value(done), rig.read_index()), (0, 3001), "{}", gpu.gfx);
        assert_eq!(
            half(rig.args.ring_base_address).load(Acquire),
            Header::INVALID.0.into()
        );
        assert!(!log(&sim).contains("kfd-sim:"), "{}", log(&sim));
    }
}

#[test]
fn a_million_packets_from_four_producers_all_complete() {
    let sim = sim("gfx1102");
    let mut client = Client::ready(&sim);
    let (rig, left) = (Rig::aql(&mut client), signal(&mut client, GTT, 1_000_000));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..250_000).for_each(|_| rig.submit(&barrier(left))));
        }
    });
    eventually(|| value(left) == 0);
    assert_eq!(rig.read_index(), 1_000_000);
}

#[test]
fn nothing_runs_until_its_own_doorbell_rings_and_it_is_active() {
    let sim = sim("gfx1102");
    let mut client = Client::ready(&sim);
    let rig = Rig::aql(&mut client);
    rig.write(&barrier(0));
    rig.write(&barrier(0));
    settle(&mut client);
    assert_eq!(rig.read_index(), 0);

    let CreateQueue {
        ring_base_address,
        queue_id,
        ring_size,
        ..
    } = rig.args;
    let idle = UpdateQueue {
        ring_base_address,
        queue_id,
        ring_size,
        ..Default::default()
    };
    client.call(idle).unwrap();
    rig.ring(0);
    settle(&mut client);
    assert_eq!(rig.read_index(), 0);
    client
        .call(UpdateQueue {
            queue_percentage: 100,
            ..idle
        })
        .unwrap();
    eventually(|| rig.read_index() == 2);

    rig.ring(rig.write(&barrier(0)) + 1);
    eventually(|| log(&sim).contains("kfd-sim: doorbell value 3 does not fit write pointer 3"));
}

#[test]
fn barriers_wait_for_their_signals() {
    let sim = sim("gfx90a");
    let mut client = Client::ready(&sim);
    let rig = Rig::aql(&mut client);
    let [a, b] = [GTT, USERPTR].map(|flags| signal(&mut client, flags, 1));
    let and = Barrier {
        dep_signal: [0, a, 0, b, 0],
        ..barrier(0)
    };
    rig.submit(&Barrier {
        header: Header(PacketType::BARRIER_OR.0.into()),
        ..and
    });
    rig.submit(&and);
    let amd_format = VendorFormat::BARRIER_VALUE;
    rig.submit(&BarrierValue {
        amd_format,
        signal: a,
        value: 4,
        mask: 6,
        cond: SignalCondition::GTE,
        ..Default::default()
    });
    for (signal, new, passed) in [(a, 1, 0), (a, 0, 1), (b, 0, 2), (a, 9, 2), (a, 4, 3)] {
        word(signal + 8).store(new, Release);
        settle(&mut client);
        assert_eq!(rig.read_index(), passed);
    }
}

#[test]
fn only_a_profiled_queue_stamps_its_signals() {
    let sim = sim("gfx1201");
    let mut client = Client::ready(&sim);
    let (rig, done) = (Rig::aql(&mut client), signal(&mut client, USERPTR, 2));
    let clock = || {
        client
            .call(GetClockCounters {
                gpu_id: client.gpu_id,
                ..Default::default()
            })
            .unwrap()
            .gpu_clock_counter
    };
    let stamps = || [32, 40].map(|offset| word(done + offset).load(Acquire));
    rig.submit(&barrier(done));
    eventually(|| value(done) == 1);
    assert_eq!(stamps(), [0, 0]);

    half(rig.state + 180).store(QueueProperties::ENABLE_PROFILING.bits(), Release);
    let before = clock();
    rig.submit(&barrier(done));
    eventually(|| value(done) == 0);
    let [start, end] = stamps();
    assert!(before - 1 <= start && start < end && end <= clock());
}

#[test]
fn an_indirect_buffer_must_be_mapped() {
    for gfx in ["gfx803", "gfx1102"] {
        let sim = sim(gfx);
        let mut client = Client::ready(&sim);
        let (rig, event) = (
            Rig::aql(&mut client),
            client.event(EventType::MEMORY, false, 0).unwrap(),
        );
        let (commands, hole) = (client.mapped(4096, GTT).address, client.hole());
        for address in [commands, hole] {
            match rig.major {
                8 => rig.submit(&pm4_legacy_slot(8, address, 8)),
                major => rig.submit(&Pm4IndirectBuffer::new(major, address, 8, 0)),
            }
        }
        assert_eq!(await_event(&client, event).memory_exception().va, hole);
        assert_eq!(rig.read_index(), 1);
    }
}

#[test]
fn a_packet_that_cannot_run_raises_an_exception_if_the_runtime_is_enabled() {
    use ExceptionCode as Code;
    for (kind, has_code, enabled, wanted) in [
        (
            PacketType::AGENT_DISPATCH,
            false,
            true,
            Code::QUEUE_PACKET_UNSUPPORTED,
        ),
        (PacketType::AGENT_DISPATCH, false, false, Code::NONE),
        (
            PacketType::VENDOR_SPECIFIC,
            false,
            true,
            Code::QUEUE_PACKET_VENDOR_UNSUPPORTED,
        ),
        (
            PacketType::KERNEL_DISPATCH,
            false,
            true,
            Code::QUEUE_PACKET_DISPATCH_CODE_INVALID,
        ),
        (
            PacketType::KERNEL_DISPATCH,
            true,
            true,
            Code::QUEUE_WAVE_ILLEGAL_INSTRUCTION,
        ),
    ] {
        let sim = sim("gfx1102");
        let mut client = Client::ready(&sim);
        let mode_mask = RuntimeMode::from_bits_retain(enabled.into());
        client
            .call(RuntimeEnable {
                mode_mask,
                ..Default::default()
            })
            .unwrap();
        let (rig, (_, event), reasons) = (
            Rig::aql(&mut client),
            client.first_event(),
            client.anonymous(4096),
        );
        let header = ContextSaveAreaHeader {
            err_payload_addr: reasons,
            err_event_id: event,
            ..Default::default()
        };
        put(rig.args.ctx_save_restore_address, header.as_bytes());

        let code = client.mapped(4096, GTT | AllocFlags::EXECUTABLE).address;
        let (kernel_object, completion_signal) =
            (code * u64::from(has_code), signal(&mut client, GTT, 1));
        rig.submit(&KernelDispatch {
            header: Header(kind.0.into()),
            setup: (kind == PacketType::KERNEL_DISPATCH).into(),
            workgroup_size_x: 1,
            workgroup_size_y: 1,
            workgroup_size_z: 1,
            grid_size_x: 1,
            grid_size_y: 1,
            grid_size_z: 1,
            kernel_object,
            completion_signal,
            ..Default::default()
        });
        settle(&mut client);
        if enabled {
            await_event(&client, event);
        }
        assert_eq!(word(reasons).load(Acquire), wanted.mask());
        assert_eq!((rig.read_index(), value(completion_signal)), (0, 1));
        assert_eq!(log(&sim).contains("kfd-sim:"), has_code);
    }
}

#[test]
fn a_page_fault_is_reported_and_stops_every_queue_on_its_gpu() {
    let mut board = Board::named("altra").unwrap();
    board.gpus.push(board.gpus[0].clone());
    let sim = Sim::new(&board, &[]).unwrap();
    let mut client = Client::ready(&sim);
    let event = client.event(EventType::MEMORY, false, 0).unwrap();
    let (rig, bystander) = (Rig::aql(&mut client), Rig::aql(&mut client));
    rig.submit(&barrier(0x1234_0000));
    let report = await_event(&client, event).memory_exception();
    assert_eq!(
        (report.va, report.gpu_id, report.not_present),
        (0x1_2340_0000, client.gpu_id, 1)
    );
    assert!(log(&sim).contains("in page starting at address 0x0000000012340000 from client 10"));
    assert!(log(&sim).contains("GCVM_L2_PROTECTION_FAULT_STATUS:0x00800B32\n"));

    bystander.submit(&barrier(0));
    client.select(1);
    settle(&mut client);
    assert_eq!(bystander.read_index(), 0);
}

#[test]
fn the_gpu_keeps_to_its_mappings_and_survives_the_client_s() {
    // Whether the CPU unmaps the signal first, and the fault: not present, and read-only.
    for (flags, unmap, fault) in [
        (GTT, true, None),
        (USERPTR, true, Some((1, 0))),
        (AllocFlags::GTT, false, Some((0, 1))),
    ] {
        let sim = sim("gfx1102");
        let mut client = Client::ready(&sim);
        let (rig, event) = (
            Rig::aql(&mut client),
            client.event(EventType::MEMORY, false, 0).unwrap(),
        );
        let done = signal(&mut client, flags, 1);
        if unmap {
            client.release(done);
        }
        rig.submit(&barrier(done));
        rig.submit(&barrier(0));
        match fault {
            None => eventually(|| rig.read_index() == 2),
            Some(wanted) => {
                let report = await_event(&client, event).memory_exception();
                assert_eq!(
                    ((report.not_present, report.read_only), report.va),
                    (wanted, done)
                );
            }
        }
    }
}

#[test]
fn a_peer_reaches_system_memory_and_vram_behind_a_large_bar() {
    let mut board = board(&["gfx1100", "gfx906"]);
    board.gpus[1].bar_bytes = 256 << 20;
    let sim = Sim::new(&board, &[]).unwrap();
    let mut client = Client::ready(&sim);
    for (owner, flags, refusal) in [
        (1, GTT, None),
        (1, USERPTR, None),
        (0, VRAM, None),
        (1, VRAM, Some(Errno::EINVAL)),
    ] {
        client.select(owner);
        let buffer = client.shared(4096, flags);
        client.select(1 - owner);
        assert_eq!(client.map(buffer).err(), refusal);
        if refusal.is_none() {
            Rig::aql(&mut client).submit(&barrier(buffer.address));
            eventually(|| value(buffer.address) == -1);
        }
    }
}
