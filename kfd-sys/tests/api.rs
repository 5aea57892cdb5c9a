//! What the C headers cannot judge: decoding, printing, and the edges of the constructors.

use std::{fs::File, io, os::fd::AsRawFd};

use kfd_sys::{Described, Errno, Ioctl, Plain, Request, aql, drm, kfd, sdma, sysfs};

#[test]
fn bytes_are_read_as_the_driver_reads_them() {
    let sent = kfd::CreateQueue {
        ctl_stack_size: 0x4000,
        sdma_engine_id: 1,
        ..Default::default()
    };
    let from_old_client = kfd::CreateQueue::from_bytes(&sent.as_bytes()[..88]);
    assert_eq!(
        from_old_client,
        kfd::CreateQueue {
            sdma_engine_id: 0,
            ..sent
        }
    );
    assert_eq!(
        kfd::CreateQueue::from_bytes(&[sent.as_bytes(), &[0xff; 8]].concat()),
        sent
    );
    assert_eq!(u64::from_bytes(&[]), 0);
}

#[test]
fn a_request_comes_apart_and_changes_size() {
    let request = kfd::CreateQueue::REQUEST;
    assert_eq!(
        (request.kind(), request.number(), request.size()),
        (b'K', 2, 96)
    );
    assert_eq!(request.with_size(88), Request(0xc058_4b02));
    assert_eq!(request.with_size(usize::MAX), Request(0xffff_4b02));
}

#[test]
fn calls_are_found_by_number() {
    assert!(
        kfd::CALLS
            .iter()
            .map(|call| call.request.number())
            .eq(1..=0x28)
    );
    assert_eq!(kfd::name_of(0x16), Some("ALLOC_MEMORY_OF_GPU"));
    assert_eq!((kfd::name_of(0), kfd::name_of(0x80)), (None, None));
    assert_eq!(drm::name_of(0x45), Some(drm::AmdgpuInfo::NAME));
    assert_eq!(drm::call(0x09).map(|call| call.name), Some("GEM_CLOSE"));
}

#[test]
fn every_call_decodes_from_any_length() {
    for call in kfd::CALLS {
        for length in 0..call.layout.size + 2 {
            let mut bytes = vec![0xff; length];
            let shown = call.layout.display(&bytes).to_string();
            bytes.resize(call.layout.size, 0);
            assert_eq!(shown, call.layout.display(&bytes).to_string());
        }
    }
}

#[test]
fn debug_is_one_line_and_hides_nothing_that_is_set() {
    let call = kfd::AllocMemoryOfGpu {
        va_addr: 0x7f00_0000_0000,
        size: 4096,
        gpu_id: 4321,
        flags: kfd::AllocFlags::from_bits_retain(0x8000_0042),
        ..Default::default()
    };
    assert_eq!(
        format!("{call:#?}"),
        "AllocMemoryOfGpu { va_addr: 0x7f0000000000, size: 0x1000, handle: 0x0, mmap_offset: 0x0, \
         gpu_id: 4321, flags: GTT | WRITABLE | 0x40 }"
    );
    let destroy = |pad| format!("{:?}", kfd::DestroyQueue { queue_id: 3, pad });
    assert_eq!(destroy(0), "DestroyQueue { queue_id: 3 }");
    assert_eq!(destroy(16), "DestroyQueue { queue_id: 3, pad: 0x10 }");
    assert_eq!(format!("{:?}", kfd::CreateProcess {}), "CreateProcess");
    assert_eq!(
        format!("{:?}", [kfd::QueueType(2), kfd::QueueType(9)]),
        "[COMPUTE_AQL, 9]"
    );
    assert_eq!(
        format!("{:?}", [0, 0x41, 3].map(kfd::ExceptionMask)),
        "[0x0, QUEUE_WAVE_ABORT | 0x40, QUEUE_WAVE_ABORT | QUEUE_WAVE_TRAP]"
    );
}

#[test]
fn fields_give_their_values_with_their_signs() {
    let signal = aql::AmdSignal {
        kind: aql::SignalKind::DOORBELL,
        value: -5,
        ..Default::default()
    };
    let values: Vec<_> = aql::AmdSignal::LAYOUT
        .fields
        .iter()
        .map(|field| field.integer(signal.as_bytes()))
        .collect();
    assert_eq!(values[..3], [Some(-1), Some(-5), Some(0)]);
    assert_eq!(values.last(), Some(&None));
}

#[test]
fn an_event_holds_one_report_at_a_time() {
    let mut event = kfd::EventData {
        event_id: 9,
        ..Default::default()
    };
    let fault = kfd::MemoryExceptionData {
        read_only: 1,
        va: 0x1000,
        ..Default::default()
    };
    event.set_memory_exception(fault);
    assert_eq!((event.memory_exception(), event.data[2]), (fault, 0x1000));
    let reset = kfd::HwExceptionData {
        memory_lost: 1,
        ..Default::default()
    };
    event.set_hw_exception(reset);
    assert_eq!((event.hw_exception(), event.data[2]), (reset, 0));
    event.set_last_event_age(7);
    assert_eq!(
        (event.last_event_age(), event.data, event.event_id),
        (7, [7, 0, 0, 0], 9)
    );
}

