//! Traps, messages and the wave's hardware registers, as the driver's and ROCr's handlers use them.

use kfd_sys::kfd::ExceptionCode;

use super::{Step, Trap, Unit};
use crate::instruction::{Operation, TTMP};
use crate::wave::State;
use crate::{Stop, bit, bits};

// Hardware registers
const MODE: u32 = 1;
const STATUS: u32 = 2;
const TRAPSTS: u32 = 3;
const SH_MEM_BASES: u32 = 15;
const FLAT_SCRATCH_LO: u32 = 20;
const FLAT_SCRATCH_HI: u32 = 21;
const HW_ID1: u32 = 23;
const HW_ID2: u32 = 24;
const SHADER_CYCLES: u32 = 29;

const STATUS_HALT: u32 = 13;
const TRAPSTS_MEM_VIOL: u32 = 1 << 8;
const TRAPSTS_ILLEGAL_INST: u32 = 1 << 11;

// The numbers that LLVM gives to `s_trap`
const ABORT: u8 = 2;
const DEBUG_TRAP: u8 = 3;

// Messages
const INTERRUPT: i32 = 1;
const DEALLOC_VGPRS: i32 = 3;
const GET_DOORBELL: i32 = 0x80;
const GET_TMA: i32 = 0x82;
const GET_REALTIME: i32 = 0x83;
const GET_TBA: i32 = 0x85;

const ADDRESS: u64 = (1 << 48) - 1;

