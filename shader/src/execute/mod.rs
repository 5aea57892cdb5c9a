//! Running a wave. An instruction is over before the next starts, so a missing `s_waitcnt` or cache
//! invalidation goes unnoticed.

mod address;
mod lanes;
mod lds;
mod matrix;
mod memory;
mod scalar;
mod trap;
mod vector;

use crate::code::Code;
use crate::decode::decode;
use crate::instruction::{Instruction, Place};
use crate::isa::{Action, Encoding, Kind};
use crate::wave::{State, Wave};
use crate::{Bus, Client, Fault, Queue, Stop};
pub(crate) use lds::Lds;
pub(crate) use vector::Lanes;

/// Why a wave does not get past an instruction. A text goes on from the instruction's.
#[derive(Debug)]
pub(crate) enum Trap {
    Fault,
    Illegal(String),
    Violation(String),
    /// `s_trap`, with its number.
    Software(u8),
}

impl Trap {
    pub(crate) fn illegal(reason: &str) -> Self {
        Self::Illegal(reason.to_owned())
    }
}

impl From<Fault> for Trap {
    fn from(_: Fault) -> Self {
        Self::Fault
    }
}

pub(crate) type Step<T = ()> = Result<T, Trap>;

/// A wave, and all that its instructions can reach.
pub(crate) struct Unit<'a> {
    pub(crate) wave: &'a mut Wave,
    pub(crate) lds: &'a mut Lds,
    pub(crate) bus: &'a mut dyn Bus,
    pub(crate) queue: &'a Queue,
    pub(crate) lanes: &'a mut Lanes,
    /// The wave has done what a wave does when it waits for another group.
    pub(crate) has_polled: bool,
}

impl Unit<'_> {
    /// Runs the wave until it stops, or has had `budget` instructions. Returns how many it had.
    pub(crate) fn run(&mut self, code: &mut Code, budget: u64) -> Result<u64, Stop> {
        let mut count = 0;
        while self.wave.state == State::Running && count < budget {
            let (number, _) = Code::locate(self.wave.pc);
            let page = code.page(number);
            while self.wave.state == State::Running && count < budget {
                let address = self.wave.pc;
                let (current, index) = Code::locate(address);
                if current != number {
                    break;
                }
                count += 1;
                let outcome = match &mut page[index] {
                    Some(instruction) => self.execute(instruction),
                    slot => self.fetch().and_then(|new| self.execute(slot.insert(new))),
                };
                if let Err(trap) = outcome {
                    self.wave.pc = address;
                    self.take(trap)?;
                }
            }
        }
        if self.wave.state == State::Refetching {
            *code = Code::default();
        }
        if let State::Sleeping | State::Refetching = self.wave.state {
            self.wave.state = State::Running;
        }
        Ok(count)
    }

    /// The words of the instruction at the program counter, and what they mean.
    fn decode(&mut self) -> Result<(Vec<u32>, Option<Instruction>), Fault> {
        let (mut words, mut outcome) = (Vec::new(), Ok(()));
        let mut next = || {
            let address = self.wave.pc.wrapping_add(4 * words.len() as u64);
            let word = self.bus.get(Client::Instructions, address);
            outcome = word.map(|word| words.push(word));
            word.ok()
        };
        let instruction = decode(&mut next, self.wave.lanes);
        outcome.map(|()| (words, instruction))
    }

    /// Also checks what is the same for every wave of a dispatch.
    fn fetch(&mut self) -> Step<Box<Instruction>> {
        let unknown = || Trap::illegal("is illegal or not modelled");
        let instruction = self.decode()?.1.ok_or_else(unknown)?;
        let count = self.wave.vgpr_count;
        for operand in instruction.operations().flat_map(|half| half.operands()) {
            if let Place::Vgpr(first) = operand.place
                && usize::from(first) + usize::from(operand.words) > count
            {
                return Err(Trap::Illegal(format!("goes past the wave's {count} VGPRs")));
            }
        }
        let opcode = instruction.first.opcode;
        let has_floats = opcode.result.takes_sign() || opcode.sources[0].0.takes_sign();
        if has_floats
            && matches!(opcode.action, Action::Scalar(_))
            && !self.queue.gpu.has_scalar_floats
        {
            return Err(Trap::illegal("came with gfx11.5"));
        }
        Ok(Box::new(instruction))
    }

    #[inline]
    fn execute(&mut self, instruction: &Instruction) -> Step {
        self.wave.pc = self.wave.pc.wrapping_add(4 * instruction.words as u64);
        let operation = &instruction.first;
        if !self.wave.mode.is_modelled() {
            let results = instruction.operations().map(|half| half.opcode.result);
            if results.filter_map(Kind::format).next().is_some() {
                return Err(Trap::illegal("has a float mode that is not modelled"));
            }
        }
        match (operation.opcode.action, &instruction.second) {
            (_, Some(second)) => self.compute_pair(operation, second),
            (Action::Scalar(function), _) => self.compute_scalar(operation, function),
            (Action::Vector(_) | Action::Packed(_), _) => self.compute_vector(operation),
            (Action::Matrix(factors, sums), _) => self.multiply(operation, factors, sums),
            (Action::Other(procedure), _) => return procedure(self, operation),
            _ if operation.encoding == Encoding::Smem => return self.load_scalars(operation),
            _ => return self.access(operation),
        }
        Ok(())
    }
}