#[test]
fn errors_have_names_and_keep_their_numbers() {
    assert_eq!(Errno::EINVAL.to_string(), "EINVAL (Invalid argument)");
    assert_eq!(format!("{:?}", Errno(524)), "ENOTSUPP");
    assert_eq!(Errno(-3).to_string(), "errno -3 (Unknown error)");
    assert_eq!(Errno::from(io::Error::from(Errno::EBUSY)), Errno::EBUSY);
    assert_eq!(Errno::from(io::Error::other("no number")), Errno::EIO);
}

#[test]
#[allow(unsafe_code)]
fn a_refused_call_returns_its_errno() {
    let null = File::open("/dev/null").unwrap();
    let mut version = kfd::GetVersion::default();
    let argument = (&raw mut version).cast();
    // SAFETY: the argument is the request's own, and it holds no pointers.
    let call = |fd| unsafe { kfd_sys::ioctl(fd, kfd::GetVersion::REQUEST, argument) };
    assert_eq!(call(null.as_raw_fd()), Err(Errno::ENOTTY));
    assert_eq!(call(-1), Err(Errno::EBADF));
}

#[test]
fn a_capability_keeps_its_numbers() {
    let capability = sysfs::Capability::from_bits_truncate(0x0840_2280);
    assert!(capability.contains(sysfs::Capability::SVMAPI_SUPPORTED));
    assert_eq!(capability.doorbell_type(), sysfs::DOORBELL_TYPE_2_0);
    assert_eq!(
        (capability.watch_points_log2(), capability.asic_revision()),
        (2, 1)
    );
}

#[test]
fn a_header_packs_and_unpacks() {
    use aql::{FenceScope, Header, PacketType};

    let header = Header::new(
        PacketType::KERNEL_DISPATCH,
        true,
        FenceScope::AGENT,
        FenceScope::SYSTEM,
    );
    assert_eq!((header, Header::INVALID), (Header(0x1302), Header(1)));
    assert_eq!(
        format!("{header:?}"),
        "KERNEL_DISPATCH(barrier, acquire AGENT, release SYSTEM)"
    );
    assert_eq!(
        format!("{:?}", Header(0x8001)),
        "INVALID(acquire NONE, release NONE, 0x8000)"
    );
    assert_eq!(
        Header::new(PacketType(0), false, FenceScope(0xff), FenceScope::NONE),
        Header(0x600)
    );
}

/// The words are those that ROCr's `InvalidateCodeCaches` and `ExecutePM4` assemble.
#[test]
fn pm4_commands_follow_the_generation() {
    let invalidate = aql::pm4_invalidate_code_caches;
    assert_eq!(invalidate(7)[0], 0xc005_5802);
    assert_eq!(invalidate(9), [0xc005_5800, 0x2884_0000, !0, 0xff, 0, 0, 0]);
    assert_eq!(invalidate(11), [0xc006_5800, 0, !0, 0xff, 0, 0, 0, 0x4381]);

    let packet = aql::Pm4IndirectBuffer::new(11, 0x12_0000_1000, 8, 0x40);
    assert_eq!(
        <[u32; 16]>::from_bytes(packet.as_bytes()),
        [
            0x1_0000,
            0xc002_3f00,
            0x1000,
            0x12,
            0x80_0008,
            10,
            0,
            0,
            0,
            0,
            0,
            0,
            0,
            0,
            0x40,
            0
        ]
    );
    let slot = aql::pm4_legacy_slot(8, 0x12_0000_1000, 7);
    assert_eq!(slot[..5], [0xc003_1000, 0, 0, 0, 0]);
    assert_eq!(
        slot[5..],
        [
            0xc002_3f00,
            0x1000,
            0x12,
            0x80_0007,
            0xc005_4900,
            0x700,
            0,
            0,
            0,
            0,
            0
        ]
    );
}

/// The words are those of the ring tests in the kernel's `sdma_v3_0.c` and `sdma_v6_0.c`.
#[test]
fn a_write_of_one_word_is_the_kernels() {
    let words = |gfx| <[u32; 4]>::from_bytes(sdma::Write::new(gfx, 0x12_0000_1000, 1).as_bytes());
    assert_eq!(words(8), [2, 0x1000, 0x12, 1]);
    assert_eq!(words(11), [2, 0x1000, 0x12, 0]);
}

#[test]
fn no_length_wraps() {
    for gfx in [0, 8, 9, u32::MAX] {
        assert_eq!(sdma::Copy::new(gfx, 1, 2, 0).as_bytes(), [0; 28]);
        assert_eq!(sdma::Fill::new(gfx, 4, 2, 3).as_bytes(), [0; 20]);
        assert_eq!(sdma::Write::new(gfx, 4, 0).as_bytes(), [0; 16]);
    }
    assert_eq!(
        sdma::Copy::new(11, 1, 2, u32::MAX).count,
        sdma::MAX_COPY_BYTES - 1
    );
    assert_eq!(
        sdma::Fill::new(11, 4, 2, u32::MAX).count,
        sdma::MAX_FILL_BYTES - 4
    );
    assert_eq!(
        sdma::Write::new(8, 4, u32::MAX).count,
        sdma::MAX_WRITE_DWORDS
    );
    assert_eq!(sdma::Trap::new(u32::MAX).context, 0x0fff_ffff);
}
