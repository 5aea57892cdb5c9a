//! Packets for the copy engines.
//!
//! A packet is a run of `u32`, the first of which has the opcode in bits 7:0 and a sub-opcode in
//! bits 15:8. A word of zero does nothing, so zeros pad a ring to its end.
//!
//! `gfx_major` is the GPU's generation, such as 11 for gfx1102. From gfx9 a length is stored less
//! one, so a length of zero would wrap to the largest. A constructor given nothing to do therefore
//! returns zeros, and one given too much does as much as one packet can: split long transfers.

constants! {
    /// Does nothing.
    pub OP_NOP: u32 = 0 => "";
    /// The opcode of [`Copy`](struct@Copy).
    pub OP_COPY: u32 = 1 => "SDMA_OP_COPY";
    /// The opcode of [`Write`].
    pub OP_WRITE: u32 = 2 => "";
    /// The opcode of [`Fence`].
    pub OP_FENCE: u32 = 5 => "SDMA_OP_FENCE";
    /// The opcode of [`Trap`].
    pub OP_TRAP: u32 = 6 => "SDMA_OP_TRAP";
    /// The opcode of [`Poll`].
    pub OP_POLL_REGMEM: u32 = 8 => "SDMA_OP_POLL_REGMEM";
    /// The opcode of [`Atomic`].
    pub OP_ATOMIC: u32 = 10 => "SDMA_OP_ATOMIC";
    /// The opcode of [`Fill`].
    pub OP_CONST_FILL: u32 = 11 => "SDMA_OP_CONST_FILL";
    /// The opcode of [`Timestamp`].
    pub OP_TIMESTAMP: u32 = 13 => "SDMA_OP_TIMESTAMP";
    /// The opcode of [`CacheControl`].
    pub OP_GCR: u32 = 17 => "SDMA_OP_GCR";

    /// The sub-opcode of [`Copy`](struct@Copy).
    pub SUBOP_COPY_LINEAR: u32 = 0 => "SDMA_SUBOP_COPY_LINEAR";
    /// The sub-opcode of [`Timestamp`].
    pub SUBOP_TIMESTAMP_GET_GLOBAL: u32 = 2 => "SDMA_SUBOP_TIMESTAMP_GET_GLOBAL";
    /// The sub-opcode of [`CacheControl`].
    pub SUBOP_USER_GCR: u32 = 1 => "SDMA_SUBOP_USER_GCR";
    /// The [`Atomic`] operation that adds 64 bits.
    pub ATOMIC_ADD64: u32 = 47 => "SDMA_ATOMIC_ADD64";

    /// The most that one [`Copy`](struct@Copy) moves on every generation.
    pub MAX_COPY_BYTES: u32 = 0x3f_ffe0 => "SDMA_PKT_COPY_LINEAR::kMaxSize_";
    /// The most that one [`Fill`] covers on every generation.
    pub MAX_FILL_BYTES: u32 = 0x3f_ffe0 => "SDMA_PKT_CONSTANT_FILL::kMaxSize_";
    /// The most words that follow one [`Write`] on every generation.
    pub MAX_WRITE_DWORDS: u32 = 0xf_ffff => "";
}

