//! A submission that another overtakes between its doorbell and its bookkeeping.
//!
//! No system call lies between the two, so it is the heap that lets the other one in.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use kfd_thunk::{Batch, Completion, Error, Queue};

thread_local! {
    /// Runs before each of this thread's allocations, until it returns true.
    static HOOK: Cell<Option<&'static dyn Fn() -> bool>> = const { Cell::new(None) };
}

struct Hooked;

#[global_allocator]
static HEAP: Hooked = Hooked;

// SAFETY: the system's allocator does the work, and a hook that panics ends the process.
unsafe impl GlobalAlloc for Hooked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        run_hook();
        // SAFETY: the caller has the same duty.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller has the same duty.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Its ABI keeps a panic from unwinding out of the allocator.
extern "C" fn run_hook() {
    HOOK.set(HOOK.take().filter(|hook| !hook()));
}

/// Submits both, the second as soon as the first is in the ring.
fn overtake(queue: &'static Queue, first: Batch<'_>, second: Batch<'static>) -> [Completion; 2] {
    let (written, later) = (queue.write_index().unwrap(), Rc::new(OnceCell::new()));
    let (second, result) = (Cell::new(Some(second)), later.clone());
    HOOK.set(Some(Box::leak(Box::new(move || {
        let published = queue.write_index().unwrap() > written;
        published && result.set(second.take().unwrap().submit().unwrap()).is_ok()
    }))));
    let first = first.submit().unwrap();
    let second = later.get().expect("no allocation followed the doorbell");
    [first, second.clone()]
}

#[test]
fn a_failure_spreads_in_the_order_of_the_ring() {
    let gpu = kfd_sim::open("x86-desktop").unwrap().acquire(0).unwrap();
    let [never, lost] = [(); 2].map(|()| gpu.signal(1).unwrap());
    let producer = gpu.queue().unwrap();
    let batch = producer.batch().after_all([&never]).unwrap();
    batch.decrement(&lost).unwrap().submit().unwrap();
    drop(producer);

    let queue = || &*Box::leak(Box::new(gpu.queue().unwrap()));
    let after = |queue: &'static Queue, gate| queue.batch().after_all([gate]).unwrap();

    let one = queue();
    let [ahead, blocked] = overtake(one, after(one, &never), after(one, &lost));
    assert!(matches!(blocked.is_complete(), Err(Error::QueueDestroyed)));
    assert!(!ahead.is_complete().unwrap());

    let other = queue();
    let [_, behind] = overtake(other, after(other, &lost), other.batch());
    assert!(matches!(behind.is_complete(), Err(Error::QueueDestroyed)));
}
