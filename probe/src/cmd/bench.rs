//! `kfdprobe bench`: the check's stages, and then measurements of what has been seen to work.

use super::check;
use super::options::{CheckOptions, DeviceOptions, MachineOptions, OutputOptions};
use crate::model::{Fatal, Suite, Verdict};

#[derive(Debug, clap::Args)]
#[command(mut_arg("from", |it| it.hide(true)), mut_arg("root", |it| it.hide(true)))]
pub(crate) struct Options {
    #[command(flatten)]
    device: DeviceOptions,
    #[command(flatten)]
    machine: MachineOptions,
    #[command(flatten)]
    output: OutputOptions,
}

pub(crate) fn run(options: Options) -> Result<Verdict, Fatal> {
    if options.machine.from.is_some() {
        return Err(Fatal(
            "`bench` does not take --from: a bundle holds a check, and no GPU to measure".into(),
        ));
    }
    let options = check::Options {
        check: CheckOptions {
            device: options.device,
            ..CheckOptions::default()
        },
        machine: options.machine,
        output: options.output,
    };
    check::run(Suite::Bench, &options)
}