abi! {
    /// Copies bytes.
    struct Copy("SDMA_PKT_COPY_LINEAR", 28) {
        /// The opcode.
        header: u32 as Hex = "HEADER_UNION",
        /// Bytes; from gfx9, less one.
        count: u32 as Hex = "COUNT_UNION",
        /// Byte swapping, or zero for none.
        parameter: u32 as Hex = "PARAMETER_UNION",
        /// The source's low half.
        src_lo: u32 as Hex = "SRC_ADDR_LO_UNION",
        /// Its high half.
        src_hi: u32 as Hex = "SRC_ADDR_HI_UNION",
        /// The destination's low half.
        dst_lo: u32 as Hex = "DST_ADDR_LO_UNION",
        /// Its high half.
        dst_hi: u32 as Hex = "DST_ADDR_HI_UNION",
    }

    /// Fills memory with one value.
    struct Fill("SDMA_PKT_CONSTANT_FILL", 20) {
        /// The opcode, with log2 of the value's size in bits 31:30.
        header: u32 as Hex = "HEADER_UNION",
        /// The destination's low half.
        dst_lo: u32 as Hex = "DST_ADDR_LO_UNION",
        /// Its high half.
        dst_hi: u32 as Hex = "DST_ADDR_HI_UNION",
        /// The value.
        value: u32 as Hex = "DATA_UNION",
        /// Bytes; from gfx9, less the size of one value.
        count: u32 as Hex = "COUNT_UNION",
    }

    /// Stores the words that follow it in the ring.
    struct Write("", 16) {
        /// The opcode.
        header: u32 as Hex,
        /// The destination's low half.
        dst_lo: u32 as Hex,
        /// Its high half.
        dst_hi: u32 as Hex,
        /// Words that follow; from gfx9, less one.
        count: u32,
    }

    /// Stores a `u32` once the packets before it are done.
    struct Fence("SDMA_PKT_FENCE", 16) {
        /// The opcode; from gfx10, with the memory type in bits 18:16.
        header: u32 as Hex = "HEADER_UNION",
        /// The address's low half.
        address_lo: u32 as Hex = "ADDR_LO_UNION",
        /// Its high half.
        address_hi: u32 as Hex = "ADDR_HI_UNION",
        /// The value.
        value: u32 as Hex = "DATA_UNION",
    }

    /// Interrupts the CPU.
    struct Trap("SDMA_PKT_TRAP", 8) {
        /// The opcode.
        header: u32 as Hex = "HEADER_UNION",
        /// 28 bits for the driver, which takes them as an event's id.
        context: u32 = "INT_CONTEXT_UNION",
    }

    /// Holds the queue until a `u32` meets a condition.
    struct Poll("SDMA_PKT_POLL_REGMEM", 24) {
        /// The opcode, with the comparison in bits 30:28 and bit 31 set for memory.
        header: u32 as Hex = "HEADER_UNION",
        /// The address's low half.
        address_lo: u32 as Hex = "ADDR_LO_UNION",
        /// Its high half.
        address_hi: u32 as Hex = "ADDR_HI_UNION",
        /// What to compare with.
        value: u32 as Hex = "VALUE_UNION",
        /// The bits that count.
        mask: u32 as Hex = "MASK_UNION",
        /// The interval in bits 15:0, and the tries in bits 27:16, where all ones means no limit.
        retry: u32 as Hex = "DW5_UNION",
    }

    /// Changes memory atomically. In system memory this takes PCIe atomics.
    struct Atomic("SDMA_PKT_ATOMIC", 32) {
        /// The opcode, with the operation in bits 31:25.
        header: u32 as Hex = "HEADER_UNION",
        /// The address's low half.
        address_lo: u32 as Hex = "ADDR_LO_UNION",
        /// Its high half.
        address_hi: u32 as Hex = "ADDR_HI_UNION",
        /// The operand's low half.
        operand_lo: u32 as Hex = "SRC_DATA_LO_UNION",
        /// Its high half.
        operand_hi: u32 as Hex = "SRC_DATA_HI_UNION",
        /// The low half of what an exchange compares with.
        compare_lo: u32 as Hex = "CMP_DATA_LO_UNION",
        /// Its high half.
        compare_hi: u32 as Hex = "CMP_DATA_HI_UNION",
        /// The interval between tries of an operation that loops.
        interval: u32 = "LOOP_UNION",
    }

    /// Stores the GPU's clock as a `u64`.
    struct Timestamp("SDMA_PKT_TIMESTAMP", 12) {
        /// The opcode.
        header: u32 as Hex = "HEADER_UNION",
        /// The address's low half.
        address_lo: u32 as Hex = "ADDR_LO_UNION",
        /// Its high half.
        address_hi: u32 as Hex = "ADDR_HI_UNION",
    }

    /// Writes back or invalidates the GPU's caches. From gfx10.
    struct CacheControl("SDMA_PKT_GCR", 20) {
        /// The opcode.
        header: u32 as Hex = "HEADER_UNION",
        /// Bits 31:7 of a range's start.
        base_lo: u32 as Hex = "WORD1_UNION",
        /// Bits 47:32 of the start, with the actions in bits 31:16.
        control: u32 as Hex = "WORD2_UNION",
        /// Bits 31:7 of the range's end, with more control in bits 2:0.
        limit_lo: u32 as Hex = "WORD3_UNION",
        /// Bits 47:32 of the end, with a VMID in bits 27:24.
        limit_hi: u32 as Hex = "WORD4_UNION",
    }
}

impl Copy {
    /// Copies `bytes`, at most [`MAX_COPY_BYTES`], from `src` to `dst`.
    pub fn new(gfx_major: u32, dst: u64, src: u64, bytes: u32) -> Self {
        let Some(count) = count(gfx_major, bytes.min(MAX_COPY_BYTES)) else {
            return Self::default();
        };
        let ([src_lo, src_hi], [dst_lo, dst_hi]) = (halves(src), halves(dst));
        let header = OP_COPY | SUBOP_COPY_LINEAR << 8;
        Self {
            header,
            count,
            parameter: 0,
            src_lo,
            src_hi,
            dst_lo,
            dst_hi,
        }
    }
}

impl Fill {
    /// Fills the whole words in `bytes`, at most [`MAX_FILL_BYTES`], from a 4-byte-aligned `dst`.
    pub fn new(gfx_major: u32, dst: u64, value: u32, bytes: u32) -> Self {
        const DWORD_VALUE: u32 = 2 << 30;
        let Some(dwords) = count(gfx_major, bytes.min(MAX_FILL_BYTES) / 4) else {
            return Self::default();
        };
        let [dst_lo, dst_hi] = halves(dst);
        Self {
            header: OP_CONST_FILL | DWORD_VALUE,
            dst_lo,
            dst_hi,
            value,
            count: dwords * 4,
        }
    }
}

