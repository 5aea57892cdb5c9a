//! `kfdprobe topology`.

use std::io;

use kfd_thunk::topology::Topology;
use serde_json::json;

use super::cli::Common;
use super::verbosity;
use crate::collect::machine::Source;
use crate::model::Fatal;
use crate::render::SCHEMA;
use crate::render::check::keys::plain;
use crate::render::page::Page;
use crate::render::topology::{node_json, node_text};

pub(crate) fn run(common: &Common) -> Result<(), Fatal> {
    verbosity::install(common.verbose, io::stderr);
    let source = common.source()?;
    let machine = source.connect()?;
    let topology = Topology::read(&*machine.files).map_err(|error| {
        Fatal(match source {
            Source::Live => format!("{error}\n`kfdprobe check` says why there is no KFD here; --sim BOARD shows a simulated topology."),
            _ => error.to_string(),
        })
    })?;

    let mut page = Page::open(common.output.as_deref(), &common.protected())?;
    if common.json {
        let nodes: Vec<_> = topology
            .nodes
            .iter()
            .map(|node| node_json(&topology, node))
            .collect();
        let missing: Vec<_> = topology.gaps.iter().map(ToString::to_string).collect();
        let simulated = machine.origin.is_simulated();
        page.json(&plain(
            json!({"schema": SCHEMA, "simulated": simulated, "nodes": nodes, "missing": missing}),
        ));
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
