//! The firmware's part in a kernel dispatch: checking the packet, and finding it scratch.

use std::mem::offset_of;

use kfd_sys::aql::{AmdQueue, AmdSignal, KernelCodeProperties, KernelDispatch};
use kfd_sys::kfd::ExceptionCode;

use super::{Client, Engine, Step, Stop, wait_until};
use crate::Fault;
use crate::shader::{Grid, Launch, Outside, Scratch};

/// How many instructions run before the next queue, and the driver, have a turn.
const BUDGET: usize = 2048;
const MAX_GROUP_ITEMS: u64 = 1024;
const MAX_LDS_BYTES: u32 = 64 << 10;
/// The unit of a wave's size in `COMPUTE_TMPRING_SIZE`.
const SCRATCH_UNIT: u64 = 256;
/// What the firmware posts when it needs more scratch, for each size of wave.
const NEEDS_SCRATCH_WAVE64: i64 = 1;
const NEEDS_SCRATCH_WAVE32: i64 = 0x400;

/// How far the dispatch at the head of a queue has come.
#[derive(Debug, Default)]
pub(super) enum Progress {
    #[default]
    NotStarted,
    /// The firmware has asked for scratch, and tries again once this signal is zero.
    Starved(u64),
    Running(Box<Grid>),
}

impl Progress {
    pub(super) fn is_running(&self) -> bool {
        matches!(self, Self::Running(_))
    }
}

