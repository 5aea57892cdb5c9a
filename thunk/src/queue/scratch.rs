//! A queue's scratch: the memory behind its kernels' stacks and spills.
//!
//! Firmware stops a queue that has too little. A batch gives the queue enough before its dispatch is
//! published, so that no thread need stand by. For others' packets, see `lent.rs`.
#![allow(unsafe_code)]

use std::mem::{self, offset_of};
use std::sync::Mutex;
use std::time::Duration;

use kfd_sys::Plain;
use kfd_sys::aql::AmdQueue;
use kfd_sys::kfd::SetScratchBackingVa;

use super::{Packet, Queue};
use crate::driver::lock;
use crate::error::ensure;
use crate::memory::Allocation;
use crate::{Error, Gfx, Gpu, Memory, Result, Signal, barrier};

/// The width of `COMPUTE_TMPRING_SIZE.WAVES`. `WAVESIZE` comes next.
const WAVES_BITS: u32 = 12;

// The buffer descriptor's second word, above the address.
const SWIZZLE: u32 = 1 << 31;
const SWIZZLE_GFX11: u32 = 1 << 30;
// Its fourth word.
const SELECT_XYZW: u32 = 4 | 5 << 3 | 6 << 6 | 7 << 9;
const UINT32: u32 = 4 << 12 | 4 << 15;
const UINT32_GFX10: u32 = 0x14 << 12;
const ELEMENTS_OF_4: u32 = 1 << 19;
/// From gfx10 the firmware sets this, to suit the kernel's waves.
const STRIDE_OF_64: u32 = 3 << 21;
const ADD_LANE: u32 = 1 << 23;
const RESOURCE_LEVEL: u32 = 1 << 24;
const NO_BOUNDS_CHECK: u32 = 2 << 28;

/// Scratch with a slot for each of some waves. Of two for every wave of a GPU, more compares greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Layout {
    wave_bytes: u32,
    xcc_bytes: u32,
    tmpring_size: u32,
}

impl Layout {
    /// The least that gives each lane of a wave so many bytes, or `None` for none.
    pub(super) fn new(gpu: &Gpu, lane_bytes: u32, lanes: u32) -> Result<Option<Self>> {
        Self::for_waves(gpu, lane_bytes, lanes, u64::MAX)
    }

    /// The same, with slots for no more than so many waves in each shader engine.
    pub(super) fn for_waves(
        gpu: &Gpu,
        lane_bytes: u32,
        lanes: u32,
        engine_waves: u64,
    ) -> Result<Option<Self>> {
        if lane_bytes == 0 {
            return Ok(None);
        }
        let (node, gfx) = (gpu.node(), gpu.gfx());
        let unknown = || Error::Unsupported(format!("cannot lay scratch out on this {gfx}"));
        let (granule, size_bits) = match (gfx.major, gfx.minor) {
            (..=10, _) => (1024, 13),
            (11, _) => (256, 15),
            (12, 0) => (256, 18),
            _ => return Err(unknown()),
        };
        let count =
            |count: Option<u32>| count.filter(|&n| n > 0).map(u64::from).ok_or_else(unknown);
        let (units, engines) = (count(node.compute_units())?, count(node.shader_engines())?);
        let per_unit = count(node.properties.narrow("max_slots_scratch_cu"))?;
        let xccs = u64::from(node.xccs());

        // Slots are shared evenly among the engines, although some may have lost a unit.
        let slots = units.next_multiple_of(engines).saturating_mul(per_unit);
        let slots = slots.min(engine_waves.saturating_mul(engines));
        let waves = match gfx.major {
            ..=10 => (slots / xccs).min(units * per_unit),
            _ => slots / engines,
        };
        if waves == 0 || waves >> WAVES_BITS != 0 {
            return Err(unknown());
        }
        let granules = (u64::from(lane_bytes) * u64::from(lanes)).div_ceil(granule);
        // The descriptor has 32 bits for the length of an XCC's share.
        let most = (u64::from(u32::MAX) / slots.div_ceil(xccs) / granule).min((1 << size_bits) - 1);
        ensure!(
            granules <= most,
            "a work-item can have {} bytes of scratch on this GPU, not {lane_bytes}",
            most * granule / u64::from(lanes)
        );
        Ok(Some(Self {
            wave_bytes: (granules * granule) as u32,
            xcc_bytes: (granules * granule * slots.div_ceil(xccs)) as u32,
            tmpring_size: (granules << WAVES_BITS | waves) as u32,
        }))
    }

