//! The firmware's part in a kernel dispatch: checking the packet, and finding it scratch.

use std::fmt;
use std::mem::offset_of;

use kfd_sys::Plain;
use kfd_sys::aql::{AmdQueue, AmdSignal, KernelCodeProperties, KernelDispatch, QueueProperties};
use kfd_sys::kfd::ExceptionCode;

use crate::grid::Grid;
use crate::launch::{Launch, Scratch};
use crate::{Bus, Client, Fault, bits};

const MAX_GROUP_ITEMS: u64 = 1024;
const MAX_LDS_BYTES: u32 = 64 << 10;
/// A group runs on one WGP, which is two compute units of two SIMDs.
const SIMDS_PER_GROUP: usize = 4;
const WAVES_PER_SIMD: usize = 16;
/// The unit of a wave's size in `COMPUTE_TMPRING_SIZE`.
const SCRATCH_UNIT: u32 = 256;

// What the firmware posts in a queue's inactive signal
const NEEDS_SCRATCH_WAVE64: i64 = 1;
const NEEDS_SCRATCH_WAVE32: i64 = 0x400;
const RETURNS_SCRATCH: i64 = 0x200;

/// A gfx11 chip.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    /// Shader engines.
    pub engines: u32,
    /// Compute units.
    pub compute_units: u32,
    /// The vector registers of a SIMD, each of 32 lanes: 1,024 or 1,536.
    pub vgprs_per_simd: u32,
    /// It is a gfx11.5.
    pub has_scalar_floats: bool,
}

/// Where a wave goes when it traps.
#[derive(Clone, Copy, Debug)]
pub struct TrapHandler {
    /// The handler's first instruction (TBA).
    pub code: u64,
    /// Its data (TMA).
    pub data: u64,
}

/// What the driver has told the firmware of an AQL queue.
#[derive(Clone, Copy, Debug)]
pub struct Queue {
    /// The chip that it is on.
    pub gpu: Gpu,
    /// The address of its `amd_queue_t`, if it has one.
    pub descriptor: Option<u64>,
    /// Its doorbell's index among those of its process.
    pub doorbell: u32,
    /// The driver's handler, or the one that the driver's would jump to. With none, a trap is a
    /// [`Stop::Exception`].
    pub trap_handler: Option<TrapHandler>,
    /// Its waves are privileged outside the handler too, as the driver has them on gfx11.0.
    pub is_privileged: bool,
}

/// How a turn has left a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Its packet can be completed.
    Done,
    /// Its waves have more to do.
    Running,
    /// It waits for the runtime to give it scratch, or to take that back.
    Waiting,
}

/// Why a dispatch will never be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The [`Bus`] refused something.
    Fault,
    /// The firmware objects to the packet, or a wave trapped and there is no handler.
    Exception(ExceptionCode),
    /// Nothing in it can go on, and the driver is not told: its waves have halted, or it cannot ask
    /// for scratch.
    Halted,
}

impl From<Fault> for Stop {
    fn from(_: Fault) -> Self {
        Self::Fault
    }
}

enum Stage {
    New,
    /// The firmware has asked for scratch, and tries again once this signal is zero.
    Starved(u64),
    Running(Box<Grid>),
    /// It has handed back scratch that was lent for one dispatch, and waits for that to be taken.
    Returning,
}

/// One kernel dispatch packet, from the firmware's first look at it to the end of its last wave.
pub struct Dispatch {
    queue: Queue,
    packet: KernelDispatch,
    address: u64,
    index: u64,
    stage: Stage,
    instructions: u64,
}

impl fmt::Debug for Dispatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dispatch({} at {:#x})", self.index, self.address)
    }
}

impl Dispatch {
    /// For a packet that was read from `address`, and comes `index`th in its queue.
    pub fn new(queue: Queue, packet: KernelDispatch, address: u64, index: u64) -> Self {
        Self {
            queue,
            packet,
            address,
            index,
            stage: Stage::New,
            instructions: 0,
        }
    }

