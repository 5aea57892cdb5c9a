//! A kernel's arguments, sorted once into what each launch has to do.

use kfd_sys::Plain;

use super::arguments::place;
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
const GRID_BYTES: usize = 24;

pub(crate) struct Signature {
    pub(super) explicit: Vec<Argument>,
    /// Where the arguments of [`GRID`] are, if it has them.
    grid: Option<usize>,
    /// The other hidden ones that depend only on the grid.
    shape: Vec<Argument>,
    /// Those that depend on the queue or on the LDS.
    pub(super) late: Vec<Argument>,
    /// How much a launch writes: whole words.
    pub(super) bytes: usize,
    /// How much memory to set aside for that. The pool aligns a chunk to its size, up to a page.
    pub room: usize,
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
        let (shape, late) = hidden.into_iter().partition(|a| {
            matches!(
                a.kind,
                ArgumentKind::Hidden(
                    Hidden::BlockCount(_)
                        | Hidden::GroupSize(_)
                        | Hidden::Remainder(_)
                        | Hidden::Dimensions
                )
            )
        });
        Self {
            explicit,
            grid: has_grid.then_some(start as usize),
            shape,
            late,
            bytes: (bytes as usize).next_multiple_of(8),
            room: (kernel.argument_bytes.next_multiple_of(8)).max(kernel.argument_alignment)
                as usize,
        }
    }

    /// Writes the hidden arguments that describe a grid. One with an empty group is refused later.
    #[inline]
    pub(super) fn place_grid(
        &self,
        into: &mut [u8],
        dimensions: usize,
        grid: [u32; 3],
        group: [u32; 3],
    ) {
        let group = group.map(|size| size.max(1));
        if let Some(offset) = self.grid {
            let (counts, sizes) = into[offset..][..GRID_BYTES].split_at_mut(size_of::<[u32; 3]>());
            let (counts, sizes) = (counts.as_chunks_mut().0, sizes.as_chunks_mut().0);
            for axis in 0..3 {
                counts[axis] = (grid[axis] / group[axis]).to_le_bytes();
                sizes[axis] = (group[axis] as u16).to_le_bytes();
                sizes[3 + axis] = ((grid[axis] % group[axis]) as u16).to_le_bytes();
            }
        }
        for argument in &self.shape {
            let value = match argument.kind {
                ArgumentKind::Hidden(Hidden::BlockCount(axis)) => grid[axis] / group[axis],
                ArgumentKind::Hidden(Hidden::GroupSize(axis)) => group[axis],
                ArgumentKind::Hidden(Hidden::Remainder(axis)) => grid[axis] % group[axis],
                _ => dimensions as u32,
            };
            place(into, argument, value.as_bytes());
        }
    }
}
