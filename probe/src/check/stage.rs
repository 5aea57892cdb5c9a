//! The rungs of the ladder.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    /// Identify the board and its kernel
    Platform,
    /// Look for amdgpu and /dev/kfd
    Driver,
    /// Read KFD's list of GPUs
    Topology,
    /// Open /dev/kfd and the render node
    Open,
    /// Acquire the GPU's address space
    Vm,
    /// Allocate and map each kind of memory
    Memory,
    /// Set an event from the CPU, and wait for it
    Events,
    /// Ask the driver for the queue that the installed ROCm would ask for
    Rocm,
    /// Create an AQL queue
    Queue,
    /// Ring its doorbell, and see the GPU take a packet
    Doorbell,
    /// See the GPU count down a signal in system memory
    Signal,
    /// Sleep until the GPU interrupts
    Interrupt,
}

impl Stage {
    /// Those that look at the machine as a whole.
    pub(crate) fn of_host() -> impl Iterator<Item = Self> {
        Self::value_variants()
            .iter()
            .copied()
            .filter(|&stage| stage < Self::Open)
    }

    /// Those that run once for each GPU.
    pub(crate) fn of_gpu() -> impl Iterator<Item = Self> {
        Self::value_variants()
            .iter()
            .copied()
            .filter(|&stage| stage >= Self::Open)
    }

    /// The stage without which this one cannot run, or would do what was asked not to be done.
    pub(crate) fn needs(self) -> Option<Self> {
        match self {
            Self::Platform | Self::Driver | Self::Topology | Self::Open => None,
            Self::Vm => Some(Self::Open),
            Self::Memory | Self::Events | Self::Rocm | Self::Queue => Some(Self::Vm),
            Self::Doorbell => Some(Self::Queue),
            Self::Signal | Self::Interrupt => Some(Self::Doorbell),
        }
    }

    /// ROCm's fault is not the GPU's, and its owner will want to know if there is another.
    pub(crate) fn stops_later_stages(self) -> bool {
        self != Self::Rocm
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Pass,
    Fail,
    /// Asked for, or not applicable.
    Skipped,
    /// Blocked by an earlier stage.
    NotRun,
}
