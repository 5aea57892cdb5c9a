//! What the examples share: the choice between a real GPU and the simulator.

use std::error::Error;
use std::sync::Arc;

use kfd_sim::{Board, Sim};
use kfd_thunk::Kfd;

/// Opens `/dev/kfd`, or the simulator if the command line says `--sim [BOARD]`.
pub(crate) fn open() -> Result<Kfd, Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let name = match &arguments[..] {
        [] => {
            let advise = |error| format!("{error}; --sim runs this on the simulator");
            return Ok(Kfd::open().map_err(advise)?);
        }
        [flag] if flag == "--sim" => "x86-desktop".into(),
        [flag, board] if flag == "--sim" => board.to_string_lossy(),
        _ => return Err("the only option is --sim [BOARD]".into()),
    };
    let board = Board::named(&name).ok_or_else(|| {
        let names: Vec<_> = Board::all().iter().map(|board| board.name).collect();
        format!("there is no board {name}, only {}", names.join(", "))
    })?;
    eprintln!("simulated: {}", board.summary);
    Ok(Kfd::with_door(Arc::new(Sim::new(&board, &[])?))?)
}
