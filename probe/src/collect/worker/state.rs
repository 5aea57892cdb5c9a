//! What a worker keeps from one stage to the next. The stages are its methods, in files of their own.

use std::ffi::OsString;
use std::path::Path;
use std::{env, mem};

use kfd_thunk::{Event, Gpu, Kfd, Queue, Signal};

use super::link::step;
use super::protocol::Job;
use crate::collect::caller::{Environment, User};
use crate::collect::choice::Choice;
use crate::collect::machine::{Machine, Source};
use crate::model::{Failure, FailureKind, Observation, Stage};

pub(super) type Outcome = Result<Observation, Failure>;

pub(super) struct Worker {
    pub job: Job,
    pub machine: Machine,
    pub resources: Resources,
}

/// What the stages have made for later ones. The queue goes first, since its packets name the rest.
#[derive(Default)]
pub(super) struct Resources {
    pub queue: Option<Queue>,
    pub signals: Vec<Signal>,
    pub event: Option<Event>,
    pub gpu: Option<Gpu>,
    /// With this GPU's position in it.
    pub kfd: Option<(Kfd, usize)>,
}

impl Worker {
    /// What a ROCm program would get, were it started where kfdprobe was.
    pub(super) fn environment(&self) -> Environment {
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let mut all = self.job.callers_variables.clone();
        all.extend(env::vars_os().map(|(name, value)| (text(name), text(value))));
        // Root's home is not theirs, and a runtime keeps its cache there.
        let home = || self.job.callers_variables.get("HOME").cloned();
        let home = User::calling().and_then(|user| home().or_else(|| user.home()));
        all.extend(home.map(|home| ("HOME".into(), home)));
        all
    }

    /// `None` where ROCm is in the files of some other machine, or is assumed.
    pub(super) fn choice(&self) -> Option<Choice> {
        let program = self.job.program.as_ref().map(Path::new);
        let is_here = program.is_some() || self.job.source == Source::Live;
        (is_here && self.job.rocm.is_none()).then(|| Choice::new(program, self.environment()))
    }

    pub(super) fn gpu(&self) -> Result<Gpu, Failure> {
        earlier(&self.resources.gpu).cloned()
    }

    pub(super) fn running_queue(&self) -> Result<&Queue, Failure> {
        earlier(&self.resources.queue)
    }

    pub(super) fn tear_down(&mut self) -> Outcome {
        if let Some(queue) = self.resources.queue.take() {
            step(Stage::Queue, "destroy the queue");
            if let Err(error) = queue.destroy() {
                // The GPU may still be using them, and exiting is the safest way to be rid of them.
                mem::forget(mem::take(&mut self.resources));
                return Err(error.into());
            }
        }
        if let Some(gpu) = self.resources.gpu.take() {
            step(Stage::Vm, "free the remaining memory and events");
            self.resources.signals.clear();
            self.resources.event = None;
            drop(gpu);
        }
        if self.resources.kfd.take().is_some() {
            step(Stage::Open, "exit, which ends the KFD process");
        }
        worked("torn down")
    }
}

/// The stage has passed, and this says what it did.
pub(super) fn worked(line: impl Into<String>) -> Outcome {
    Ok(Observation::Worked(line.into()))
}

/// Something that an earlier stage made. The parent runs no stage without those that it needs.
pub(super) fn earlier<T>(thing: &Option<T>) -> Result<&T, Failure> {
    (thing.as_ref()).ok_or_else(|| Failure::new(FailureKind::Other, "an earlier stage has not run"))
}
