//! Sends data to VRAM and back through a copy engine, which works with a BAR of any size. With
//! `--sim` it needs no GPU.

mod common;

use std::error::Error;
use std::time::Duration;

use kfd_thunk::Memory;

const TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = common::open()?.acquire(0)?;
    let copies = gpu.copy_queue()?;

    let sent: Vec<u32> = (0..1_000_003).collect();
    let bytes = size_of_val(&sent[..]);
    let (first, second) = (
        gpu.alloc(Memory::VRAM, bytes)?,
        gpu.alloc(Memory::VRAM, bytes)?,
    );
    copies.upload(&first, &sent, TIMEOUT)?;
    // A queue keeps its order, so the download follows this copy without a wait between them.
    copies.batch().copy(&second, &first)?.submit()?;

    let mut received = vec![0u32; sent.len()];
    copies.download(&second, &mut received, TIMEOUT)?;
    if received != sent {
        return Err("the copies completed, but the data is wrong".into());
    }
    println!("{bytes} bytes came back intact from {}", gpu.gfx());
    Ok(())
}
