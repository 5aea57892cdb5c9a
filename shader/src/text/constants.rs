//! The constants that an instruction holds, which each opcode reads in its own way.

use crate::instruction::Operation;
use crate::isa::Encoding;
use crate::{bit, bits};

/// `count` fields of `width` bits, from the lowest.
pub(super) fn list(fields: u32, width: usize, count: usize) -> String {
    let field = |index: usize| (fields >> (index * width) & !(!0 << width)).to_string();
    format!("[{}]", Vec::from_iter((0..count).map(field)).join(","))
}

/// Adds a scalar instruction's constant to its operands.
pub(super) fn add(operation: &Operation, operands: &mut Vec<String>) {
    let (name, value) = (operation.opcode.name, operation.immediate.cast_unsigned());
    let text = match (operation.encoding, name) {
        (_, "sendmsg" | "sendmsg_rtn_b32" | "sendmsg_rtn_b64") => message(value),
        (Encoding::Sop1, _) => return,
        (_, "wait_idle" | "code_end" | "wakeup" | "ttracedata" | "icache_inv" | "barrier") => {
            return;
        }
        (_, "endpgm") if value == 0 => return,
        (_, "waitcnt") => counters(value),
        (_, "waitcnt_depctr") => dependencies(value),
        (_, "delay_alu") => delays(value),
        (_, "getreg_b32") => register(value),
        (_, "setreg_b32" | "setreg_imm32_b32") => return operands.insert(0, register(value)),
        (_, "call_b64" | "endpgm" | "version") => value.to_string(),
        _ if name.contains("branch") => value.to_string(),
        (Encoding::Sopk, _)
        | (_, "clause" | "round_mode" | "set_inst_prefetch_distance" | "ttracedata_imm") => {
            format!("{value:#x}")
        }
        _ if value > 64 => format!("{value:#x}"),
        _ => value.to_string(),
    };
    operands.push(text);
}

fn message(id: u32) -> String {
    let name = match id {
        1 => "INTERRUPT",
        3 => "DEALLOC_VGPRS",
        0x80 => "RTN_GET_DOORBELL",
        0x82 => "RTN_GET_TMA",
        0x83 => "RTN_GET_REALTIME",
        0x85 => "RTN_GET_TBA",
        _ => return id.to_string(),
    };
    format!("sendmsg(MSG_{name})")
}

fn register(value: u32) -> String {
    let name = match bits(value, 5, 0) {
        1 => "HW_REG_MODE",
        2 => "HW_REG_STATUS",
        3 => "HW_REG_TRAPSTS",
        15 => "HW_REG_SH_MEM_BASES",
        20 => "HW_REG_FLAT_SCR_LO",
        21 => "HW_REG_FLAT_SCR_HI",
        23 => "HW_REG_HW_ID1",
        24 => "HW_REG_HW_ID2",
        29 => "HW_REG_SHADER_CYCLES",
        id => &id.to_string(),
    };
    match (bits(value, 10, 6), bits(value, 15, 11) + 1) {
        (0, 32) => format!("hwreg({name})"),
        (first, width) => format!("hwreg({name}, {first}, {width})"),
    }
}

/// A counter at its limit is not waited for, and is left out unless they all are.
fn waits(value: u32, counters: &[(&str, u32, u32)]) -> String {
    let is_idle = |&(_, high, low): &(_, u32, u32)| bits(!value, high, low) == 0;
    let all_are_idle = counters.iter().all(is_idle);
    let shown = counters
        .iter()
        .filter(|counter| all_are_idle || !is_idle(counter));
    let text = |&(name, high, low): &(_, _, _)| format!("{name}({})", bits(value, high, low));
    Vec::from_iter(shown.map(text)).join(" ")
}

fn counters(value: u32) -> String {
    waits(
        value,
        &[("vmcnt", 15, 10), ("expcnt", 2, 0), ("lgkmcnt", 9, 4)],
    )
}

fn dependencies(value: u32) -> String {
    let counters = [
        ("depctr_hold_cnt", 7, 7),
        ("depctr_sa_sdst", 0, 0),
        ("depctr_va_vdst", 15, 12),
        ("depctr_va_sdst", 11, 9),
        ("depctr_va_ssrc", 8, 8),
        ("depctr_va_vcc", 1, 1),
        ("depctr_vm_vsrc", 4, 2),
    ];
    match bits(value, 6, 5) {
        0 => waits(value, &counters),
        _ => format!("{value:#x}"),
    }
}

fn delays(value: u32) -> String {
    let cause = |id| match id {
        0 => None,
        1..=4 => Some(format!("VALU_DEP_{id}")),
        5..=7 => Some(format!("TRANS32_DEP_{}", id - 4)),
        8 => Some("FMA_ACCUM_CYCLE_1".to_owned()),
        _ => Some(format!("SALU_CYCLE_{}", id - 8)),
    };
    let skip = match bits(value, 6, 4) {
        0 => None,
        1 => Some("NEXT".to_owned()),
        skip => Some(format!("SKIP_{}", skip - 1)),
    };
    let parts = [
        cause(bits(value, 3, 0)).map(|cause| format!("instid0({cause})")),
        skip.map(|skip| format!("instskip({skip})")),
        cause(bits(value, 10, 7)).map(|cause| format!("instid1({cause})")),
    ];
    let parts = parts.into_iter().flatten();
    (parts.reduce(|text, part| format!("{text} | {part}"))).unwrap_or_else(|| "0".to_owned())
}

pub(super) fn swizzle(offset: u32) -> String {
    let [and, or, xor] = [0, 5, 10].map(|low| bits(offset, low + 4, low));
    let group = 32 - and;
    let arguments = match offset {
        0xe000.. => format!("FFT,{and}"),
        0xc000.. => format!("ROTATE,{},{or}", xor & 1),
        0x8100.. => return offset.to_string(),
        0x8000.. => format!("QUAD_PERM,{}", list(offset, 2, 4).trim_matches(['[', ']'])),
        _ if (and, or) == (31, 0) && xor.is_power_of_two() => format!("SWAP,{xor}"),
        _ if (and, or) == (31, 0) && xor != 0 && (xor + 1).is_power_of_two() => {
            format!("REVERSE,{}", xor + 1)
        }
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
            format!("BROADCAST,{group},{or}")
        }
        _ => {
            let letter = |index| match (bit(and & !or, index), bit(or ^ xor, index)) {
                (false, false) => '0',
                (false, true) => '1',
                (true, false) => 'p',
                (true, true) => 'i',
            };
            format!(
                "BITMASK_PERM,\"{}\"",
                String::from_iter((0..5).rev().map(letter))
            )
        }
    };
    format!("swizzle({arguments})")
}
