//! The facts that a diagnosis can draw on.

use crate::boards::Board;
use crate::check::Observation;
use crate::facts::{Card, Driver, Gpu, Gpus, Iommu, Platform};
use crate::units;

/// What the first three stages found.
#[derive(Debug, Default)]
pub(crate) struct Host {
    pub platform: Platform,
    pub driver: Driver,
    pub gpus: Gpus,
}

impl Host {
    pub(crate) fn learn(&mut self, observation: &Observation) {
        match observation {
            Observation::Platform(platform) => self.platform = platform.clone(),
            Observation::Driver(driver) => self.driver = driver.clone(),
            Observation::Topology(gpus) => self.gpus = gpus.clone(),
            _ => {}
        }
    }

    pub(crate) fn board(&self) -> Option<&'static Board> {
        Board::of(&self.platform)
    }

    pub(crate) fn corrupts_write_combining(&self) -> bool {
        self.board()
            .is_some_and(|board| board.corrupts_write_combining)
    }
}

/// The host, and the GPU that is being tried.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub host: &'a Host,
    pub gpu: Option<&'a Gpu>,
}

impl<'a> Scene<'a> {
    pub(crate) fn new(host: &'a Host, gpu: Option<usize>) -> Self {
        let gpu = gpu.and_then(|index| host.gpus.list.get(index));
        Self { host, gpu }
    }

    /// The GPU as the PCI bus shows it.
    pub(crate) fn card(self) -> Option<&'a Card> {
        let (gpu, cards) = (self.gpu?, self.host.driver.cards.as_ref()?);
        let exact = cards
            .iter()
            .find(|card| Some(&card.address) == gpu.address.as_ref());
        exact.or_else(|| cards.iter().find(|card| gpu.is_in_slot(&card.address)))
    }

    pub(crate) fn iommu(self) -> Option<&'a Iommu> {
        self.card()?.iommu.as_ref()
    }

    /// The type of the GPU's IOMMU domain, `none` or `unknown`.
    pub(crate) fn iommu_domain(self) -> &'a str {
        match self.card().map(|card| &card.iommu) {
            Some(None) => "none",
            Some(Some(Iommu {
                domain_type: Some(kind),
                ..
            })) => kind,
            _ => "unknown",
        }
    }

    /// Whether an IOMMU translates the GPU's addresses, so that turning that off could help.
    pub(super) fn is_translated(self) -> bool {
        self.iommu_domain().starts_with("DMA")
    }

    /// How it is known that the host's PCIe is not coherent, if it is known.
    ///
    /// The board table outranks the device tree: the Orion O6's omits `dma-coherent`.
    pub(super) fn incoherence(self) -> Option<String> {
        match self
            .host
            .board()
            .and_then(|board| Some((board.name, board.coherent?)))
        {
            Some((name, false)) => Some(format!(
                "This is a board of the {name} family, whose PCIe does not snoop the CPU's caches."
            )),
            Some((_, true)) => None,
            None => (self.card()?.tree_says_coherent == Some(false)).then(|| {
                "The device tree does not mark the GPU's PCIe controller as dma-coherent.".into()
            }),
        }
    }

    pub(super) fn gfx(self) -> Option<&'a str> {
        self.gpu?.gfx.as_deref()
    }

    pub(super) fn kernel(self) -> Option<&'a str> {
        self.host.platform.kernel.as_deref()
    }

    /// Such as `16K pages`, if they are larger than 4K.
    pub(super) fn large_pages(self) -> Option<String> {
        self.host
            .platform
            .page_size
            .filter(|&size| size > 4096)
            .map(units::pages)
    }

    /// Such as `Boot with pci=noats (in /boot/firmware/cmdline.txt)`.
    pub(super) fn boot_with(self, argument: &str) -> String {
        match self.host.board() {
            Some(board) => format!(
                "Boot with {argument} (usually set in {})",
                board.boot_arguments
            ),
            None => format!("Boot with {argument} on the kernel's command line"),
        }
    }

    /// The experiment that rules the IOMMU out, if there is one to rule out.
    pub(super) fn try_passthrough(self) -> Option<String> {
        self.is_translated().then(|| {
            let boot = self.boot_with("iommu.passthrough=1");
            format!("{boot}. This gives up DMA isolation: any device can then reach all memory.")
        })
    }

    /// The first thing to do when the log could have decided the matter.
    pub(super) fn try_as_root(self) -> Option<String> {
        self.host.driver.log_unreadable.as_ref().map(|_| {
            "Run `sudo -E kfdprobe`, so that it can watch the kernel log: without that, IOMMU \
             faults and the driver's own errors are unknown."
                .into()
        })
    }
}
