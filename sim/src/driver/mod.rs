//! amdkfd, as one process sees it.
//!
//! Each call makes its checks in the real driver's order, since that decides the errno of a
//! request with two things wrong.

mod dmabuf;
mod event;
mod memory;
mod mmap;
mod process;
mod queue;
mod svm;
mod vm;

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use kfd_sys::kfd::{self, *};
use kfd_sys::{Errno, Ioctl, Plain, Request};

use crate::host::Caller;
use crate::kernel;
use crate::log::Log;
use crate::machine::Machine;
use crate::{Outcome, ensure, lock};
use event::Events;
use process::Open;
pub(crate) use process::{Device, Process};
pub(crate) use queue::Queue;
pub(crate) use vm::{Mapping, PageTables};

/// A request's direction bits, where x86-64 and arm64 have them.
const COPIES_IN: u32 = 1 << 30;
const COPIES_OUT: u32 = 1 << 31;

#[derive(Debug)]
pub(crate) struct Driver {
    pub(crate) machine: Arc<Machine>,
    pub(crate) log: Log,
    /// They have a lock of their own, taken after the process's, so that a waiter holds up nobody.
    pub(crate) events: Events,
    process: Mutex<Process>,
    /// Held while waiting for `process`, so that a busy GPU cannot take that twice in a row.
    turnstile: Mutex<()>,
    /// Tells the GPU thread that a queue became active, or that the power is off.
    stirred: Condvar,
    powered: AtomicBool,
    instructions: AtomicU64,
}

impl Driver {
    pub(crate) fn new(machine: Machine) -> Outcome<Self> {
        let machine = Arc::new(machine);
        Ok(Self {
            log: Log::new(Arc::clone(&machine)),
            events: Events::default(),
            process: Mutex::new(Process::new(&machine)?),
            turnstile: Mutex::new(()),
            stirred: Condvar::new(),
            powered: AtomicBool::new(true),
            instructions: AtomicU64::new(0),
            machine,
        })
    }

    pub(crate) fn count(&self, instructions: u64) {
        self.instructions.fetch_add(instructions, Ordering::Relaxed);
    }

    /// How many instructions waves have run.
    pub(crate) fn instructions(&self) -> u64 {
        self.instructions.load(Ordering::Relaxed)
    }

