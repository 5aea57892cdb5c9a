//! The little PM4 that an AQL queue needs: a jump, and the command that flushes code caches.

use super::{FenceScope, Header, PacketType, VendorFormat};

constants! {
    /// The PM4 opcode that does nothing.
    pub PM4_NOP: u8 = 0x10 => "PM4_HDR_IT_OPCODE_NOP";
    /// The PM4 opcode that runs commands from another buffer.
    pub PM4_INDIRECT_BUFFER: u8 = 0x3f => "PM4_HDR_IT_OPCODE_INDIRECT_BUFFER";
    /// The PM4 opcode that reports the end of earlier work.
    pub PM4_RELEASE_MEM: u8 = 0x49 => "PM4_HDR_IT_OPCODE_RELEASE_MEM";
    /// The PM4 opcode that writes back and invalidates caches.
    pub PM4_ACQUIRE_MEM: u8 = 0x58 => "PM4_HDR_IT_OPCODE_ACQUIRE_MEM";

    IB_SIZE_MASK: u32 = 0xf_ffff => "PM4_INDIRECT_BUFFER_DW3_IB_SIZE(~0u)";
    IB_VALID: u32 = 1 << 23 => "PM4_INDIRECT_BUFFER_DW3_IB_VALID(1)";
    RELEASE_AQL_SLOT: u32 = 7 << 8
        => "PM4_RELEASE_MEM_DW1_EVENT_INDEX(PM4_RELEASE_MEM_EVENT_INDEX_AQL)";

    TC_WB_ACTION: u32 = 1 << 18 => "PM4_ACQUIRE_MEM_COHER_CNTL_TC_WB_ACTION_ENA";
    TC_ACTION: u32 = 1 << 23 => "PM4_ACQUIRE_MEM_COHER_CNTL_TC_ACTION_ENA";
    KCACHE_ACTION: u32 = 1 << 27 => "PM4_ACQUIRE_MEM_COHER_CNTL_SH_KCACHE_ACTION_ENA";
    ICACHE_ACTION: u32 = 1 << 29 => "PM4_ACQUIRE_MEM_COHER_CNTL_SH_ICACHE_ACTION_ENA";

    GLI_INV: u32 = 1 << 0 => "PM4_ACQUIRE_MEM_GCR_CNTL_GLI_INV(1)";
    GLK_INV: u32 = 1 << 7 => "PM4_ACQUIRE_MEM_GCR_CNTL_GLK_INV";
    GLV_INV: u32 = 1 << 8 => "PM4_ACQUIRE_MEM_GCR_CNTL_GLV_INV";
    GL1_INV: u32 = 1 << 9 => "PM4_ACQUIRE_MEM_GCR_CNTL_GL1_INV";
    GL2_INV: u32 = 1 << 14 => "PM4_ACQUIRE_MEM_GCR_CNTL_GL2_INV";
}

abi! {
    /// Runs a buffer of PM4 from an AQL queue, from gfx9. Earlier GPUs take [`pm4_legacy_slot`].
    struct Pm4IndirectBuffer("amd_aql_pm4_ib", 64) {
        /// Ordering, and the vendor-specific type.
        header: Header,
        /// [`VendorFormat::PM4_IB`].
        amd_format: VendorFormat,
        reserved0: u8 as Reserved,
        /// The words of [`pm4_jump`].
        ib_jump_cmd: [u32; 4] as Hex,
        /// How many words of the packet follow this one: 10.
        dw_cnt_remain: u32,
        reserved1: [u32; 8] as Reserved,
        /// The signal to decrement on completion.
        completion_signal: u64,
    }
}

impl Pm4IndirectBuffer {
    /// A packet with no barrier or fences that runs `dwords` words of PM4 at `address`.
    pub const fn new(gfx_major: u32, address: u64, dwords: u32, completion_signal: u64) -> Self {
        let unfenced = FenceScope::NONE;
        Self {
            header: Header::new(PacketType::VENDOR_SPECIFIC, false, unfenced, unfenced),
            amd_format: VendorFormat::PM4_IB,
            reserved0: 0,
            ib_jump_cmd: pm4_jump(gfx_major, address, dwords),
            dw_cnt_remain: 10,
            reserved1: [0; 8],
            completion_signal,
        }
    }
}

/// The first word of a type-3 PM4 command that is `dwords` long, this word included.
pub const fn pm4_header(gfx_major: u32, opcode: u8, dwords: u32) -> u32 {
    let compute_shader = (gfx_major == 7) as u32;
    3 << 30 | (dwords.wrapping_sub(2) & 0x3fff) << 16 | (opcode as u32) << 8 | compute_shader << 1
}

/// The command that runs `dwords` words of PM4 at `address`, in executable memory. It has room for
/// a 48-bit address, aligned to 4 bytes, and a 20-bit count; other bits are dropped.
pub const fn pm4_jump(gfx_major: u32, address: u64, dwords: u32) -> [u32; 4] {
    [
        pm4_header(gfx_major, PM4_INDIRECT_BUFFER, 4),
        address as u32 & !3,
        (address >> 32) as u32 & 0xffff,
        dwords & IB_SIZE_MASK | IB_VALID,
    ]
}

/// What gfx7 and gfx8 take for a [`Pm4IndirectBuffer`]: a slot of bare PM4, whose last command
/// frees the slot. There is no signal; the commands are done when the read index passes them.
pub const fn pm4_legacy_slot(gfx_major: u32, address: u64, dwords: u32) -> [u32; 16] {
    let mut slot = [0; 16];
    slot[0] = pm4_header(gfx_major, PM4_NOP, 5);
    [slot[5], slot[6], slot[7], slot[8]] = pm4_jump(gfx_major, address, dwords);
    slot[9] = pm4_header(gfx_major, PM4_RELEASE_MEM, 7);
    slot[10] = RELEASE_AQL_SLOT;
    slot
}

/// The command that makes newly loaded code visible, by invalidating the instruction, scalar and
/// data caches at every address.
pub const fn pm4_invalidate_code_caches(gfx_major: u32) -> &'static [u32] {
    const fn before_gfx10(gfx_major: u32) -> [u32; 7] {
        let header = pm4_header(gfx_major, PM4_ACQUIRE_MEM, 7);
        let actions = ICACHE_ACTION | KCACHE_ACTION | TC_ACTION | TC_WB_ACTION;
        [header, actions, u32::MAX, 0xff, 0, 0, 0]
    }
    const FROM_GFX10: [u32; 8] = {
        let header = pm4_header(10, PM4_ACQUIRE_MEM, 8);
        let actions = GLI_INV | GLK_INV | GLV_INV | GL1_INV | GL2_INV;
        [header, 0, u32::MAX, 0xff, 0, 0, 0, actions]
    };
    match gfx_major {
        ..=7 => &const { before_gfx10(7) },
        8 | 9 => &const { before_gfx10(8) },
        10.. => &FROM_GFX10,
    }
}
