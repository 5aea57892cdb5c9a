//! Instructions as `llvm-objdump` prints them.

mod constants;
mod operand;

use std::fmt::{self, Display, Formatter};

use crate::decode::decode;
use crate::instruction::{Dpp, Form, Instruction, Operation, Pattern, Place};
use crate::isa::{Action, Encoding, Kind, Part, Role, condition_name};
use constants::{list, swizzle};

/// The text of the instruction that `words` starts with, in a wave of 32 or 64 lanes, and how many
/// words it has. It is `None` for one that is illegal, cut short or not modelled.
pub fn disassemble(words: &[u32], lanes: usize) -> Option<(String, usize)> {
    let mut words = words.iter().copied();
    let instruction = decode(&mut || words.next(), lanes)?;
    Some((instruction.to_string(), instruction.words))
}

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
        let (mut operands, mut options) = (self.operand_texts(), Vec::new());
        match self.encoding {
            Encoding::Sopp | Encoding::Sopk | Encoding::Sop1 => constants::add(self, &mut operands),
            Encoding::Valu | Encoding::Vop3p => self.vector_options(&mut options),
            Encoding::Smem | Encoding::Ds | Encoding::Vmem => {
                self.memory_options(&mut operands, &mut options)
            }
            Encoding::Sop2 | Encoding::Sopc => {}
        }
        let parts = [self.mnemonic(), operands.join(", "), options.join(" ")];
        f.write_str(&Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" "))
    }
}

impl Operation {
    fn mnemonic(&self) -> String {
        let (opcode, name) = (self.opcode, self.opcode.name);
        let is_float = opcode.sources[0].0.takes_sign();
        let condition = condition_name(self.variant, is_float);
        let prefix = match (self.encoding, self.form) {
            (_, Form::Dual) => "v_dual",
            (_, Form::Flat) => "flat",
            (_, Form::Scratch) => "scratch",
            (_, Form::Global) => "global",
            (_, Form::Buffer { .. }) => "buffer",
            (Encoding::Valu | Encoding::Vop3p, _) => "v",
            (Encoding::Ds, _) => "ds",
            _ => "s",
        };
        let suffix = match (self.form, self.dpp, self.encoding) {
            _ if opcode.sources[0].0 == Kind::None => "",
            (Form::Short, None, _) => "_e32",
            (Form::Long, None, _) => "_e64",
            (Form::Short, Some(_), _) if opcode.result == Kind::None => "",
            (Form::Short, Some(_), _) => "_dpp",
            (_, Some(_), _) if self.is_short() => "_dpp",
            (_, Some(_), _) => "_e64_dpp",
            _ => "",
        };
        let compare = if self.flag.is_implicit { "cmpx" } else { "cmp" };
        match (self.encoding, opcode.action, name.rsplit_once('_')) {
            (Encoding::Valu | Encoding::Sopc, _, None) if opcode.has_flag => {
                format!("{prefix}_{compare}_{condition}_{name}{suffix}")
            }
            (_, _, Some(("class", _))) => format!("{prefix}_{compare}_{name}{suffix}"),
            (Encoding::Ds, Action::Atomic(_), Some((verb, kind)))
                if self.result.words != 0 && !verb.ends_with("rtn") =>
            {
                format!("{prefix}_{verb}_rtn_{kind}")
            }
            _ => format!("{prefix}_{name}{suffix}"),
        }
    }

    fn is_short(&self) -> bool {
        self.form == Form::Short
            || self.form == Form::Only && (0x100..0x200).contains(&self.opcode.number)
    }

    fn is_mixed(&self) -> bool {
        self.opcode.sources[0].0 == Kind::Mixed
    }

    fn operand_texts(&self) -> Vec<String> {
        let [address, data, resource, scalar] = &self.sources;
        let order = match self.form {
            Form::Buffer { .. } => [&self.result, &self.flag, data, address, resource, scalar],
            _ => [&self.result, &self.flag, address, data, resource, scalar],
        };
        let modifiers = self.modifiers;
        let (neg, abs) = match self.encoding {
            Encoding::Valu => (modifiers.neg, modifiers.abs),
            _ if self.is_mixed() => (modifiers.neg, modifiers.neg_hi),
            _ => (0, 0),
        };
        let shown = (order.into_iter().enumerate())
            .filter(|(_, operand)| operand.place != Place::Absent && !operand.is_implicit);
        Vec::from_iter(shown.map(|(position, operand)| {
            let has = |mask: u8| mask << 2 >> position & 1 != 0;
            let source = position
                .checked_sub(2)
                .and_then(|index| self.opcode.sources.get(index));
            let text = match (operand.place, source) {
                (Place::Literal(word), Some((_, Role::Literal))) => format!("{word:#x}"),
                _ => operand.text(self.encoding == Encoding::Valu),
            };
            let is_constant =
                matches!(operand.place, Place::Literal(_) | Place::Inline(..235 | 240..));
            match (has(neg), has(abs)) {
                (false, false) => text,
                (true, false) if is_constant => format!("neg({text})"),
                (true, false) => format!("-{text}"),
                (false, true) => format!("|{text}|"),
                (true, true) => format!("-|{text}|"),
            }
        }))
    }

