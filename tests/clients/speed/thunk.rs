//! Does with kfd-thunk what rocr.c does with AMD's runtime: completes one packet, and then
//!
//! - `barrier`: exits;
//! - `hold`: sleeps until it is killed;
//! - `publish N`: publishes packets, in bursts of N;
//! - `gtt N`, `vram N`, `signal N`: makes and frees a 4 KiB buffer or a signal, likewise;
//! - `live N COUNT`: replaces the oldest of COUNT small buffers, likewise. Only this one has it.
//!
//! It prints `warm: OPERATIONS` before the bursts that count, and `time: NANOSECONDS` for each.

use std::collections::VecDeque;
use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, thread};

use kfd_thunk::sys::aql::{Barrier, FenceScope, Header, PacketType};
use kfd_thunk::{Kfd, Memory, Packet, Queue, Result};

const BURSTS: usize = 15;

fn barrier(completion_signal: u64) -> Packet {
    let none = FenceScope::NONE;
    Packet::from(Barrier {
        header: Header::new(PacketType::BARRIER_AND, false, none, none),
        completion_signal,
        ..Default::default()
    })
}

fn measure<T>(
    queue: &Queue,
    length: usize,
    mut operation: impl FnMut() -> Result<T>,
) -> Result<()> {
    let mut time_bursts = || -> Result<_> {
        let mut times = [0; BURSTS];
        for time in &mut times {
            while queue.read_index()? < queue.write_index()? {}
            let start = Instant::now();
            for _ in 0..length {
                operation()?;
            }
            *time = start.elapsed().as_nanos() / length as u128;
        }
        Ok(times)
    };
    time_bursts()?;
    println!("warm: {}", BURSTS * length);
    for time in time_bursts()? {
        println!("time: {time}");
    }
    Ok(())
}

fn main() -> std::result::Result<(), Box<dyn Error>> {
    let gpu = Kfd::open()?.acquire(0)?;
    let (done, queue) = (gpu.signal(1)?, gpu.queue()?);
    // SAFETY: the packet names only `done`, which outlives the queue.
    unsafe { queue.publish(&[barrier(done.handle())]) }?;
    done.wait(Duration::MAX)?;
    println!("barrier: complete");

    let argument = |index| env::args().nth(index).unwrap_or_default();
    let length = argument(2).parse().unwrap_or(1);
    match &*argument(1) {
        "barrier" => {}
        "hold" => thread::sleep(Duration::MAX),
        // SAFETY: the packet names nothing.
        "publish" => measure(&queue, length, || unsafe { queue.publish(&[barrier(0)]) })?,
        "gtt" => measure(&queue, length, || gpu.alloc(Memory::GTT, 4096))?,
        "vram" => measure(&queue, length, || gpu.alloc(Memory::VRAM, 4096))?,
        "signal" => measure(&queue, length, || gpu.signal(1))?,
        "live" => {
            let alloc = || gpu.alloc(Memory::GTT, 256);
            let live = (0..argument(3).parse()?).map(|_: u32| alloc());
            let mut live = live.collect::<Result<VecDeque<_>>>()?;
            measure(&queue, length, || {
                live.pop_front();
                alloc().map(|buffer| live.push_back(buffer))
            })?;
        }
        work => return Err(format!("there is no work named {work:?}").into()),
    }
    Ok(())
}
