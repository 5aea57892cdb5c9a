//! Registers and constants.

use crate::decode::FLOATS;
use crate::instruction::{EXEC, M0, Operand, Place, TTMP, VCC};

impl Operand {
    /// `names_half` is for the encodings whose 16-bit operands are half a register.
    pub(super) fn text(&self, names_half: bool) -> String {
        let registers = |file: &str, first: u8| match self.words {
            1 => format!("{file}{first}"),
            words => format!("{file}[{first}:{}]", first + (words - 1)),
        };
        let pair = |name: &str, code: u8| match self.words {
            1 => format!("{name}_{}", ["lo", "hi"][usize::from(code % 2)]),
            _ => name.to_owned(),
        };
        match self.place {
            Place::Vgpr(first) if names_half && self.kind.bits() == 16 => {
                format!("v{first}.{}", if self.halves[0] { 'h' } else { 'l' })
            }
            Place::Vgpr(first) => registers("v", first),
            Place::Sgpr(first @ ..VCC) => registers("s", first),
            Place::Sgpr(code @ ..TTMP) => pair("vcc", code),
            Place::Sgpr(M0) => "m0".to_owned(),
            Place::Sgpr(code @ EXEC..) => pair("exec", code),
            Place::Sgpr(code) => registers("ttmp", code - TTMP),
            Place::Inline(code) => self.inline_text(code.into()),
            Place::Literal(word) => self.literal_text(word, names_half),
            Place::Scc => "src_scc".to_owned(),
            Place::Null => "null".to_owned(),
            Place::Off | Place::Absent => "off".to_owned(),
        }
    }

    fn literal_text(&self, word: u32, names_half: bool) -> String {
        let (word, value) = match self.kind.bits() {
            16 if names_half => (word & 0xffff, i64::from(word as i16)),
            64 => (word, i64::from(word)),
            _ => (word, i64::from(word.cast_signed())),
        };
        match value {
            // It need not have been a literal, and is marked so that it assembles to the same words.
            -16..=64 => format!("lit({word:#x})"),
            _ => format!("{word:#x}"),
        }
    }

    fn inline_text(&self, code: u32) -> String {
        match code {
            ..235 => self.constant.cast_signed().to_string(),
            235 => "src_shared_base".to_owned(),
            236 => "src_shared_limit".to_owned(),
            237 => "src_private_base".to_owned(),
            238 => "src_private_limit".to_owned(),
            248 if self.kind.bits() == 64 => "0.15915494309189532".to_owned(),
            248 => "0.15915494".to_owned(),
            // Each of the others is exact with one decimal.
            _ => {
                let tenths = (FLOATS[code as usize - 240] * 10.0) as i32;
                let sign = if tenths < 0 { "-" } else { "" };
                format!("{sign}{}.{}", tenths.abs() / 10, tenths.abs() % 10)
            }
        }
    }
}