    pub(super) fn bytes(self, gpu: &Gpu) -> usize {
        self.xcc_bytes as usize * gpu.node().xccs() as usize
    }
}

/// The buffer descriptor through which waves reach scratch. A queue with none has one too.
pub(super) fn descriptor(gfx: Gfx, address: u64, bytes: u32) -> [u32; 4] {
    let (swizzle, format) = match gfx.major {
        ..=9 => (SWIZZLE, UINT32 | ELEMENTS_OF_4 | STRIDE_OF_64),
        10 => (SWIZZLE, UINT32_GFX10 | RESOURCE_LEVEL | NO_BOUNDS_CHECK),
        _ => (SWIZZLE_GFX11, UINT32_GFX10 | NO_BOUNDS_CHECK),
    };
    let (low, high) = (address as u32, (address >> 32) as u32);
    [low, high | swizzle, bytes, SELECT_XYZW | ADD_LANE | format]
}

/// Batches that use scratch are published under this lock. No thread waits while it holds it.
#[derive(Default)]
pub(super) struct Scratch(Mutex<State>);

#[derive(Default)]
struct State {
    memory: Option<Allocation>,
    /// What the firmware is sure to know of.
    layout: Layout,
    /// The end of the last batch that uses it, and so of them all.
    last_use: Option<Signal>,
    /// A thread is waiting to replace it. Others hold back, or it might never fall idle.
    draining: bool,
    /// The firmware has given it back, and knows nothing of it.
    is_idle: bool,
}

impl Queue {
    /// Gives the queue scratch for kernels that need up to `bytes` for each work-item, in waves of
    /// either size.
    ///
    /// A batch does this itself when it must. But scratch can be replaced only once the batches that
    /// use it have completed, so a submission may then wait, even for a signal that its own thread
    /// was about to store. Reserving the most beforehand rules that out.
    ///
    /// Scratch is VRAM, for every wave that the GPU can hold: 2 MiB for each KiB and compute unit.
    /// It is kept until the queue is destroyed. Packets from [`publish`](Self::publish) are not
    /// waited for.
    pub fn reserve_scratch(&self, bytes: u32, timeout: Duration) -> Result<()> {
        self.grow_scratch(bytes, 64, timeout).map(drop)
    }

    /// The same for waves of this size. Returns how many bytes each wave is then sure of.
    pub(super) fn grow_scratch(&self, bytes: u32, lanes: u32, timeout: Duration) -> Result<u64> {
        match Layout::new(self.gpu(), bytes, lanes)? {
            Some(need) => {
                self.with_scratch(need, timeout, |state| Ok(state.layout.wave_bytes.into()))
            }
            None => Ok(0),
        }
    }

    /// [`publish_within`](Self::publish_within), for packets that need scratch.
    ///
    /// # Safety
    ///
    /// As for that, and the last packet completes `done` after all earlier ones on the queue.
    pub(super) unsafe fn publish_with_scratch(
        &self,
        packets: &[Packet],
        need: Layout,
        done: &Signal,
        timeout: Duration,
    ) -> Result<u64> {
        self.with_scratch(need, timeout, |state| {
            // SAFETY: the caller has the same duty, and the scratch stays until `done` is zero.
            let first = unsafe { self.publish(packets) }?;
            state.last_use = Some(done.clone());
            Ok(first)
        })
    }

    /// Calls `then` under the lock once there is enough scratch, and again if the ring was full.
    fn with_scratch<T: Default>(
        &self,
        need: Layout,
        timeout: Duration,
        then: impl Fn(&mut State) -> Result<T>,
    ) -> Result<T> {
        self.gpu().driver().check_process()?;
        let scratch = &self.hardware.scratch.0;
        let (mut obstacle, mut drained) = (Error::ScratchBusy, false);
        let mut attempt = || {
            let mut state = lock(scratch);
            if need > state.layout {
                (state.draining, drained) = (true, true);
                if state.last_use.as_ref().map_or(Ok(0), Signal::load)? != 0 {
                    return Err(Error::ScratchBusy);
                }
                self.replace_scratch(&mut state, need)?;
            }
            if mem::take(&mut drained) {
                state.draining = false;
            } else if state.draining {
                return Err(Error::ScratchBusy);
            }
            then(&mut state)
        };
        let (mut value, prospects) = (T::default(), || self.in_flight.check_progress());
        let outcome = (self.gpu()).wait_until(timeout, None, prospects, || match attempt() {
            Err(error @ (Error::ScratchBusy | Error::QueueFull)) => {
                obstacle = error;
                self.status.check().map(|()| false)
            }
            outcome => {
                value = outcome?;
                Ok(true)
            }
        });
        if drained {
            lock(scratch).draining = false;
        }
        match outcome {
            Err(Error::Timeout(_)) => Err(obstacle),
            outcome => outcome.map(|()| value),
        }
    }

