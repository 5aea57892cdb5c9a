//! What a trace consists of. A live trace and a saved one are the same sequence of these.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use kfd_thunk::Errno;
use kfd_thunk::sys::{self, Plain, Request, drm, kfd};
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM};
use serde::{Deserialize, Serialize};

use crate::model::facts::Access;
use crate::model::rocm::{Swap, Version};

/// The version of the format. Keys and kinds of line may be added, but none is renamed or removed.
pub(crate) const SCHEMA: u32 = 1;

/// The signals with which a person or a supervisor ends a program.
pub(crate) const INTERRUPTS: [Signal; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

/// The first line: what a diagnosis needs to know of the machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    pub schema: u32,
    /// The version of the tracer.
    pub kfdprobe: String,
    pub command: Vec<String>,
    pub arch: Option<String>,
    pub kernel: Option<String>,
    pub page_size: usize,
    /// The width of a user address.
    pub address_bits: u32,
    pub in_container: bool,
    /// KFD has registered itself in sysfs.
    pub driver_present: bool,
    /// Whether the kernel log could be read.
    pub kernel_log: bool,
    pub gpus: Vec<GpuNode>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GpuNode {
    pub node: u32,
    /// `None` if a device cgroup hides it.
    pub gpu_id: Option<u32>,
    pub large_bar: Option<bool>,
    pub properties: BTreeMap<String, u64>,
}

/// A later line. A call's keys stand at the top of its line; any other record is under one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Record {
    /// A process is about to make its first call, or to open `/dev/kfd`.
    Process(Process),
    /// With `--sync`: this call is about to be made.
    Begin(Call),
    Call(Call),
    Snapshot(Snapshot),
    /// This process has ended or has a new image, and its GPU state is gone.
    Gone(i32),
    /// A process that the program started has used the driver, and has failed.
    Failed {
        pid: i32,
        outcome: Outcome,
    },
    /// Calls are left out of this trace.
    Abridged(bool),
    End(Outcome),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Process {
    pub pid: i32,
    pub program: String,
    /// The `HSA_*` variables that it was started with.
    pub environment: BTreeMap<String, String>,
    pub runtime: Option<Runtime>,
}

/// The ROCm that a process has loaded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Runtime {
    pub library: String,
    pub thunk: Option<String>,
    pub rocr: Option<String>,
    #[serde(default)]
    pub swap: Option<Swap>,
}