impl Unit<'_> {
    /// Sends the wave to the trap handler. Where the queue has none, this does what ROCr's would.
    pub(super) fn take(&mut self, trap: Trap) -> Result<(), Stop> {
        let (id, exceptions, code) = match &trap {
            Trap::Fault => return Err(Stop::Fault),
            Trap::Illegal(_) => (
                0,
                TRAPSTS_ILLEGAL_INST,
                ExceptionCode::QUEUE_WAVE_ILLEGAL_INSTRUCTION,
            ),
            Trap::Violation(_) => (
                0,
                TRAPSTS_MEM_VIOL,
                ExceptionCode::QUEUE_WAVE_MEMORY_VIOLATION,
            ),
            Trap::Software(ABORT) => (ABORT, 0, ExceptionCode::QUEUE_WAVE_ABORT),
            &Trap::Software(id) => (id, 0, ExceptionCode::QUEUE_WAVE_TRAP),
        };
        let handler = self.queue.trap_handler;
        match (&trap, handler) {
            (Trap::Illegal(reason) | Trap::Violation(reason), _) => {
                self.name_instruction(reason)?
            }
            (_, None) if id != DEBUG_TRAP => self.name_instruction("traps")?,
            _ => {}
        }
        let status = self.status();
        let wave = &mut *self.wave;
        match handler {
            None if id == DEBUG_TRAP => wave.pc = wave.pc.wrapping_add(4),
            None => return Err(Stop::Exception(code)),
            Some(_) if wave.is_in_handler => wave.state = State::Halted,
            Some(handler) => {
                wave.set_pair(TTMP, wave.pc & ADDRESS | u64::from(id) << 48);
                // The driver's handler leaves these for the next. It has no use for them itself.
                wave.sgprs[usize::from(TTMP) + 12] = status;
                wave.set_pair(TTMP + 14, handler.data);
                wave.exceptions |= exceptions;
                (wave.pc, wave.is_in_handler) = (handler.code & !3, true);
            }
        }
        Ok(())
    }

    fn name_instruction(&mut self, reason: &str) -> Result<(), Stop> {
        let (words, instruction) = self.decode()?;
        let words = Vec::from_iter(words.iter().map(|word| format!("{word:08X}"))).join(" ");
        let text = instruction.map_or_else(String::new, |known| format!(" ({known})"));
        let address = self.wave.pc;
        (self.bus).remark(&format!(
            "instruction {words}{text} at {address:#x} {reason}"
        ));
        Ok(())
    }

    pub(crate) fn leave_handler(&mut self, operation: &Operation) -> Step {
        if !self.wave.is_in_handler {
            return Err(Trap::illegal("is outside the trap handler"));
        }
        self.wave.pc = self.wave.scalar(&operation.sources[0]) & ADDRESS & !3;
        self.wave.is_in_handler = false;
        self.halt_if(self.wave.will_halt)
    }

    pub(crate) fn halt_if(&mut self, halt: bool) -> Step {
        self.wave.will_halt = halt;
        if halt && !self.wave.is_in_handler {
            self.wave.state = State::Halted;
        }
        Ok(())
    }

    fn is_privileged(&self) -> bool {
        self.wave.is_in_handler || self.queue.is_privileged
    }

    fn status(&self) -> u32 {
        let wave = &*self.wave;
        let flags = [
            (0, wave.scc),
            (5, self.is_privileged()),
            (6, self.queue.trap_handler.is_some()),
            (9, wave.exec() == 0),
            (10, wave.vcc() == 0),
            (STATUS_HALT, wave.will_halt),
            // VALID
            (16, true),
        ];
        flags
            .map(|(index, flag)| u32::from(flag) << index)
            .iter()
            .sum()
    }

    fn register(&mut self, id: u32) -> Step<u32> {
        Ok(match id {
            MODE => self.wave.mode.0,
            STATUS => self.status(),
            TRAPSTS => self.wave.exceptions,
            SH_MEM_BASES => 0x0001_0002,
            FLAT_SCRATCH_LO => self.wave.scratch as u32,
            FLAT_SCRATCH_HI => (self.wave.scratch >> 32) as u32,
            HW_ID1 => self.wave.hardware_id,
            HW_ID2 => 0,
            SHADER_CYCLES => bits(self.bus.clock() as u32, 19, 0),
            _ => return Err(Trap::illegal("uses a register that is not modelled")),
        })
    }

    pub(crate) fn get_register(&mut self, operation: &Operation) -> Step {
        let (id, first, mask) = register_field(operation);
        let value = (self.register(id)? & mask) >> first;
        self.wave.set_scalar(&operation.result, value.into());
        Ok(())
    }

    pub(crate) fn set_register(&mut self, operation: &Operation) -> Step {
        let (id, first, mask) = register_field(operation);
        let given = (self.wave.scalar(&operation.sources[0]) as u32) << first;
        let value = self.register(id)? & !mask | given & mask;
        match id {
            MODE => self.wave.mode.0 = value,
            TRAPSTS => self.wave.exceptions = value,
            STATUS if self.is_privileged() => {
                self.wave.scc = bit(value, 0);
                self.halt_if(bit(value, STATUS_HALT))?;
            }
            _ => return Err(Trap::illegal("sets a register that is read-only")),
        }
        Ok(())
    }

    /// Sets four bits of MODE.
    pub(crate) fn set_mode(&mut self, first: u32, value: i32) -> Step {
        let mode = &mut self.wave.mode.0;
        *mode = *mode & !(15 << first) | (value.cast_unsigned() & 15) << first;
        Ok(())
    }

    pub(crate) fn send_message(&mut self, operation: &Operation) -> Step {
        match operation.immediate {
            INTERRUPT => Ok(self
                .bus
                .message(bits(self.wave.m0(), 23, 0), self.is_privileged())?),
            DEALLOC_VGPRS => Ok(()),
            _ => Err(Trap::illegal("sends a message that is not modelled")),
        }
    }

    /// Sends a message that has an answer.
    pub(crate) fn ask(&mut self, operation: &Operation) -> Step {
        let answer = match (operation.immediate, self.queue.trap_handler) {
            (GET_DOORBELL, _) => self.queue.doorbell.into(),
            (GET_REALTIME, _) => self.bus.clock(),
            (GET_TBA, handler) => handler.map_or(0, |handler| (handler.code & ADDRESS) >> 8),
            (GET_TMA, handler) => handler.map_or(0, |handler| (handler.data & ADDRESS) >> 8),
            _ => return Err(Trap::illegal("sends a message that is not modelled")),
        };
        self.wave.set_scalar(&operation.result, answer);
        Ok(())
    }
}

/// The register that `hwreg()` names, its field's first bit, and the field's mask.
fn register_field(operation: &Operation) -> (u32, u32, u32) {
    let word = operation.immediate.cast_unsigned();
    let first = bits(word, 10, 6);
    (
        bits(word, 5, 0),
        first,
        u32::MAX >> (31 - bits(word, 15, 11)) << first,
    )
}
