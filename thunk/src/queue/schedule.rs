//! How the GPU schedules a queue: its priority, and the compute units that it may use.
#![allow(unsafe_code)]

use std::mem;
use std::sync::MutexGuard;

use kfd_sys::kfd::{AllocQueueGws, CreateQueue, SetCuMask, UpdateQueue};

use super::{Hardware, Queue};
use crate::Result;
use crate::driver::{lock, user_pointer};
use crate::error::ensure;

/// The driver reads no more of a mask than this.
const MASK_WORDS: usize = 32;

/// What has been changed since the queue was made.
#[derive(Default)]
pub(super) struct Schedule {
    priority: Option<u32>,
    cu_mask: Option<Vec<u32>>,
    suspended: bool,
    pub(super) is_cooperative: bool,
}

impl Queue {
    /// Changes its priority, from 0, the lowest, to 15 (UPDATE_QUEUE).
    ///
    /// Before gfx9, Linux 6.12 and later answer `EFAULT`, because this call does not allow for a
    /// doubled ring. There, use [`QueueOptions::priority`](crate::QueueOptions::priority).
    pub fn set_priority(&self, priority: u32) -> Result<()> {
        let most = kfd_sys::kfd::MAX_QUEUE_PRIORITY;
        ensure!(
            priority <= most,
            "a priority is 0 to {most}, not {priority}"
        );
        let mut schedule = self.schedule()?;
        self.send_priority(&schedule, priority)?;
        schedule.priority = Some(priority);
        Ok(())
    }

    /// Confines its kernels to the compute units whose bits are set (SET_CU_MASK).
    ///
    /// The driver deals the bits out among the XCCs, and then among their shader engines. Each XCC
    /// needs a unit, and from gfx10 units go in pairs. Bits beyond the GPU's last are ignored.
    ///
    /// ```
    /// # let sim = kfd_sim::Sim::new(&kfd_sim::Board::named("x86-desktop").unwrap(), &[])?;
    /// # let queue = kfd_thunk::Kfd::with_door(std::sync::Arc::new(sim))?.acquire(0)?.queue()?;
    /// queue.set_cu_mask(&[0xffff])?;
    /// assert!(queue.set_cu_mask(&[0b0110]).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_cu_mask(&self, mask: &[u32]) -> Result<()> {
        let (mut words, xccs) = (
            self.hardware.every_unit(),
            self.gpu().node().xccs() as usize,
        );
        for (index, word) in words.iter_mut().enumerate() {
            *word &= mask.get(index).unwrap_or(&0);
        }
        let has = |unit: usize| words[unit / 32] >> (unit % 32) & 1 != 0;
        // The driver would accept it, and the first kernel would never finish.
        ensure!(
            (0..xccs).all(|xcc| (xcc..32 * words.len()).step_by(xccs).any(has)),
            "the mask {mask:x?} leaves an XCC with no compute unit"
        );
        ensure!(
            self.gpu().gfx().major < 10 || words.iter().all(|w| (w ^ w >> 1) & 0x5555_5555 == 0),
            "the mask {mask:x?} splits a pair of compute units"
        );
        let mut schedule = self.schedule()?;
        self.hardware.send_cu_mask(&mut words)?;
        schedule.cu_mask = Some(words);
        Ok(())
    }

    /// The compute units that its kernels may use.
    pub fn cu_mask(&self) -> Result<Vec<u32>> {
        let set = self.schedule()?.cu_mask.clone();
        Ok(set.unwrap_or_else(|| self.hardware.every_unit()))
    }

    /// Gives it the GPU's global wave sync, which a grid-wide barrier needs (ALLOC_QUEUE_GWS). One
    /// queue of a process can have it on each GPU.
    pub fn make_cooperative(&self) -> Result<()> {
        self.hardware.allocate_gws(1)?;
        self.schedule().map(|mut it| it.is_cooperative = true)
    }

    /// Takes it off the hardware for good, and keeps its memory (UPDATE_QUEUE). Work that is on it
    /// never completes. Before gfx9 it fails as [`set_priority`](Self::set_priority) does.
    pub fn suspend(&self) -> Result<()> {
        let mut schedule = self.schedule()?;
        let was = mem::replace(&mut schedule.suspended, true);
        (self.send_priority(&schedule, self.priority(&schedule)))
            .inspect_err(|_| schedule.suspended = was)
    }

    fn priority(&self, schedule: &Schedule) -> u32 {
        schedule.priority.unwrap_or(self.arguments().queue_priority)
    }

    /// Has the driver take the queue off the hardware and put it back, by repeating a setting.
    pub(super) fn remap(&self) -> Result<()> {
        let mut schedule = self.schedule()?;
        match self.gpu().gfx().major {
            // See `set_priority`. Elsewhere a mask is avoided, since it can keep a debugger out.
            ..=8 => {
                let mask = (schedule.cu_mask).get_or_insert_with(|| self.hardware.every_unit());
                self.hardware.send_cu_mask(mask)
            }
            _ => self.send_priority(&schedule, self.priority(&schedule)),
        }
    }

    pub(super) fn schedule(&self) -> Result<MutexGuard<'_, Schedule>> {
        self.gpu().driver().check_process()?;
        Ok(lock(&self.schedule))
    }

    fn send_priority(&self, schedule: &Schedule, priority: u32) -> Result<()> {
        // The driver wants the size of the ring's mapping exactly, and ours fill their pages.
        let CreateQueue {
            ring_base_address,
            ring_size,
            queue_percentage,
            ..
        } = self.hardware.created;
        let percentage = queue_percentage * u32::from(!schedule.suspended);
        // SAFETY: the queue keeps the ring that it has.
        unsafe { (self.hardware).update(ring_base_address, ring_size, percentage, priority) }
    }
}

impl Hardware {
    pub(crate) fn every_unit(&self) -> Vec<u32> {
        let units = self.gpu.node().compute_units().unwrap_or(u32::MAX);
        let word = |first| u32::MAX >> 32u32.saturating_sub(units - first);
        (0..units).step_by(32).take(MASK_WORDS).map(word).collect()
    }

    /// # Safety
    ///
    /// The ring outlives the queue, and holds only packets that may run.
    pub(crate) unsafe fn update(
        &self,
        ring: u64,
        ring_bytes: u32,
        percentage: u32,
        priority: u32,
    ) -> Result<()> {
        let args = UpdateQueue {
            queue_id: self.created.queue_id,
            ring_base_address: ring,
            ring_size: ring_bytes,
            queue_percentage: percentage,
            queue_priority: priority,
        };
        // SAFETY: the caller vouches for the ring.
        unsafe { self.gpu.driver().call(args) }.map(drop)
    }

    pub(crate) fn allocate_gws(&self, count: u32) -> Result<u32> {
        let args = AllocQueueGws {
            queue_id: self.created.queue_id,
            num_gws: count,
            ..Default::default()
        };
        // SAFETY: the call takes no pointer and releases no memory.
        Ok(unsafe { self.gpu.driver().call(args) }?.first_gws)
    }

    pub(crate) fn send_cu_mask(&self, words: &mut [u32]) -> Result<()> {
        let args = SetCuMask {
            queue_id: self.created.queue_id,
            num_cu_mask: 32 * words.len().min(MASK_WORDS) as u32,
            cu_mask_ptr: user_pointer(words),
        };
        // SAFETY: the array has as many bits as the argument says.
        unsafe { self.gpu.driver().call(args) }.map(drop)
    }
}
