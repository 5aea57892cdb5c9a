//! Buffers.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use kfd_thunk::{Buffer, Errno, Error, Gpu, Memory};

use crate::harness::{PATIENCE, assert_fails, everywhere, everywhere_alone, in_lab, inapplicable};
use crate::machines::KIB;

fn has_large_bar(gpu: &Gpu) -> bool {
    gpu.node().has_large_bar().unwrap()
}

fn visible_kinds(gpu: &Gpu) -> Vec<Memory> {
    let mut kinds = vec![Memory::GTT, Memory::GTT.uncached(), Memory::USERPTR];
    kinds.push(Memory::WINDOWED_VRAM);
    kinds.extend(has_large_bar(gpu).then_some(Memory::VISIBLE_VRAM));
    kinds
}

fn contents(buffer: &Buffer) -> Vec<u8> {
    let mut bytes = vec![0; buffer.len()];
    buffer.read(0, &mut bytes).unwrap();
    bytes
}

#[test]
fn each_kind_keeps_what_is_written_at_odd_offsets() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        for memory in visible_kinds(&gpu) {
            for bytes in [61, 64 * KIB + 3] {
                let buffer = gpu.alloc(memory, bytes).unwrap();
                let mut expected = vec![0xee_u8; bytes];
                buffer.write(0, &expected).unwrap();
                for (offset, length) in [(1, 1), (3, 21), (32, 8), (bytes - 11, 11), (bytes, 0)] {
                    let data: Vec<u8> = (1..=length as u8).collect();
                    buffer.write(offset, &data).unwrap();
                    expected[offset..][..length].copy_from_slice(&data);
                }
                assert!(contents(&buffer) == expected, "{bytes} of {memory:?}");

                let mut word = [0_u32];
                buffer.read(5, &mut word).unwrap();
                assert_eq!(word, [0x0605_0403]);
            }
        }
    });
}

#[test]
fn the_gpu_reaches_each_kind_at_the_cpus_address() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let queue = gpu.queue().unwrap();
        for memory in visible_kinds(&gpu) {
            let signal = gpu.signal_in(memory, None, 5).unwrap();
            let batch = queue.batch().decrement(&signal).unwrap();
            batch.submit().unwrap().wait(PATIENCE).unwrap();
            assert_eq!(signal.load().unwrap(), 4, "{memory:?}");
        }
    });
}

#[test]
fn plain_vram_is_out_of_the_cpus_reach() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let buffer = gpu.alloc(Memory::VRAM, 100).unwrap();
        assert_fails!(buffer.read(0, &mut [0_u8]), Error::Invalid(_));
        assert_fails!(buffer.write(0, &[0_u8]), Error::Invalid(_));
        assert_fails!(gpu.signal_in(Memory::VRAM, None, 0), Error::Invalid(_));
    });
}

#[test]
fn visible_vram_needs_a_large_bar() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let refusal = gpu.alloc(Memory::VISIBLE_VRAM, 100).err();
        let expected = (!has_large_bar(&gpu)).then_some(Some(Errno::EINVAL));
        assert_eq!(refusal.map(|error| error.errno()), expected);
    });
}

#[test]
fn the_cpu_may_write_what_the_gpu_may_only_read() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let queue = gpu.queue().unwrap();
        let gate = gpu.signal_in(Memory::GTT.read_only(), None, 1).unwrap();
        let work = queue.batch().after_all([&gate]).unwrap().submit().unwrap();
        assert!(!work.is_complete().unwrap());
        gate.store(0).unwrap();
        work.wait(PATIENCE).unwrap();
    });
}

#[test]
fn buffers_are_aligned_apart_and_inside_the_aperture() {
    everywhere(|rig| {
        let (gpu, page) = (rig.gpu(), rig.kfd.page_size() as u64);
        let mut buffers = Vec::new();
        for memory in [Memory::GTT, Memory::VRAM, Memory::USERPTR] {
            for (memory, bytes, alignment) in [
                (memory, 1, 64),
                (memory, 65, 64),
                (memory.dedicated(), 1, page),
                (memory, 64 * KIB + 1, page),
                (memory, 2048 * KIB, 2 << 20),
            ] {
                let buffer = gpu.alloc(memory, bytes).unwrap();
                let (first, last) = (buffer.address(), buffer.address() + bytes as u64 - 1);
                assert_eq!(buffer.len(), bytes);
                assert!(first.is_multiple_of(alignment), "{buffer:?}");
                assert!(gpu.aperture().contains(&first) && gpu.aperture().contains(&last));
                buffers.push(buffer);
            }
        }
        buffers.sort_by_key(Buffer::address);
        for pair in buffers.windows(2) {
            let end = pair[0].address() + pair[0].len() as u64;
            assert!(end <= pair[1].address(), "{pair:?}");
        }
    });
}

