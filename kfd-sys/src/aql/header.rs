//! The 16 bits that start every packet.

use std::fmt;

constants! {
    BARRIER_SHIFT: u32 = 8 => "HSA_PACKET_HEADER_BARRIER";
    ACQUIRE_SHIFT: u32 = 9 => "HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE";
    RELEASE_SHIFT: u32 = 11 => "HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE";
    SCOPE_MASK: u8 = 0b11 => "(1 << HSA_PACKET_HEADER_WIDTH_SCACQUIRE_FENCE_SCOPE) - 1";
}

abi! {
    /// What a packet is.
    enum PacketType(u8, "HSA_PACKET_TYPE_") {
        /// One of AMD's own: see [`VendorFormat`](super::VendorFormat).
        VENDOR_SPECIFIC = 0,
        /// An empty slot, at which the firmware waits.
        INVALID = 1,
        /// A [`KernelDispatch`](super::KernelDispatch).
        KERNEL_DISPATCH = 2,
        /// A [`Barrier`](super::Barrier) that waits for all its signals.
        BARRIER_AND = 3,
        /// A call to a function of the agent, which GPUs do not take.
        AGENT_DISPATCH = 4,
        /// A [`Barrier`](super::Barrier) that waits for any of its signals.
        BARRIER_OR = 5,
    }

    /// How far a packet's memory fence reaches.
    enum FenceScope(u8, "HSA_FENCE_SCOPE_") {
        /// There is no fence.
        NONE = 0,
        /// This GPU.
        AGENT = 1,
        /// Every GPU and CPU.
        SYSTEM = 2,
    }
}

/// A packet's type and ordering. The default, zero, is a vendor packet and not an empty slot.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Header(pub u16);

integer_wrapper!(Header);

impl Header {
    /// The header of an empty slot. A new ring needs it in every slot.
    pub const INVALID: Self = Self::new(
        PacketType::INVALID,
        false,
        FenceScope::NONE,
        FenceScope::NONE,
    );

    /// Packs a header. Only the two low bits of each scope count.
    pub const fn new(
        packet_type: PacketType,
        barrier: bool,
        acquire: FenceScope,
        release: FenceScope,
    ) -> Self {
        Self(
            packet_type.0 as u16
                | (barrier as u16) << BARRIER_SHIFT
                | ((acquire.0 & SCOPE_MASK) as u16) << ACQUIRE_SHIFT
                | ((release.0 & SCOPE_MASK) as u16) << RELEASE_SHIFT,
        )
    }

    /// What the packet is.
    pub const fn packet_type(self) -> PacketType {
        PacketType(self.0 as u8)
    }

    /// Whether the packet waits for all earlier ones to complete.
    pub const fn barrier(self) -> bool {
        self.0 >> BARRIER_SHIFT & 1 != 0
    }

    /// The fence before the packet runs.
    pub const fn acquire(self) -> FenceScope {
        FenceScope((self.0 >> ACQUIRE_SHIFT) as u8 & SCOPE_MASK)
    }

    /// The fence before the packet completes.
    pub const fn release(self) -> FenceScope {
        FenceScope((self.0 >> RELEASE_SHIFT) as u8 & SCOPE_MASK)
    }
}

impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, acquire, release) = (self.packet_type(), self.acquire(), self.release());
        let barrier = if self.barrier() { "barrier, " } else { "" };
        write!(
            f,
            "{kind:?}({barrier}acquire {acquire:?}, release {release:?}"
        )?;
        match self.0 ^ Self::new(kind, self.barrier(), acquire, release).0 {
            0 => f.write_str(")"),
            reserved => write!(f, ", {reserved:#x})"),
        }
    }
}
