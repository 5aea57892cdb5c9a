//! A wave: its registers, and one instruction's effect on them.

use kfd_sys::Plain;

use super::access::{Lds, PRIVATE_BASE, SHARED_BASE};
use super::decode::{EXEC, Instruction, Operand, Operation, Place, decode};
use super::table::{Action, Encoding, MASK};
use super::{LEFTOVER, Outside, Trap};
use crate::engine::{Client, Step, Stop};

const MOST_LANES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Running,
    AtBarrier,
    Ended,
}

#[derive(Debug)]
pub(super) struct Wave {
    pub(super) state: State,
    pub(super) pc: u64,
    pub(super) scc: bool,
    pub(super) lanes: usize,
    /// By operand code, so VCC and EXEC are among them.
    pub(super) sgprs: [u32; 128],
    pub(super) vgprs: Vec<[u32; MOST_LANES]>,
    /// Where its scratch is, and how much of that each lane has.
    pub(super) scratch: u64,
    pub(super) scratch_per_lane: u64,
    /// It rounds to nearest and keeps denormals, as the host does.
    pub(super) ieee_floats: bool,
}

/// What a vector operation has worked out: a value and a bit for each lane.
struct Results {
    values: [u64; MOST_LANES],
    mask: u64,
}

impl Wave {
    /// A wave with its first `active` lanes on, and no scratch.
    pub(super) fn new(pc: u64, lanes: usize, active: usize, vgprs: usize) -> Self {
        let mut wave = Self {
            state: State::Running,
            pc,
            scc: false,
            lanes,
            sgprs: [LEFTOVER; 128],
            vgprs: vec![[LEFTOVER; MOST_LANES]; vgprs],
            scratch: 0,
            scratch_per_lane: 0,
            ieee_floats: true,
        };
        wave.set(exec(2), 0, u64::MAX >> (MOST_LANES - active));
        wave
    }

    pub(super) fn exec(&self) -> u64 {
        self.get(exec(self.lanes / 32), 0)
    }

