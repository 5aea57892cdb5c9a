//! A queue whose ring somebody else writes, as the clients of an HSA runtime do.
//!
//! Nobody sees their packets beforehand, so scratch is supplied when the firmware asks for it.

#![allow(unsafe_code)]

use std::mem::offset_of;

use kfd_sys::aql::{AmdQueue, KernelDispatch, PacketType, QueueProperties};

use super::Queue;
use super::mapped::Mapped;
use super::ring::Ring;
use super::scratch::Layout;
use super::status::INACTIVE_SIGNAL;
use crate::{Error, QueueFault, Result, barrier, signal};

// What the firmware posts when it waits for scratch, and when it has done with scratch that was
// lent for one dispatch.
const NEEDS_WAVE64: u64 = 0x1;
const NEEDS_WAVE32: u64 = 0x400;
const RETURNS: u64 = 0x200;

const PROPERTIES: usize = offset_of!(AmdQueue, queue_properties);

impl Queue {
    /// The address of its `amd_queue_t`, which starts with `hsa_queue_t` and holds the indices.
    ///
    /// Whoever writes packets through it [rings](Self::ring_doorbell) for them, and has a thread
    /// [`watch`](crate::Gpu::watch) the GPU and [`serve`](Self::serve) the queue. Such a queue takes
    /// no batch that needs scratch.
    pub fn descriptor(&self) -> u64 {
        self.status.page.address()
    }

    /// Tells the GPU of every packet up to this index, after all earlier stores.
    ///
    /// # Safety
    ///
    /// As for [`publish`](Self::publish), for every packet that is or becomes valid in the ring.
    #[inline]
    pub unsafe fn ring_doorbell(&self, last: u64) -> Result<()> {
        Mapped::of(self).map(|ring| ring.ring_doorbell(last))
    }

    /// Says whether the GPU writes start and end times into the signals of later packets.
    pub fn record_times(&self, enabled: bool) -> Result<()> {
        let changed = self.set_property(QueueProperties::ENABLE_PROFILING, enabled)?;
        // Firmware may work from a copy, taken when the queue was last mapped.
        if changed { self.remap() } else { Ok(()) }
    }

    /// Supplies or takes back scratch, if the firmware is waiting for that. It fails if there is no
    /// room for the scratch, or if the GPU has stopped the queue for another reason.
    ///
    /// The queue keeps up to `kept_bytes` of scratch. More is lent for one dispatch, and is then
    /// [idle](Self::idle_scratch). After `ENOMEM` the firmware is still waiting, so it can be tried again.
    pub fn serve(&self, kept_bytes: usize) -> Result<()> {
        match self.status.check() {
            Err(Error::QueueFault(QueueFault {
                exceptions: 0,
                firmware_code,
                ..
            })) if firmware_code & !(NEEDS_WAVE64 | NEEDS_WAVE32 | RETURNS) == 0 => {
                let lanes = if firmware_code & NEEDS_WAVE32 != 0 {
                    32
                } else {
                    64
                };
                self.withdraw_scratch()?;
                let is_lent = firmware_code != RETURNS && self.supply_scratch(lanes, kept_bytes)?;
                self.set_property(QueueProperties::USE_SCRATCH_ONCE, is_lent)?;
                barrier::publish();
                (self.status.page.window()?).store(INACTIVE_SIGNAL + signal::VALUE, 0u64)
            }
            outcome => outcome,
        }
    }

    /// Whether a dispatch has scratch that it will give back.
    pub fn has_lent_scratch(&self) -> bool {
        (self.properties()).is_ok_and(|it| it.contains(QueueProperties::USE_SCRATCH_ONCE))
    }

    /// Returns whether it is only for one dispatch.
    fn supply_scratch(&self, lanes: u32, kept_bytes: usize) -> Result<bool> {
        let needs_scratch = |packet: &KernelDispatch| {
            packet.header.packet_type() == PacketType::KERNEL_DISPATCH
                && packet.private_segment_size > 0
        };
        let mut pending = self.status.pending().into_iter().flatten();
        let Some(packet) = pending.find(needs_scratch) else {
            let reason = "the GPU asks for scratch, and no packet in the ring needs any";
            return Err(Error::Invalid(reason.into()));
        };
        let (gpu, bytes) = (self.gpu(), packet.private_segment_size);
        if let Ok(Some(whole)) = Layout::new(gpu, bytes, lanes)
            && whole.bytes(gpu) <= kept_bytes
            && self.grant_scratch(whole, kept_bytes).is_ok()
        {
            return Ok(false);
        }
        // With fewer slots, fewer groups run at once. An engine needs those of one group. But the
        // groups of a cooperative dispatch wait for each other.
        let (mut groups, group_waves) = shape(&packet, lanes);
        let fewest = match self.schedule()?.is_cooperative {
            true => groups,
            false => 1,
        };
        let mut failed = None;
        loop {
            let layout = Layout::for_waves(gpu, bytes, lanes, groups.saturating_mul(group_waves));
            let attempt = layout
                .map(Option::unwrap_or_default)
                .and_then(|layout| match &failed {
                    Some((same, error)) if *same == layout => Err(Error::clone(error)),
                    _ => (self.grant_scratch(layout, usize::MAX))
                        .inspect_err(|error| failed = Some((layout, error.clone()))),
                });
            if attempt.is_ok() || groups <= fewest {
                return attempt.map(|()| true);
            }
            groups /= 2;
        }
    }

    fn properties(&self) -> Result<QueueProperties> {
        let bits = self.status.page.window()?.load(PROPERTIES)?;
        Ok(QueueProperties::from_bits_retain(bits))
    }

    /// Returns whether that changed it.
    fn set_property(&self, property: QueueProperties, on: bool) -> Result<bool> {
        // Its lock keeps two threads from changing the word at once.
        let _schedule = self.schedule()?;
        let before = self.properties()?;
        let mut after = before;
        after.set(property, on);
        self.status.page.window()?.store(PROPERTIES, after.bits())?;
        Ok(after != before)
    }
}

/// How many groups a dispatch has, and how many waves each.
fn shape(packet: &KernelDispatch, lanes: u32) -> (u64, u64) {
    let axes = [
        (packet.grid_size_x, packet.workgroup_size_x),
        (packet.grid_size_y, packet.workgroup_size_y),
        (packet.grid_size_z, packet.workgroup_size_z),
    ];
    let (mut groups, mut items) = (1u64, 1u64);
    for (grid, group) in axes.map(|(grid, group)| (grid.max(1), u32::from(group.max(1)))) {
        groups = groups.saturating_mul(grid.div_ceil(group).into());
        items *= u64::from(group);
    }
    (groups, items.div_ceil(lanes.into()))
}
