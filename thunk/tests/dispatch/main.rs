//! Loading and launching kernels: on the simulator, or with `KFD_LAB=1` on the real driver.
#![allow(unsafe_code)]

mod checks;
mod device_library;
#[path = "../../benches/publish/heap.rs"]
mod heap;
mod loading;
mod printing;
mod progress;
mod queue;
mod replay;
mod results;
mod streams;
mod traps;

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kfd_sim::{Board, Sim};
use kfd_thunk::{
    Buffer, Completion, Gpu, Kernel, Kfd, Launch, Memory, Module, Queue, Result, Stream,
};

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

/// Tells `cargo lab` that the lab's GPU is about to log a complaint with these words.
fn provokes(words: &str) {
    if in_lab() {
        let line = format!("\nprovokes: {words}\n");
        io::stderr().write_all(line.as_bytes()).unwrap();
    }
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

fn stream(gpu: &Gpu) -> Stream {
    let mut stream = gpu.stream().unwrap();
    stream.set_timeout(PATIENCE);
    stream
}

#[track_caller]
fn enqueue(stream: &mut Stream, launch: &Launch) {
    // SAFETY: every test gives its kernels buffers that are large enough for their grids.
    unsafe { stream.launch(launch) }.unwrap();
}

/// What a module's kernels print.
#[derive(Clone, Default)]
struct Printed(Arc<Mutex<Vec<u8>>>);

impl Printed {
    fn by(module: &Module) -> Self {
        let printed = Self::default();
        module.print_to(printed.clone()).unwrap();
        printed
    }

    fn take(&self) -> String {
        String::from_utf8(std::mem::take(&mut self.0.lock().unwrap())).unwrap()
    }
}

impl Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
