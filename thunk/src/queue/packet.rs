//! An AQL packet of any type.

use kfd_sys::Plain;
use kfd_sys::aql::{
    Barrier, BarrierValue, FenceScope, Header, KernelDispatch, PacketType, Pm4IndirectBuffer,
};

/// The 64 bytes of an AQL packet, for [`Queue::publish`](crate::Queue::publish).
///
/// Make one from any of the packet structs in [`sys::aql`](crate::sys::aql), or from its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet(pub [u64; 8]);

impl Packet {
    /// Its header.
    pub fn header(&self) -> Header {
        Header(self.0[0] as u16)
    }

    /// A barrier that starts once every earlier packet has completed, waits for up to five
    /// signals, and then decrements another. A handle of 0 is no signal.
    pub(super) fn barrier(kind: PacketType, dep_signal: [u64; 5], completion_signal: u64) -> Self {
        Self::from(Barrier {
            header: Header::new(kind, true, FenceScope::SYSTEM, FenceScope::SYSTEM),
            dep_signal,
            completion_signal,
            ..Default::default()
        })
    }

    /// Every type of packet ends with the handle of its completion signal.
    pub(super) fn completion_signal(&mut self) -> &mut u64 {
        &mut self.0[7]
    }
}

macro_rules! packet_from {
    ($($type:ty),+) => {$(
        impl From<$type> for Packet {
            #[inline]
            fn from(packet: $type) -> Self {
                let (words, _) = packet.as_bytes().as_chunks();
                Self(std::array::from_fn(|index| u64::from_ne_bytes(words[index])))
            }
        }
    )+};
}

packet_from!(Barrier, BarrierValue, KernelDispatch, Pm4IndirectBuffer);
