//! The copy and the fill that return when they are done. They take any memory of the process's.

#![allow(unsafe_code)]

use std::{iter, ptr};

use kfd_thunk::Memory;
use kfd_thunk::raw::Span;

use super::Lane;
use crate::abi::Status;
use crate::boundary::{Or, Outcome, at, refuse, require};
use crate::memory::Place;
use crate::runtime::Runtime;

const STAGE_BYTES: usize = 4 << 20;

/// # Safety
///
/// The CPU may read the one end and write the other.
pub(super) unsafe fn copy_on_cpu(span: Span) {
    let [to, from] =
        [span.to, span.from].map(|it| ptr::with_exposed_provenance_mut::<u8>(it as usize));
    // SAFETY: the caller has the same duty.
    unsafe { ptr::copy(from, to, span.bytes) };
}

impl Runtime {
    pub(crate) fn copy(&'static self, to: u64, from: u64, bytes: usize) -> Outcome {
        require!(to != 0 && from != 0, "an address is null");
        if bytes == 0 {
            return Ok(());
        }
        let end = |address| {
            self.place_of(address, bytes).map(|place| match place {
                Place::Gpu(agent) => (Some(agent), address),
                Place::Cpu { address, .. } => (None, address),
            })
        };
        let ((writer, to), (reader, from)) = (end(to)?, end(from)?);
        let span = Span::new(to, from, bytes);
        let Some(first) = reader.or(writer).filter(|_| reader != writer) else {
            // SAFETY: the C caller vouches for both ends, and they are in the same place.
            return unsafe { self.copy_by(reader, span) };
        };
        // A buffer in between needs no BAR, no path between two GPUs, and no writable source.
        let memory = Memory::GTT.label("staging buffer");
        let stage = self
            .device(first)?
            .gpu
            .alloc(memory, bytes.min(STAGE_BYTES))
            .or_exhausted()?;
        if let Some(writer) = writer {
            stage.map_on(&self.device(writer)?.gpu).or_exhausted()?;
        }
        for piece in span.pieces(STAGE_BYTES) {
            // SAFETY: likewise, and both can reach the buffer. After a failure its queue has stopped.
            unsafe {
                self.copy_by(reader, Span::new(stage.address(), piece.from, piece.bytes))?;
                self.copy_by(writer, Span::new(piece.to, stage.address(), piece.bytes))?;
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// That GPU, or with `None` the CPU, may read the one end and write the other.
    unsafe fn copy_by(&'static self, agent: Option<u64>, span: Span) -> Outcome {
        let copier = agent.map(|agent| self.copier(self.agent(agent)?, Lane::Chores));
        // SAFETY: the caller has the same duty.
        unsafe {
            match copier.transpose()? {
                Some(copier) => copier.copy_now(span)?,
                None => copy_on_cpu(span),
            }
        }
        Ok(())
    }

    pub(crate) fn fill(&'static self, address: u64, word: u32, count: usize) -> Outcome {
        require!(
            address != 0 && address.is_multiple_of(4),
            "the address is null, or not aligned"
        );
        if count == 0 {
            return Ok(());
        }
        let bytes = count.saturating_mul(size_of::<u32>());
        match self.place_of(address, bytes)? {
            Place::Gpu(agent) => {
                let copier = self.copier(self.agent(agent)?, Lane::Chores)?;
                // SAFETY: the bytes are that GPU's, and the C caller vouches for their use.
                Ok(unsafe { copier.fill_now(address, bytes, word) }?)
            }
            Place::Cpu {
                address,
                is_ours: true,
            } => {
                // SAFETY: the bytes are allocated or locked, and the C caller vouches for their use.
                unsafe { at(address) }.write_all(iter::repeat_n(word, count))
            }
            Place::Cpu { .. } => refuse!(
                Status::INVALID_ALLOCATION,
                "nothing is allocated or locked at {address:#x}"
            ),
        }
    }
}
