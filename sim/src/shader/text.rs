//! Instructions as `llvm-objdump` prints them.

use std::fmt::{self, Display, Formatter};

use super::bits;
use super::decode::{EXEC, FLOATS, Form, Instruction, Operand, Operation, Place, VCC};
use super::table::{Action, Encoding};

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.second {
            Some(second) => write!(f, "{} :: {second}", self.first),
            None => self.first.fmt(f),
        }
    }
}

impl Display for Operation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (name, offset) = (self.opcode.name, self.immediate);
        match self.form {
            Form::Only => write!(f, "{name}"),
            Form::E32 => write!(f, "{name}_e32"),
            Form::E64 => write!(f, "{name}_e64"),
            Form::Dual => write!(f, "v_dual_{}", name.trim_start_matches("v_")),
            Form::Flat => write!(f, "flat_{name}"),
            Form::Scratch => write!(f, "scratch_{name}"),
            Form::Global => write!(f, "global_{name}"),
        }?;

        let sign = if offset < 0 { "-" } else { "" };
        let hex = format_args!("{sign}{:#x}", offset.unsigned_abs());
        let scalar_load = self.opcode.encoding == Encoding::Smem;
        let offset_alone = scalar_load && offset != 0 && self.operands[4].place == Place::Null;
        let mut separator = " ";
        for operand in &self.operands[..5 - usize::from(offset_alone)] {
            if operand.place != Place::Absent {
                write!(f, "{separator}{operand}")?;
                separator = ", ";
            }
        }
        match self.opcode.encoding {
            Encoding::Sopp => self.constant(f),
            _ if offset == 0 => Ok(()),
            _ if offset_alone => write!(f, ", {hex}"),
            _ if scalar_load => write!(f, " offset:{hex}"),
            _ => write!(f, " offset:{offset}"),
        }?;
        [(2, " glc"), (4, " slc"), (1, " dlc")]
            .into_iter()
            .filter(|(bit, _)| self.policy & bit != 0)
            .try_for_each(|(_, name)| f.write_str(name))
    }
}

impl Operation {
    /// SOPP's, which each opcode reads in its own way.
    fn constant(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let value = self.immediate.cast_unsigned();
        match (self.opcode.name, self.opcode.action) {
            ("s_waitcnt", _) => write!(f, " {}", counters(value)),
            ("s_delay_alu", _) => write!(f, " {}", delays(value)),
            ("s_code_end", _) | (_, Action::End | Action::Barrier) => Ok(()),
            (_, Action::Branch(_)) => write!(f, " {value}"),
            (name, _) if name == "s_clause" || value > 64 => write!(f, " {value:#x}"),
            _ => write!(f, " {value}"),
        }
    }
}

/// A counter at its limit is not waited for, and is left out unless they all are.
fn counters(value: u32) -> String {
    let all = [
        ("vmcnt", bits(value, 15, 10), 63),
        ("expcnt", bits(value, 2, 0), 7),
        ("lgkmcnt", bits(value, 9, 4), 63),
    ];
    let idle = all.iter().all(|(_, count, limit)| count == limit);
    let shown = all
        .iter()
        .filter(|(_, count, limit)| idle || count != limit);
    Vec::from_iter(shown.map(|(name, count, _)| format!("{name}({count})"))).join(" ")
}

fn delays(value: u32) -> String {
    let cause = |id| match id {
        0 => None,
        1..=4 => Some(format!("VALU_DEP_{id}")),
        5..=7 => Some(format!("TRANS32_DEP_{}", id - 4)),
        8 => Some("FMA_ACCUM_CYCLE_1".to_owned()),
        9..=11 => Some(format!("SALU_CYCLE_{}", id - 8)),
        _ => Some("/* invalid instid value */".to_owned()),
    };
    let skip = match bits(value, 6, 4) {
        0 => None,
        1 => Some("NEXT".to_owned()),
        skip @ 2..=5 => Some(format!("SKIP_{}", skip - 1)),
        _ => Some("/* invalid instskip value */".to_owned()),
    };
    let parts = [
        cause(bits(value, 3, 0)).map(|cause| format!("instid0({cause})")),
        skip.map(|skip| format!("instskip({skip})")),
        cause(bits(value, 10, 7)).map(|cause| format!("instid1({cause})")),
    ];
    let parts = parts.into_iter().flatten();
    (parts.reduce(|text, part| format!("{text} | {part}"))).unwrap_or_else(|| "0".to_owned())
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut registers = |file, first| match self.words {
            1 => write!(f, "{file}{first}"),
            words => write!(f, "{file}[{first}:{}]", first + words - 1),
        };
        match self.place {
            Place::Vgpr(first) => registers('v', first),
            Place::Sgpr(first) if first < VCC as usize => registers('s', first),
            Place::Sgpr(first) => {
                let name = if first < EXEC as usize { "vcc" } else { "exec" };
                match self.words {
                    1 => write!(f, "{name}_{}", ["lo", "hi"][first % 2]),
                    _ => f.write_str(name),
                }
            }
            Place::Integer(value) => write!(f, "{value}"),
            Place::Float(value) => write!(f, "{value:?}"),
            Place::Literal(value) if could_be_inline(value) => write!(f, "lit({value:#x})"),
            Place::Literal(value) => write!(f, "{value:#x}"),
            Place::Short(value) => write!(f, "{value:#x}"),
            Place::SharedBase => f.write_str("src_shared_base"),
            Place::PrivateBase => f.write_str("src_private_base"),
            Place::Null => f.write_str("null"),
            Place::Off => f.write_str("off"),
            Place::Absent => Ok(()),
        }
    }
}

fn could_be_inline(value: u32) -> bool {
    (-16..=64).contains(&value.cast_signed()) || FLOATS.map(f32::to_bits).contains(&value)
}
