//! Claims about what the constructors produce, each against the same thing built from the headers'
//! own macros and bit fields.

use super::claim::{Claim, Kind};
use crate::{Plain, aql, kfd::ExceptionCode, sdma};

const A: u64 = 0x7654_89ab_cde0;
const B: u64 = 0x1234_f00d_5a40;

pub(super) fn in_c() -> Vec<Claim> {
    let code = ExceptionCode::PROCESS_RUNTIME.mask().into();
    let mut claims = vec![Claim::equal(
        Kind::Encoding,
        "ExceptionMask",
        "KFD_EC_MASK(EC_PROCESS_RUNTIME)",
        code,
    )];
    for gfx in 7..=12 {
        let jump = format!(
            "unsigned packet[] = {{ PM4_HDR(PM4_HDR_IT_OPCODE_INDIRECT_BUFFER, 4, {gfx}), \
             PM4_INDIRECT_BUFFER_DW1_IB_BASE_LO({A}ull >> 2), \
             PM4_INDIRECT_BUFFER_DW2_IB_BASE_HI({A}ull >> 32), \
             PM4_INDIRECT_BUFFER_DW3_IB_SIZE(9) | PM4_INDIRECT_BUFFER_DW3_IB_VALID(1) }};"
        );
        claims.push(Claim::words("pm4_jump", &jump, &aql::pm4_jump(gfx, A, 9)));
    }
    claims
}

pub(super) fn in_cpp() -> Vec<Claim> {
    let address = |union: &str, field: &str, value: u64| {
        let (low, high) = (value & 0xffff_ffff, value >> 32);
        format!("{union}_LO_UNION.{field}_31_0 = {low}; {union}_HI_UNION.{field}_63_32 = {high}")
    };
    let (at, source) = (
        address("ADDR", "addr", A),
        address("SRC_ADDR", "src_addr", B),
    );
    let destination = address("DST_ADDR", "dst_addr", A);
    let operand = address("SRC_DATA", "src_data", (-2_i64).cast_unsigned());
    let gcr = |actions: &[&str]| {
        let set = |action| format!("; WORD2_UNION.GCR_CONTROL_{action} = 1");
        let actions: String = actions.iter().map(set).collect();
        format!("HEADER_UNION.sub_op = SDMA_SUBOP_USER_GCR{actions}")
    };

    let mut claims = vec![
        packet(
            sdma::Trap::new(77),
            "TRAP",
            "TRAP",
            "INT_CONTEXT_UNION.int_ctx = 77",
        ),
        packet(
            sdma::Poll::new(A, 5),
            "POLL_REGMEM",
            "POLL_REGMEM",
            &format!(
                "HEADER_UNION.mem_poll = 1; HEADER_UNION.func = 3; {at}; VALUE_UNION.value = 5; \
                 MASK_UNION.mask = ~0u; DW5_UNION.interval = 4; DW5_UNION.retry_count = 0xfff"
            ),
        ),
        packet(
            sdma::Atomic::add(A, -2),
            "ATOMIC",
            "ATOMIC",
            &format!("HEADER_UNION.operation = SDMA_ATOMIC_ADD64; {at}; {operand}"),
        ),
        packet(
            sdma::Timestamp::new(A),
            "TIMESTAMP",
            "TIMESTAMP",
            &format!("HEADER_UNION.sub_op = SDMA_SUBOP_TIMESTAMP_GET_GLOBAL; {at}"),
        ),
        packet(
            sdma::CacheControl::write_back(),
            "GCR",
            "GCR",
            &gcr(&["GL2_WB", "GLK_WB"]),
        ),
        packet(
            sdma::CacheControl::invalidate(),
            "GCR",
            "GCR",
            &gcr(&[
                "GL2_WB", "GLK_WB", "GL2_INV", "GL1_INV", "GLV_INV", "GLK_INV",
            ]),
        ),
    ];
    // ROCr's values for 4096 bytes, on each side of the generations where they change.
    for (gfx, copied, filled, mtype) in
        [(8, 4096, 4096, 0), (9, 4095, 4092, 0), (10, 4095, 4092, 3)]
    {
        let copy = format!("COUNT_UNION.count.count = {copied}; {source}; {destination}");
        let fill = format!(
            "HEADER_UNION.fillsize = 2; {destination}; DATA_UNION.src_data_31_0 = 7; \
             COUNT_UNION.count = {filled}"
        );
        let fence = format!("HEADER_UNION.mtype = {mtype}; {at}; DATA_UNION.data = 7");
        claims.extend([
            packet(
                sdma::Copy::new(gfx, A, B, 4096),
                "COPY_LINEAR",
                "COPY",
                &copy,
            ),
            packet(
                sdma::Fill::new(gfx, A, 7, 4096),
                "CONSTANT_FILL",
                "CONST_FILL",
                &fill,
            ),
            packet(sdma::Fence::new(gfx, A, 7), "FENCE", "FENCE", &fence),
        ]);
    }
    claims
}

/// `ours` equals a zeroed C packet, once that has its opcode and the `assignments`.
fn packet<T: crate::Described>(ours: T, c_type: &str, opcode: &str, assignments: &str) -> Claim {
    let assignments = assignments.replace("; ", "; packet.");
    let statements = format!(
        "SDMA_PKT_{c_type} packet; __builtin_memset(&packet, 0, sizeof packet); \
         packet.HEADER_UNION.op = SDMA_OP_{opcode}; packet.{assignments};"
    );
    let words: Vec<_> = ours.as_bytes().chunks(4).map(u32::from_bytes).collect();
    Claim::words(T::LAYOUT.name, &statements, &words)
}
