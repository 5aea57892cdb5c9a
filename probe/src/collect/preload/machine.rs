//! What the files show of the machine that a program is about to run on.

use std::{env, process};

use kfd_thunk::Gfx;
use kfd_thunk::door::{Door, Linux};
use kfd_thunk::topology::{Node, Topology};

use crate::collect::caller;
use crate::collect::host::platform;
use crate::knowledge::variables::{self, OF_ROCR};
use crate::model::Rocm;
use crate::model::run::Machine;

/// As this ROCm would see it.
pub(crate) fn read(rocm: &Rocm) -> Machine {
    let variable = |name: &str| env::var(name).ok();
    let mut nodes = Topology::read_nodes(&Linux).unwrap_or_default();
    nodes.retain(Node::is_gpu);
    let visible = variables::visible(nodes, |name| variable(name).filter(|_| name == OF_ROCR));
    let posing = |node: Node| {
        let set = variables::gfx_override(Some(rocm), node.index, variable);
        (node, set.and_then(|(_, value)| Gfx::from_override(&value)))
    };
    let tracer = caller::status(process::id().cast_signed(), "TracerPid:");
    Machine {
        platform: platform::read(&Linux, Some(Linux.page_size())),
        gpus: Vec::from_iter(visible.unwrap_or_default().into_iter().map(posing)),
        is_traced: tracer.is_some_and(|pid| pid != "0"),
    }
}
