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

/// The least that OpenCL allows.
const BYTES: usize = 1 << 20;
/// Every kernel of a module that can print declares a buffer, so launches have to share them.
const LAUNCHES_PER_BUFFER: u32 = 32;
/// What a full stream uses.
const MOST_SPARE_BUFFERS: usize = 128;
const HEADER_BYTES: usize = 8;
/// A call that does not fit leaves no trace, so with less room than this, one may have been lost.
const NEARLY_FULL: usize = 1024;

/// What a module needs in order to print.
pub(crate) struct Printer {
    formats: Formats,
    sink: Mutex<Box<dyn Write + Send>>,
    spare: Mutex<Vec<Buffer>>,
}

/// The buffers that some work prints to. Dropping one prints it, so the GPU must be done with it.
#[derive(Default)]
pub(crate) struct Outputs {
    /// Oldest first.
    buffers: Vec<Output>,
    /// The number of the submission that is being put together, if the owner counts them.
    pub submission: u64,
    /// Each module has one buffer, however many launches there are.
    never_full: bool,
}

struct Output {
    buffer: Buffer,
    printer: Arc<Printer>,
    launches: u32,
    last_submission: u64,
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
}

impl Outputs {
    /// For launches that are submitted again and again, in no fixed order.
    pub(crate) fn one_per_module() -> Self {
        Self {
            never_full: true,
            ..Self::default()
        }
    }

    /// The buffer for one more launch of a module's.
    pub(crate) fn address(&mut self, printer: &Arc<Printer>, gpu: &Gpu) -> Result<u64> {
        let has_room = |output: &Output| {
            Arc::ptr_eq(&output.printer, printer) && output.launches < LAUNCHES_PER_BUFFER
        };
        let index = match self.buffers.iter().rposition(has_room) {
            Some(index) => index,
            None => {
                self.buffers.push(Output::new(printer, gpu)?);
                self.buffers.len() - 1
            }
        };
        let output = &mut self.buffers[index];
        output.launches += u32::from(!self.never_full);
        output.last_submission = self.submission;
        Ok(output.buffer.address())
    }

    /// Prints and lets go of those that no submission after this one uses.
    #[inline]
    pub(crate) fn finish(&mut self, submission: u64) {
        (self.buffers).retain(|output| output.last_submission > submission);
    }

    /// Prints and lets go of all but those of some modules.
    pub(crate) fn retain(&mut self, is_used: impl Fn(&Arc<Printer>) -> bool) {
        self.buffers.retain(|output| is_used(&output.printer));
    }

    /// Prints them all, and keeps them.
    pub(crate) fn flush(&self) {
        self.buffers.iter().for_each(|output| _ = output.flush());
    }
}

impl Output {
    fn new(printer: &Arc<Printer>, gpu: &Gpu) -> Result<Self> {
        gpu.driver().check_process()?;
        let (spare, memory) = (
            lock(&printer.spare).pop(),
            Memory::CACHED.label("printf buffer"),
        );
        let buffer = spare.map_or_else(|| gpu.alloc(memory, BYTES), Ok)?;
        buffer.write(0, &[0, (BYTES - HEADER_BYTES) as u32])?;
        Ok(Self {
            buffer,
            printer: printer.clone(),
            launches: 0,
            last_submission: 0,
        })
    }

    /// Prints what it holds, and empties it.
    fn flush(&self) -> Result<()> {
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
            let mut spare = lock(&self.printer.spare);
            if spare.len() < MOST_SPARE_BUFFERS {
                spare.push(self.buffer.clone());
            }
        }
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Outputs({})", self.buffers.len())
    }
}
