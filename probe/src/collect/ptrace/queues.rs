//! Reading where a running program's queue has got to.

use kfd_thunk::sys::Plain;
use kfd_thunk::sys::aql::{
    AmdSignal, Barrier, BarrierValue, KernelDispatch, PACKET_BYTES, PacketType, VendorFormat,
};
use kfd_thunk::sys::kfd::{CreateQueue, QueueType};

use super::tracee::Tracee;
use crate::model::trace::QueueState;

/// How much of an SDMA or PM4 ring is shown.
const WORDS: u64 = 8;

pub(crate) fn read(tracee: Tracee, pid: i32, queue: &CreateQueue) -> QueueState {
    let read = tracee.peek::<u64>(queue.read_pointer_address);
    let write = tracee.peek::<u64>(queue.write_pointer_address);
    // The pointers count packets, dwords or bytes, and the ring's size is a power of two.
    let place = |position: u64, unit: u64| {
        let bytes = position.wrapping_mul(unit);
        let offset = bytes.checked_rem(queue.ring_size.into())?;
        Some(queue.ring_base_address.wrapping_add(offset))
    };
    let words = |first: u64| {
        let word = |index| tracee.peek::<u32>(place(first.wrapping_add(index), 4)?);
        let hex = |index| Some(format!("{:08x}", word(index)?));
        let words: Option<Vec<_>> = (0..WORDS).map(hex).collect();
        Some(words?.join(" "))
    };
    let packet_at = |read| match queue.queue_type {
        QueueType::COMPUTE_AQL => {
            Some(aql(tracee, tracee.peek(place(read, PACKET_BYTES as u64)?)?))
        }
        QueueType::COMPUTE => words(read),
        _ => words(read / 4),
    };
    let ring_words = u64::from(queue.ring_size) / 4;
    // The GPU wraps a PM4 queue's read pointer, and the program need not wrap the other.
    let wrap = |pointer: u64| match queue.queue_type {
        QueueType::COMPUTE if ring_words != 0 => pointer % ring_words,
        _ => pointer,
    };
    QueueState {
        pid,
        queue_id: queue.queue_id,
        gpu_id: queue.gpu_id,
        queue_type: format!("{:?}", queue.queue_type),
        read: read.map(wrap),
        write: write.map(wrap),
        moving: false,
        packet: read.filter(|_| read != write).and_then(packet_at),
    }
}

/// The packet, and the value of each signal that it waits for.
fn aql(tracee: Tracee, words: [u64; 8]) -> String {
    let bytes = words.as_bytes();
    let (barrier, vendor) = (Barrier::from_bytes(bytes), BarrierValue::from_bytes(bytes));
    let (text, awaited) = match barrier.header.packet_type() {
        PacketType::KERNEL_DISPATCH => (format!("{:?}", KernelDispatch::from_bytes(bytes)), vec![]),
        PacketType::BARRIER_AND | PacketType::BARRIER_OR => {
            (format!("{barrier:?}"), barrier.dep_signal.to_vec())
        }
        PacketType::VENDOR_SPECIFIC if vendor.amd_format == VendorFormat::BARRIER_VALUE => {
            (format!("{vendor:?}"), vec![vendor.signal])
        }
        _ => (format!("{:?} {words:x?}", barrier.header), vec![]),
    };
    let signals = awaited.into_iter().filter(|&signal| signal != 0);
    signals.fold(text, |text, address| {
        match tracee.peek::<AmdSignal>(address) {
            Some(signal) => format!("{text}; signal {address:#x} is {}", signal.value),
            None => format!("{text}; signal {address:#x} is unreadable"),
        }
    })
}
