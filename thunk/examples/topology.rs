//! Lists the GPUs that this process can use. With `--sim` it needs no GPU.

mod common;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let kfd = common::open()?;
    let (major, minor) = kfd.version();
    println!("KFD {major}.{minor}, {} KiB pages", kfd.page_size() / 1024);
    for (index, node) in kfd.gpus().enumerate() {
        let gpu = kfd.acquire(index)?;
        println!(
            "GPU {index}: {}, {} CUs, {} MiB of VRAM, {} MiB free, {} BAR",
            gpu.target()?,
            node.compute_units().unwrap_or(0),
            node.vram_bytes().unwrap_or(0) >> 20,
            gpu.available_memory()? >> 20,
            if node.has_large_bar() == Some(true) {
                "large"
            } else {
                "small"
            },
        );
    }
    Ok(())
}
