//! Loads and stores: global memory, a group's LDS and a wave's scratch.

use kfd_sys::Plain;
use kfd_sys::kfd::ExceptionCode;

use super::decode::{Form, Operation};
use super::wave::Wave;
use super::{LEFTOVER, Outside, Trap};
use crate::engine::{Client, Step};

/// Where the driver puts LDS and scratch among flat addresses. Each aperture spans 4 GiB.
pub(super) const SHARED_BASE: u64 = 1 << 48;
pub(super) const PRIVATE_BASE: u64 = 2 << 48;

/// Where one word of one lane's access goes.
enum Target {
    Global(u64),
    Lds(u32),
    Scratch(u32),
}

/// A work-group's local data share.
#[derive(Debug)]
pub(super) struct Lds {
    bytes: Vec<u8>,
    /// The log has been told of an access past the end. Once is enough for a dispatch.
    overrun: bool,
}

impl Lds {
    pub(super) fn new(bytes: usize) -> Self {
        Self {
            bytes: vec![0; bytes],
            overrun: false,
        }
    }

    /// Leaves nothing of one group's for the next.
    pub(super) fn scramble(&mut self) {
        for word in self.bytes.chunks_mut(4) {
            word.copy_from_slice(&LEFTOVER.as_bytes()[..word.len()]);
        }
    }

    /// Past the end, the hardware reads zeros and drops writes.
    fn transfer(&mut self, offset: u32, word: &mut [u8], store: bool, outside: &mut dyn Outside) {
        let (start, size) = (offset as usize, self.bytes.len());
        match self.bytes.get_mut(start..start + word.len()) {
            Some(place) if store => place.copy_from_slice(word),
            Some(place) => word.copy_from_slice(place),
            None if self.overrun => {}
            None => {
                self.overrun = true;
                outside.remark(format!(
                    "LDS address {offset:#x} is past the dispatch's {size:#x} bytes"
                ));
            }
        }
    }
}

impl Wave {
    pub(super) fn load_scalars(&mut self, load: &Operation, outside: &mut dyn Outside) -> Step {
        let [result, _, base, _, offset] = load.operands;
        let address = (self.get(base, 0).wrapping_add(self.get(offset, 0)))
            .wrapping_add_signed(load.immediate.into());
        for index in 0..result.words {
            let (mut word, address) = (0u32, (address & !3).wrapping_add(4 * index as u64));
            outside.load(Client::Scalars, address, word.as_bytes_mut())?;
            self.set_word(result.place, index, 0, word);
        }
        Ok(())
    }

    pub(super) fn transfer(
        &mut self,
        operation: &Operation,
        lds: &mut Lds,
        outside: &mut dyn Outside,
    ) -> Result<(), Trap> {
        let [result, _, vector, data, scalar] = operation.operands;
        let store = data.words != 0;
        for lane in self.active_lanes() {
            let start = (self.get(vector, lane).wrapping_add(self.get(scalar, 0)))
                .wrapping_add_signed(operation.immediate.into());
            for index in 0..result.words + data.words {
                let mut word = match store {
                    true => self.word(data.place, index, lane),
                    false => 0,
                };
                let bytes = word.as_bytes_mut();
                let address = match target(operation.form, start.wrapping_add(4 * index as u64)) {
                    Target::Global(address) => Some(address),
                    Target::Scratch(offset) => Some(self.scratch_address(offset, lane)?),
                    Target::Lds(offset) => {
                        lds.transfer(offset, bytes, store, outside);
                        None
                    }
                };
                match address {
                    Some(address) if store => outside.store(address, bytes)?,
                    Some(address) => outside.load(Client::Vectors, address, bytes)?,
                    None => {}
                }
                self.set_word(result.place, index, lane, word);
            }
        }
        Ok(())
    }

    /// The lanes' words are interleaved. Hardware would let an overrun spoil the next wave's.
    fn scratch_address(&self, offset: u32, lane: usize) -> Result<u64, Trap> {
        let (offset, size) = (u64::from(offset), self.scratch_per_lane);
        if offset + 4 > size {
            return Err(Trap::Exception(
                ExceptionCode::QUEUE_WAVE_MEMORY_VIOLATION,
                format!("reaches {offset:#x}, past a lane's {size:#x} bytes of scratch"),
            ));
        } else if !offset.is_multiple_of(4) {
            return Err(Trap::illegal(
                "is unaligned in scratch, which is not modelled",
            ));
        }
        Ok((self.scratch).wrapping_add(offset * self.lanes as u64 + 4 * lane as u64))
    }
}

fn target(form: Form, address: u64) -> Target {
    match (form, address >> 32 << 32) {
        (Form::Scratch, _) | (Form::Flat, PRIVATE_BASE) => Target::Scratch(address as u32),
        (Form::Only, _) | (Form::Flat, SHARED_BASE) => Target::Lds(address as u32),
        _ => Target::Global(address),
    }
}
