//! Where each lane's access goes. LDS and scratch are given as flat addresses, in their apertures.

use std::array;

use super::{Step, Trap, Unit};
use crate::instruction::{Form, Operand, Operation, PRIVATE_BASE, Place, SHARED_BASE};
use crate::{bit, bits, join, ones};

pub(super) type Addresses = [u64; 32];

pub(super) fn aperture(address: u64) -> u64 {
    address >> 32 << 32
}

/// Whether the page tables have a say in it.
pub(super) fn is_global(address: u64) -> bool {
    matches!(address >> 48, 0 | 0xffff)
}

/// A buffer's descriptor.
pub(super) struct Resource {
    pub(super) base: u64,
    pub(super) stride: u32,
    pub(super) records: u32,
    /// The size of the elements that records are interleaved by, or 0.
    element: u32,
    control: u32,
}

impl Resource {
    /// The address of a byte of a record, unless `bytes` from there are out of bounds.
    fn locate(&self, index: u32, offset: u32, scalar: u32, bytes: usize) -> Option<u64> {
        let (stride, records) = (u64::from(self.stride), u64::from(self.records));
        let (index, offset) = (u64::from(index), u64::from(offset));
        let is_within = match bits(self.control, 29, 28) {
            1 => index < records,
            2 => records != 0,
            3 if self.element == 0 || stride == 0 => {
                offset + u64::from(scalar) + bytes as u64 <= records
            }
            _ => index < records && offset + bytes as u64 <= stride,
        };
        let (element, group) = (u64::from(self.element), 8 << bits(self.control, 22, 21));
        let within = match element {
            0 => index * stride + offset,
            _ => {
                let run = index / group * stride + offset / element * element;
                run * group + index % group * element + offset % element
            }
        };
        is_within.then_some(self.base + u64::from(scalar) + within)
    }
}

impl Unit<'_> {
    pub(super) fn resource(&self, operand: &Operand) -> Resource {
        let [low, high, records, control] = match operand.place {
            Place::Sgpr(first) => {
                array::from_fn(|index| self.wave.sgprs[usize::from(first) + index])
            }
            _ => [0; 4],
        };
        Resource {
            base: join(low, bits(high, 15, 0)),
            stride: bits(high, 29, 16),
            records,
            element: [0, 4, 0, 16][bits(high, 31, 30) as usize],
            control,
        }
    }

    /// The addresses for the piece of an access that is `offset` from the registers' address, and the
    /// lanes for which there is such a place.
    pub(super) fn addresses(
        &self,
        operation: &Operation,
        half: usize,
        offset: i32,
        bytes: usize,
    ) -> Step<(Addresses, u32)> {
        let (wave, [vector, _, resource, scalar]) = (&*self.wave, &operation.sources);
        let (low, scalar, mut lanes) = (
            wave.row(vector, half, 0),
            wave.scalar(scalar),
            wave.active(half),
        );
        let high = if vector.words == 2 {
            wave.row(vector, half, 1)
        } else {
            [0; 32]
        };
        let within = |aperture: u64| {
            let offset = (scalar as u32).wrapping_add_signed(offset);
            low.map(|start| aperture | u64::from(start.wrapping_add(offset)))
        };
        let addresses: Addresses = match operation.form {
            Form::Scratch => return Ok((within(PRIVATE_BASE), lanes)),
            Form::Flat | Form::Global => {
                let offset = scalar.wrapping_add_signed(offset.into());
                array::from_fn(|lane| join(low[lane], high[lane]).wrapping_add(offset))
            }
            Form::Buffer {
                has_index,
                has_offset,
            } => {
                let resource = self.resource(resource);
                let offsets = [[0; 32], low, high][usize::from(has_offset) << u8::from(has_index)];
                array::from_fn(|lane| {
                    let own = (32 * half + lane) as u32 * u32::from(bit(resource.control, 23));
                    let index = own.wrapping_add(if has_index { low[lane] } else { 0 });
                    let offset = offsets[lane].wrapping_add_signed(offset);
                    let address = resource.locate(index, offset, scalar as u32, bytes);
                    lanes &= !(u32::from(address.is_none()) << lane);
                    address.unwrap_or(0)
                })
            }
            _ => return Ok((within(SHARED_BASE), lanes)),
        };
        if addresses.iter().fold(0, |all, address| all | address) >> 48 != 0 {
            let is_local = |address| [SHARED_BASE, PRIVATE_BASE].contains(&aperture(address));
            let is_wild = |&address: &u64| {
                !(is_global(address) || operation.form == Form::Flat && is_local(address))
            };
            if let Some(address) = ones(lanes).map(|lane| addresses[lane]).find(is_wild) {
                return Err(Trap::Violation(format!(
                    "reaches {address:#x}, which is in no aperture"
                )));
            }
        }
        Ok((addresses, lanes))
    }

    /// Where `bytes` within one word of a lane's scratch are in memory. The lanes' words are
    /// interleaved. Hardware would let an overrun spoil the next wave's.
    pub(super) fn scratch_address(&self, offset: u32, bytes: usize, lane: usize) -> Step<u64> {
        let (offset, size) = (u64::from(offset), self.wave.scratch_per_lane);
        if offset + bytes as u64 > size.into() {
            let reason = format!("reaches {offset:#x}, past a lane's {size:#x} bytes of scratch");
            return Err(Trap::Violation(reason));
        }
        let word = offset / 4 * self.wave.lanes as u64 + lane as u64;
        Ok(self.wave.scratch.wrapping_add(4 * word + offset % 4))
    }
}