    /// No packet on the queue uses scratch, so it does no harm if the firmware sees half of this.
    fn replace_scratch(&self, state: &mut State, layout: Layout) -> Result<()> {
        let memory = allocate(self.gpu(), layout.bytes(self.gpu()))?;
        let address = memory.address();
        // If what follows fails, the next batch starts afresh.
        (state.is_idle, state.layout) = (false, Layout::default());
        let old = state.memory.replace(memory);
        self.describe_scratch(layout, address)?;
        // Firmware may work from a copy of those fields, taken when the queue was last mapped.
        self.remap()?;
        state.layout = layout;
        drop(old);
        Ok(())
    }

    /// Takes the scratch from a queue whose firmware is waiting for that or for more, and so has no
    /// wave running.
    pub(super) fn withdraw_scratch(&self) -> Result<()> {
        let mut state = lock(&self.hardware.scratch.0);
        self.describe_scratch(Layout::default(), 0)?;
        (state.is_idle, state.layout) = (true, Layout::default());
        Ok(())
    }

    /// Gives it scratch again: what it had, if that has enough bytes and no more than `most`.
    pub(super) fn grant_scratch(&self, layout: Layout, most: usize) -> Result<()> {
        let (mut state, bytes) = (lock(&self.hardware.scratch.0), layout.bytes(self.gpu()));
        let suits = |memory: &Allocation| (bytes..=most).contains(&memory.bytes());
        let memory = match state.memory.take().filter(suits) {
            Some(memory) => memory,
            None => allocate(self.gpu(), bytes)?,
        };
        state.is_idle = false;
        self.describe_scratch(layout, state.memory.insert(memory).address())
    }

    /// The bytes of scratch that were lent and have come back. They are kept for the next dispatch.
    pub fn idle_scratch(&self) -> usize {
        let state = lock(&self.hardware.scratch.0);
        (state.memory.as_ref().filter(|_| state.is_idle)).map_or(0, Allocation::bytes)
    }

    /// Frees [those bytes](Self::idle_scratch).
    pub fn free_idle_scratch(&self) {
        let mut state = lock(&self.hardware.scratch.0);
        if state.is_idle {
            state.memory = None;
        }
    }

    fn describe_scratch(&self, layout: Layout, address: u64) -> Result<()> {
        let page = self.status.page.window()?;
        macro_rules! set {
            ($field:ident, $value:expr) => {
                page.write(offset_of!(AmdQueue, $field), $value.as_bytes())?
            };
        }
        set!(
            scratch_resource_descriptor,
            descriptor(self.gpu().gfx(), address, layout.xcc_bytes)
        );
        set!(
            scratch_backing_memory_location,
            address.saturating_sub(base(self.gpu()))
        );
        set!(
            scratch_backing_memory_byte_size,
            u64::from(layout.xcc_bytes)
        );
        set!(scratch_wave64_lane_byte_size, layout.wave_bytes / 64);
        set!(compute_tmpring_size, layout.tmpring_size);
        barrier::publish();
        Ok(())
    }
}

/// The address from which firmware counts the location of scratch. Before gfx9, flat instructions
/// find it by a 32-bit offset from one base for the process.
fn base(gpu: &Gpu) -> u64 {
    match gpu.gfx().major {
        ..=8 => gpu.space().low_window().start,
        _ => 0,
    }
}

fn allocate(gpu: &Gpu, bytes: usize) -> Result<Allocation> {
    let memory = Memory::VRAM.label("queue scratch");
    if gpu.gfx().major >= 9 {
        return Allocation::new(gpu, memory, bytes);
    }
    let args = SetScratchBackingVa {
        va_addr: base(gpu) >> 16,
        gpu_id: gpu.id().0,
        ..Default::default()
    };
    let is_callers = lock(&gpu.device().callers_scratch_base);
    if *is_callers {
        return Err(Error::Unsupported(format!(
            "a {} has one scratch base, and `set_scratch_base` has taken it",
            gpu.gfx()
        )));
    }
    // SAFETY: the driver only stores the address, and has been given no other.
    unsafe { gpu.driver().call(args) }?;
    Allocation::in_low_window(gpu, memory, bytes)
}
