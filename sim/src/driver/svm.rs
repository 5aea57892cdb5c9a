//! Shared virtual memory without XNACK: a range is mapped on the GPUs that have been given access
//! to it. Its pages stay in system memory, wherever they are asked to go.

use std::collections::BTreeMap;
use std::ops::Range;

use kfd_sys::kfd::{
    SVM_LOCATION_SYSMEM, SVM_LOCATION_UNDEFINED, Svm, SvmAttribute, SvmAttributeType as Type,
    SvmFlags, SvmOp,
};
use kfd_sys::{Errno, Plain};
use kfd_thunk::GPU_PAGE_BYTES;
use kfd_thunk::rules::Source;

use super::{Driver, Mapping, Process};
use crate::host::Caller;
use crate::{Outcome, ensure};

#[derive(Clone, Copy, Debug)]
struct Attributes {
    preferred: u32,
    prefetch: u32,
    flags: SvmFlags,
    granularity: u32,
    /// A bit for each device that may access the range, and for each that may do so in place.
    access: u32,
    in_place: u32,
}

const DEFAULT: Attributes = Attributes {
    preferred: SVM_LOCATION_UNDEFINED,
    prefetch: SVM_LOCATION_UNDEFINED,
    flags: SvmFlags::HOST_ACCESS.union(SvmFlags::COHERENT),
    granularity: 9,
    access: 0,
    in_place: 0,
};

