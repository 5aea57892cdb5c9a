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
}

/// Names and summaries, in the order of the variants.
#[rustfmt::skip]
const WORDS: [(&str, &str); Fault::ALL.len()] = [
    ("mes-timeout",    "The MES scheduler does not answer when a queue is added"),
    ("dead-doorbell",  "Doorbell writes never reach the GPU"),
    ("dead-interrupt", "Signals change, but no interrupt arrives"),
    ("lost-writes",    "The GPU's writes to system memory are lost"),
    ("smmu-fault",     "The IOMMU refuses the GPU's DMA to system memory"),
    ("lockup",         "Creating an active queue never returns"),
    ("gpu-fault",      "The first packet causes a GPU page fault"),
    ("gpu-reset",      "The first packet hangs the GPU, which is then reset"),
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