impl Runtime {
    /// The release of AMD's thunk.
    pub(crate) fn release(&self) -> Option<Version> {
        self.thunk.as_ref()?.parse().ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Exited(i32),
    /// By this signal.
    Killed(i32),
    TimedOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Device {
    Kfd,
    Render,
    /// The request looks like KFD's, but the descriptor is something else. It is never diagnosed.
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub pid: i32,
    pub tid: i32,
    /// Negative, or 0 for success. `None` if the call never returned.
    pub errno: Option<i32>,
    /// A descriptor or an address.
    pub result: Option<u64>,
    /// Since the trace began.
    pub time_ns: u64,
    pub duration_ns: Option<u64>,
    pub device: Device,
    pub fd: Option<i32>,
    /// What the kernel logged meanwhile, if the call failed or reported an exception.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    pub raw: Raw,
}

/// A call's arguments, not yet decoded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Raw {
    Ioctl(Ioctl),
    Mmap {
        address: u64,
        length: u64,
        protection: i32,
        flags: i32,
        offset: u64,
    },
    Open {
        path: String,
        access: Option<Access>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ioctl {
    pub request: u32,
    pub address: u64,
    /// `None` if the argument cannot be read.
    pub sent: Option<Bytes>,
    /// `None` if the driver left it as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returned: Option<Bytes>,
    /// What it points to. `None` where that cannot be read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pointed: BTreeMap<String, Option<Bytes>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bytes(#[serde(with = "hex")] pub Vec<u8>);

/// The state of a program that timed out or was interrupted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub cause: Cause,
    /// For how long the queues were watched.
    pub watched_ms: u64,
    pub queues: Vec<QueueState>,
    pub blocked: Vec<Blocked>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Cause {
    Timeout,
    Interrupt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct QueueState {
    pub pid: i32,
    pub queue_id: u32,
    pub gpu_id: u32,
    pub queue_type: String,
    pub read: Option<u64>,
    pub write: Option<u64>,
    /// It did not stand still with work in it for the whole of the watch.
    pub moving: bool,
    /// What is at the read pointer, unless the queue is empty.
    pub packet: Option<String>,
}

/// A thread that is inside a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Blocked {
    pub tid: i32,
    pub call: String,
    pub for_ms: u64,
}

impl Device {
    /// By a file's own name, so that a stand-in counts too.
    pub(crate) fn named(path: &str) -> Option<Self> {
        match path.trim_end_matches(" (deleted)").rsplit('/').next()? {
            "kfd" => Some(Self::Kfd),
            name => (name.strip_prefix("renderD")?.parse::<u32>().ok()).map(|_| Self::Render),
        }
    }
}

impl Call {
    pub(crate) fn ioctl(&self) -> Option<&Ioctl> {
        match &self.raw {
            Raw::Ioctl(ioctl) => Some(ioctl),
            _ => None,
        }
    }

    /// The ioctl that its driver takes it for: by number, whatever the size.
    pub(crate) fn known(&self) -> Option<&'static sys::Call> {
        let number = Request(self.ioctl()?.request).number();
        match self.device {
            Device::Render => drm::call(number),
            Device::Kfd | Device::Other => kfd::call(number),
        }
    }

    pub(crate) fn name(&self) -> Cow<'static, str> {
        let number = match &self.raw {
            Raw::Ioctl(ioctl) => Request(ioctl.request).number(),
            Raw::Mmap { .. } => return "mmap".into(),
            Raw::Open { .. } => return "open".into(),
        };
        match (self.device, kfd::name_of(number)) {
            (Device::Render, _) => match drm::name_of(number) {
                Some(name) => format!("DRM_{name}").into(),
                None => format!("DRM_UNKNOWN_{number:#04x}").into(),
            },
            (_, Some(name)) => name.into(),
            (_, None) => format!("UNKNOWN_{number:#04x}").into(),
        }
    }

    /// The argument as it was sent, if this is a `T` on `/dev/kfd`.
    pub(crate) fn sent<T: sys::Ioctl>(&self) -> Option<T> {
        let ioctl = self.ioctl().filter(|_| self.device == Device::Kfd)?;
        (Request(ioctl.request).number() == T::REQUEST.number()).then_some(())?;
        Some(T::from_bytes(&ioctl.sent.as_ref()?.0))
    }

    /// The same, as the driver left it.
    pub(crate) fn returned<T: sys::Ioctl>(&self) -> Option<T> {
        self.sent::<T>()?;
        Some(T::from_bytes(self.ioctl()?.latest()?))
    }

    /// The elements of an array that the argument points to.
    pub(crate) fn array<T: Plain>(&self, name: &str) -> impl Iterator<Item = T> {
        let bytes = (self.ioctl()).and_then(|ioctl| ioctl.pointed.get(name)?.as_ref());
        let bytes = bytes.map_or(&[][..], |bytes| &bytes.0);
        bytes.chunks_exact(size_of::<T>()).map(T::from_bytes)
    }

    pub(crate) fn succeeded(&self) -> bool {
        self.errno == Some(0)
    }

    pub(crate) fn error(&self) -> Option<Errno> {
        let errno = self.errno.filter(|&errno| errno != 0)?;
        Some(Errno(errno.saturating_abs()))
    }

    /// Its error, unless that only asks for the ioctl to be made again.
    pub(crate) fn refusal(&self) -> Option<Errno> {
        self.error().filter(|&errno| match errno {
            // The kernel's own ERESTART codes.
            Errno::EINTR | Errno(512..=516) => false,
            Errno::EAGAIN => self.ioctl().is_none(),
            _ => true,
        })
    }

    /// When the tracer saw it return.
    pub(crate) fn end_ns(&self) -> u64 {
        self.time_ns.saturating_add(self.duration_ns.unwrap_or(0))
    }

    pub(crate) fn blocked(&self, now_ns: u64) -> Blocked {
        Blocked {
            tid: self.tid,
            call: self.name().into_owned(),
            for_ms: now_ns.saturating_sub(self.time_ns) / 1_000_000,
        }
    }
}

impl Ioctl {
    pub(crate) fn latest(&self) -> Option<&[u8]> {
        Some(&self.returned.as_ref().or(self.sent.as_ref())?.0)
    }
}

impl Outcome {
    /// Whether the program failed by itself, and was not ended by a person or a closed pipe.
    pub(crate) fn is_failure(self) -> bool {
        let mut outside = INTERRUPTS.into_iter().chain([SIGPIPE]);
        self != Self::Exited(0) && !outside.any(|signal| self.is_by(signal))
    }

    /// Whether this signal ended the program, or the program's shell says so.
    pub(crate) fn is_by(self, signal: Signal) -> bool {
        self == Self::Killed(signal as i32) || self == Self::Exited(128 + signal as i32)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Killed(number) => match Signal::try_from(number) {
                Ok(signal) => write!(f, "was killed by {signal}"),
                Err(_) => write!(f, "was killed by signal {number}"),
            },
            Self::TimedOut => f.write_str("ran out of time, and was killed"),
        }
    }
}