#[test]
fn a_freed_buffers_addresses_are_not_the_next_ones() {
    everywhere_alone(|rig| {
        let gpu = rig.gpu();
        let address = || gpu.alloc(Memory::GTT, 128 * KIB).unwrap().address();
        assert_ne!(address(), address());
    });
}

#[test]
fn buffers_that_come_and_go_stay_within_a_few_page_tables() {
    everywhere_alone(|rig| {
        let gpu = rig.gpu();
        let address = |_| gpu.alloc(Memory::GTT, 68 * KIB).unwrap().address();
        let addresses = Vec::from_iter((0..100).map(address));
        let distinct = |some: &[u64]| BTreeSet::from_iter(some).len();
        assert!(addresses.windows(65).all(|run| distinct(run) == 65));
        assert_eq!(distinct(&addresses), 65);
    });
}

#[test]
fn absurd_sizes_are_refused() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        assert_fails!(gpu.alloc(Memory::GTT, 0), Error::Invalid(_));
        assert_fails!(gpu.alloc(Memory::GTT, usize::MAX), Error::Invalid(_));
        assert_fails!(gpu.alloc(Memory::GTT, 1 << 60), Error::NoAddresses { .. });

        let too_much = 2 * gpu.node().vram_bytes().unwrap() as usize;
        let error = gpu.alloc(Memory::VRAM, too_much).unwrap_err();
        assert_eq!(error.errno(), Some(Errno::ENOMEM), "{error}");
    });
}

#[test]
fn vram_in_use_is_not_available() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let before = gpu.available_memory().unwrap();
        let _buffer = gpu.alloc(Memory::VRAM, 8 << 20).unwrap();
        assert!(gpu.available_memory().unwrap() <= before - (8 << 20));
    });
}

#[test]
fn a_warm_pool_makes_no_call_and_trimming_empties_it() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let fill = || -> Vec<_> {
            let alloc = |index: u16| {
                let buffer = gpu.alloc(Memory::GTT, 100).unwrap();
                buffer.write(0, &[index; 50]).unwrap();
                buffer
            };
            (0..600).map(alloc).collect()
        };
        let mut buffers = fill();
        for (index, buffer) in (0_u16..).zip(&buffers) {
            assert_eq!(contents(buffer), index.to_ne_bytes().repeat(50));
        }
        assert!(rig.live().handles.len() <= 5);
        buffers.clear();
        assert_eq!(rig.calls_of(|| buffers = fill()), [""; 0]);

        let survivor = buffers.swap_remove(0);
        drop(buffers);
        gpu.trim().unwrap();
        assert_eq!(rig.live().handles.len(), 1);
        assert_eq!(contents(&survivor), [0; 100]);
        drop(survivor);
        gpu.trim().unwrap();
        assert_eq!(rig.live().handles.len(), 0);
        assert_eq!(fill().len(), 600);
    });
}

#[test]
fn buffers_and_signals_come_and_go_without_a_call() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let cycle = || {
            for memory in [Memory::GTT, Memory::VRAM] {
                gpu.alloc(memory, 4 * KIB).unwrap();
            }
            gpu.signal(1).unwrap();
        };
        cycle();
        assert_eq!(rig.calls_of(|| (0..100).for_each(|_| cycle())), [""; 0]);
    });
}

#[test]
fn a_signal_is_reused_only_once_its_last_clone_is_gone() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let survivor = gpu.signal(1).unwrap().clone();
        let handle = survivor.handle();
        let other = gpu.signal(2).unwrap();
        assert_ne!(other.handle(), handle);

        drop(survivor);
        let reused = gpu.signal(3).unwrap();
        assert_eq!((reused.handle(), reused.load().unwrap()), (handle, 3));
    });
}

#[test]
fn a_slice_is_bounded_and_keeps_the_whole_alive() {
    everywhere(|rig| {
        let whole = rig.gpu().alloc(Memory::GTT.dedicated(), 16).unwrap();
        whole.write(0, b"0123456789abcdef").unwrap();
        let slice = whole.slice(3, 10).unwrap().slice(2, 4).unwrap();
        assert_eq!(slice.address(), whole.address() + 5);
        assert_fails!(whole.slice(9, 8), Error::Invalid(_));
        assert_fails!(whole.slice(usize::MAX, 2), Error::Invalid(_));
        assert_fails!(slice.write(1, b"wxyz"), Error::Invalid(_));
        assert_fails!(slice.read(4, &mut [0_u8]), Error::Invalid(_));

        drop(whole);
        assert_eq!(contents(&slice), b"5678");
        assert_eq!(rig.live().handles.len(), 1);
    });
}

