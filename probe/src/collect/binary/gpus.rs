//! A machine's GPUs, as ROCm would see them.

use std::env;

use kfd_thunk::door::Files;
use kfd_thunk::sys::sysfs::Capability;
use kfd_thunk::topology::{Node, Topology};

use crate::collect::host::rocm;
use crate::knowledge::variables::{self, Masked};
use crate::model::Rocm;
use crate::model::isa::Gpu;

/// Each kind of GPU once. There are none where there is no KFD.
pub(crate) fn of_machine(files: &dyn Files) -> Result<Vec<Gpu>, Masked> {
    let Ok(topology) = Topology::read(files) else {
        return Ok(Vec::new());
    };
    let variable = |name: &str| env::var(name).ok();
    let rocm = rocm::find(files, variable);
    let of_node = |node| of_node(node, rocm.as_ref());
    let visible = variables::visible(topology.gpus().filter_map(of_node).collect(), variable)?;
    Ok(Gpu::kinds(visible))
}

fn of_node(node: &Node, rocm: Option<&Rocm>) -> Option<Gpu> {
    let variable = |name: &str| env::var(name).ok();
    Some(Gpu::of_machine(
        node.gfx()?,
        node.capability().contains(Capability::SRAM_EDCSUPPORTED),
        variables::gfx_override(rocm, node.index, variable),
        variable("HSA_XNACK").as_deref(),
        rocm.and_then(Rocm::sizes_as),
    ))
}
