//! The shortest way to a simulated GPU.

use std::sync::Arc;

use kfd_thunk::{Error, Kfd};

use crate::{Board, Sim};

/// Does what [`Kfd::open`] does, on a newly booted built-in board that has no faults.
///
/// ```
/// let kfd = kfd_sim::open("orion-o6")?;
/// assert_eq!(kfd.acquire(0)?.gfx().to_string(), "gfx1102");
/// assert!(kfd_sim::open("abacus").is_err());
/// # Ok::<(), kfd_thunk::Error>(())
/// ```
///
/// For anything else, pass a [`Sim`] to [`Kfd::with_door`].
pub fn open(board: &str) -> kfd_thunk::Result<Kfd> {
    let board = Board::named(board).ok_or_else(|| {
        let names: Vec<_> = Board::all().iter().map(|board| board.name).collect();
        Error::Invalid(format!("{board:?} is not one of {}", names.join(", ")))
    })?;
    let sim = Sim::new(&board, &[]).map_err(|error| Error::Unsupported(error.to_string()))?;
    Kfd::with_door(Arc::new(sim))
}
