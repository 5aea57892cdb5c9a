//! Memory. The C interface names it by address, so the library keeps a table of what is where.

mod allocate;
mod dmabuf;
mod map;
mod pointer_info;
mod register;
mod scratch;
mod svm;
mod table;

use std::sync::Arc;

use kfd_sys::Errno;
use kfd_thunk::raw::Placement;
use kfd_thunk::topology::GpuId;
use kfd_thunk::{Gfx, Gpu};

use crate::abi::Status;
use crate::boundary::{Outcome, Ptr, refuse, require};
use crate::library::{Library, System};
pub(crate) use table::Table;

/// The TLB of gfx801 and gfx802 goes wrong if two buffers share a run of this size.
const TONGA_ALIGNMENT: u64 = 32 << 10;

const EXHAUSTED: (Errno, &str) = (
    Errno::ENOMEM,
    "the driver's limit on system memory has been reached",
);

fn check_not_null(address: u64) -> Outcome {
    if address == 0 {
        refuse!(Status::ERROR, "the address is null");
    }
    Ok(())
}

impl Library {
    /// Reads and checks a list of nodes.
    fn node_list(&self, count: u64, nodes: Ptr<u32>) -> Outcome<(Arc<System>, Vec<u32>)> {
        self.connection()?;
        require!(count > 0, "the list of nodes is empty");
        let nodes = nodes.read_all(count as usize)?;
        Ok((self.system_with(&nodes)?, nodes))
    }
}

impl System {
    fn gpu_ids(&self, nodes: &[u32]) -> Outcome<Vec<GpuId>> {
        nodes
            .iter()
            .map(|&node| Ok(self.gpu_at(node)?.gpu.id()))
            .collect()
    }

    fn gpu_nodes(&self) -> Vec<u32> {
        self.devices().map(|device| device.node).collect()
    }

    /// A buffer is aligned to its size, up to a limit, so that the GPU can use large TLB entries.
    fn placement(&self, bytes: u64, alignment: u64, coherent: bool) -> Placement {
        let page_order = self.kfd.page_size().ilog2();
        let order = bytes
            .max(1)
            .ilog2()
            .min(page_order.saturating_add(self.settings.alignment_order));
        let is_tonga = |gpu: &Gpu| gpu.gfx() < Gfx::new(8, 0, 3);
        let least = if self.gpus.iter().any(is_tonga) {
            TONGA_ALIGNMENT
        } else {
            1
        };
        let mut placement = Placement::default();
        placement.alignment = alignment.max(1 << order).max(least);
        placement.guard_pages = self.settings.guard_pages;
        placement.coherent = coherent;
        placement
    }
}