    pub(super) fn active_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let exec = self.exec();
        (0..self.lanes).filter(move |lane| exec >> lane & 1 != 0)
    }

    /// Fetches one instruction and carries it out.
    pub(super) fn step(&mut self, lds: &mut Lds, outside: &mut dyn Outside) -> Step {
        let address = self.pc;
        let (mut words, mut fetched) = (Vec::new(), Ok(()));
        let wave64 = self.lanes == 64;
        let mut next = || {
            let mut word = 0u32;
            fetched = outside.load(Client::Instructions, self.pc, word.as_bytes_mut());
            self.pc = self.pc.wrapping_add(4);
            words.push(word);
            fetched.ok().map(|()| word)
        };
        let instruction = decode(&mut next, wave64);
        fetched?;

        let outcome = match &instruction {
            Some(instruction) => self.execute(instruction, lds, outside),
            None => Err(Trap::illegal("is illegal or not modelled")),
        };
        outcome.map_err(|trap| match trap {
            Trap::Memory(stop) => stop,
            Trap::Exception(code, reason) => {
                let words =
                    Vec::from_iter(words.iter().map(|word| format!("{word:08X}"))).join(" ");
                let text = instruction.map_or_else(String::new, |known| format!(" ({known})"));
                outside.remark(format!(
                    "instruction {words}{text} at {address:#x} {reason}"
                ));
                Stop::Exception(code)
            }
        })
    }

    fn execute(
        &mut self,
        Instruction { first, second }: &Instruction,
        lds: &mut Lds,
        outside: &mut dyn Outside,
    ) -> Result<(), Trap> {
        self.admit(first)?;
        if let Some(second) = second {
            self.admit(second)?;
        }
        let [result, _, a, b, _] = first.operands;
        match first.opcode.action {
            Action::Scalar(function) => {
                let (value, scc) = function(self.get(a, 0), self.get(b, 0), self.scc);
                self.set(result, 0, value);
                self.scc = scc;
            }
            Action::SaveExec(function) => {
                let old = self.get(exec(a.words), 0);
                let new = function(self.get(a, 0), old);
                self.set(exec(a.words), 0, new);
                self.set(result, 0, old);
                self.scc = new != 0;
            }
            Action::Link => {
                let next = self.pc;
                if a.place != Place::Absent {
                    self.pc = self.get(a, 0) & !3;
                }
                self.set(result, 0, next);
            }
            Action::Branch(taken) if taken(self) => {
                let words = i64::from(first.immediate as i16);
                self.pc = self.pc.wrapping_add_signed(4 * words);
            }
            Action::Branch(_) | Action::Nothing => {}
            Action::Barrier => self.state = State::AtBarrier,
            Action::End => self.state = State::Ended,
            Action::Raise(code) => return Err(Trap::Exception(code, "traps".to_owned())),
            Action::Transfer if first.opcode.encoding == Encoding::Smem => {
                self.load_scalars(first, outside)?;
            }
            Action::Transfer => self.transfer(first, lds, outside)?,
            Action::Vector(_)
            | Action::Float(_)
            | Action::Wide(_)
            | Action::Compare(_)
            | Action::Narrow(_) => {
                // Both halves of a pair read before either writes.
                let results = self.compute(first);
                if let Some(second) = second {
                    self.commit(second, &self.compute(second));
                }
                self.commit(first, &results);
            }
        }
        Ok(())
    }

    /// Holds an operation against what the kernel's descriptor asked for.
    fn admit(&self, operation: &Operation) -> Result<(), Trap> {
        let count = self.vgprs.len();
        for Operand { place, words } in operation.operands {
            if matches!(place, Place::Vgpr(first) if first + words > count) {
                return Err(Trap::illegal(format!("goes past the wave's {count} VGPRs")));
            }
        }
        if matches!(operation.opcode.action, Action::Float(_)) && !self.ieee_floats {
            return Err(Trap::illegal("has a float mode that is not modelled"));
        }
        Ok(())
    }

    fn compute(&self, operation: &Operation) -> Results {
        let [_, _, a, b, c] = operation.operands;
        let mut results = Results {
            values: [0; MOST_LANES],
            mask: 0,
        };
        for lane in self.active_lanes() {
            let (a, b, mut c) = (self.get(a, lane), self.get(b, lane), self.get(c, lane));
            if operation.opcode.shape[4] == MASK {
                c = c >> lane & 1;
            }
            let float = |bits: u64| f32::from_bits(bits as u32);
            let (value, bit) = match operation.opcode.action {
                Action::Vector(function) => (function(a as u32, b as u32, c as u32).into(), false),
                Action::Float(function) => (function(float(a), float(b)).to_bits().into(), false),
                Action::Wide(function) => function(a, b, c),
                Action::Compare(test) | Action::Narrow(test) => (0, test(a as u32, b as u32)),
                _ => (0, false),
            };
            results.values[lane] = value;
            results.mask |= u64::from(bit) << lane;
        }
        results
    }

    /// A lane that is off keeps its registers, and has a zero in the mask.
    fn commit(&mut self, operation: &Operation, results: &Results) {
        let [result, mask, ..] = operation.operands;
        for lane in self.active_lanes() {
            self.set(result, lane, results.values[lane]);
        }
        match operation.opcode.action {
            Action::Narrow(_) => self.set(exec(self.lanes / 32), 0, results.mask),
            _ => self.set(mask, 0, results.mask),
        }
    }

    /// The value of an operand of one or two words. One that is not there is zero.
    pub(super) fn get(&self, operand: Operand, lane: usize) -> u64 {
        let high = match operand.words {
            2 => self.word(operand.place, 1, lane),
            _ => 0,
        };
        u64::from(high) << 32 | u64::from(self.word(operand.place, 0, lane))
    }

    fn set(&mut self, operand: Operand, lane: usize, value: u64) {
        self.set_word(operand.place, 0, lane, value as u32);
        if operand.words == 2 {
            self.set_word(operand.place, 1, lane, (value >> 32) as u32);
        }
    }

    pub(super) fn word(&self, place: Place, index: usize, lane: usize) -> u32 {
        let constant = match place {
            Place::Sgpr(first) => return self.sgprs[first + index],
            Place::Vgpr(first) => return self.vgprs[first + index][lane],
            Place::Integer(value) => i64::from(value).cast_unsigned(),
            Place::Short(value) => i64::from(value).cast_unsigned(),
            Place::Float(value) => value.to_bits().into(),
            Place::Literal(value) => value.into(),
            Place::SharedBase => SHARED_BASE,
            Place::PrivateBase => PRIVATE_BASE,
            Place::Absent | Place::Off | Place::Null => 0,
        };
        (constant >> (32 * index)) as u32
    }

    pub(super) fn set_word(&mut self, place: Place, index: usize, lane: usize, value: u32) {
        match place {
            Place::Sgpr(first) => self.sgprs[first + index] = value,
            Place::Vgpr(first) => self.vgprs[first + index][lane] = value,
            _ => {}
        }
    }
}

fn exec(words: usize) -> Operand {
    Operand {
        place: Place::Sgpr(EXEC as usize),
        words,
    }
}
