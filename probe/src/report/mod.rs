//! `kfdprobe report`.

use crate::cli::Common;
use crate::{Fatal, Health};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {}

pub(crate) fn run(_: &Common, _: &Options) -> Result<Health, Fatal> {
    Err(Fatal("this command is not built yet".into()))
}
