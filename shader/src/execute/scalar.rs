//! The scalar unit: its arithmetic, branches, and control of EXEC.

use super::{Step, Trap, Unit};
use crate::float::Format;
use crate::instruction::{EXEC, Operand, Operation, Place, VCC};
use crate::isa::Context;
use crate::wave::State;

fn flush(bits: u64, format: Option<Format>) -> u64 {
    match format {
        Some(format) if bits & format.infinity() == 0 => bits & format.sign(),
        _ => bits,
    }
}

impl Unit<'_> {
    #[inline]
    pub(super) fn compute_scalar(
        &mut self,
        operation: &Operation,
        function: fn(Context, [u64; 3]) -> (u64, bool),
    ) {
        let (wave, opcode) = (&mut *self.wave, operation.opcode);
        let mode = wave.mode;
        let source = |index: usize| {
            let operand = &operation.sources[index];
            let format = operand
                .kind
                .format()
                .filter(|&format| mode.flushes_inputs(format));
            flush(wave.scalar(operand), format)
        };
        let context = Context {
            mode,
            variant: operation.variant,
            ..Context::default()
        };
        let (value, flag) = function(context, [source(0), source(1), source(2)]);
        let format = opcode
            .result
            .format()
            .filter(|&format| mode.flushes_outputs(format));
        wave.set_scalar(&operation.result, flush(value, format));
        if opcode.has_flag {
            wave.scc = flag;
        }
    }

    /// The result is the old EXEC, and the new one comes from the source and the old.
    pub(crate) fn save_exec(
        &mut self,
        operation: &Operation,
        function: fn(u64, u64) -> u64,
    ) -> Step {
        let (old, _) = self.change_exec(operation, function);
        self.wave.set_scalar(&operation.result, old);
        Ok(())
    }

    /// The same, but the result is the new EXEC.
    pub(crate) fn write_exec(
        &mut self,
        operation: &Operation,
        function: fn(u64, u64) -> u64,
    ) -> Step {
        let (_, new) = self.change_exec(operation, function);
        self.wave.set_scalar(&operation.result, new);
        Ok(())
    }

    fn change_exec(&mut self, operation: &Operation, function: fn(u64, u64) -> u64) -> (u64, u64) {
        let (wave, source) = (&mut *self.wave, &operation.sources[0]);
        let exec = Operand::new(Place::Sgpr(EXEC), source.kind, source.words);
        let old = wave.scalar(&exec);
        wave.set_scalar(&exec, function(wave.scalar(source), old));
        let new = wave.scalar(&exec);
        wave.scc = new != 0;
        (old, new)
    }

    /// A move whose registers are so many further on. Out of range, a source is s0, and a
    /// destination is not written.
    pub(crate) fn move_scalar(&mut self, operation: &Operation, to: u32, from: u32) -> Step {
        let shifted = |operand: &Operand, by: u32| {
            let place = match operand.place {
                Place::Sgpr(first) if by != 0 => {
                    let first = u8::try_from(by.wrapping_add(first.into())).ok()?;
                    (first <= VCC - operand.words).then_some(Place::Sgpr(first))?
                }
                place => place,
            };
            Some(Operand { place, ..*operand })
        };
        let source = &operation.sources[0];
        let s0 = Operand::new(Place::Sgpr(0), source.kind, source.words);
        let value = self.wave.scalar(&shifted(source, from).unwrap_or(s0));
        if let Some(result) = shifted(&operation.result, to) {
            self.wave.set_scalar(&result, value);
        }
        Ok(())
    }

    pub(crate) fn branch_if(&mut self, operation: &Operation, is_taken: bool) -> Step {
        if is_taken {
            let words = i64::from(operation.immediate as i16);
            self.wave.pc = self.wave.pc.wrapping_add_signed(4 * words);
        }
        Ok(())
    }

    /// The result is the next instruction's address.
    pub(crate) fn link(&mut self, operation: &Operation) -> Step {
        self.wave.set_scalar(&operation.result, self.wave.pc);
        Ok(())
    }

    pub(crate) fn jump(&mut self, operation: &Operation) -> Step {
        let target = self.wave.scalar(&operation.sources[0]);
        if !super::address::is_global(target) {
            return Err(Trap::Violation(format!(
                "jumps to {target:#x}, which is in no aperture"
            )));
        }
        self.link(operation)?;
        self.wave.pc = target & !3;
        Ok(())
    }

    pub(crate) fn sleep(&mut self) -> Step {
        self.has_polled = true;
        self.enter(State::Sleeping)
    }

    pub(crate) fn forget_code(&mut self) -> Step {
        self.enter(State::Refetching)
    }

    pub(crate) fn await_barrier(&mut self) -> Step {
        self.enter(State::AtBarrier)
    }

    pub(crate) fn end(&mut self) -> Step {
        self.enter(State::Ended)
    }

    fn enter(&mut self, state: State) -> Step {
        self.wave.state = state;
        Ok(())
    }
}
