//! A kernel's arguments, sorted once into what each launch has to do.

use crate::code::{Argument, ArgumentKind, Hidden, KernelInfo};

/// How the hidden arguments begin from code object version 5 on: each one's offset and size.
const GRID: [(Hidden, u32, u32); 9] = [
    (Hidden::BlockCount(0), 0, 4),
    (Hidden::BlockCount(1), 4, 4),
    (Hidden::BlockCount(2), 8, 4),
    (Hidden::GroupSize(0), 12, 2),
    (Hidden::GroupSize(1), 14, 2),
    (Hidden::GroupSize(2), 16, 2),
    (Hidden::Remainder(0), 18, 2),
    (Hidden::Remainder(1), 20, 2),
    (Hidden::Remainder(2), 22, 2),
];

pub(crate) struct Signature {
    pub(super) explicit: Vec<Argument>,
    /// Where the arguments of [`GRID`] are, if it has them.
    pub(super) grid: Option<usize>,
    /// The other hidden ones, but for those that are always zero.
    pub(super) hidden: Vec<Argument>,
    /// How much a launch writes: whole words.
    pub(super) bytes: usize,
}

impl Signature {
    pub(crate) fn of(kernel: &KernelInfo) -> Self {
        let is_hidden = |argument: &Argument| matches!(argument.kind, ArgumentKind::Hidden(_));
        let (mut hidden, explicit): (Vec<_>, _) =
            kernel.arguments.iter().cloned().partition(is_hidden);

        let start = hidden.first().map_or(0, |first| first.offset);
        let has_grid = hidden.len() >= GRID.len()
            && hidden
                .iter()
                .zip(GRID)
                .all(|(argument, (kind, offset, bytes))| {
                    argument.kind == ArgumentKind::Hidden(kind)
                        && (argument.offset, argument.bytes) == (start + offset, bytes)
                });
        let mut bytes = kernel.argument_bytes;
        if has_grid {
            hidden.drain(..GRID.len());
            // That version sets 256 bytes aside, and a kernel declares those that it reads.
            bytes = (kernel.arguments.iter()).fold(0, |end, a| end.max(a.offset + a.bytes));
        }
        hidden.retain(|a| {
            !matches!(
                a.kind,
                ArgumentKind::Hidden(Hidden::GlobalOffset(_) | Hidden::Unused)
            )
        });
        Self {
            explicit,
            grid: has_grid.then_some(start as usize),
            hidden,
            bytes: (bytes as usize).next_multiple_of(8),
        }
    }
}