    /// How many instructions its waves have run. A VOPD pair counts as one.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// Gives it a turn of about `budget` instructions.
    pub fn run(&mut self, bus: &mut dyn Bus, budget: u64) -> Result<Progress, Stop> {
        loop {
            self.stage = match &mut self.stage {
                Stage::New => self.start(bus)?,
                &mut Stage::Starved(signal) => match bus.get(Client::Firmware, value_of(signal))? {
                    0i64 => Stage::New,
                    _ => return Ok(Progress::Waiting),
                },
                Stage::Running(grid) => {
                    let limit = self.instructions.saturating_add(budget);
                    if !grid.run(bus, &self.queue, &mut self.instructions, limit)? {
                        return Ok(Progress::Running);
                    }
                    match self.lent_scratch(bus)? {
                        Some(signal) => post(bus, signal, RETURNS_SCRATCH)?,
                        None => return Ok(Progress::Done),
                    }
                    Stage::Returning
                }
                Stage::Returning => {
                    let is_lent = self.lent_scratch(bus)?.is_some();
                    return Ok(if is_lent {
                        Progress::Waiting
                    } else {
                        Progress::Done
                    });
                }
            };
            if let Stage::Starved(_) = self.stage {
                return Ok(Progress::Waiting);
            }
        }
    }

    fn start(&self, bus: &mut dyn Bus) -> Result<Stage, Stop> {
        let mut launch = self.check(bus)?;
        launch.user_sgprs = self.user_sgprs(&launch);
        if self.packet.private_segment_size != 0 {
            let queue = self.amd_queue(bus)?;
            launch.scratch = self.scratch(&launch, &queue);
            if launch.scratch.is_none() {
                let signal = queue.queue_inactive_signal;
                if signal == 0 {
                    bus.remark("a dispatch needs more scratch, and its queue has no signal");
                    return Err(Stop::Halted);
                }
                let is_wave32 = launch.lanes() == 32;
                post(
                    bus,
                    signal,
                    if is_wave32 {
                        NEEDS_SCRATCH_WAVE32
                    } else {
                        NEEDS_SCRATCH_WAVE64
                    },
                )?;
                return Ok(Stage::Starved(signal));
            }
        }
        let wgps = self.queue.gpu.compute_units.div_ceil(2) as usize;
        let groups = wgps.max(1) * self.groups_per_wgp(&launch);
        Ok(Stage::Running(Box::new(Grid::new(launch, groups))))
    }

    fn check(&self, bus: &mut dyn Bus) -> Result<Launch, Stop> {
        use ExceptionCode as Code;
        use KernelCodeProperties as Wants;
        let demand = |condition: bool, code| condition.then_some(()).ok_or(Stop::Exception(code));
        let packet = self.packet;
        demand(
            packet.kernel_object != 0,
            Code::QUEUE_PACKET_DISPATCH_CODE_INVALID,
        )?;
        let launch = Launch {
            packet,
            kernel: bus.get(Client::Firmware, packet.kernel_object)?,
            user_sgprs: Vec::new(),
            scratch: None,
        };
        demand(
            packet.setup & 3 != 0,
            Code::QUEUE_PACKET_DISPATCH_DIM_INVALID,
        )?;
        let is_sized = (1..=MAX_GROUP_ITEMS).contains(&launch.group_items());
        demand(
            is_sized,
            Code::QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID,
        )?;
        let has_lds = packet.group_segment_size <= MAX_LDS_BYTES;
        demand(
            has_lds,
            Code::QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID,
        )?;
        let has_registers = self.groups_per_wgp(&launch) != 0;
        demand(has_registers, Code::QUEUE_PACKET_DISPATCH_REGISTER_INVALID)?;

        let older =
            Wants::ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER | Wants::ENABLE_SGPR_FLAT_SCRATCH_INIT;
        if launch.kernel.kernel_code_properties.intersects(older) {
            let address = packet.kernel_object;
            bus.remark(&format!(
                "the kernel at {address:#x} wants its scratch in SGPRs, as before gfx11"
            ));
            return Err(Stop::Exception(Code::QUEUE_PACKET_DISPATCH_CODE_INVALID));
        }
        Ok(launch)
    }

