//! What the IOMMU drivers print.

use std::fmt::Display;

use kfd_thunk::topology::PciAddress;

use super::{Level, Log};
use crate::Iommu;
use crate::kernel;
use crate::machine::NEIGHBOUR;

/// The SMMU's event for an ATS request that a stream may not make. The driver has no name for it.
const F_TRANSL_FORBIDDEN: u64 = 0x07;
/// Its event for an address with no translation.
const F_TRANSLATION: u64 = 0x10;
/// In an event's second word: the access was a read, and the input address is to blame.
const READ: u64 = 1 << 35;
const CLASS_INPUT: u64 = 2 << 40;

impl Log {
    pub(super) fn iommu_probed(&self) {
        let board = &self.machine.board;
        let kind = if board.iommu_domain == "identity" {
            "Passthrough"
        } else {
            "Translated"
        };
        self.print(
            Level::Info,
            format_args!("iommu: Default domain type: {kind}"),
        );
        match board.iommu {
            Some(Iommu::AmdVi) => self.print(Level::Info, "AMD-Vi: Interrupt remapping enabled"),
            _ => self.smmu(Level::Info, "ias 48-bit, oas 48-bit (features 0x001c1eaf)"),
        }
    }

    /// A burst of events that have nothing to do with a GPU.
    pub(crate) fn neighbour_misbehaved(&self) {
        for _ in 0..2 {
            if self.smmu_event(F_TRANSL_FORBIDDEN, NEIGHBOUR, 0, 0) {
                let stream = NEIGHBOUR.requester;
                let line = format!("event: UNKNOWN client: {NEIGHBOUR} sid: {stream:#x} ssid: 0x0");
                self.smmu(Level::Error, line);
            }
        }
    }

    /// The IOMMU has refused the DMA behind a GPU's access to `address`.
    pub(crate) fn dma_refused(&self, client: PciAddress, address: u64, write: bool) {
        // DMA addresses are handed out downward from 4 GiB.
        let iova = 0xff00_0000 | address & 0xff_fff8;
        if self.machine.board.iommu == Some(Iommu::AmdVi) {
            let flags = if write { 0x20 } else { 0 };
            let event = format!("IO_PAGE_FAULT domain=0x000f address={iova:#x} flags={flags:#06x}");
            return self.print(
                Level::Error,
                format_args!("amdgpu {client}: AMD-Vi: Event logged [{event}]"),
            );
        }
        let (bit, access) = if write { (0, "write") } else { (READ, "read") };
        if self.smmu_event(F_TRANSLATION, client, CLASS_INPUT | bit, iova) {
            let stream = client.requester;
            let source = format!("client: {client} sid: {stream:#x} ssid: 0x0");
            self.smmu(
                Level::Error,
                format_args!("event: F_TRANSLATION {source} iova: {iova:#x} ipa: 0x0"),
            );
            self.smmu(
                Level::Error,
                format_args!("unpriv data {access} s1 \"Input address caused fault\" stag: 0x0"),
            );
        }
    }

    /// Prints an event's raw words, and returns whether this kernel goes on to decode them.
    fn smmu_event(&self, id: u64, client: PciAddress, access: u64, iova: u64) -> bool {
        let decodes = self.machine.has(kernel::SMMU_EVENTS_DECODED);
        let level = if decodes { Level::Error } else { Level::Info };
        self.smmu(level, format_args!("event {id:#04x} received:"));
        for word in [u64::from(client.requester) << 32 | id, access, iova, 0] {
            self.smmu(level, format_args!("\t{word:#018x}"));
        }
        decodes
    }

    /// Says nothing on a board without an SMMU.
    fn smmu(&self, level: Level, text: impl Display) {
        if let Some(Iommu::SmmuV3 { base }) = self.machine.board.iommu {
            let name = self.machine.smmu_name(base);
            self.print(level, format_args!("arm-smmu-v3 {name}: {text}"));
        }
    }
}
