//! The GPUs: one thread that watches the running queues' doorbells, and works through their rings.

mod aql;
mod dispatch;
mod memory;
mod ring;
mod sdma;
mod stale;

use std::thread;
use std::time::Duration;

use kfd_sys::Plain;
use kfd_sys::kfd::{EventType, ExceptionCode, HwExceptionData, MemoryExceptionData};
use kfd_thunk::GPU_PAGE_BYTES;

use crate::Fault;
use crate::driver::{Device, Driver, Process};
use memory::GpuMemory;
pub(crate) use memory::{Access, Client, PageFault};
pub(crate) use ring::{Format, Ring};
pub(crate) use stale::{Shadow, watch_hdp};

/// How many packets a queue runs before the next queue, and the driver, have a turn.
const TURN: usize = 256;
/// After work, the thread looks this many times before it starts to sleep between looks.
const EAGER_LOOKS: u32 = 64;
const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// What the first packet touches under [`Fault::GpuFault`].
const WILD_ADDRESS: u64 = 0x1234_0000;

/// Why a queue does not get past a packet.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    /// It waits for a producer, a signal or its waves, and will look again.
    Waiting,
    PageFault(PageFault),
    /// The IOMMU refused the DMA behind an access.
    DmaRefused {
        address: u64,
        write: bool,
    },
    /// The firmware objects to the packet.
    Exception(ExceptionCode),
    /// A wave has reported this mask of exceptions.
    Reported(u64),
    /// The engine can go no further, and tells nobody.
    Stuck,
    /// The whole GPU hangs, and the driver resets it.
    Hung,
}

pub(crate) type Step<T = ()> = Result<T, Stop>;

/// What a packet processor works with during one turn.
struct Engine<'a> {
    driver: &'a Driver,
    device: &'a Device,
    memory: GpuMemory<'a>,
    ring: &'a mut Ring,
}

/// The GPU thread.
pub(crate) fn run(driver: &Driver) {
    let mut idle_looks = 0u32;
    while let Some(mut process) = driver.await_queues() {
        let mut worked = false;
        for id in 0..process.queues.end() {
            worked |= give_turn(driver, &mut process, id);
        }
        drop(process);

        idle_looks = if worked {
            0
        } else {
            idle_looks.saturating_add(1)
        };
        match idle_looks.saturating_sub(EAGER_LOOKS) {
            0 => thread::yield_now(),
            late => thread::sleep((SHORTEST_SLEEP * late).min(LONGEST_SLEEP)),
        }
    }
}

/// Returns whether the queue got anywhere.
fn give_turn(driver: &Driver, process: &mut Process, id: u32) -> bool {
    let Some(queue) = process
        .queues
        .get_mut(id)
        .filter(|queue| queue.is_running())
    else {
        return false;
    };
    let (index, before) = (queue.device, queue.ring.read);
    let (machine, device) = (&driver.machine, &process.devices[index]);
    let memory = GpuMemory::new(driver, device);
    let outcome = Engine {
        driver,
        device,
        memory,
        ring: &mut queue.ring,
    }
    .take_turn();
    let stop = match outcome {
        Ok(()) | Err(Stop::Waiting) => {
            return queue.ring.read != before || queue.ring.is_computing;
        }
        Err(stop) => stop,
    };

    queue.halted = true;
    let card = &device.card;
    match stop {
        // Without RUNTIME_ENABLE, or with a header that leads nowhere, the process hears nothing.
        Stop::Exception(code) if process.runtime_enabled => _ = queue.report(driver, code.mask()),
        Stop::Reported(mask) if process.runtime_enabled => _ = queue.report(driver, mask),
        Stop::DmaRefused { address, write } => driver.log.dma_refused(card.address, address, write),
        Stop::PageFault(fault) => {
            driver.log.page_fault(card, fault);
            let report = MemoryExceptionData {
                not_present: fault.missing.into(),
                read_only: (fault.access == Access::Write).into(),
                no_execute: (fault.access == Access::Execute && card.gpu.gfx.major == 8).into(),
                // The driver shifts a GPU page's number by the CPU's page size.
                va: (fault.address / GPU_PAGE_BYTES).wrapping_mul(machine.page()),
                gpu_id: card.gpu_id,
                ..MemoryExceptionData::default()
            };
            process.evict(index);
            driver
                .events
                .broadcast(EventType::MEMORY, report.as_bytes());
        }
        Stop::Hung => {
            driver.log.gpu_was_reset(card);
            let report = HwExceptionData {
                memory_lost: 1,
                gpu_id: card.gpu_id,
                ..HwExceptionData::default()
            };
            process.evict(index);
            driver
                .events
                .broadcast(EventType::HW_EXCEPTION, report.as_bytes());
        }
        Stop::Exception(_) | Stop::Reported(_) | Stop::Stuck | Stop::Waiting => {}
    }
    true
}

impl Engine<'_> {
    fn take_turn(&mut self) -> Step {
        if let Some(value) = self.ring.take_doorbell(self.device) {
            let machine = &self.driver.machine;
            if machine.suffers(Fault::DeadDoorbell) {
                return Ok(());
            } else if machine.suffers(Fault::GpuReset) {
                return Err(Stop::Hung);
            } else if machine.suffers(Fault::GpuFault) {
                let (address, access, client) = (WILD_ADDRESS, Access::Read, Client::Dispatcher);
                return Err(Stop::PageFault(PageFault {
                    address,
                    access,
                    client,
                    missing: true,
                }));
            }
            self.answer_doorbell(value)?;
        }
        for _ in 0..TURN {
            if self.ring.read >= self.ring.limit {
                break;
            }
            match self.ring.format {
                Format::Aql => self.run_aql_packet()?,
                Format::Sdma => self.run_sdma_packet()?,
                Format::Pm4 => {
                    self.driver
                        .log
                        .remark("the simulator cannot run PM4 queues");
                    return Err(Stop::Stuck);
                }
            }
        }
        Ok(())
    }

    fn interrupt(&self, event_id: u32) {
        if !self.driver.machine.suffers(Fault::DeadInterrupt) {
            self.driver.events.interrupt(event_id);
        }
    }
}

/// Goes on if the condition holds, and otherwise looks again later.
fn wait_until(condition: bool) -> Step {
    if condition {
        Ok(())
    } else {
        Err(Stop::Waiting)
    }
}

/// An address from the two words that a packet has it in.
fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
