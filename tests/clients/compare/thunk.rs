//! Does with kfd-thunk what rocr.c does with AMD's runtime. It takes the same arguments.

use std::error::Error;
use std::ffi::{CString, c_char};
use std::time::Duration;
use std::{env, fs};

use kfd_thunk::code::ArgumentKind;
use kfd_thunk::{Kfd, Launch, Memory, Queue};

unsafe extern "C" {
    fn observe_image(name: *const c_char, address: u64, contents: *const u8, bytes: u64);
    fn observe_queue(read_index: u64);
    fn observe_dispatch(name: *const c_char, read_index: u64, image: u64);
    fn observe_process();
}

fn run(queue: &Queue, path: &str, kernel: &str) -> Result<(), Box<dyn Error>> {
    let file = path.rsplit('/').next().unwrap_or(path);
    let name = CString::new(format!("{file}:{kernel}"))?;
    let module = queue.gpu().load(&fs::read(path)?)?;
    let (image, kernel) = (module.addresses(), module.kernel(kernel)?);
    let (contents, bytes) = (image.start as *const u8, image.end - image.start);
    // SAFETY: the image is in system memory, at the same address for the CPU.
    unsafe { observe_image(name.as_ptr(), image.start, contents, bytes) };

    let data = queue.gpu().alloc(Memory::GTT, 4096)?;
    let mut launch = Launch::new(&kernel, [128], [128]);
    for argument in &kernel.info().arguments {
        launch = match argument.kind {
            ArgumentKind::Pointer => launch.buffer(&data),
            ArgumentKind::Value => launch.value(1u32),
            _ => launch,
        };
    }
    // SAFETY: with values of 1, no kernel of the test's goes past 8 bytes for each work-item.
    let done = unsafe { queue.batch().launch(&launch) }?.submit()?;
    done.wait(Duration::from_secs(30))?;
    let read_index = queue.arguments().read_pointer_address;
    // SAFETY: the queue is alive.
    unsafe { observe_dispatch(name.as_ptr(), read_index, image.start) };
    // The observer reads the commands that invalidated the caches for it, at the end.
    std::mem::forget(module);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let queue = Kfd::open()?.acquire(0)?.queue()?;
    // SAFETY: the queue is alive.
    unsafe { observe_queue(queue.arguments().read_pointer_address) };

    let arguments: Vec<_> = env::args().skip(1).collect();
    for [path, kernel, _pointers] in arguments.as_chunks().0 {
        run(&queue, path, kernel)?;
    }

    queue.set_priority(0)?;
    queue.set_cu_mask(&[0xff])?;
    // SAFETY: the one queue that was made is alive.
    unsafe { observe_process() };
    Ok(())
}