impl Attributes {
    /// `device` is the bit of the GPU that the attribute names, if it names one.
    fn apply(&mut self, SvmAttribute { kind, value }: SvmAttribute, device: u32) {
        match kind {
            Type::PREFERRED_LOC => self.preferred = value,
            Type::PREFETCH_LOC => self.prefetch = value,
            Type::SET_FLAGS => self.flags |= SvmFlags::from_bits_retain(value),
            Type::CLR_FLAGS => self.flags -= SvmFlags::from_bits_retain(value),
            Type::GRANULARITY => self.granularity = value.min(0x3f),
            _ => {
                let only_if = |wanted| if kind == wanted { device } else { 0 };
                self.access = self.access & !device | only_if(Type::ACCESS);
                self.in_place = self.in_place & !device | only_if(Type::ACCESS_IN_PLACE);
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Piece {
    end: u64,
    attributes: Attributes,
    caller: Caller,
}

/// The registered ranges, by first address. No two overlap.
#[derive(Debug, Default)]
pub(super) struct Ranges(BTreeMap<u64, Piece>);

impl Ranges {
    pub(super) fn overlaps(&self, range: Range<u64>) -> bool {
        self.within(range).next().is_some()
    }

    fn within(&self, range: Range<u64>) -> impl Iterator<Item = &Piece> {
        let before = self.0.range(..range.end).rev().map(|(_, piece)| piece);
        before.take_while(move |piece| piece.end > range.start)
    }

    /// Makes sure that no piece straddles either end of the range.
    fn cut(&mut self, range: &Range<u64>) {
        for address in [range.start, range.end] {
            if let Some((_, piece)) = self.0.range_mut(..address).next_back()
                && piece.end > address
            {
                let tail = *piece;
                piece.end = address;
                self.0.insert(address, tail);
            }
        }
    }

    /// Covers the range exactly with pieces, old and new, and returns their attributes.
    fn register(
        &mut self,
        caller: Caller,
        range: Range<u64>,
    ) -> impl Iterator<Item = &mut Attributes> {
        self.cut(&range);
        let mut address = range.start;
        while address < range.end {
            let next = self.0.range(address..range.end).next();
            let end = next.map_or(range.end, |(&start, _)| start);
            address = self
                .0
                .entry(address)
                .or_insert(Piece {
                    end,
                    attributes: DEFAULT,
                    caller,
                })
                .end;
        }
        self.0
            .range_mut(range)
            .map(|(_, piece)| &mut piece.attributes)
    }
}

impl Process {
    /// The client has unmapped a range.
    pub(crate) fn forget_svm(&mut self, range: Range<u64>) {
        if self.svm.overlaps(range.clone()) {
            self.svm.cut(&range);
            self.svm.0.retain(|start, _| !range.contains(start));
            self.map_svm();
        }
    }

    /// Brings every GPU's page tables into line with the ranges.
    fn map_svm(&mut self) {
        for (index, device) in self.devices.iter_mut().enumerate() {
            device.tables.remove_svm();
            for (
                &start,
                &Piece {
                    end,
                    attributes,
                    caller,
                },
            ) in &self.svm.0
            {
                let Attributes {
                    flags,
                    access,
                    in_place,
                    ..
                } = attributes;
                let free = device.tables.within(start..end).next().is_none();
                if free && (access | in_place) & 1 << index != 0 {
                    device.tables.insert(Mapping {
                        addresses: start..end,
                        memory: caller.memory(start, end - start),
                        shadow: Default::default(),
                        system: true,
                        writable: !flags.contains(SvmFlags::GPU_RO),
                        executable: flags.contains(SvmFlags::GPU_EXEC),
                        handle: None,
                        source: flags
                            .contains(SvmFlags::GPU_ALWAYS_MAPPED)
                            .then_some(Source::AlwaysMappedSvm),
                    });
                }
            }
        }
    }

    /// Checks an attribute, and returns the bit of the GPU that it names, or 0.
    fn device_in(&self, SvmAttribute { kind, value }: SvmAttribute) -> Outcome<u32> {
        match (kind, value) {
            (Type::SET_FLAGS | Type::CLR_FLAGS | Type::GRANULARITY, _)
            | (Type::PREFERRED_LOC, SVM_LOCATION_SYSMEM | SVM_LOCATION_UNDEFINED)
            | (Type::PREFETCH_LOC, SVM_LOCATION_SYSMEM) => Ok(0),
            _ => {
                let index = self.find(value)?;
                ensure(
                    kind.name().is_some() && self.devices[index].card.gpu.has_svm(),
                    Errno::EINVAL,
                )?;
                Ok(1 << index)
            }
        }
    }

    /// Answers with what holds for all of `pieces`, of which there is at least one.
    fn query(&self, pieces: &[Attributes], attribute: &mut SvmAttribute) -> Outcome {
        let all = |field: fn(&Attributes) -> u32| {
            pieces.iter().fold(!0, |bits, piece| bits & field(piece))
        };
        let location = |field: fn(&Attributes) -> u32| {
            let agreed = pieces.iter().all(|piece| field(piece) == all(field));
            if agreed {
                all(field)
            } else {
                SVM_LOCATION_UNDEFINED
            }
        };
        match attribute.kind {
            Type::PREFERRED_LOC => attribute.value = location(|piece| piece.preferred),
            Type::PREFETCH_LOC => attribute.value = location(|piece| piece.prefetch),
            Type::SET_FLAGS => attribute.value = all(|piece| piece.flags.bits()),
            Type::CLR_FLAGS => attribute.value = all(|piece| !piece.flags.bits()),
            Type::GRANULARITY => {
                attribute.value = pieces
                    .iter()
                    .map(|piece| piece.granularity)
                    .min()
                    .unwrap_or(0);
            }
            Type::ACCESS => {
                let device = 1 << self.find(attribute.value)?;
                if all(|piece| piece.access) & device == 0 {
                    let in_place = all(|piece| piece.in_place) & device != 0;
                    attribute.kind = if in_place {
                        Type::ACCESS_IN_PLACE
                    } else {
                        Type::NO_ACCESS
                    };
                }
            }
            _ => return Err(Errno::EINVAL),
        }
        Ok(())
    }
}

impl Driver {
    /// The attributes follow the fixed part, and count toward the request's size. Older kernels do
    /// not check that they do, and read their own stack; this refuses on all.
    pub(super) fn svm(&self, caller: Caller, bytes: &mut [u8]) -> Outcome {
        let (head, tail) = bytes
            .split_at_mut_checked(size_of::<Svm>())
            .ok_or(Errno::EINVAL)?;
        let Svm {
            start_addr: start,
            size,
            op,
            nattr,
        } = Svm::from_bytes(head);
        let tail = tail
            .get_mut(..nattr as usize * size_of::<SvmAttribute>())
            .ok_or(Errno::EINVAL)?;
        let slots = tail.chunks_exact_mut(size_of::<SvmAttribute>());
        let page = self.machine.page();
        ensure(
            start != 0 && size != 0 && (start | size).is_multiple_of(page),
            Errno::EINVAL,
        )?;

        let mut process = self.process();
        let range = start..start.saturating_add(size);
        let check_range = |process: &Process| {
            ensure(
                caller.memory(start, size).is_present(page as usize, false),
                Errno::EFAULT,
            )?;
            // The driver looks CPU pages' numbers up among GPU pages. So with large pages it misses
            // the buffers that are here, and finds those at a fraction of the address.
            let scale = page / GPU_PAGE_BYTES;
            let range = range.start / scale..range.end / scale;
            let mut mappings = process
                .devices
                .iter()
                .flat_map(|device| device.tables.within(range.clone()));
            ensure(
                mappings.all(|mapping| mapping.handle.is_none()),
                Errno::EADDRINUSE,
            )
        };
        match op {
            SvmOp::SET_ATTR => {
                let checked = slots
                    .map(|slot| SvmAttribute::from_bytes(slot))
                    .map(|new| Ok((new, process.device_in(new)?)));
                let changes: Vec<_> = checked.collect::<Outcome<_>>()?;
                check_range(&process)?;
                for attributes in process.svm.register(caller, range) {
                    for &(attribute, device) in &changes {
                        attributes.apply(attribute, device);
                    }
                }
                process.map_svm();
            }
            SvmOp::GET_ATTR => {
                check_range(&process)?;
                let mut pieces: Vec<_> = process
                    .svm
                    .within(range)
                    .map(|piece| piece.attributes)
                    .collect();
                if pieces.is_empty() {
                    pieces.push(DEFAULT);
                }
                for slot in slots {
                    super::with(slot, |attribute| process.query(&pieces, attribute))?;
                }
            }
            _ => return Err(Errno::EINVAL),
        }
        Ok(())
    }
}
