//! A queue's doorbell: the register that tells the GPU of new work.
#![allow(unsafe_code)]

use std::sync::Arc;

use kfd_sys::kfd::CreateQueue;

use crate::memory::Allocation;
use crate::{Gpu, Result, barrier};

/// A process has this many on each GPU, in one mapping.
pub(crate) const DOORBELLS: usize = 1024;

#[derive(Clone)]
pub(crate) struct Doorbell {
    /// An address, so that the type can be shared between threads.
    register: usize,
    wide: bool,
    pub slice: Arc<Allocation>,
}

impl Doorbell {
    /// The doorbell of a queue that the driver has just made.
    pub(crate) fn of(gpu: &Gpu, created: &CreateQueue) -> Result<Self> {
        let width = gpu.gfx().doorbell_bytes();
        let bytes = (DOORBELLS * width).next_multiple_of(gpu.driver().page_size);
        let within = created.doorbell_offset % bytes as u64;
        let map = || Allocation::doorbells(gpu, created.doorbell_offset - within, bytes);
        let slice = gpu.0.doorbells.get_or_map(map)?;

        // Before gfx9 the driver does not say which is the queue's: they go by queue id.
        let wide = width == size_of::<u64>();
        let register = match wide {
            true => slice.window()?.pointer::<u64>(within as usize)?.addr(),
            false => (slice
                .window()?
                .pointer::<u32>(created.queue_id as usize * width)?)
            .addr(),
        };
        Ok(Self {
            register,
            wide,
            slice,
        })
    }

    /// Its address, which is the same for the CPU and the GPU.
    pub(crate) fn address(&self) -> u64 {
        self.register as u64
    }

    /// Its number, as a wave knows it from gfx9 on.
    pub(super) fn index(&self) -> usize {
        (self.address() - self.slice.address()) as usize / size_of::<u64>() % DOORBELLS
    }

    /// Stores as much of `value` as the register holds, after every earlier store.
    ///
    /// # Safety
    ///
    /// This is the process that made the queue, and the ring holds what `value` says it does.
    #[inline]
    pub(super) unsafe fn ring(&self, value: u64) {
        let register = std::ptr::with_exposed_provenance_mut::<u64>(self.register);
        // SAFETY: `of` found the register aligned and inside the slice, which `self` keeps mapped.
        unsafe {
            match self.wide {
                true => barrier::store_register64(register, value),
                false => barrier::store_register32(register.cast(), value as u32),
            }
        }
    }
}
