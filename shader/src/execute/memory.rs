//! Loads, stores and atomics.

use std::array;

use kfd_sys::Plain;

use super::address::{Addresses, aperture, is_global};
use super::{Step, Trap, Unit};
use crate::instruction::{Form, Operand, Operation, PRIVATE_BASE, Place, SHARED_BASE};
use crate::isa::{Action, Context, Encoding, Part};
use crate::wave::{Row, Write};
use crate::{Client, join, ones};

/// Each lane's bytes, one lane after another.
type Data = [u8; 32 * 16];

/// A part of an access that is in one place for each lane.
#[derive(Clone, Copy)]
struct Piece {
    offset: i32,
    bytes: usize,
    /// Which of the data operands it is for, and the first register of that.
    operand: usize,
    word: usize,
}

/// A copy of a known size is a move, and any other is a call.
#[inline(always)]
fn copy(to: &mut [u8], from: &[u8]) {
    match from.len() {
        4 => to[..4].copy_from_slice(&from[..4]),
        8 => to[..8].copy_from_slice(&from[..8]),
        16 => to[..16].copy_from_slice(&from[..16]),
        _ => to.copy_from_slice(from),
    }
}

impl Unit<'_> {
    pub(super) fn load_scalars(&mut self, operation: &Operation) -> Step {
        let [base, _, _, offset] = &operation.sources;
        let offset = self
            .wave
            .scalar(offset)
            .wrapping_add_signed(operation.immediate.into());
        let (mut values, mut count) = ([0u32; 16], usize::from(operation.result.words));
        let mut start = self.wave.scalar(base);
        if base.words == 4 {
            // Past a buffer's end, it reads zeros.
            let resource = self.resource(base);
            let size = u64::from(resource.records) * u64::from(resource.stride.max(1));
            count = count.min((size.saturating_sub(offset & !3) / 4) as usize);
            start = resource.base;
        }
        let address = start.wrapping_add(offset) & !3;
        if count != 0 && !is_global(address) {
            return Err(Trap::Violation(format!(
                "reaches {address:#x}, which is in no aperture"
            )));
        }
        self.has_polled |= operation.modifiers.glc;
        (self.bus).read(
            Client::Scalars,
            address,
            &mut values.as_bytes_mut()[..4 * count],
        )?;
        if let Place::Sgpr(first) = operation.result.place {
            let words = operation.result.words.into();
            self.wave.sgprs[first.into()..][..words].copy_from_slice(&values[..words]);
        }
        Ok(())
    }

    pub(super) fn access(&mut self, operation: &Operation) -> Step {
        self.has_polled |= operation.modifiers.glc;
        for half in self.wave.halves() {
            match operation.opcode.action {
                _ if self.wave.active(half) == 0 => {}
                Action::Load(bytes, is_signed, part) => {
                    self.load(operation, half, bytes.into(), is_signed, part)?
                }
                Action::Store(bytes, part) => self.store(operation, half, bytes.into(), part)?,
                Action::Atomic(function) => self.atomic(operation, half, function)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Scratch and buffers are addressed a word at a time.
    fn pieces(
        &self,
        operation: &Operation,
        half: usize,
        bytes: usize,
        part: Part,
    ) -> impl Iterator<Item = Piece> + use<> {
        let is_split = bytes > 4
            && match operation.form {
                Form::Flat => {
                    let highs = self.wave.row(&operation.sources[0], half, 1);
                    ones(self.wave.active(half)).any(|lane| join(0, highs[lane]) == PRIVATE_BASE)
                }
                form => matches!(form, Form::Scratch | Form::Buffer { .. }),
            };
        let (count, bytes) = match part {
            Part::Two(_) => (2, bytes),
            _ if is_split => (bytes / 4, 4),
            _ => (1, bytes),
        };
        let immediate = operation.immediate;
        (0..count).map(move |index| {
            let (offset, operand) = match part {
                Part::Two(stride) => (
                    (immediate >> (8 * index) & 0xff) * i32::from(stride) * bytes as i32,
                    index,
                ),
                _ => (immediate + 4 * index as i32, 0),
            };
            let word = index * bytes / 4;
            Piece {
                offset,
                bytes,
                operand,
                word,
            }
        })
    }

    fn load(
        &mut self,
        operation: &Operation,
        half: usize,
        bytes: usize,
        is_signed: bool,
        part: Part,
    ) -> Step {
        // The result may overlap the address, so it is written once all of it has come.
        let mut rows: [Row; 4] = Default::default();
        for piece in self.pieces(operation, half, bytes, part) {
            let mut data = [0; _];
            self.transfer(operation, half, piece, &mut data, false)?;
            let (words, _) = data.as_chunks();
            let (halves, _) = data.as_chunks();
            let count = piece.bytes.div_ceil(4);
            for (index, row) in rows[piece.word..][..count].iter_mut().enumerate() {
                *row = match (piece.bytes, is_signed) {
                    (1, false) => array::from_fn(|lane| data[lane].into()),
                    (1, true) => array::from_fn(|lane| data[lane] as i8 as u32),
                    (2, false) => array::from_fn(|lane| u16::from_le_bytes(halves[lane]).into()),
                    (2, true) => array::from_fn(|lane| i16::from_le_bytes(halves[lane]) as u32),
                    _ => array::from_fn(|lane| u32::from_le_bytes(words[lane * count + index])),
                };
            }
        }
        let active = self.wave.active(half);
        for (index, row) in rows[..operation.result.words.into()].iter_mut().enumerate() {
            let write = match part {
                Part::Low | Part::High => Write::halves(row, active, part == Part::High),
                _ => Write::words(row, active),
            };
            self.wave.set_row(&operation.result, half, index, write);
        }
        Ok(())
    }

    fn store(&mut self, operation: &Operation, half: usize, bytes: usize, part: Part) -> Step {
        let shift = if part == Part::High { 16 } else { 0 };
        for piece in self.pieces(operation, half, bytes, part) {
            let (mut data, source): (Data, _) = ([0; _], &operation.sources[1 + piece.operand]);
            let first = if piece.operand == 0 { piece.word } else { 0 };
            for index in 0..piece.bytes.div_ceil(4) {
                // A byte's or a half's excess is overwritten by the next lane's.
                for (lane, word) in self
                    .wave
                    .row(source, half, first + index)
                    .into_iter()
                    .enumerate()
                {
                    data[lane * piece.bytes + 4 * index..][..4]
                        .copy_from_slice(&(word >> shift).to_le_bytes());
                }
            }
            self.transfer(operation, half, piece, &mut data, true)?;
        }
        Ok(())
    }

    fn transfer(
        &mut self,
        operation: &Operation,
        half: usize,
        piece: Piece,
        data: &mut Data,
        is_store: bool,
    ) -> Step {
        let bytes = piece.bytes;
        let (mut addresses, active) = self.addresses(operation, half, piece.offset, bytes)?;
        let mut global = active;
        if operation.encoding == Encoding::Ds
            || matches!(operation.form, Form::Flat | Form::Scratch)
        {
            for lane in ones(active) {
                let (offset, own) = (addresses[lane] as u32, &mut data[lane * bytes..][..bytes]);
                match aperture(addresses[lane]) {
                    SHARED_BASE => match self.lds.at(offset, bytes, self.bus) {
                        Some(place) if is_store => copy(place, own),
                        Some(place) => copy(own, place),
                        None => {}
                    },
                    PRIVATE_BASE if offset as usize % 4 + bytes <= 4 => {
                        addresses[lane] = self.scratch_address(offset, bytes, 32 * half + lane)?;
                        continue;
                    }
                    PRIVATE_BASE => {
                        for (index, byte) in own.chunks_mut(1).enumerate() {
                            let offset = offset.wrapping_add(index as u32);
                            let address = self.scratch_address(offset, 1, 32 * half + lane)?;
                            self.move_bytes(address, byte, is_store)?;
                        }
                    }
                    _ => continue,
                }
                global &= !(1 << lane);
            }
        }
        self.move_runs(
            &addresses,
            global,
            bytes,
            data,
            is_store,
            operation.modifiers.glc,
        )
    }

    /// Lanes whose addresses follow on share an access, and so do lanes that load the same. A load
    /// with GLC may be an atomic one, so it is kept to a lane's own size.
    fn move_runs(
        &mut self,
        addresses: &Addresses,
        mut lanes: u32,
        bytes: usize,
        data: &mut Data,
        is_store: bool,
        is_glc: bool,
    ) -> Step {
        while lanes != 0 {
            let first = lanes.trailing_zeros() as usize;
            let (address, run) = (
                addresses[first],
                &addresses[first..][..(lanes >> first).trailing_ones() as usize],
            );
            let count_with = |step: usize| {
                let expected = |index: usize| address.wrapping_add((index * step) as u64);
                (1..run.len())
                    .take_while(|&index| run[index] == expected(index))
                    .count()
                    + 1
            };
            let (own, mut count) = (first * bytes, if is_glc { 1 } else { count_with(bytes) });
            self.move_bytes(address, &mut data[own..][..count * bytes], is_store)?;
            if count == 1 && !is_store {
                count = count_with(0);
                let (loaded, others) = data[own..][..count * bytes].split_at_mut(bytes);
                others
                    .chunks_exact_mut(bytes)
                    .for_each(|other| copy(other, loaded));
            }
            lanes &= u32::MAX.unbounded_shl((first + count) as u32);
        }
        Ok(())
    }

    #[inline]
    fn move_bytes(&mut self, address: u64, bytes: &mut [u8], is_store: bool) -> Step {
        Ok(match is_store {
            true => self.bus.write(Client::Vectors, address, bytes),
            false => self.bus.read(Client::Vectors, address, bytes),
        }?)
    }

    fn atomic(
        &mut self,
        operation: &Operation,
        half: usize,
        function: fn(Context, [u64; 3]) -> (u64, bool),
    ) -> Step {
        let words = operation.opcode.result.bits() as usize / 32;
        let (bytes, [_, first, second, _]) = (4 * words, &operation.sources);
        let values = |operand: &Operand, from: usize| {
            let row = |word: usize| match word < words && from + word < operand.words.into() {
                true => self.wave.row(operand, half, from + word),
                false => [0; 32],
            };
            [row(0), row(1)]
        };
        let operands = match operation.encoding {
            Encoding::Ds => [values(first, 0), values(second, 0)],
            _ => [values(first, 0), values(first, words)],
        };
        let (addresses, lanes) = self.addresses(operation, half, operation.immediate, bytes)?;
        let mut olds = [[0; 32]; 2];
        for lane in ones(lanes) {
            let [a, b] = operands
                .each_ref()
                .map(|[low, high]| join(low[lane], high[lane]));
            let (address, change) = (addresses[lane], |old| {
                function(Context::default(), [old, a, b]).0
            });
            let mut old = 0u64;
            match aperture(address) {
                _ if !address.is_multiple_of(bytes as u64) => {
                    return Err(Trap::Violation(format!("is not aligned at {address:#x}")));
                }
                SHARED_BASE => {
                    if let Some(place) = self.lds.at(address as u32, bytes, self.bus) {
                        copy(&mut old.as_bytes_mut()[..bytes], place);
                        copy(place, &change(old).as_bytes()[..bytes]);
                    }
                }
                PRIVATE_BASE if bytes == 4 => {
                    let address = self.scratch_address(address as u32, bytes, 32 * half + lane)?;
                    old = self.bus.update(address, bytes, &change)?;
                }
                PRIVATE_BASE => {
                    return Err(Trap::Violation("is a 64-bit atomic in scratch".to_owned()));
                }
                _ => old = self.bus.update(address, bytes, &change)?,
            }
            (olds[0][lane], olds[1][lane]) = (old as u32, (old >> 32) as u32);
        }
        let active = self.wave.active(half);
        for (index, row) in olds[..words].iter().enumerate() {
            (self.wave).set_row(&operation.result, half, index, Write::words(row, active));
        }
        Ok(())
    }
}
