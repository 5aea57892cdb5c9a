//! What can be broken on purpose.

use std::fmt;
use std::str::FromStr;

/// Something wrong with a simulated machine. It applies to every GPU of the board.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// Handing a queue to MES gives `ETIMEDOUT`, at once. A queue with percentage 0 is not handed.
    MesTimeout,
    /// Doorbell writes are lost.
    DeadDoorbell,
    /// Signals and mailboxes change, but no signal event is raised.
    DeadInterrupt,
    /// The GPU's writes to system memory are lost. Those to VRAM arrive.
    LostWrites,
    /// The IOMMU refuses the GPU's DMA to system memory, and logs that it did.
    SmmuFault,
    /// Handing a queue to the hardware never returns.
    Lockup,
    /// The first packet touches an address that is not mapped.
    GpuFault,
    /// The first packet hangs the GPU, which the driver resets.
    GpuReset,
    /// The GPU reads each 64-byte line of ordinary system memory as it was when it first read it,
    /// with its own writes since. Ordinary means userptr, and GTT that is not `UNCACHED`.
    StaleReads,
    /// As [`StaleReads`](Self::StaleReads), for userptr alone.
    StaleUserptr,
    /// The CPU sees none of the GPU's writes to ordinary system memory. The GPU sees them, until
    /// the CPU changes something in the same line.
    StaleWrites,
    /// As [`StaleReads`](Self::StaleReads), for buffers that are not `COHERENT`, and only until an
    /// SDMA packet invalidates GL2 or an AQL packet acquires at system scope.
    StaleGpuCache,
    /// The GPU sees the CPU's writes to VRAM only after a write to the HDP flush register, which
    /// takes effect as the next packet starts. Reading VRAM back flushes nothing.
    StaleHdp,
    /// The IOMMU refuses the GPU's DMA to userptr pages, and logs each packet's first read and
    /// write. Reads give zeros, writes are dropped, and the engine carries on.
    UserptrDmaFault,
    /// A dispatch completes, on any GPU, and runs nothing.
    DeadShader,
}

/// Names and summaries, in the order of the variants.
#[rustfmt::skip]
const WORDS: [(&str, &str); Fault::ALL.len()] = [
    ("mes-timeout",       "The MES scheduler does not answer when a queue is added"),
    ("dead-doorbell",     "Doorbell writes never reach the GPU"),
    ("dead-interrupt",    "Signals change, but no interrupt arrives"),
    ("lost-writes",       "The GPU's writes to system memory are lost"),
    ("smmu-fault",        "The IOMMU refuses the GPU's DMA to system memory"),
    ("lockup",            "Creating an active queue never returns"),
    ("gpu-fault",         "The first packet causes a GPU page fault"),
    ("gpu-reset",         "The first packet hangs the GPU, which is then reset"),
    ("stale-reads",       "The GPU reads ordinary system memory as it first found it"),
    ("stale-userptr",     "The GPU reads userptr memory as it first found it"),
    ("stale-writes",      "Only the GPU sees its writes to ordinary system memory"),
    ("stale-gpu-cache",   "The GPU's own cache is stale until it is invalidated"),
    ("stale-hdp",         "The CPU's writes to VRAM wait for an HDP flush"),
    ("userptr-dma-fault", "The IOMMU refuses the GPU's DMA to userptr memory"),
    ("dead-shader",       "Dispatches complete, but no shader runs"),
];

impl Fault {
    /// Every fault.
    pub const ALL: &[Self] = &[
        Self::MesTimeout,
        Self::DeadDoorbell,
        Self::DeadInterrupt,
        Self::LostWrites,
        Self::SmmuFault,
        Self::Lockup,
        Self::GpuFault,
        Self::GpuReset,
        Self::StaleReads,
        Self::StaleUserptr,
        Self::StaleWrites,
        Self::StaleGpuCache,
        Self::StaleHdp,
        Self::UserptrDmaFault,
        Self::DeadShader,
    ];

    /// Its name on a command line, such as `dead-doorbell`.
    pub const fn name(self) -> &'static str {
        WORDS[self as usize].0
    }

    /// What it does, in one line.
    pub const fn summary(self) -> &'static str {
        WORDS[self as usize].1
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The text names no fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not one of {names}", names = WORDS.map(|(name, _)| name).join(", "))]
pub struct ParseFaultError(String);

impl FromStr for Fault {
    type Err = ParseFaultError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.iter().find(|fault| fault.name() == text);
        found
            .copied()
            .ok_or_else(|| ParseFaultError(text.to_owned()))
    }
}