impl Write {
    /// Stores the next `dwords` words, at most [`MAX_WRITE_DWORDS`], from a 4-byte-aligned `dst`.
    pub fn new(gfx_major: u32, dst: u64, dwords: u32) -> Self {
        let Some(count) = count(gfx_major, dwords.min(MAX_WRITE_DWORDS)) else {
            return Self::default();
        };
        let [dst_lo, dst_hi] = halves(dst);
        Self {
            header: OP_WRITE,
            dst_lo,
            dst_hi,
            count,
        }
    }
}

impl Fence {
    /// Stores `value`, uncached, at a 4-byte-aligned `address`.
    pub const fn new(gfx_major: u32, address: u64, value: u32) -> Self {
        const UNCACHED: u32 = 3 << 16;
        let header = if gfx_major >= 10 {
            OP_FENCE | UNCACHED
        } else {
            OP_FENCE
        };
        let [address_lo, address_hi] = halves(address);
        Self {
            header,
            address_lo,
            address_hi,
            value,
        }
    }
}

impl Trap {
    /// Interrupts for an event. The driver sets the event only if its slot in the event page has
    /// been written, so put a [`Fence`] to that slot first.
    pub const fn new(event_id: u32) -> Self {
        Self {
            header: OP_TRAP,
            context: event_id & 0x0fff_ffff,
        }
    }
}

impl Poll {
    /// Has the CPU's writes to VRAM reach the memory first. From gfx9, firmware takes this poll of no
    /// register as a request to flush the host data path.
    pub const FLUSH_HDP: Self = Self {
        header: OP_POLL_REGMEM,
        address_lo: 0,
        address_hi: 1 << 31,
        value: 0,
        mask: 0,
        retry: 0,
    };

    /// Waits, without limit, until the `u32` at `address` equals `value`.
    pub const fn new(address: u64, value: u32) -> Self {
        const MEMORY: u32 = 1 << 31;
        const EQUAL: u32 = 3 << 28;
        const FOREVER: u32 = 0xfff << 16;
        const INTERVAL: u32 = 4;
        let [address_lo, address_hi] = halves(address);
        let (header, retry) = (OP_POLL_REGMEM | MEMORY | EQUAL, FOREVER | INTERVAL);
        Self {
            header,
            address_lo,
            address_hi,
            value,
            mask: u32::MAX,
            retry,
        }
    }
}

impl Atomic {
    /// Adds `operand` to the `i64` at `address`. Adding -1 to a signal's value completes it.
    pub const fn add(address: u64, operand: i64) -> Self {
        let [address_lo, address_hi] = halves(address);
        let [operand_lo, operand_hi] = halves(operand.cast_unsigned());
        Self {
            header: OP_ATOMIC | ATOMIC_ADD64 << 25,
            address_lo,
            address_hi,
            operand_lo,
            operand_hi,
            compare_lo: 0,
            compare_hi: 0,
            interval: 0,
        }
    }
}

impl Timestamp {
    /// Stores the clock at `address`. Alignment to 32 bytes suits every generation.
    pub const fn new(address: u64) -> Self {
        let [address_lo, address_hi] = halves(address);
        Self {
            header: OP_TIMESTAMP | SUBOP_TIMESTAMP_GET_GLOBAL << 8,
            address_lo,
            address_hi,
        }
    }
}

impl CacheControl {
    const GLK_WB: u32 = 1 << 22;
    const GLK_INV: u32 = 1 << 23;
    const GLV_INV: u32 = 1 << 24;
    const GL1_INV: u32 = 1 << 25;
    const GL2_INV: u32 = 1 << 30;
    const GL2_WB: u32 = 1 << 31;

    /// Writes back every dirty line. It goes after a transfer.
    pub const fn write_back() -> Self {
        let header = OP_GCR | SUBOP_USER_GCR << 8;
        Self {
            header,
            base_lo: 0,
            control: Self::GL2_WB | Self::GLK_WB,
            limit_lo: 0,
            limit_hi: 0,
        }
    }

    /// Writes back, and then drops every line of the data caches. It goes before a transfer.
    pub const fn invalidate() -> Self {
        let mut packet = Self::write_back();
        packet.control |= Self::GL2_INV | Self::GL1_INV | Self::GLV_INV | Self::GLK_INV;
        packet
    }
}

/// A length as a packet stores it, unless it is zero.
fn count(gfx_major: u32, length: u32) -> Option<u32> {
    (length != 0).then(|| length - u32::from(gfx_major >= 9))
}

/// The low and the high half.
const fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}
