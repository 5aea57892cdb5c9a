//! The AQL packet processor. Packets run one at a time, so barrier bits change nothing.

use std::mem::offset_of;

use kfd_sys::Plain;
use kfd_sys::aql::{
    AmdQueue, AmdSignal, Barrier, BarrierValue, FenceScope, Header, PACKET_BYTES, PM4_NOP,
    PacketType, Pm4IndirectBuffer, QueueProperties, SignalCondition, VendorFormat, pm4_header,
};
use kfd_sys::kfd::ExceptionCode;

use super::{Client, Engine, Step, Stop, join, wait_until};

const VALUE: u64 = offset_of!(AmdSignal, value) as u64;

impl Engine<'_> {
    pub(super) fn run_aql_packet(&mut self) -> Step {
        let slot = self
            .ring
            .address(self.ring.read.wrapping_mul(PACKET_BYTES as u64));
        self.memory.client = Client::Fetcher;
        // The producer stores the first word last, with release order. This load is its partner.
        let first: u32 = self.memory.get(slot)?;
        let kind = Header(first as u16).packet_type();
        wait_until(kind != PacketType::INVALID)?;
        let mut bytes = [0; PACKET_BYTES];
        self.memory.read(slot, &mut bytes)?;

        if !self.ring.is_computing {
            self.memory.start_packet();
            if Header(first as u16).acquire() == FenceScope::SYSTEM {
                self.memory.invalidate_caches();
            }
        }
        self.memory.client = Client::Dispatcher;
        let signal = match kind {
            PacketType::BARRIER_AND | PacketType::BARRIER_OR => {
                self.barrier(&Plain::from_bytes(&bytes))?
            }
            PacketType::KERNEL_DISPATCH => self.dispatch(slot, &Plain::from_bytes(&bytes))?,
            PacketType::VENDOR_SPECIFIC => self.vendor(first, &bytes)?,
            _ => return Err(Stop::Exception(ExceptionCode::QUEUE_PACKET_UNSUPPORTED)),
        };

        // The slot is empty before the read pointer hands it back.
        self.memory
            .put(slot, first & !0xff | u32::from(PacketType::INVALID.0))?;
        self.ring.read += 1;
        self.memory.put(self.ring.read_pointer, self.ring.read)?;
        let launched = self.ring.launched.take();
        if signal != 0 {
            self.complete(signal, launched)?;
        }
        Ok(())
    }

    /// This and the other packets' functions return the completion signal.
    fn barrier(&mut self, packet: &Barrier) -> Step<u64> {
        let (mut pending, mut reached) = (false, false);
        for &signal in &packet.dep_signal {
            if signal != 0 {
                let value = self.value_of(signal)?;
                pending |= value != 0;
                reached |= value == 0;
            }
        }
        let any = packet.header.packet_type() == PacketType::BARRIER_OR;
        wait_until(if any { reached } else { !pending })?;
        Ok(packet.completion_signal)
    }

    fn vendor(&mut self, first: u32, bytes: &[u8]) -> Step<u64> {
        let major = u32::from(self.device.card.gpu.gfx.major);
        match BarrierValue::from_bytes(bytes).amd_format {
            // Before gfx9 the slot is itself PM4: a NOP, a jump, and a packet that frees the slot.
            _ if major == 8 && first == pm4_header(major, PM4_NOP, 5) => {
                self.indirect_buffer(Plain::from_bytes(&bytes[20..]))?;
                Ok(0)
            }
            VendorFormat::PM4_IB if major >= 9 => {
                let packet = Pm4IndirectBuffer::from_bytes(bytes);
                self.indirect_buffer(packet.ib_jump_cmd)?;
                Ok(packet.completion_signal)
            }
            VendorFormat::BARRIER_VALUE => self.barrier_value(&Plain::from_bytes(bytes)),
            _ => Err(Stop::Exception(
                ExceptionCode::QUEUE_PACKET_VENDOR_UNSUPPORTED,
            )),
        }
    }

    fn barrier_value(&mut self, packet: &BarrierValue) -> Step<u64> {
        if packet.signal != 0 {
            let value = self.value_of(packet.signal)? & packet.mask;
            wait_until(match packet.cond {
                SignalCondition::EQ => value == packet.value,
                SignalCondition::NE => value != packet.value,
                SignalCondition::LT => value < packet.value,
                SignalCondition::GTE => value >= packet.value,
                _ => {
                    return Err(Stop::Exception(
                        ExceptionCode::QUEUE_PACKET_VENDOR_UNSUPPORTED,
                    ));
                }
            })?;
        }
        Ok(packet.completion_signal)
    }

    /// Reads the buffer and does not run it. Runtimes use one to flush instruction caches, and
    /// there are none.
    fn indirect_buffer(&mut self, [_, low, high, control]: [u32; 4]) -> Step {
        let mut commands = vec![0; 4 * (control & 0xf_ffff) as usize];
        self.memory
            .read(join(low & !3, high & 0xffff), &mut commands)
    }

    fn value_of(&mut self, signal: u64) -> Step<i64> {
        self.memory.get(signal.wrapping_add(VALUE))
    }

    fn complete(&mut self, signal: u64, launched: Option<u64>) -> Step {
        let field = |offset: usize| signal.wrapping_add(offset as u64);
        // Once the value has changed, the signal's owner may free it.
        let mailbox: u64 = self
            .memory
            .get(field(offset_of!(AmdSignal, event_mailbox_ptr)))?;
        let event_id: u32 = match mailbox {
            0 => 0,
            _ => self.memory.get(field(offset_of!(AmdSignal, event_id)))?,
        };
        if self.is_profiled() {
            // A packet that runs no shader takes one tick.
            let now = self.driver.machine.gpu_clock();
            let start = launched.unwrap_or(now).min(now - 1);
            self.memory
                .put(field(offset_of!(AmdSignal, start_ts)), [start, now])?;
        }
        self.memory.add(signal.wrapping_add(VALUE), -1)?;
        self.notify(mailbox, event_id)
    }

    /// Wakes whoever sleeps on a signal that has changed, if it has a mailbox.
    fn notify(&mut self, mailbox: u64, event_id: u32) -> Step {
        if mailbox != 0 {
            self.memory.put(mailbox, u64::from(event_id))?;
            self.interrupt(event_id);
        }
        Ok(())
    }

    /// The firmware finds the `amd_queue_t` from the offset that follows the read pointer. A client
    /// may have left it out.
    pub(super) fn amd_queue(&mut self) -> Option<u64> {
        let read_pointer = self.ring.read_pointer;
        let Ok(offset @ 1..) = self.memory.get::<u32>(read_pointer.wrapping_add(8)) else {
            return None;
        };
        Some(read_pointer.wrapping_sub(offset.into()))
    }

    fn is_profiled(&mut self) -> bool {
        let Some(queue) = self.amd_queue() else {
            return false;
        };
        let properties = queue.wrapping_add(offset_of!(AmdQueue, queue_properties) as u64);
        (self.memory.get::<QueueProperties>(properties))
            .is_ok_and(|set| set.contains(QueueProperties::ENABLE_PROFILING))
    }
}
