//! Buffered `printf`: a kernel appends records to a buffer, and the CPU formats them afterwards.
//!
//! The buffer starts with two 32-bit words, the bytes used and the bytes that there are. Waves
//! claim room by an atomic on the first, which the GPU's L2 does without PCIe atomics.

mod format;
mod records;

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use crate::driver::lock;
use crate::{Buffer, Gpu, Memory, Result};
use records::Formats;

/// For one launch. It is the least that OpenCL allows.
const BYTES: usize = 1 << 20;
const HEADER_BYTES: usize = 8;
/// A call that does not fit leaves no trace, so with less room than this, one may have been lost.
const NEARLY_FULL: usize = 1024;

/// What a module needs in order to print.
pub(crate) struct Printer {
    formats: Formats,
    sink: Mutex<Box<dyn Write + Send>>,
    spare: Mutex<Vec<Buffer>>,
}

/// The buffer of one launch. Dropping it prints what it holds, so the GPU must be done with it.
pub(crate) struct Output {
    buffer: Buffer,
    printer: Arc<Printer>,
}

impl Printer {
    pub(crate) fn new(formats: &[&[u8]]) -> Arc<Self> {
        Arc::new(Self {
            formats: Formats::new(formats),
            sink: Mutex::new(Box::new(io::stdout())),
            spare: Mutex::default(),
        })
    }

    pub(crate) fn redirect(&self, sink: Box<dyn Write + Send>) {
        *lock(&self.sink) = sink;
    }

    pub(crate) fn output(self: &Arc<Self>, gpu: &Gpu) -> Result<Output> {
        gpu.driver().check_process()?;
        let spare = lock(&self.spare).pop();
        let buffer = spare.map_or_else(
            || gpu.alloc(Memory::CACHED.label("printf buffer"), BYTES),
            Ok,
        )?;
        buffer.write(0, &[0, (BYTES - HEADER_BYTES) as u32])?;
        let printer = self.clone();
        Ok(Output { buffer, printer })
    }
}

impl Output {
    pub(crate) fn address(&self) -> u64 {
        self.buffer.address()
    }

    /// Prints what it holds, and empties it.
    pub(crate) fn flush(&self) -> Result<()> {
        let (window, room) = (self.buffer.window()?, BYTES - HEADER_BYTES);
        let mut records = vec![0; room.min(window.load::<u32>(0)? as usize)];
        if records.is_empty() {
            return Ok(());
        }
        window.read(HEADER_BYTES, &mut records)?;
        // Or a wave that stopped halfway through a record would leave this text to be printed again.
        window.write(HEADER_BYTES, &vec![0; records.len()])?;
        window.store(0, 0u32)?;

        let mut text = self.printer.formats.print(&records);
        if room - records.len() < NEARLY_FULL {
            text.extend(b"\nkfd-thunk: the printf buffer is full, so output may be missing\n");
        }
        let mut sink = lock(&self.printer.sink);
        if let Err(error) = sink.write_all(&text).and_then(|()| sink.flush()) {
            tracing::warn!(%error, "cannot write what a kernel printed");
        }
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // It fails only in a forked child, where the lock may never be free.
        if self.flush().is_ok() {
            lock(&self.printer.spare).push(self.buffer.clone());
        }
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Output({:#x})", self.address())
    }
}
