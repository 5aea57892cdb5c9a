//! What a worker saw in one stage. It draws no conclusion.
//!
//! A bundle stores these types as they are: add variants and optional fields, and rename none.

use std::time::Duration;

use kfd_thunk::rules::{Rule, Violation};
use kfd_thunk::sys::Ioctl;
use kfd_thunk::sys::kfd::DestroyQueue;
use kfd_thunk::{Error, Hazard};
use serde::{Deserialize, Serialize};

use super::facts::{Access, Driver, Gpus, Platform, Process, Rocm};
use super::isa::Summary;
use super::journal::Step;
use super::runtime::Run;
use super::vitals::Sensor;

/// Why the `rocm` stage does not apply, where it does not.
pub(crate) const NO_ROCM: &str = "no ROCm found; --rocm VERSION assumes one";
/// Why a stage that has failed cannot be tried again.
pub(crate) const NO_RUNTIME_OF_OURS: &str = "kfdprobe's own runtime is not installed";

/// A storm in the kernel log must not fill the memory.
pub(crate) const MOST_LOG_LINES: usize = 20_000;

/// One attempt at a stage, as the parent saw it.
#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub observation: Observation,
    /// The last step that was begun.
    pub step: Option<Step>,
    /// What the kernel logged meanwhile.
    pub log: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Observation {
    Platform(Box<Platform>, Box<Process>),
    Driver(Box<Driver>),
    Topology(Gpus),
    /// Every step did what it should. The text says what they were.
    Worked(String),
    NotApplicable(String),
    Failed(Failure),
    Rocm(Box<RocmTrial>),
    Runtime(Box<Run>),
    /// The GPU code of `--program`.
    Code(Box<Summary>),
    Sensors(Vec<Sensor>),
    Stalled(Stall),
    /// Copies completed, but did not deliver what they were given.
    Miscopied(Vec<Miscopy>),
    WrongResult(ShaderOutput),
    /// With a remark on what the figures are worth, if one is due.
    Measured(Vec<Measurement>, Option<String>),
    /// The worker never finished its step.
    Hung(Duration),
    /// The worker died.
    Crashed {
        status: String,
        stderr: String,
    },
}

impl From<Observation> for Attempt {
    fn from(observation: Observation) -> Self {
        Self {
            observation,
            step: None,
            log: Vec::new(),
        }
    }
}

impl Observation {
    pub(crate) fn is_of_host(&self) -> bool {
        use Observation::{Driver, Platform, Topology};
        matches!(self, Platform(..) | Driver(_) | Topology(_))
    }

    pub(crate) fn is_success(&self) -> bool {
        match self {
            Self::Rocm(trial) => matches!(trial.answer, RocmAnswer::Accepted(_)),
            other => matches!(other, Self::Worked(_) | Self::Measured(..)),
        }
    }

    /// What became of the worker, if it is gone.
    pub(crate) fn loss(&self) -> Option<String> {
        match self {
            Self::Hung(limit) => Some(format!("did not return within {} s", limit.as_secs())),
            Self::Crashed { status, .. } => Some(format!("ended its worker ({status})")),
            Self::Runtime(run) if run.is_unkillable => Some("hung, and could not be killed".into()),
            _ => None,
        }
    }
}

/// An error from the thunk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub message: String,
    /// Positive.
    #[serde(default, deserialize_with = "errno")]
    pub errno: Option<i32>,
    pub kind: FailureKind,
}

/// A bundle may hold any number, and not every one can be negated.
fn errno<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<i32>, D::Error> {
    Ok(Option::<u16>::deserialize(from)?.map(i32::from))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum FailureKind {
    Open {
        path: String,
        access: Option<Access>,
    },
    TrapAreaHazard,
    NoAddresses,
    QueueRefused(Vec<BrokenRule>),
    QueueNotDestroyed,
    MemoryFault {
        address: u64,
    },
    GpuReset,
    QueueFault,
    /// Submitted work did not complete.
    Timeout,
    /// The CPU did not read back what it wrote.
    Mismatch,
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BrokenRule {
    pub name: String,
    pub sent: u64,
    pub wanted: Option<u64>,
}

impl BrokenRule {
    pub(crate) fn is(&self, rule: Rule) -> bool {
        self.name == rule.name()
    }
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            errno: None,
            kind,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let broken = |violation: &Violation| BrokenRule {
            name: violation.rule.name().to_owned(),
            sent: violation.sent,
            wanted: violation.wanted.value(),
        };
        let kind = match &error {
            Error::Open { path, .. } => FailureKind::Open {
                path: path.display().to_string(),
                access: None,
            },
            Error::Hazard(Hazard::TrapAreaOverrun { .. }) => FailureKind::TrapAreaHazard,
            Error::NoAddresses { .. } => FailureKind::NoAddresses,
            Error::QueueRefused(refusal) => {
                FailureKind::QueueRefused(refusal.broken.iter().map(broken).collect())
            }
            Error::MemoryFault(fault) => FailureKind::MemoryFault {
                address: fault.address,
            },
            Error::Call { name, .. } if *name == DestroyQueue::NAME => {
                FailureKind::QueueNotDestroyed
            }
            Error::GpuReset(_) => FailureKind::GpuReset,
            Error::QueueFault(_) | Error::Trap(_) => FailureKind::QueueFault,
            Error::Timeout(_) | Error::QueueFull => FailureKind::Timeout,
            _ => FailureKind::Other,
        };
        Self {
            message: error.to_string(),
            errno: error.errno().map(|errno| errno.0),
            kind,
        }
    }
}

/// The sizes in a CREATE_QUEUE that runtimes get wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Size {
    Ring,
    ControlStack,
    ContextSave,
}