    fn vector_options(&self, options: &mut Vec<String>) {
        let (modifiers, opcode) = (self.modifiers, self.opcode);
        let count = opcode
            .sources
            .iter()
            .filter(|source| source.0 != Kind::None)
            .count();
        let mut flags = |name: &str, mask: u8, count: usize, default: u8| {
            if (mask ^ default) & !(!0 << count) != 0 {
                options.push(format!("{name}:{}", list(mask.into(), 1, count)));
            }
        };
        match (self.encoding, opcode.action) {
            _ if self.is_short() || self.form == Form::Dual => {}
            (Encoding::Valu, Action::Other(_)) => flags("op_sel", modifiers.op_sel, 2, 0),
            (Encoding::Valu, _) if opcode.sources[2].0 == Kind::Mask => {}
            (Encoding::Valu, _) => {
                let mask = modifiers.op_sel & !(!0 << count) | modifiers.op_sel >> 3 << count;
                // LLVM shows a bit for the mask that a comparison writes, except with DPP.
                let has_result =
                    opcode.result != Kind::None || !self.flag.is_implicit && self.dpp.is_none();
                flags("op_sel", mask, count + usize::from(has_result), 0);
            }
            _ => {
                flags("op_sel", modifiers.op_sel, count, 0);
                if opcode.sources[0].0 != Kind::B32 {
                    flags(
                        "op_sel_hi",
                        modifiers.op_sel_hi,
                        count,
                        if self.is_mixed() { 0 } else { 7 },
                    );
                }
                if !self.is_mixed() {
                    flags("neg_lo", modifiers.neg, count, 0);
                    flags("neg_hi", modifiers.neg_hi, count, 0);
                }
            }
        }
        let omod = ["", "mul:2", "mul:4", "div:2"][usize::from(modifiers.omod)];
        let words = [(modifiers.clamp, "clamp"), (modifiers.omod != 0, omod)];
        options.extend(
            words
                .iter()
                .filter(|word| word.0)
                .map(|word| word.1.to_owned()),
        );
        options.extend(self.dpp.map(|dpp| dpp.to_string()));
    }

    fn memory_options(&self, operands: &mut [String], options: &mut Vec<String>) {
        let (offset, modifiers) = (self.immediate, self.modifiers);
        let sign = if offset < 0 { "-" } else { "" };
        let hex = format!("{sign}{:#x}", offset.unsigned_abs());
        if let (
            Form::Buffer {
                has_index,
                has_offset,
            },
            false,
        ) = (self.form, operands.is_empty())
        {
            options.extend(has_index.then(|| "idxen".to_owned()));
            options.extend(has_offset.then(|| "offen".to_owned()));
        }
        match self.opcode.action {
            _ if offset == 0 || operands.is_empty() => {}
            _ if self.encoding != Encoding::Smem && self.opcode.name == "swizzle_b32" => {
                options.push(format!("offset:{}", swizzle(offset.cast_unsigned())));
            }
            Action::Load(.., Part::Two(_)) | Action::Store(_, Part::Two(_)) => {
                let offsets = [offset & 0xff, offset >> 8].into_iter().enumerate();
                let given = offsets.filter(|&(_, offset)| offset != 0);
                options.extend(given.map(|(index, offset)| format!("offset{index}:{offset}")));
            }
            _ if self.encoding != Encoding::Smem => options.push(format!("offset:{offset}")),
            _ if self.sources[3].place != Place::Null => options.push(format!("offset:{hex}")),
            _ => operands[2] = hex,
        }
        let policy = [
            (self.opcode.name == "gws_init", "gds"),
            (modifiers.glc, "glc"),
            (modifiers.slc, "slc"),
            (modifiers.dlc, "dlc"),
        ];
        options.extend(
            policy
                .iter()
                .filter(|word| word.0)
                .map(|word| word.1.to_owned()),
        );
    }
}

impl Display for Dpp {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.pattern {
            Pattern::Eight(choices) => write!(f, "dpp8:{}", list(choices, 3, 8)),
            Pattern::Quad(choices) => write!(f, "quad_perm:{}", list(choices.into(), 2, 4)),
            Pattern::ShiftLeft(by) => write!(f, "row_shl:{by}"),
            Pattern::ShiftRight(by) => write!(f, "row_shr:{by}"),
            Pattern::RotateRight(by) => write!(f, "row_ror:{by}"),
            Pattern::Mirror => write!(f, "row_mirror"),
            Pattern::HalfMirror => write!(f, "row_half_mirror"),
            Pattern::Share(lane) => write!(f, "row_share:{lane}"),
            Pattern::Xor(mask) => write!(f, "row_xmask:{mask}"),
        }?;
        if !matches!(self.pattern, Pattern::Eight(_)) {
            write!(
                f,
                " row_mask:{:#x} bank_mask:{:#x}",
                self.row_mask, self.bank_mask
            )?;
            f.write_str(if self.bound_ctrl { " bound_ctrl:1" } else { "" })?;
        }
        f.write_str(if self.fetches_inactive { " fi:1" } else { "" })
    }
}
