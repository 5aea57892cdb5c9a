//! Kernel dispatches, which `kfd-shader` carries out on this GPU's memory.

use kfd_shader::{Bus, Dispatch, Progress};
use kfd_sys::aql::KernelDispatch;
use kfd_sys::kfd::ExceptionCode;

use super::{Client, Engine, Step, Stop};
use crate::Fault;

/// How many instructions run before the next queue, and the driver, have a turn.
const BUDGET: u64 = 8192;
/// In a privileged wave's message, a mask of exceptions follows the doorbell's index.
const DOORBELL_BITS: u32 = 10;

impl Engine<'_> {
    /// Runs the packet at `slot` for a while. If there is more to do, the queue waits at it.
    pub(super) fn dispatch(&mut self, slot: u64, packet: &KernelDispatch) -> Step<u64> {
        if self.driver.machine.suffers(Fault::DeadShader) {
            return Ok(packet.completion_signal);
        }
        let mut dispatch = match self.ring.dispatch.take() {
            Some(dispatch) => dispatch,
            None => Box::new(self.start(slot, packet)?),
        };
        let mut bus = ShaderBus {
            engine: self,
            refusal: Stop::Stuck,
        };
        let before = dispatch.instructions();
        let (outcome, refusal) = (dispatch.run(&mut bus, BUDGET), bus.refusal);
        self.driver.count(dispatch.instructions() - before);
        self.memory.client = Client::Dispatcher;
        self.ring.is_computing = outcome == Ok(Progress::Running);
        match outcome {
            Ok(Progress::Done) => Ok(packet.completion_signal),
            Ok(Progress::Running | Progress::Waiting) => {
                self.ring.dispatch = Some(dispatch);
                Err(Stop::Waiting)
            }
            Err(kfd_shader::Stop::Fault) => Err(refusal),
            Err(kfd_shader::Stop::Exception(code)) => Err(Stop::Exception(code)),
            Err(kfd_shader::Stop::Halted) => Err(Stop::Stuck),
        }
    }

    fn start(&mut self, slot: u64, packet: &KernelDispatch) -> Step<Dispatch> {
        let gpu = &self.device.card.gpu;
        if gpu.gfx.major != 11 {
            return Err(self.refuse_code(packet)?);
        }
        let queue = kfd_shader::Queue {
            gpu: kfd_shader::Gpu {
                engines: gpu.shader_engines,
                compute_units: gpu.compute_units,
                // A compute unit has two SIMDs, and a register has 128 bytes.
                vgprs_per_simd: gpu.gfx.vgpr_bytes_per_cu() / 2 / 128,
                has_scalar_floats: gpu.gfx.minor >= 5,
            },
            descriptor: self.amd_queue(),
            doorbell: (self.ring.doorbell / 8) as u32,
            trap_handler: self.device.trap_handler,
            is_privileged: gpu.gfx.minor == 0,
        };
        self.ring.launched = Some(self.driver.machine.gpu_clock());
        Ok(Dispatch::new(queue, *packet, slot, self.ring.read))
    }

    /// Names the first instruction of another generation's kernel.
    fn refuse_code(&mut self, packet: &KernelDispatch) -> Step<Stop> {
        let (object, gfx) = (packet.kernel_object, self.device.card.gpu.gfx);
        if object == 0 {
            let code = ExceptionCode::QUEUE_PACKET_DISPATCH_CODE_INVALID;
            return Ok(Stop::Exception(code));
        }
        let kernel: kfd_sys::aql::KernelDescriptor = self.memory.get(object)?;
        let entry = object.wrapping_add_signed(kernel.kernel_code_entry_byte_offset);
        let mut word = [0; 4];
        self.memory.client = Client::Instructions;
        self.memory.fetch(entry, &mut word)?;
        self.driver.log.remark(format_args!(
            "instruction {:08X} at {entry:#x} is for {gfx}, and only gfx11 is modelled",
            u32::from_le_bytes(word)
        ));
        Ok(Stop::Exception(
            ExceptionCode::QUEUE_WAVE_ILLEGAL_INSTRUCTION,
        ))
    }
}

struct ShaderBus<'a, 'b> {
    engine: &'a mut Engine<'b>,
    /// Why the last thing that it refused was refused.
    refusal: Stop,
}

impl ShaderBus<'_, '_> {
    fn blame(&mut self, client: kfd_shader::Client) {
        self.engine.memory.client = match client {
            kfd_shader::Client::Firmware => Client::Dispatcher,
            kfd_shader::Client::Instructions => Client::Instructions,
            kfd_shader::Client::Scalars => Client::Scalars,
            kfd_shader::Client::Vectors => Client::Vectors,
        };
    }

    fn keep<T>(&mut self, outcome: Step<T>) -> Result<T, kfd_shader::Fault> {
        outcome.map_err(|stop| {
            self.refusal = stop;
            kfd_shader::Fault
        })
    }
}

impl Bus for ShaderBus<'_, '_> {
    fn read(
        &mut self,
        client: kfd_shader::Client,
        address: u64,
        into: &mut [u8],
    ) -> Result<(), kfd_shader::Fault> {
        self.blame(client);
        let outcome = match client {
            kfd_shader::Client::Instructions => self.engine.memory.fetch(address, into),
            _ => self.engine.memory.read(address, into),
        };
        self.keep(outcome)
    }

    fn write(
        &mut self,
        client: kfd_shader::Client,
        address: u64,
        from: &[u8],
    ) -> Result<(), kfd_shader::Fault> {
        self.blame(client);
        let outcome = self.engine.memory.write(address, from);
        self.keep(outcome)
    }

    fn update(
        &mut self,
        address: u64,
        bytes: usize,
        change: &dyn Fn(u64) -> u64,
    ) -> Result<u64, kfd_shader::Fault> {
        self.blame(kfd_shader::Client::Vectors);
        let outcome = self.engine.memory.update(address, bytes, change);
        self.keep(outcome)
    }

    fn signal_event(&mut self, event_id: u32) {
        self.engine.interrupt(event_id);
    }

    /// A wave that reports an exception goes on to halt, so its queue stops at once.
    fn message(&mut self, data: u32, is_privileged: bool) -> Result<(), kfd_shader::Fault> {
        match data >> DOORBELL_BITS {
            mask @ 1.. if is_privileged => self.keep(Err(Stop::Reported(mask.into()))),
            _ => {
                self.engine.interrupt(data);
                Ok(())
            }
        }
    }

    fn clock(&mut self) -> u64 {
        self.engine.driver.machine.gpu_clock()
    }

    fn remark(&mut self, text: &str) {
        self.engine.driver.log.remark(text);
    }
}