impl Engine<'_> {
    /// Runs the packet at `slot` for a while. If there is more to do, the queue waits at it.
    pub(super) fn dispatch(&mut self, slot: u64, packet: &KernelDispatch) -> Step<u64> {
        if self.driver.machine.suffers(Fault::DeadShader) {
            return Ok(packet.completion_signal);
        }
        if let Progress::Starved(signal) = self.ring.progress {
            wait_until(self.value_of(signal)? == 0)?;
        }
        let mut grid = match std::mem::take(&mut self.ring.progress) {
            Progress::Running(grid) => grid,
            _ => Box::new(Grid::new(self.launch(slot, packet)?)),
        };
        if !grid.run(self, BUDGET)? {
            self.ring.progress = Progress::Running(grid);
            return Err(Stop::Waiting);
        }
        self.memory.client = Client::Dispatcher;
        Ok(packet.completion_signal)
    }

    fn launch(&mut self, slot: u64, packet: &KernelDispatch) -> Step<Launch> {
        let demand = |condition: bool, code| condition.then_some(()).ok_or(Stop::Exception(code));
        demand(
            packet.kernel_object != 0,
            ExceptionCode::QUEUE_PACKET_DISPATCH_CODE_INVALID,
        )?;
        let mut launch = Launch {
            packet: *packet,
            kernel: self.memory.get(packet.kernel_object)?,
            user_sgprs: Vec::new(),
            scratch: None,
        };
        let items: u64 = launch.group_size().map(u64::from).iter().product();
        demand(
            packet.setup & 3 != 0,
            ExceptionCode::QUEUE_PACKET_DISPATCH_DIM_INVALID,
        )?;
        demand(
            (1..=MAX_GROUP_ITEMS).contains(&items),
            ExceptionCode::QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID,
        )?;
        demand(
            packet.group_segment_size <= MAX_LDS_BYTES,
            ExceptionCode::QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID,
        )?;

        let gfx = self.device.card.gpu.gfx;
        if gfx.major != 11 {
            let (entry, mut word) = (launch.entry(), [0; 4]);
            self.load(Client::Instructions, entry, &mut word)?;
            self.remark(format!(
                "instruction {:08X} at {entry:#x} is for {gfx}, and only gfx11 is modelled",
                u32::from_le_bytes(word)
            ));
            return Err(Stop::Exception(
                ExceptionCode::QUEUE_WAVE_ILLEGAL_INSTRUCTION,
            ));
        }
        launch.user_sgprs = self.user_sgprs(slot, &launch)?;
        if packet.private_segment_size != 0 {
            launch.scratch = Some(self.scratch(&launch, items)?);
        }
        self.ring.launched = Some(self.driver.machine.gpu_clock());
        Ok(launch)
    }

    fn user_sgprs(&mut self, slot: u64, Launch { packet, kernel, .. }: &Launch) -> Step<Vec<u32>> {
        use KernelCodeProperties as Wants;
        let wants = kernel.kernel_code_properties;
        if wants.contains(Wants::ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER)
            || wants.contains(Wants::ENABLE_SGPR_FLAT_SCRATCH_INIT)
        {
            self.remark(format!(
                "the kernel at {:#x} wants its scratch in SGPRs, as before gfx11",
                packet.kernel_object
            ));
            return Err(Stop::Exception(
                ExceptionCode::QUEUE_PACKET_DISPATCH_CODE_INVALID,
            ));
        }
        let queue = self.amd_queue().unwrap_or(0);
        let pairs = [
            (Wants::ENABLE_SGPR_DISPATCH_PTR, slot),
            (Wants::ENABLE_SGPR_QUEUE_PTR, queue),
            (
                Wants::ENABLE_SGPR_KERNARG_SEGMENT_PTR,
                packet.kernarg_address,
            ),
            (Wants::ENABLE_SGPR_DISPATCH_ID, self.ring.read),
        ];
        let wanted = pairs.into_iter().filter(|&(flag, _)| wants.contains(flag));
        let mut sgprs: Vec<_> = wanted
            .flat_map(|(_, value)| [value as u32, (value >> 32) as u32])
            .collect();
        if wants.contains(Wants::ENABLE_SGPR_PRIVATE_SEGMENT_SIZE) {
            sgprs.push(packet.private_segment_size.wrapping_add(3) & !3);
        }
        Ok(sgprs)
    }

    /// The queue's scratch, if a group of `items` fits in it. Otherwise it asks for more.
    fn scratch(&mut self, launch: &Launch, items: u64) -> Step<Scratch> {
        let queue = match self.amd_queue() {
            Some(address) => self.memory.get(address)?,
            None => AmdQueue::default(),
        };
        let scratch = Scratch {
            base: queue.scratch_backing_memory_location,
            engines: self.device.card.gpu.shader_engines.into(),
            slots_per_engine: u64::from(queue.compute_tmpring_size & 0xfff),
            slot_bytes: u64::from(queue.compute_tmpring_size >> 12 & 0x7fff) * SCRATCH_UNIT,
        };
        let lanes = launch.lanes() as u64;
        let needed = u64::from(launch.packet.private_segment_size) * lanes;
        let declared = u64::from(queue.scratch_wave64_lane_byte_size) * 64;
        if needed <= declared.min(scratch.slot_bytes)
            && items.div_ceil(lanes) <= scratch.slots_per_engine
        {
            return Ok(scratch);
        }

        let signal = queue.queue_inactive_signal;
        if signal == 0 {
            self.remark("a dispatch needs more scratch, and its queue has no signal".to_owned());
            return Err(Stop::Stuck);
        }
        let code = match lanes {
            32 => NEEDS_SCRATCH_WAVE32,
            _ => NEEDS_SCRATCH_WAVE64,
        };
        let AmdSignal {
            event_mailbox_ptr,
            event_id,
            ..
        } = self.memory.get(signal)?;
        let value = signal.wrapping_add(offset_of!(AmdSignal, value) as u64);
        self.memory.put(value, code)?;
        self.notify(event_mailbox_ptr, event_id)?;
        self.ring.progress = Progress::Starved(signal);
        Err(Stop::Waiting)
    }
}

impl Outside for Engine<'_> {
    fn load(&mut self, client: Client, address: u64, into: &mut [u8]) -> Step {
        self.memory.client = client;
        match client {
            Client::Instructions => self.memory.fetch(address, into),
            _ => self.memory.read(address, into),
        }
    }

    fn store(&mut self, address: u64, from: &[u8]) -> Step {
        self.memory.client = Client::Vectors;
        self.memory.write(address, from)
    }

    fn remark(&mut self, text: String) {
        self.driver.log.remark(text);
    }
}