/// One size that ROCm would send, and which the driver refused even with the others put right.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct WrongSize {
    pub size: Size,
    pub sent: u32,
    /// What the driver accepted in its place.
    pub accepted: u32,
}

/// The installed ROCm's request for a queue, put to the driver.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RocmTrial {
    pub rocm: Rocm,
    /// `HSA_OVERRIDE_GFX_VERSION`, or this node's own variant of it.
    pub variable: String,
    /// Its value.
    pub gfx_override: Option<String>,
    /// `sudo` may have dropped the override, and it could not be looked up.
    pub under_sudo: bool,
    pub answer: RocmAnswer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum RocmAnswer {
    /// What this thunk would send is not known.
    Unknown,
    /// The thunk would stop at the override.
    BadOverride,
    Accepted(SaveArea),
    Refused {
        area: SaveArea,
        refusal: Failure,
        /// Empty if the driver refuses the right sizes too.
        wrong: Vec<WrongSize>,
    },
}

/// The context-save area that ROCm would ask for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SaveArea {
    pub sent: u32,
    /// What the real chip needs.
    pub needed: u32,
    /// The chip in the override, if it changed the size.
    pub sized_for: Option<String>,
    /// The thunk has the wrong register file for the real chip, with or without an override.
    pub chip_underestimated: bool,
}

/// A packet that did not do all that it should in the time allowed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stall {
    pub waited: Duration,
    /// The packet's index, which is also the value that the doorbell was given.
    pub packet: u64,
    pub read_index: u64,
    /// Its signal, in system memory, reached zero. Then only the event was missing.
    pub completed: bool,
    #[serde(rename = "witness")]
    pub vram_signal: VramSignal,
}

/// What became of a second packet, whose signal is in VRAM: the GPU can write that without
/// crossing the bus, and the CPU can read it without a cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum VramSignal {
    NotNeeded,
    /// Why there could be none.
    Unavailable(String),
    Silent,
    /// It completed, and still nothing changed in system memory.
    Ran,
    /// The first packet completed meanwhile. Touching VRAM through a small BAR makes the driver
    /// take the queue off the GPU and put it back, which starts it with no doorbell.
    FirstRanLate {
        requeued: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Direction {
    /// The CPU writes system memory, and the GPU reads it.
    ToGpu,
    /// The GPU writes system memory, and the CPU reads it.
    FromGpu,
}

/// Rounds of fresh patterns through one buffer, in one direction, of which some went wrong.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Miscopy {
    /// `GTT` or `userptr`.
    pub memory: String,
    pub direction: Direction,
    pub rounds: u32,
    /// Rounds in which every wrong word was what had been there before, also at a second look.
    pub stale_rounds: u32,
    /// Rounds that were wrong at first, and right at the second look.
    pub late_rounds: u32,
    /// Rounds with words that had never been written there.
    pub corrupt_rounds: u32,
    /// Whether the GPU can read back what it has itself written to such memory. `None` if that
    /// could not be told, because the buffer that would show it is unreliable too.
    pub gpu_round_trip: Option<bool>,
    /// The first wrong word.
    pub offset: usize,
    pub expected: u64,
    pub found: u64,
}

/// The output of a kernel whose packet completed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ShaderOutput {
    pub expected: Vec<u32>,
    pub found: Vec<u32>,
    /// The buffer is as the CPU left it.
    pub untouched: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Measurement {
    pub name: String,
    pub value: f64,
    pub unit: String,
}
