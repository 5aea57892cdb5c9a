//! `kfdprobe bench`: the check's stages, and then measurements of what has been seen to work.

use super::check;
use super::options::{CheckOptions, DeviceOptions, MachineOptions, OutputOptions};
use crate::collect::machine::Source;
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
    if let Source::Bundle(_) | Source::Folder(_) = options.machine.source()? {
        let refusal = "`bench` does not take --from or --root: they give no GPU to measure";
        return Err(Fatal(refusal.into()));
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
