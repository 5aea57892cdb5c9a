//! `kfdprobe topology`.

use std::io;

use kfd_thunk::topology::Topology;
use serde_json::{Value, json};

use super::options::{MachineOptions, OutputOptions};
use super::verbosity;
use crate::collect::machine::Source;
use crate::model::Fatal;
use crate::render::SCHEMA;
use crate::render::check::keys::plain;
use crate::render::topology::{node_json, node_text};

#[derive(Debug, clap::Args)]
#[command(mut_arg("inject", |it| it.hide(true)))]
pub(crate) struct Options {
    #[command(flatten)]
    machine: MachineOptions,
    #[command(flatten)]
    output: OutputOptions,
}

pub(crate) fn run(options: &Options) -> Result<(), Fatal> {
    verbosity::install(options.machine.verbose, io::stderr);
    let source = options.machine.source_of_files("topology")?;
    let machine = source.connect()?;
    let topology = Topology::read(&*machine.files).map_err(|error| {
        Fatal(match source {
            Source::Live => format!("{error}\n`kfdprobe check` says why there is no KFD here; --sim BOARD shows a simulated topology."),
            _ => error.to_string(),
        })
    })?;

    let mut page = options.output.open(&options.machine.protected())?;
    if options.output.json {
        page.json(&plain(json!({
            "schema": SCHEMA,
            "simulated": machine.origin.is_simulated(),
            "nodes": Value::from_iter(topology.nodes.iter().map(|node| node_json(&topology, node))),
            "missing": Value::from_iter(topology.gaps.iter().map(ToString::to_string)),
        })));
    } else {
        if let Some(caveat) = &machine.caveat {
            page.line(caveat);
            page.blank();
        }
        for node in &topology.nodes {
            node_text(&mut page, &topology, node);
        }
    }
    page.close()
}
