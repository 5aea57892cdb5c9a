//! Loading and launching kernels: on the simulator, or with `KFD_LAB=1` on the real driver.
#![allow(unsafe_code)]

mod checks;
mod progress;
mod queue;
mod results;

use std::sync::Arc;
use std::time::Duration;

use kfd_sim::{Board, Sim};
use kfd_thunk::{Buffer, Completion, Gpu, Kernel, Kfd, Launch, Memory, Queue, Result};

/// For what must happen. It only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

const SCRATCH: &[u8] = include_bytes!("../kernels/scratch.hsaco");

/// The bytes of a file in `tests/kernels`.
macro_rules! code {
    ($file:literal) => {
        &include_bytes!(concat!("../kernels/", $file))[..]
    };
}
use code;

fn in_lab() -> bool {
    std::env::var_os("KFD_LAB").is_some_and(|value| value == "1")
}

/// A gfx1102: the lab's if this is the lab.
fn gpu() -> Gpu {
    match in_lab() {
        true => Kfd::open().unwrap().acquire(0).unwrap(),
        false => simulated("gfx1102"),
    }
}

fn simulated(gfx: &str) -> Gpu {
    let mut board = Board::named("x86-desktop").unwrap();
    board.gpus = vec![kfd_sim::Gpu::of(gfx.parse().unwrap()).unwrap()];
    connect(&board).acquire(0).unwrap()
}

fn connect(board: &Board) -> Kfd {
    Kfd::with_door(Arc::new(Sim::new(board, &[]).unwrap())).unwrap()
}

fn kernel(gpu: &Gpu, code: &[u8], name: &str) -> Kernel {
    gpu.load(code).unwrap().kernel(name).unwrap()
}

fn buffer(gpu: &Gpu, words: impl IntoIterator<Item = u32>) -> Buffer {
    let words: Vec<_> = words.into_iter().collect();
    let buffer = gpu.alloc(Memory::GTT, size_of_val(&*words)).unwrap();
    buffer.write(0, &words).unwrap();
    buffer
}

fn submit(queue: &Queue, launch: &Launch, timeout: Duration) -> Result<Completion> {
    // SAFETY: every test gives its kernels buffers that are large enough for their grids.
    unsafe { queue.batch().launch(launch) }?.submit_within(timeout)
}

#[track_caller]
fn run(queue: &Queue, launch: &Launch) {
    let done = submit(queue, launch, PATIENCE).unwrap();
    done.wait(PATIENCE).unwrap();
}

/// Asserts what a kernel has left in a buffer.
#[track_caller]
fn assert_result(buffer: &Buffer, expected: impl IntoIterator<Item = u32>) {
    let mut words = vec![0u32; buffer.len() / 4];
    buffer.read(0, &mut words).unwrap();
    assert_eq!(words, Vec::from_iter(expected));
}
