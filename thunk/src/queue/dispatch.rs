//! Kernels in a batch, and what must happen on the queue before they run.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering;
use std::time::Duration;

use kfd_sys::Plain;
use kfd_sys::aql::{Pm4IndirectBuffer, pm4_legacy_slot};

use super::scratch::Layout;
use super::work::Role;
use super::{Batch, Packet, Queue};
use crate::{Buffer, Launch, Memory, Module, Result, Signal};

/// What a batch's kernels ask of its queue.
#[derive(Debug, Default)]
pub(super) struct Needs {
    /// The module that was loaded last.
    newest: Option<Module>,
    /// The most scratch.
    scratch: Option<Layout>,
    /// The position of the first kernel's packet.
    first: Option<usize>,
}

impl Queue {
    /// Invalidates the instruction caches, unless it has done so since the module was loaded.
    #[inline]
    pub(super) fn refresh_code(&self, module: &Module, timeout: Duration) -> Result<()> {
        if module.0.serial <= self.fresh_modules.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut batch = self.batch();
        batch.needs.newest = Some(module.clone());
        batch.submit_within(timeout).map(drop)
    }
}

impl Batch<'_> {
    /// Runs a kernel once the earlier steps have completed. It sees what they and the CPU wrote.
    ///
    /// The grid, the group, the LDS and the arguments are checked here. The work owns the kernel's
    /// module and the launch's buffers until it completes. See [`Launch`] for an example.
    ///
    /// If the kernel needs more scratch than the queue has, submitting first waits for earlier
    /// batches that use scratch: see [`Queue::reserve_scratch`](crate::Queue::reserve_scratch).
    ///
    /// # Safety
    ///
    /// Nothing confines a kernel: it can reach all memory that is mapped on the GPU, rings and
    /// signals included. With this grid and these arguments, and with what its globals and buffers
    /// hold when it runs, it must touch only its buffers, its module's variables, its LDS, its
    /// stack, and memory that is valid for that use until the batch completes or the queue is
    /// destroyed. [`keep`](Self::keep) holds a buffer that it reaches through a stored pointer.
    pub unsafe fn launch(mut self, launch: &Launch) -> Result<Self> {
        let (gpu, module, info) = (
            self.queue.gpu(),
            launch.kernel.module(),
            launch.kernel.info(),
        );
        let mut room = Vec::new();
        let (mut packet, arguments) = launch.encode(
            self.queue.status.surroundings(),
            &mut self.uses.printed,
            &mut room,
        )?;
        let scratch = Layout::new(gpu, packet.private_segment_size, info.wave_size)?;

        let memory = gpu.alloc(Memory::ARGUMENTS, launch.kernel.signature().room)?;
        memory.write(0, arguments)?;
        memory.write(arguments.len(), &vec![0u8; memory.len() - arguments.len()])?;
        packet.kernarg_address = self.uses.buffer(gpu, &memory)?;
        for buffer in launch.buffers() {
            self.uses.buffer(gpu, buffer)?;
        }
        self.uses.modules.push(module.clone());

        let needs = &mut self.needs;
        if module.is_newer_than(needs.newest.as_ref()) {
            needs.newest = Some(module.clone());
        }
        needs.scratch = needs.scratch.max(scratch);
        needs.first.get_or_insert(self.packets.len());
        self.packets.push(packet.into());
        Ok(self)
    }

    /// On a queue with timestamps, the signal that receives the time at which the batch starts.
    pub(super) fn start_signal(&mut self, done: &Signal) -> Result<Option<Signal>> {
        if !self.queue.timestamps {
            return Ok(None);
        }
        let first = self.needs.first.map(|first| &mut self.packets[first]);
        let Some(unused @ 0) = first.map(Packet::completion_signal) else {
            return Ok(Some(done.clone()));
        };
        let gpu = self.queue.gpu();
        let signal = gpu.signal_in(Memory::CONTROL, None, 1)?;
        *unused = self.uses.signal(gpu, Role::Output, (&signal).into())?;
        Ok(Some(signal))
    }

    /// Publishes the packets, with fresh instruction caches and enough scratch for their kernels.
    /// Returns the index of the first.
    ///
    /// # Safety
    ///
    /// The last packet completes `done`, and `self.uses` is kept until it has.
    pub(super) unsafe fn publish(&mut self, done: &Signal, timeout: Duration) -> Result<u64> {
        let queue = self.queue;
        let fresh = self.invalidate_code_caches()?;
        // SAFETY: the packets name only what `uses` and `done` hold, and whoever added a kernel has
        // vouched for it.
        let first = unsafe {
            match self.needs.scratch {
                Some(need) => queue.publish_with_scratch(&self.packets, need, done, timeout)?,
                None => queue.publish_within(&self.packets, timeout)?,
            }
        };
        // Only now: a thread that sees it must claim its slots after ours.
        if let Some(modules) = fresh {
            queue.fresh_modules.fetch_max(modules, Ordering::Release);
        }
        Ok(first)
    }

    /// Starts the batch with an invalidation, if it has code that is newer than the queue's last.
    /// Returns how many modules that covers.
    fn invalidate_code_caches(&mut self) -> Result<Option<u64>> {
        let (gpu, fresh) = (
            self.queue.gpu(),
            self.queue.fresh_modules.load(Ordering::Acquire),
        );
        let Some(module) = self.needs.newest.take_if(|module| module.0.serial > fresh) else {
            return Ok(None);
        };
        // The packets after it have the barrier bit, so they wait for it.
        let packet = self.pm4(&module.0.invalidate)?;
        self.packets.insert(0, packet);
        Ok(Some(gpu.0.modules.load(Ordering::Acquire)))
    }

    /// The packet that runs a buffer of PM4, which the batch then keeps.
    pub(super) fn pm4(&mut self, commands: &Buffer) -> Result<Packet> {
        let gpu = self.queue.gpu();
        let (major, address) = (gpu.gfx().major.into(), self.uses.buffer(gpu, commands)?);
        let words = (commands.len() / size_of::<u32>()) as u32;
        Ok(match major {
            ..=8 => Packet(Plain::from_bytes(
                pm4_legacy_slot(major, address, words).as_bytes(),
            )),
            _ => Pm4IndirectBuffer::new(major, address, words, 0).into(),
        })
    }
}
