//! Runs each kernel of a code object on the first GPU, or with `--sim` on a simulated gfx1102.
//!
//! ```text
//! run_kernels [--sim] [--no-handler] CODE ITEMS GROUP INPUT OUTPUT
//! ```
//!
//! A kernel takes two pointers: to the bytes of INPUT, and to as many zeros. OUTPUT gets what each
//! leaves in the second, in the order of their names. With `--no-handler`, only the driver's trap
//! handler runs.
#![allow(unsafe_code)]

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};

use kfd_sim::{Board, Sim};
use kfd_thunk::{Kfd, Launch, Memory};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1).peekable();
    let sim = match arguments.next_if_eq("--sim").and(Board::named("orion-o6")) {
        Some(board) => Some(Arc::new(Sim::new(&board, &[])?)),
        None => None,
    };
    let no_handler = arguments.next_if_eq("--no-handler").is_some();
    let Ok([code, items, group, input, output]) = <[_; 5]>::try_from(Vec::from_iter(arguments))
    else {
        return Err(
            "usage: run_kernels [--sim] [--no-handler] CODE ITEMS GROUP INPUT OUTPUT".into(),
        );
    };
    let kfd = sim
        .clone()
        .map_or_else(Kfd::open, |sim| Kfd::with_door(sim))?;
    let gpu = kfd.acquire(0)?;
    if no_handler {
        // SAFETY: zeros name no memory.
        unsafe { gpu.set_trap_handler(0, 0) }?;
    }
    let (queue, input) = (gpu.queue()?, fs::read(input)?);
    let (source, result) = (
        gpu.alloc(Memory::GTT, input.len())?,
        gpu.alloc(Memory::GTT, input.len())?,
    );
    source.write(0, &input)?;

    let mut kernels = Vec::from_iter(gpu.load(&fs::read(code)?)?.kernels());
    kernels.sort_by_key(|kernel| kernel.info().name.clone());
    let mut results = vec![0u8; kernels.len() * input.len()];
    for (kernel, bytes) in kernels.iter().zip(results.chunks_mut(input.len())) {
        let name = &kernel.info().name;
        result.write(0, bytes)?;
        let launch = Launch::new(kernel, [items.parse()?], [group.parse()?]);
        let launch = launch.buffer(&source).buffer(&result);
        let start = Instant::now();
        // SAFETY: whoever runs this vouches that the kernels keep to their two buffers.
        let done = unsafe { queue.batch().launch(&launch) }?.submit()?;
        (done.wait(Duration::from_secs(60))).map_err(|error| format!("{name}: {error}"))?;
        println!("{name}: {} s", start.elapsed().as_secs_f64());
        result.read(0, bytes)?;
    }
    if let Some(sim) = sim {
        println!("instructions: {}", sim.wave_instructions());
    }
    Ok(fs::write(output, results)?)
}