    pub(crate) fn process(&self) -> MutexGuard<'_, Process> {
        let _turn = lock(&self.turnstile);
        lock(&self.process)
    }

    /// Sleeps until some queue is on the hardware. `None` once the power is off.
    pub(crate) fn await_queues(&self) -> Option<MutexGuard<'_, Process>> {
        let powered = || self.powered.load(Ordering::Relaxed);
        let idle =
            |process: &mut Process| powered() && !process.queues.values().any(Queue::is_running);
        let process = self.stirred.wait_while(self.process(), idle);
        powered().then(|| process.unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn power_off(&self) {
        // Under the lock, so that the GPU thread is not between its test and its sleep.
        let _process = self.process();
        self.powered.store(false, Ordering::Relaxed);
        self.stirred.notify_all();
    }

    /// The number alone picks the call. The size is the caller's, and the direction the driver's.
    pub(crate) fn ioctl(
        &self,
        caller: Caller,
        fd: RawFd,
        request: Request,
        address: u64,
    ) -> Outcome {
        let file = self.process().file(fd)?;
        if file != Open::Kfd {
            return self.not_modelled("DRM calls");
        }
        let known = request.number() <= self.machine.interface.last_call;
        let Some(call) = kfd::call(request.number()).filter(|_| known) else {
            let enotty = self.machine.has(kernel::UNKNOWN_CALL_ENOTTY);
            return Err(if enotty { Errno::ENOTTY } else { Errno::EINVAL });
        };

        let user = caller.memory(address, request.size() as u64);
        let mut bytes = vec![0; request.size()];
        if call.request.0 & COPIES_IN != 0 {
            user.read(0, &mut bytes)?;
        }
        let outcome = self.dispatch(caller, call.name, &mut bytes);
        if call.request.0 & COPIES_OUT != 0 {
            user.write(0, &bytes)?;
        }
        outcome
    }

    #[rustfmt::skip]
    fn dispatch(&self, caller: Caller, name: &str, bytes: &mut [u8]) -> Outcome {
        match name {
            GetVersion::NAME             => with(bytes, |args| self.get_version(args)),
            GetClockCounters::NAME       => with(bytes, |args| self.get_clock_counters(args)),
            GetProcessAperturesNew::NAME => with(bytes, |args| self.get_apertures(caller, args)),
            AcquireVm::NAME              => with(bytes, |args| self.acquire_vm(args)),
            SetMemoryPolicy::NAME        => with(bytes, |args| self.set_memory_policy(args)),
            SetScratchBackingVa::NAME    => with(bytes, |args| self.set_scratch_backing_va(args)),
            SetTrapHandler::NAME         => with(bytes, |args| self.set_trap_handler(args)),
            SetXnackMode::NAME           => with(bytes, |args| self.set_xnack_mode(args)),
            RuntimeEnable::NAME          => with(bytes, |args| self.runtime_enable(args)),

            AllocMemoryOfGpu::NAME       => with(bytes, |args| self.allocate(caller, args)),
            FreeMemoryOfGpu::NAME        => with(bytes, |args| self.free(args)),
            MapMemoryToGpu::NAME         => with(bytes, |args| self.map(caller, args)),
            UnmapMemoryFromGpu::NAME     => with(bytes, |args| self.unmap(caller, args)),
            AvailableMemory::NAME        => with(bytes, |args| self.available_memory(args)),
            ExportDmabuf::NAME           => with(bytes, |args| self.export_dmabuf(args)),
            GetDmabufInfo::NAME          => with(bytes, |args| self.get_dmabuf_info(args)),
            ImportDmabuf::NAME           => with(bytes, |args| self.import_dmabuf(args)),
            Svm::NAME                    => self.svm(caller, bytes),

            CreateQueue::NAME            => with(bytes, |args| self.create_queue(caller, args)),
            DestroyQueue::NAME           => with(bytes, |args| self.destroy_queue(args)),
            UpdateQueue::NAME            => with(bytes, |args| self.update_queue(args)),
            SetCuMask::NAME              => with(bytes, |args| self.set_cu_mask(caller, args)),

            CreateEvent::NAME            => with(bytes, |args| self.create_event(args)),
            DestroyEvent::NAME           => with(bytes, |args| self.events.destroy(args)),
            SetEvent::NAME               => with(bytes, |args: &mut SetEvent| self.events.set(args.event_id)),
            ResetEvent::NAME             => with(bytes, |args| self.events.reset(args)),
            WaitEvents::NAME             => with(bytes, |args| self.wait_events(caller, args)),

            _ => {
                ensure(!name.ends_with("_DEPRECATED"), Errno::EPERM)?;
                self.not_modelled(name)
            }
        }
    }

    fn not_modelled(&self, what: &str) -> Outcome {
        self.log
            .remark(format_args!("the simulator does not model {what}"));
        Err(Errno::ENOSYS)
    }
}

/// Runs a call on an argument of any size: a short one is extended with zeros, and the tail of a
/// long one is left alone. What the call wrote goes back even if it fails.
fn with<T: Plain>(bytes: &mut [u8], call: impl FnOnce(&mut T) -> Outcome) -> Outcome {
    let mut args = T::from_bytes(bytes);
    let outcome = call(&mut args);
    let length = bytes.len().min(size_of::<T>());
    bytes[..length].copy_from_slice(&args.as_bytes()[..length]);
    outcome
}

/// The fate of a thread that is stuck in the kernel. It gives its lock up first, so that the rest
/// of the program can look on.
fn hang(process: MutexGuard<'_, Process>) -> ! {
    drop(process);
    loop {
        thread::park();
    }
}
