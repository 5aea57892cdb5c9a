//! Adds two vectors on the first GPU, and checks the sums. With `--sim` it needs no GPU.
#![allow(unsafe_code)]

mod common;

use std::error::Error;
use std::time::Duration;

use kfd_thunk::{Launch, Memory};

const N: usize = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = common::open()?.acquire(0)?;
    let module = gpu.load(include_bytes!("kernels/vector_add.hsaco"))?;

    let vector = || gpu.alloc(Memory::GTT, size_of::<[f32; N]>());
    let (a, b, c) = (vector()?, vector()?, vector()?);
    let times = |k: f32| -> [f32; N] { std::array::from_fn(|i| k * i as f32) };
    a.write(0, &times(1.0))?;
    b.write(0, &times(0.5))?;

    let launch = Launch::new(&module.kernel("vector_add")?, [N as u32], [64]);
    let launch = launch.buffer(&a).buffer(&b).buffer(&c).value(N as u32);
    let queue = gpu.queue()?;
    // SAFETY: the kernel touches the first N floats of each buffer, and each has that many.
    let done = unsafe { queue.batch().launch(&launch) }?.submit()?;
    done.wait(Duration::from_secs(10))?;

    let mut sums = [0.0; N];
    c.read(0, &mut sums)?;
    if sums != times(1.5) {
        return Err("the kernel completed, but the sums are wrong".into());
    }
    println!("{N} sums are right on {}", gpu.gfx());
    Ok(())
}
