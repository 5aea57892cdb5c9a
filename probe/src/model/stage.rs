//! The stages of a check, and what can become of each.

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
    /// With --program: see whether its code fits the GPUs
    Program,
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
    /// Copy between VRAM and system memory, each way
    Dma,
    /// Look for stale data in each direction
    Coherence,
    /// Run a kernel, and check what it wrote
    Shader,
    /// Run a kernel through the installed ROCr
    Hsa,
    /// Fill, copy and run a kernel through the installed HIP
    Hip,
    #[value(skip)]
    Latency,
    #[value(skip)]
    Rate,
    #[value(skip)]
    Bandwidth,
}

/// Which stages a command runs on each GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Suite {
    Check,
    /// Only what has been seen to work is measured.
    Bench,
}

impl Suite {
    pub(crate) fn stages(self) -> impl Iterator<Item = Stage> {
        let unmeasured = [Stage::Rocm, Stage::Coherence, Stage::Shader];
        let all = Stage::all().filter(|&stage| stage >= Stage::Open);
        all.filter(move |stage| match self {
            Self::Check => !stage.is_measurement(),
            Self::Bench => !unmeasured.contains(stage) && !stage.runs_rocm(),
        })
    }
}

impl Stage {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let measurements = [Self::Latency, Self::Rate, Self::Bandwidth];
        Self::value_variants().iter().copied().chain(measurements)
    }

    /// Those that look at the machine as a whole.
    pub(crate) fn of_host() -> impl Iterator<Item = Self> {
        Self::all().filter(|&stage| stage <= Self::Topology)
    }

    /// Whether it starts the user's own runtime.
    pub(crate) fn runs_rocm(self) -> bool {
        matches!(self, Self::Hsa | Self::Hip)
    }

    pub(crate) fn is_measurement(self) -> bool {
        self >= Self::Latency
    }

    /// The stage without which this one cannot run, or would do what was asked not to be done.
    pub(crate) fn needs(self) -> Option<Self> {
        match self {
            Self::Platform | Self::Driver | Self::Topology | Self::Program | Self::Open => None,
            Self::Vm => Some(Self::Open),
            Self::Memory | Self::Events | Self::Rocm | Self::Queue => Some(Self::Vm),
            Self::Doorbell => Some(Self::Queue),
            _ => Some(Self::Doorbell),
        }
    }

    /// A fault of ROCm's or a program's is not the GPU's, and its owner will want to know of any other.
    pub(crate) fn stops_later_stages(self) -> bool {
        !matches!(self, Self::Rocm | Self::Program)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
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
