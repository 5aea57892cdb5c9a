//! The `shader` stage: sixteen threads each store their index.
#![allow(unsafe_code)]

use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use kfd_thunk::code::CodeError;
use kfd_thunk::{Buffer, Completion, Error, Gpu, Launch, Memory, Queue};

use super::link::{card_step, step};
use super::state::{Outcome, Worker};
use crate::model::{Observation, ShaderOutput, Stage};

const CODE: &[u8] = include_bytes!("../../../kernels/store_index.hsaco.gz");
const THREADS: u32 = 16;
/// A whole wave's worth, so that a thread that should not have run shows too.
const WORDS: usize = 64;
const UNTOUCHED: u32 = 0xcccc_cccc;

/// The kernel's code, for each chip.
pub(super) fn bundle() -> Result<Vec<u8>, Error> {
    let mut code = Vec::new();
    (MultiGzDecoder::new(CODE).read_to_end(&mut code))
        .map_err(|error| Error::Invalid(format!("the built-in kernel is damaged: {error}")))?;
    Ok(code)
}

/// The built-in kernel, with its output.
pub(super) struct StoreIndex {
    pub launch: Launch,
    output: Buffer,
}

impl StoreIndex {
    /// `None` if there is no build of it for this chip.
    pub(super) fn load(gpu: &Gpu) -> Result<Option<Self>, Error> {
        let module = match gpu.load(&bundle()?) {
            Err(Error::Code(CodeError::WrongTarget { .. })) => return Ok(None),
            loaded => loaded?,
        };
        let output = gpu.alloc(Memory::GTT.label("shader output"), WORDS * size_of::<u32>())?;
        output.write(0, &[UNTOUCHED; WORDS])?;
        let launch = Launch::new(&module.kernel("store_index")?, [THREADS], [THREADS]);
        let launch = launch.buffer(&output);
        Ok(Some(Self { launch, output }))
    }

    pub(super) fn submit(&self, queue: &Queue) -> Result<Completion, Error> {
        // SAFETY: each thread writes one word at its index, and the buffer has more than that.
        unsafe { queue.batch().launch(&self.launch) }?.submit()
    }

    /// What it wrote, unless that is right.
    pub(super) fn wrong_output(&self) -> Result<Option<ShaderOutput>, Error> {
        let mut found = vec![0; WORDS];
        self.output.read(0, &mut found)?;
        let mut expected: Vec<_> = (0..THREADS).collect();
        expected.resize(WORDS, UNTOUCHED);
        let untouched = found == [UNTOUCHED; WORDS];
        Ok((found != expected).then_some(ShaderOutput {
            expected,
            found,
            untouched,
        }))
    }
}

impl Worker {
    pub(super) fn shader(&mut self) -> Outcome {
        step(Stage::Shader, "load a kernel");
        let gpu = self.gpu()?;
        let Some(kernel) = StoreIndex::load(&gpu)? else {
            let why = format!("no built-in kernel for {}", gpu.gfx());
            return Ok(Observation::NotApplicable(why));
        };
        card_step(Stage::Shader, "ring the doorbell for a kernel");
        self.complete(&kernel.submit(self.running_queue()?)?)?;
        let wrong = kernel.wrong_output()?;
        step(Stage::Shader, "unload the kernel");
        let right = || Observation::Worked(format!("{THREADS} threads each stored their index"));
        Ok(wrong.map_or_else(right, Observation::WrongResult))
    }
}
