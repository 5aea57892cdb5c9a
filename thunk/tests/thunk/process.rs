//! One KFD process for each address space: opening, adopting and forking.
#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd};
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;
use std::{fs, thread};

use kfd_thunk::door::Door;
use kfd_thunk::{Errno, Error, Kfd, Memory};

use crate::harness::{
    PATIENCE, assert_fails, assert_runs_work, everywhere, in_lab, in_own_process, only_in_lab,
};

#[test]
fn threads_that_acquire_at_once_share_one_gpu() {
    everywhere(|rig| {
        let kfd = &rig.kfd;
        let gpus = thread::scope(|scope| {
            let threads = [(); 8].map(|()| scope.spawn(|| kfd.acquire(0).unwrap()));
            threads.map(|thread| thread.join().unwrap())
        });
        let count = |name| rig.audit.calls().iter().filter(|&&c| c == name).count();
        assert_eq!((count("open"), count("ACQUIRE_VM")), (2, 1));
        assert_runs_work(&gpus[7]);
    });
}

#[test]
fn a_render_node_can_be_replaced_only_if_the_driver_has_refused_it() {
    everywhere(|rig| {
        let kfd = &rig.kfd;
        let adopt_wrong = || kfd.adopt_render_node(0, fs::File::open("/dev/null").unwrap().into());
        for _ in 0..2 {
            adopt_wrong().unwrap();
            assert_fails!(adopt_wrong(), Error::Invalid(_));
            assert_eq!(kfd.acquire(0).unwrap_err().errno(), Some(Errno::EINVAL));
        }

        let minor = kfd.gpus().next().unwrap().render_minor().unwrap();
        let right = rig.audit.open(format!("/dev/dri/renderD{minor}").as_ref());
        // SAFETY: nothing else owns the descriptor. The simulator's are not the kernel's, but one
        // that is adopted is never closed.
        let right = unsafe { OwnedFd::from_raw_fd(right.unwrap()) };
        kfd.adopt_render_node(0, right).unwrap();
        // The driver has taken it by the time of this call.
        rig.audit.fail_next("SET_MEMORY_POLICY", Errno::EIO);
        kfd.acquire(0).unwrap_err();
        assert_fails!(adopt_wrong(), Error::Invalid(_));
        assert_runs_work(&rig.gpu());
    });
}

#[test]
fn a_forked_child_inherits_nothing_and_harms_nothing() {
    let open = || match in_lab() {
        true => Kfd::open().unwrap(),
        false => kfd_sim::open("x86-desktop").unwrap(),
    };
    in_own_process(|| {
        let kfd = open();
        let gpu = kfd.acquire(0).unwrap();
        let (queue, gate) = (gpu.queue().unwrap(), gpu.signal(1).unwrap());
        let work = queue.batch().after_all([&gate]).unwrap().submit().unwrap();
        let buffers = [Memory::GTT, Memory::USERPTR].map(|memory| gpu.alloc(memory, 8).unwrap());
        buffers
            .iter()
            .for_each(|b| b.write(0, b"parent's").unwrap());

        // SAFETY: no other test runs in this process, and the only other busy thread is the
        // simulator's, whose locks a child leaves alone.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
                assert_fails!(kfd.acquire(0), Error::Forked);
                assert_fails!(gpu.alloc(Memory::GTT, 8), Error::Forked);
                assert_fails!(gpu.event(), Error::Forked);
                assert_fails!(gpu.queue(), Error::Forked);
                assert_fails!(gpu.check(), Error::Forked);
                assert_fails!(gate.store(0), Error::Forked);
                assert_fails!(queue.batch().submit(), Error::Forked);
                assert_fails!(work.wait(Duration::MAX), Error::Forked);
                assert_fails!(buffers[1].write(0, b"child's"), Error::Forked);

                // The child's own buffers may be where the parent's are, and must survive their drop.
                let own = open().acquire(0).unwrap();
                let own_queue = own.queue().unwrap();
                drop((kfd, gpu, queue, gate, work, buffers));
                own_queue.batch().submit().unwrap().wait(PATIENCE).unwrap();
            }));
            // SAFETY: it ends the child without running the parent's test harness.
            unsafe { libc::_exit(outcome.is_err().into()) };
        }
        let mut status = -1;
        // SAFETY: the call writes only to `status`.
        assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
        assert_eq!(status, 0);

        assert!(!work.is_complete().unwrap());
        gate.store(0).unwrap();
        work.wait(PATIENCE).unwrap();
        for buffer in buffers {
            let mut back = [0; 8];
            buffer.read(0, &mut back).unwrap();
            assert_eq!(&back, b"parent's");
        }
    });
}

mod simulated {
    use crate::harness::{assert_runs_work, simulate};
    use crate::machines::two_gpus;

    #[test]
    fn a_hidden_gpu_takes_no_position() {
        let mut board = two_gpus();
        board.gpus[0].hidden = true;
        simulate(&board, &[], |rig| {
            assert_eq!(rig.kfd.gpus().len(), 1);
            assert_eq!(rig.gpu().gfx(), board.gpus[1].gfx);
            assert_runs_work(&rig.gpu());
        });
    }
}

mod lab {
    use super::*;

    /// How many of this process's descriptors are for a path that starts so.
    fn descriptors(path: &str) -> usize {
        let entries = fs::read_dir("/proc/self/fd").unwrap();
        let targets = entries.filter_map(|entry| fs::read_link(entry.unwrap().path()).ok());
        targets.filter(|target| target.starts_with(path)).count()
    }

    #[test]
    #[ignore = "needs the real driver: `cargo lab` runs it"]
    fn every_open_joins_one_connection() {
        only_in_lab(|| {
            thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| assert_runs_work(&Kfd::open().unwrap().acquire(0).unwrap()));
                }
            });
            // Every earlier handle is gone by now.
            let [one, other] = [(); 2].map(|()| Kfd::open().unwrap().acquire(0).unwrap());
            one.alloc(Memory::GTT, 8).unwrap().map_on(&other).unwrap();
            assert_runs_work(&other);
            assert_eq!((descriptors("/dev/kfd"), descriptors("/dev/dri")), (1, 1));
        });
    }

    #[test]
    #[ignore = "needs the real driver: `cargo lab` runs it"]
    fn an_adopted_render_node_is_the_only_one() {
        only_in_lab(|| {
            let kfd = Kfd::open().unwrap();
            let minor = kfd.gpus().next().unwrap().render_minor().unwrap();
            let path = format!("/dev/dri/renderD{minor}");
            let open = || fs::File::options().read(true).write(true).open(&path);
            kfd.adopt_render_node(0, open().unwrap().into()).unwrap();
            assert_runs_work(&kfd.acquire(0).unwrap());

            let second = kfd.adopt_render_node(0, open().unwrap().into());
            assert_fails!(second, Error::Invalid(_));
            assert_eq!(descriptors("/dev/dri"), 1);
        });
    }
}
