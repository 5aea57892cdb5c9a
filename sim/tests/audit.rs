//! The audit's books, where a call does not simply work or fail.

mod common;

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use common::{Client, GTT};
use kfd_sim::{Audit, Board, Fault, Sim};
use kfd_sys::kfd::{CreateQueue, MapMemoryToGpu, UnmapMemoryFromGpu};
use kfd_sys::{Errno, Ioctl, Plain};
use kfd_thunk::Kfd;
use kfd_thunk::door::{Advice, Door, Linux};

/// For what must happen. It only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

fn audit() -> Audit {
    let sim = Sim::new(&Board::named("x86-desktop").unwrap(), &[]).unwrap();
    Audit::new(Arc::new(sim))
}

#[test]
fn the_ledger_has_the_gpus_that_a_map_or_an_unmap_got_through() {
    const NO_GPU: u32 = 1;
    let audit = audit();
    let mut client = Client::ready(&audit);
    let (handle, gpu) = (client.alloc(4096, GTT).unwrap().handle, client.gpu_id);
    let mut gpus = [gpu, NO_GPU];
    let args = client.map_args(handle, &mut gpus);

    let all_done = MapMemoryToGpu {
        n_success: 2,
        ..args
    };
    client.call(all_done).unwrap();
    assert_eq!(audit.ledger().mappings, [].into());

    assert_eq!(client.call(args), Err(Errno::EINVAL));
    assert_eq!(audit.ledger().mappings, [(handle, gpu)].into());

    let unmap = UnmapMemoryFromGpu::from_bytes(args.as_bytes());
    assert_eq!(client.call(unmap), Err(Errno::EINVAL));
    assert_eq!(audit.ledger().mappings, [].into());
}

#[test]
fn a_buffer_may_run_past_the_last_address() {
    let (audit, last_page) = (audit(), u64::MAX << 12);
    let buffer = Client::ready(&audit).alloc_at(last_page, 8192, GTT);
    let handle = buffer.unwrap().handle;
    assert_eq!(audit.ledger().handles[&handle], last_page..u64::MAX);
}

#[test]
fn advice_reaches_the_door_behind() {
    let audit = Audit::new(Arc::new(Linux));
    // Linux refuses an address that starts no page.
    assert_eq!(audit.advise(1, 1, Advice::HugePages), Err(Errno::EINVAL));
    assert_eq!(audit.calls(), [""; 0]);
}

#[test]
fn a_call_that_never_returns_holds_up_no_other() {
    let sim = Sim::new(&Board::named("x86-desktop").unwrap(), &[Fault::Lockup]).unwrap();
    let audit = Arc::new(Audit::new(Arc::new(sim)));
    let gpu = Kfd::with_door(audit.clone()).unwrap().acquire(0).unwrap();
    thread::spawn(move || drop(gpu.queue()));

    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        while !audit.calls().contains(&CreateQueue::NAME) {
            thread::yield_now();
        }
        audit.open("/dev/kfd".as_ref()).unwrap();
        sender.send(audit.ledger().queues.len())
    });
    assert_eq!(receiver.recv_timeout(PATIENCE), Ok(0));
}
