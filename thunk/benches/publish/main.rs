//! Times [`Queue::publish`] against a ring in plain memory.
//!
//! The simulated GPU's doorbell is dead, so its thread never reads the ring, and soon wakes only
//! once a millisecond. The benchmark empties the ring in its place.
#![allow(unsafe_code)]

mod heap;

use std::error::Error;
use std::hint::black_box;
use std::process::ExitCode;
use std::ptr;
use std::sync::Arc;
use std::time::Instant;

use kfd_sim::{Board, Fault, Sim};
use kfd_thunk::sys::aql::{Barrier, FenceScope, Header, PacketType};
use kfd_thunk::{Kfd, Packet, Queue};

const LAPS: usize = 20_000;
const TARGET_NANOSECONDS: f64 = 20.0;

/// Fills the ring one packet at a time and empties it. Returns the nanoseconds for each packet.
fn lap(queue: &Queue) -> f64 {
    let system = FenceScope::SYSTEM;
    let packet = [Packet::from(Barrier {
        header: Header::new(PacketType::BARRIER_AND, true, system, system),
        ..Default::default()
    })];
    let start = Instant::now();
    for _ in 0..queue.capacity() {
        // SAFETY: the packet names nothing.
        unsafe { queue.publish(black_box(&packet)) }.expect("the ring has room");
    }
    let time = start.elapsed();

    let address = queue.arguments().read_pointer_address as usize;
    let written = queue.write_index().expect("the queue is this process's");
    // SAFETY: the queue keeps its read index mapped and aligned, and a deaf GPU never writes it.
    unsafe { ptr::with_exposed_provenance_mut::<u64>(address).write_volatile(written) };
    time.as_nanos() as f64 / queue.capacity() as f64
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let board = Board::named("x86-desktop").ok_or("there is no such board")?;
    let sim = Sim::new(&board, &[Fault::DeadDoorbell])?;
    let queue = Kfd::with_door(Arc::new(sim))?.acquire(0)?.queue()?;

    let mut times = vec![0.0; LAPS];
    let allocations = heap::allocations_of(|| times.fill_with(|| lap(&queue)));
    times.sort_by(f64::total_cmp);
    let [low, median, high] = [5, 50, 95].map(|percentile| times[LAPS * percentile / 100]);

    println!("publish one packet: {median:.1} ns (5th to 95th percentile: {low:.1} to {high:.1})");
    println!(
        "{allocations} allocations in {} packets",
        LAPS * queue.capacity()
    );
    let (verdict, status) = match median < TARGET_NANOSECONDS && allocations == 0 {
        true => ("reached", ExitCode::SUCCESS),
        false => ("MISSED", ExitCode::FAILURE),
    };
    println!("under {TARGET_NANOSECONDS} ns, with no allocation: {verdict}");
    Ok(status)
}
