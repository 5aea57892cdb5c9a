//! Turns definitions into statements that compile only if C agrees.

use super::Item;
use crate::Call;

/// Structures of which we describe only the start, since they grow with most kernels.
const LEADING_PARTS: &[&str] = &["DeviceInfo"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A structure's size and alignment.
    Size,
    /// A field's offset and size.
    Field,
    Constant,
    Request,
    /// The bits that a constructor produces.
    Encoding,
}

pub(super) struct Claim {
    pub(super) kind: Kind,
    /// The type, call or constant that the claim is about.
    pub(super) owner: String,
    /// One line of C. It is false if compiling it reports `claim_differs`.
    pub(super) code: String,
}

impl Claim {
    fn that(kind: Kind, owner: &str, condition: &str) -> Self {
        Self {
            kind,
            owner: owner.into(),
            code: format!("HOLDS({condition});"),
        }
    }

    /// The constant `expression` equals `value`.
    pub(super) fn equal(kind: Kind, owner: &str, expression: &str, value: i128) -> Self {
        // The headers write bit 31 as a negative `int`; the suffix converts it as a field would.
        let value = if value < 0 {
            value.to_string()
        } else {
            format!("{value:#x}u")
        };
        Self::that(kind, owner, &format!("({expression}) == {value}"))
    }

    /// The variable `packet`, which `statements` define, consists of `words`.
    ///
    /// Bit fields cannot be read in a static assertion. Instead the optimiser, which knows every
    /// value here, must remove a call that is an error to keep.
    pub(super) fn words(owner: &str, statements: &str, words: &[u32]) -> Self {
        let length = words.len();
        let mut code = format!(
            "{statements} unsigned word[{length}]; HOLDS(sizeof packet == sizeof word); \
             __builtin_memcpy(word, &packet, sizeof word);"
        );
        for (index, word) in words.iter().enumerate() {
            code += &format!(" if (word[{index}] != {word:#x}u) claim_differs();");
        }
        Self {
            kind: Kind::Encoding,
            owner: owner.into(),
            code,
        }
    }

    /// The owner, shortened for a report: names that start alike go by their first words.
    pub(super) fn family(&self) -> String {
        match self.owner.match_indices('_').nth(1) {
            Some((end, _)) if self.kind != Kind::Encoding => format!("{}*", &self.owner[..=end]),
            _ if self.owner.starts_with("DbgTrap") => "DbgTrap*".into(),
            _ => self.owner.clone(),
        }
    }
}

pub(super) fn of_call(prefix: &str, call: &Call) -> Claim {
    let c_name = format!("{prefix}{}", call.name);
    Claim::equal(
        Kind::Request,
        call.layout.name,
        &c_name,
        call.request.0.into(),
    )
}

pub(super) fn of_items(tables: &[&[Item]]) -> Vec<Claim> {
    let mut claims = Vec::new();
    for item in tables.iter().copied().flatten() {
        match *item {
            Item::Constants(constants) => {
                for &(c_name, value) in constants.iter().filter(|constant| !constant.0.is_empty()) {
                    let mut words = c_name.split(|c: char| !c.is_alphanumeric() && c != '_');
                    let owner = words.find(|word| word.contains('_')).unwrap_or(c_name);
                    claims.push(Claim::equal(Kind::Constant, owner, c_name, value));
                }
            }
            Item::Struct { c_type: "", .. } => {}
            Item::Struct {
                layout,
                align,
                c_type,
                c_fields,
            } => {
                let relation = if LEADING_PARTS.contains(&layout.name) {
                    ">="
                } else {
                    "=="
                };
                let size = layout.size;
                let condition = format!(
                    "sizeof({c_type}) {relation} {size} && __alignof__({c_type}) == {align}"
                );
                claims.push(Claim::that(Kind::Size, layout.name, &condition));

                // A field with no C name is fixed by its neighbours and the size.
                let fields = layout
                    .fields
                    .iter()
                    .zip(c_fields)
                    .filter(|pair| !pair.1.is_empty());
                claims.extend(fields.map(|(field, c_name)| {
                    let condition = format!(
                        "__builtin_offsetof({c_type}, {c_name}) == {} \
                         && sizeof((({c_type} *)0)->{c_name}) == {}",
                        field.offset, field.size,
                    );
                    Claim::that(Kind::Field, layout.name, &condition)
                }));
            }
        }
    }
    claims
}
