//! Scratch. The caller reserves addresses for all that a GPU may ever need, and mapping a piece of
//! them allocates its VRAM.
//!
//! ROCr cuts the pieces at multiples of 4096. With larger pages two of them can share a page, so a
//! partly covered page is an object of its own, which lasts as long as either.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use kfd_sys::Errno;
use kfd_sys::kfd::AllocFlags;
use kfd_thunk::Gpu;
use kfd_thunk::raw::{Addresses, Object};

use super::table::Table;
use crate::abi::Status;
use crate::boundary::{Explain, Outcome, refuse, require};
use crate::library::System;

const ALIGNMENT: u64 = 64 << 10;

pub(super) struct Scratch {
    /// By their start.
    pieces: BTreeMap<u64, Piece>,
    addresses: Arc<Addresses>,
    gpu: Gpu,
    /// A release of the topology lets the GPU have another.
    current: bool,
}

struct Piece {
    end: u64,
    objects: Vec<Arc<Object>>,
}

impl Table {
    pub(super) fn reserve_scratch(
        &mut self,
        system: &System,
        node: u32,
        bytes: u64,
        fixed: Option<u64>,
    ) -> Outcome<u64> {
        let gpu = system.gpu_at(node)?.gpu.clone();
        if (self.scratch.iter()).any(|scratch| scratch.current && scratch.gpu.id() == gpu.id()) {
            refuse!(
                Status::NO_MEMORY,
                "node {node} has its scratch addresses already"
            );
        }
        let bytes = bytes
            .checked_next_multiple_of(ALIGNMENT)
            .unwrap_or(u64::MAX);
        let mut placement = system.placement(bytes, ALIGNMENT, false);
        placement.address = fixed;
        let addresses = Arc::new(system.kfd.reserve(bytes as usize, &placement)?);
        // SAFETY: this library makes no queue that manages its own scratch.
        unsafe { gpu.set_scratch_base(&addresses) }?;
        let start = addresses.start();
        self.scratch.push(Scratch {
            pieces: BTreeMap::new(),
            addresses,
            gpu,
            current: true,
        });
        Ok(start)
    }

    pub(super) fn scratch_around(&mut self, address: u64) -> Option<&mut Scratch> {
        self.scratch
            .iter_mut()
            .find(|scratch| scratch.range().contains(&address))
    }

    /// Frees the scratch around an address, with all its pieces, and says whether there was any.
    pub(super) fn free_scratch(&mut self, address: u64) -> bool {
        let before = self.scratch.len();
        self.scratch
            .retain(|scratch| !scratch.range().contains(&address));
        self.scratch.len() < before
    }

    pub(crate) fn retire_scratch(&mut self) {
        self.scratch
            .iter_mut()
            .for_each(|scratch| scratch.current = false);
    }
}

impl Scratch {
    fn range(&self) -> Range<u64> {
        self.addresses.start()..self.addresses.start() + self.addresses.bytes() as u64
    }

    pub(super) fn map(&mut self, start: u64, bytes: u64) -> Outcome {
        let end = start.saturating_add(bytes);
        require!(
            end <= self.range().end,
            "{bytes:#x} bytes at {start:#x} overrun the scratch addresses"
        );
        if bytes == 0 {
            refuse!(Status::INVALID_HANDLE, "a piece of scratch cannot be empty");
        }
        if (self.pieces.range(..end).next_back()).is_some_and(|(_, piece)| piece.end > start) {
            refuse!(
                Status::ERROR,
                "some of the {bytes:#x} bytes of scratch at {start:#x} are mapped already"
            );
        }
        let page = self.gpu.kfd().page_size() as u64;
        let mut cuts = [start, end]
            .map(|edge| [edge - edge % page, edge.next_multiple_of(page)])
            .concat();
        cuts.sort_unstable();
        cuts.dedup();
        let objects = cuts
            .windows(2)
            .map(|cut| self.object(cut[0], cut[1] - cut[0]));
        let objects = objects.collect::<Outcome<_>>()?;
        self.pieces.insert(start, Piece { end, objects });
        Ok(())
    }

    fn object(&self, start: u64, bytes: u64) -> Outcome<Arc<Object>> {
        let mut existing = self.pieces.values().flat_map(|piece| &piece.objects);
        if let Some(shared) = existing.find(|object| object.address() == start) {
            return Ok(shared.clone());
        }
        let flags = AllocFlags::VRAM | AllocFlags::WRITABLE | AllocFlags::NO_SUBSTITUTE;
        let part = self.addresses.part(start, bytes as usize)?;
        let mut object = (self.gpu.object(flags, bytes as usize, Some(part)))
            .meaning(&[(
                Errno::ENOMEM,
                "there is not that much VRAM left for scratch",
            )])
            .map_err(|why| why.with_status(Status::INVALID_HANDLE))?;
        object.map_for_debugger()?;
        object.map_on(&[self.gpu.id()])?;
        Ok(Arc::new(object.label("scratch")))
    }

    pub(super) fn unmap(&mut self, start: u64) -> Outcome {
        let Some(piece) = self.pieces.remove(&start) else {
            refuse!(Status::ERROR, "no piece of scratch starts at {start:#x}");
        };
        let mut unshared = piece.objects.into_iter().filter_map(Arc::into_inner);
        Ok(unshared.try_for_each(Object::free)?)
    }
}
