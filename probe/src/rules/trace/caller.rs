//! What a trace has shown of a process so far.

use kfd_thunk::KernelVersion;
use kfd_thunk::topology::{GpuId, Node};

use crate::knowledge::context::{Context, Host, Source};
use crate::model::Swap;
use crate::model::trace::{Header, Space};

/// The machine and the process in which a call was made.
#[derive(Clone, Copy)]
pub(super) struct Caller<'a> {
    pub source: Source,
    pub header: &'a Header,
    pub space: &'a Space,
    pub host: &'a Host,
    pub nodes: &'a [Node],
    pub lossy: bool,
}

impl<'a> Caller<'a> {
    pub(super) fn position(self, gpu_id: u32) -> Option<usize> {
        self.nodes
            .iter()
            .position(|node| node.gpu_id == Some(GpuId(gpu_id)))
    }

    pub(super) fn node(self, gpu_id: u32) -> Option<&'a Node> {
        self.nodes.get(self.position(gpu_id)?)
    }

    /// A program that has loaded no ROCm has nothing to swap: it makes the calls itself.
    pub(super) fn context(self, gpu_id: Option<u32>) -> Context<'a> {
        let runtime = self.space.process.runtime.as_ref();
        let (thunk, swap) = runtime.map_or((None, Swap::Made), |it| (it.release(), it.swap()));
        let gpu = gpu_id.and_then(|id| self.position(id));
        Context::of(self.source, self.host, gpu).with_rocm(thunk, swap)
    }

    pub(super) fn kernel(self) -> Option<KernelVersion> {
        KernelVersion::parse(self.header.kernel.as_deref()?)
    }

    pub(super) fn page(self) -> u64 {
        self.header.page_size as u64
    }

    /// Whether what the space lacks is really not there.
    pub(super) fn saw_everything(self) -> bool {
        !self.lossy && !self.space.incomplete
    }
}