#[test]
fn the_mmio_page_is_mapped_once_and_only_with_4k_pages() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        if rig.kfd.page_size() > 4 * KIB {
            assert_fails!(gpu.hdp(), Error::Unsupported(_));
            return;
        }
        let first = match gpu.hdp() {
            // Before gfx9 the driver has none.
            Err(error) if gpu.gfx().major < 9 => return assert!(error.errno().is_some()),
            result => result.unwrap(),
        };
        let calls = rig.calls_of(|| {
            first.flush().unwrap();
            gpu.hdp().unwrap().flush().unwrap();
        });
        assert_eq!(calls, [""; 0]);
    });
}

/// What `/proc/self/maps` says that the process may do at an address, such as `rw-s`.
pub(crate) fn permissions(address: u64) -> String {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let found = maps.lines().find_map(|line| {
        let (start, rest) = line.split_once('-')?;
        let (end, rest) = rest.split_once(' ')?;
        (hex(start)..hex(end))
            .contains(&address)
            .then(|| rest[..4].to_owned())
    });
    found.unwrap()
}

/// The simulator's VRAM is a file, whose protection a kernel may override only for a debugger that
/// is attached. The driver's mapping needs no override.
#[allow(unsafe_code)]
fn allow_reading(address: u64) {
    // SAFETY: it only lets one page of the test's own buffer be read.
    let status = unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as u64;
        libc::mprotect((address - address % page) as _, 1, libc::PROT_READ)
    };
    assert_eq!(status, 0);
}

#[test]
fn a_debugger_reaches_vram_that_the_process_cannot() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let copies = gpu.copy_queue().unwrap();
        let debugger = File::options()
            .read(true)
            .write(true)
            .open("/proc/self/mem")
            .unwrap();
        for bytes in [64, 256 * KIB] {
            let buffer = gpu.alloc(Memory::VRAM, bytes).unwrap();
            let (end, mut seen) = (buffer.slice(bytes - 8, 8).unwrap(), [0; 8]);
            assert_eq!(permissions(end.address()), "---s");
            assert_fails!(end.read(0, &mut seen), Error::Invalid(_));

            if in_lab() && !has_large_bar(&gpu) {
                return inapplicable(
                    "the lab lacks the registers through which the driver reads past the BAR",
                );
            }
            copies.upload(&end, b"from GPU", PATIENCE).unwrap();
            if !in_lab() {
                allow_reading(end.address());
            }
            debugger.read_exact_at(&mut seen, end.address()).unwrap();
            assert_eq!(&seen, b"from GPU");
            // The simulator's VRAM is a file, which the kernel lets nobody write in this way.
            if in_lab() {
                debugger.write_all_at(b"from gdb", end.address()).unwrap();
                copies.download(&end, &mut seen, PATIENCE).unwrap();
                assert_eq!(&seen, b"from gdb");
            }
        }
    });
}

mod simulated {
    use super::*;
    use crate::harness::simulate;
    use crate::machines::{desktop, two_gpus};

    #[test]
    fn a_buffer_is_mapped_once_on_each_gpu_that_needs_it() {
        simulate(&two_gpus(), &[], |rig| {
            let (first, second) = (rig.gpu(), rig.kfd.acquire(1).unwrap());
            let buffer = first.alloc(Memory::GTT.dedicated(), 8).unwrap();
            let calls = rig.calls_of(|| {
                for gpu in [&first, &second, &second] {
                    buffer.map_on(gpu).unwrap();
                }
            });
            assert_eq!(calls, ["MAP_MEMORY_TO_GPU"]);
            assert_eq!(rig.live().mappings.len(), 2);
        });
    }

    #[test]
    fn a_buffer_cannot_go_to_another_connection() {
        simulate(&desktop(), &[], |rig| {
            let stranger = kfd_sim::open("x86-desktop").unwrap().acquire(0).unwrap();
            let buffer = rig.gpu().alloc(Memory::GTT, 8).unwrap();
            assert_fails!(buffer.map_on(&stranger), Error::Invalid(_));
        });
    }
}
