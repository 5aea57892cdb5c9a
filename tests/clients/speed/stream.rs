//! Does with kfd-thunk what `tests/clients/hip/submit.hip` does with HIP, and with that file's kernel:
//!
//! - `CODE launch N`: puts a launch together and submits it, in bursts of N;
//! - `CODE replay N`: replays a recording of N such launches;
//! - `CODE nothing N`: shows what reading the clock costs.
//!
//! With `poll` after N, it polls the result between bursts, so that its thread never sleeps. The
//! stream then lets go of each burst's work during the next, so that is timed too.
//!
//! It prints `warm: OPERATIONS` before the bursts that count, `time: NANOSECONDS` of this thread's
//! own time for each, and `allocations: COUNT` for them all.

#[path = "../../../thunk/benches/publish/heap.rs"]
mod heap;

use std::error::Error;
use std::{env, fs};

use kfd_thunk::{Kfd, Launch, Memory, Result, Stream};

const BURSTS: u32 = 15;
const CLOCK_THREAD_CPUTIME_ID: i32 = 3;

unsafe extern "C" {
    safe fn clock_gettime(clock: i32, now: &mut [i64; 2]) -> i32;
}

fn nanoseconds() -> i64 {
    let mut now = [0; 2];
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut now);
    now[0] * 1_000_000_000 + now[1]
}

fn measure(
    stream: &mut Stream,
    length: u32,
    is_done: impl Fn(u32) -> Result<bool>,
    mut operation: impl FnMut(&mut Stream) -> Result<()>,
) -> Result<()> {
    let (mut times, mut allocations) = (Vec::new(), 0);
    let polls = env::args().nth(4).is_some();
    for burst in 0..2 * BURSTS {
        if burst == BURSTS {
            println!("warm: {}", BURSTS * length);
            (times, allocations) = (Vec::new(), 0);
        }
        match polls {
            true => while !is_done(burst)? {},
            false => stream.synchronize()?,
        }
        // After a sleep the first reading is slow, which is no cost of the operation's.
        nanoseconds();
        let (mut outcome, start) = (Ok(()), nanoseconds());
        allocations +=
            heap::allocations_of(|| outcome = (0..length).try_for_each(|_| operation(stream)));
        times.push((nanoseconds() - start) / i64::from(length));
        outcome?;
    }
    times.iter().for_each(|time| println!("time: {time}"));
    println!("allocations: {allocations}");
    Ok(())
}

fn main() -> std::result::Result<(), Box<dyn Error>> {
    let argument = |index| env::args().nth(index).unwrap_or_default();
    let gpu = Kfd::open()?.acquire(0)?;
    let add = gpu.load(&fs::read(argument(1))?)?.kernel("add")?;
    let (mut stream, kernels) = (gpu.stream()?, argument(3).parse()?);
    let (one, sum) = (stream.upload(&[1u32])?, gpu.array(Memory::GTT, 1)?);
    sum.write(&[0u32])?;
    let is_done = |bursts| Ok(sum.read()? == [bursts * kernels]);
    let launch = || {
        Launch::new(&add, [1], [1])
            .array(&sum)
            .array(&one)
            .array(&sum)
            .value(1u32)
    };

    match &*argument(2) {
        // SAFETY: the kernel touches one word of each array.
        "launch" => measure(&mut stream, kernels, is_done, |stream| unsafe {
            stream.launch(launch())
        })?,
        "replay" => {
            let mut recording = stream.recording();
            // SAFETY: likewise.
            (0..kernels).try_for_each(|_| unsafe { recording.launch(&launch()) }.map(drop))?;
            measure(&mut stream, 1, is_done, |stream| {
                stream.replay(&mut recording)
            })?;
        }
        "nothing" => return Ok(measure(&mut stream, 1, is_done, |_| Ok(()))?),
        work => return Err(format!("there is no work named {work:?}").into()),
    }
    assert_eq!(stream.read(&sum)?, [2 * BURSTS * kernels]);
    Ok(())
}
