//! A machine's GPUs, as ROCm would see them.

use std::env;

use itertools::Itertools;
use kfd_thunk::Gfx;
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
    let mut gpus = visible.into_iter().unique().collect_vec();
    let several = gpus.iter().any(|gpu| gpu.real != gpus[0].real);
    gpus.iter_mut()
        .for_each(|gpu| gpu.is_one_of_several = several);
    Ok(gpus)
}

fn of_node(node: &Node, rocm: Option<&Rocm>) -> Option<Gpu> {
    let real = node.gfx()?;
    let set = variables::gfx_override(rocm, node.index, |name| env::var(name).ok());
    let posing = (set.clone()).and_then(|(name, value)| Some((name, Gfx::from_override(&value)?)));
    Some(Gpu {
        real,
        bad_override: set.filter(|_| posing.is_none()),
        posing: posing.filter(|&(_, chip)| chip != real),
        sramecc: Some(node.capability().contains(Capability::SRAM_EDCSUPPORTED)),
        // Without the variable it is the driver's choice, which only an open device tells.
        xnack: match env::var("HSA_XNACK").as_deref() {
            Ok("0") => Some(false),
            Ok("1") => Some(true),
            _ => None,
        },
        thunk: rocm.and_then(Rocm::sizes_as),
        is_one_of_several: false,
    })
}