    /// As its registers and its LDS allow. It has twice the LDS that one group may.
    fn groups_per_wgp(&self, launch: &Launch) -> usize {
        let registers = launch.vgprs() * launch.lanes() / 32;
        let waves = (self.queue.gpu.vgprs_per_simd as usize / registers).min(WAVES_PER_SIMD);
        let by_lds = 2 * MAX_LDS_BYTES / self.packet.group_segment_size.max(1);
        (SIMDS_PER_GROUP * waves / launch.group_waves()).min(by_lds as usize)
    }

    fn user_sgprs(&self, Launch { packet, kernel, .. }: &Launch) -> Vec<u32> {
        use KernelCodeProperties as Wants;
        let wants = kernel.kernel_code_properties;
        let pairs = [
            (Wants::ENABLE_SGPR_DISPATCH_PTR, self.address),
            (
                Wants::ENABLE_SGPR_QUEUE_PTR,
                self.queue.descriptor.unwrap_or(0),
            ),
            (
                Wants::ENABLE_SGPR_KERNARG_SEGMENT_PTR,
                packet.kernarg_address,
            ),
            (Wants::ENABLE_SGPR_DISPATCH_ID, self.index),
        ];
        let wanted = pairs.into_iter().filter(|&(flag, _)| wants.contains(flag));
        let mut sgprs =
            Vec::from_iter(wanted.flat_map(|(_, value)| [value as u32, (value >> 32) as u32]));
        if wants.contains(Wants::ENABLE_SGPR_PRIVATE_SEGMENT_SIZE) {
            sgprs.push(packet.private_segment_size.wrapping_add(3) & !3);
        }
        sgprs
    }

    fn amd_queue(&self, bus: &mut dyn Bus) -> Result<AmdQueue, Fault> {
        let read = |address| bus.get(Client::Firmware, address);
        self.queue.descriptor.map_or(Ok(AmdQueue::default()), read)
    }

    /// The queue's scratch, if a group fits in one engine's share of it.
    fn scratch(&self, launch: &Launch, queue: &AmdQueue) -> Option<Scratch> {
        let per_engine = bits(queue.compute_tmpring_size, 11, 0);
        let slot_bytes = bits(queue.compute_tmpring_size, 26, 12) * SCRATCH_UNIT;
        let needed = u64::from(self.packet.private_segment_size) * launch.lanes() as u64;
        let declared = u64::from(queue.scratch_wave64_lane_byte_size) * 64;
        let fits = needed <= declared.min(slot_bytes.into())
            && launch.group_waves() <= per_engine as usize;
        fits.then(|| Scratch {
            base: queue.scratch_backing_memory_location,
            slots: per_engine.saturating_mul(self.queue.gpu.engines.max(1)),
            slot_bytes,
        })
    }

    /// The queue's inactive signal, if the runtime wants this dispatch's scratch back.
    fn lent_scratch(&self, bus: &mut dyn Bus) -> Result<Option<u64>, Fault> {
        if self.packet.private_segment_size == 0 {
            return Ok(None);
        }
        let queue = self.amd_queue(bus)?;
        let is_lent = queue
            .queue_properties
            .contains(QueueProperties::USE_SCRATCH_ONCE);
        Ok(Some(queue.queue_inactive_signal).filter(|&signal| is_lent && signal != 0))
    }
}

fn value_of(signal: u64) -> u64 {
    signal.wrapping_add(offset_of!(AmdSignal, value) as u64)
}

/// Sets a signal, and wakes whoever sleeps on it.
fn post(bus: &mut dyn Bus, signal: u64, value: i64) -> Result<(), Fault> {
    let AmdSignal {
        event_mailbox_ptr,
        event_id,
        ..
    } = bus.get(Client::Firmware, signal)?;
    bus.write(Client::Firmware, value_of(signal), value.as_bytes())?;
    if event_mailbox_ptr != 0 {
        bus.write(
            Client::Firmware,
            event_mailbox_ptr,
            u64::from(event_id).as_bytes(),
        )?;
        bus.signal_event(event_id);
    }
    Ok(())
}
