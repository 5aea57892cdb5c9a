//! The facts that a diagnosis can draw on.

use kfd_thunk::Gfx;

use super::boards::Board;
use super::chips::{self, Override};
use super::variables;
use crate::model::facts::{Card, Driver, Gpu, Gpus, Iommu, Platform, Process, Rocm};
use crate::model::finding::Finding;
use crate::model::units;

/// What the first three stages found.
#[derive(Debug, Default)]
pub(crate) struct Host {
    pub platform: Platform,
    pub process: Process,
    pub driver: Driver,
    pub gpus: Gpus,
    /// What the kernel log showed before any step was taken, cause first. It may be long past.
    pub logged: Vec<Finding>,
}

impl Host {
    pub(crate) fn cards_without_nodes(&self) -> impl Iterator<Item = &Card> {
        let has_node =
            |card: &Card| (self.gpus.list.iter()).any(|gpu| gpu.is_in_slot(&card.address));
        self.driver
            .cards()
            .iter()
            .filter(move |card| !has_node(card))
    }

    /// Whether a card's DMA snoops the CPU's caches, and what says so.
    ///
    /// The board table outranks the firmware: the Orion O6's device tree omits `dma-coherent`.
    pub(crate) fn coherence(&self, card: Option<&Card>) -> Option<(bool, Testimony)> {
        let is_x86 = self.platform.arch.as_deref() == Some("x86_64");
        let testimony = [
            (is_x86.then_some(true), Testimony::Architecture),
            (self.board().and_then(|b| b.coherent), Testimony::BoardTable),
            (
                card.and_then(|c| c.tree_says_coherent),
                Testimony::DeviceTree,
            ),
            (card.and_then(|c| c.iort_says_coherent), Testimony::Iort),
        ];
        (testimony.into_iter()).find_map(|(says, source)| Some((says?, source)))
    }

    /// How it is known that the host's PCIe is not coherent, if it is known.
    pub(crate) fn incoherence(&self, card: Option<&Card>) -> Option<String> {
        match self.coherence(card)? {
            (false, Testimony::BoardTable) => Some(format!(
                "This is a board of the {} family, whose PCIe does not snoop the CPU's caches.",
                self.board()?.name
            )),
            (false, Testimony::DeviceTree) => Some(
                "The device tree does not mark the GPU's PCIe controller as dma-coherent.".into(),
            ),
            // Linux does not go by the IORT for this, so firmware gets away with a wrong one.
            _ => None,
        }
    }

    /// Where this machine's kernel arguments are set, if that is known.
    pub(crate) fn boot_file(&self) -> Option<String> {
        let usual = self.board().map(|board| board.boot_arguments);
        let found = self.platform.boot_files.iter().map(String::as_str);
        let found: Vec<_> = found
            .filter(|f| usual.is_none_or(|u| u.contains(f)))
            .collect();
        match found[..] {
            [] => usual.map(str::to_owned),
            _ => Some(found.join(" or ")),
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

/// What vouches for a host's coherence, or against it.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Testimony {
    Architecture,
    BoardTable,
    DeviceTree,
    Iort,
}

/// The host, and the GPU that is being tried.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub host: &'a Host,
    pub gpu: Option<&'a Gpu>,
}

impl<'a> Context<'a> {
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
        self.card().map_or("unknown", Card::iommu_domain)
    }

    /// The name and value of the variable that has this GPU pose as another.
    pub(crate) fn gfx_override(self) -> Option<(String, &'a str)> {
        let rocm = self.host.process.rocm.as_ref();
        variables::gfx_override(rocm, self.gpu?.node, |name| {
            self.host.process.variable(name)
        })
    }

    /// Whether that can work. `None` too if its value is no version.
    pub(crate) fn judged_override(self) -> Option<Override> {
        let posing_as = Gfx::from_override(self.gfx_override()?.1)?;
        let thunk = self.host.process.rocm.as_ref().and_then(Rocm::sizes_as);
        Some(chips::judge(self.gpu?.chip()?, posing_as, thunk))
    }

    /// Whether an IOMMU translates the GPU's addresses, so that turning that off could help.
    pub(crate) fn is_translated(self) -> bool {
        self.iommu_domain().starts_with("DMA")
    }

    pub(crate) fn incoherence(self) -> Option<String> {
        self.host.incoherence(self.card())
    }

    pub(crate) fn gfx(self) -> Option<&'a str> {
        self.gpu?.gfx.as_deref()
    }

    pub(crate) fn kernel(self) -> Option<&'a str> {
        self.host.platform.kernel.as_deref()
    }

    pub(crate) fn offers_svm(self) -> bool {
        self.gpu.is_some_and(|gpu| gpu.offers_svm)
    }

    /// Such as `16K pages`, if they are larger than 4K.
    pub(crate) fn large_pages(self) -> Option<String> {
        self.host
            .platform
            .page_size
            .filter(|&size| size > 4096)
            .map(units::pages)
    }

    /// Such as `Boot with pci=noats (in /boot/firmware/cmdline.txt)`.
    pub(crate) fn boot_with(self, argument: &str) -> String {
        format!("Boot with {argument} {}", self.boot_arguments())
    }

    /// Where an argument is, as the end of a sentence.
    pub(crate) fn boot_arguments(self) -> String {
        match self.host.boot_file() {
            Some(file) => format!("(usually set in {file})"),
            None => "on the kernel's command line".into(),
        }
    }

    /// The experiment that rules the IOMMU out, if there is one to rule out.
    pub(crate) fn try_passthrough(self) -> Option<String> {
        self.is_translated().then(|| self.passthrough())
    }

    /// Turning translation off, with its cost.
    pub(crate) fn passthrough(self) -> String {
        let boot = self.boot_with("iommu.passthrough=1");
        format!("{boot}. This gives up DMA isolation: any device can then reach all memory.")
    }

    /// The first thing to do when the log could have decided the matter.
    pub(crate) fn try_as_root(self) -> Option<String> {
        self.host.driver.log_unreadable.as_ref().map(|_| {
            "Run `sudo kfdprobe`, so that it can watch the kernel log: without that, IOMMU \
             faults and the driver's own errors are unknown."
                .into()
        })
    }
}
