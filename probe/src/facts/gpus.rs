//! The GPUs in KFD's topology.

use kfd_thunk::Gfx;
use kfd_thunk::door::Files;
use kfd_thunk::sys::sysfs::Capability;
use kfd_thunk::topology::{Node, PciAddress, Topology};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Gpus {
    /// Hidden ones included. `--gpu N` is a position in this list.
    pub list: Vec<Gpu>,
    /// Why the topology cannot be read, if it cannot.
    pub unreadable: Option<String>,
    /// How many of its parts are missing.
    pub gaps: usize,
    /// CPUs included.
    pub nodes: usize,
    /// The memory of the CPU nodes.
    pub system_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Gpu {
    pub node: u32,
    pub hidden: bool,
    pub gfx: Option<String>,
    pub address: Option<String>,
    pub compute_units: Option<u32>,
    pub vram_bytes: Option<u64>,
    pub large_bar: Option<bool>,
    /// Whether its PCIe atomics reach system memory.
    pub atomics: Option<bool>,
    /// Its load in percent. It is read only on gfx12, where it is reported to stick.
    pub load: Option<u64>,
    /// Whether the driver says that it has SVM.
    #[serde(default)]
    pub offers_svm: bool,
}

impl Gpus {
    pub(crate) fn read(files: &dyn Files) -> Self {
        let topology = match Topology::read(files) {
            Ok(topology) => topology,
            Err(error) => {
                let unreadable = Some(error.to_string());
                return Self {
                    unreadable,
                    ..Self::default()
                };
            }
        };
        let gpu = |node: &Node| Gpu {
            node: node.index,
            hidden: node.hidden,
            gfx: node.gfx().map(|gfx| gfx.to_string()),
            address: node.pci_address().map(|address| address.to_string()),
            compute_units: node.compute_units(),
            vram_bytes: node.vram_bytes(),
            large_bar: node.has_large_bar(),
            atomics: topology.host_link(node).and_then(|link| link.has_atomics()),
            offers_svm: node.capability().contains(Capability::SVMAPI_SUPPORTED),
            load: (node.pci_address())
                .filter(|_| node.gfx().is_some_and(|gfx| gfx.major == 12))
                .and_then(|address| super::pci::load(files, &address.to_string())),
        };
        let cpus = topology.nodes.iter().filter(|node| !node.is_gpu());
        let banks = cpus.flat_map(|node| &node.banks).map(|bank| bank.bytes);
        Self {
            list: topology.gpus().map(gpu).collect(),
            unreadable: None,
            gaps: topology.gaps.len(),
            nodes: topology.nodes.len(),
            system_bytes: banks.reduce(u64::saturating_add),
        }
    }
}

impl Gpu {
    pub(crate) fn chip(&self) -> Option<Gfx> {
        self.gfx.as_ref()?.parse().ok()
    }

    /// Whether this is the card at `address`, or one of its partitions, which are numbered as if
    /// they were its functions.
    pub(crate) fn is_in_slot(&self, address: &str) -> bool {
        let slot = |text| PciAddress::parse(text).map(|at| (at.domain, at.requester >> 3));
        slot(address).is_some() && self.address.as_deref().and_then(slot) == slot(address)
    }

    /// What the journal calls it: something that outlasts a reboot.
    pub(crate) fn identity(&self) -> String {
        (self.address.clone()).unwrap_or_else(|| format!("node {}", self.node))
    }
}
