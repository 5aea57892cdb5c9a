//! The child process that takes the steps. It observes, and leaves all judgement to its parent.

mod bring_up;
mod copies;
pub(crate) mod handle;
mod link;
mod measure;
mod packets;
pub(crate) mod protocol;
mod rocm;
mod shader;

use std::ffi::OsString;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{env, thread};

use kfd_thunk::{Event, Gpu, Kfd, Queue, Signal};
use nix::sys::prctl;
use nix::sys::signal::Signal::SIGKILL;

use super::bundle::snapshot::Copier;
use super::caller::Environment;
use super::host::variables::of_rocm as rocm_variables;
use super::log::kmsg::Follower;
use super::machine::{Machine, Source};
use crate::cmd::verbosity;
use crate::model::Fatal;
use crate::model::facts::{DeviceNode, Process};
use crate::model::observation::{Failure, FailureKind, Observation};
use crate::model::stage::Stage;
use link::step;
use protocol::{Command, Job, Message};

/// How stale the parent's copy of the kernel log can be when a step hangs.
const LOG_INTERVAL: Duration = Duration::from_millis(50);

type Outcome = Result<Observation, Failure>;

pub(crate) fn run() -> Result<(), Fatal> {
    _ = prctl::set_pdeathsig(SIGKILL);
    let job: Job =
        link::receive().ok_or(Fatal("a worker is for `kfdprobe check` to start".into()))?;
    verbosity::install(job.verbose, || link::TraceWriter);
    let machine = job.source.connect()?;
    let log = LogRelay::start(match job.source {
        Source::Live => Follower::of_this_kernel(),
        _ => Follower::of(machine.files.clone()),
    });
    let mut worker = Worker {
        job,
        machine,
        made: Made::default(),
    };
    loop {
        let (outcome, last) = match link::receive() {
            Some(Command::Run(stage)) => (worker.run(stage), false),
            Some(Command::Finish) => (worker.tear_down(), true),
            _ => link::orphaned(),
        };
        // A stage has not passed if what it made could not be released.
        let outcome = match (outcome, link::take_failed_release()) {
            (Ok(seen), Some(error)) if seen.is_success() => Err(error.into()),
            (outcome, _) => outcome,
        };
        log.flush();
        link::send(&Message::Done(Box::new(
            outcome.unwrap_or_else(Observation::Failed),
        )));
        if last {
            return Ok(());
        }
    }
}

struct Worker {
    job: Job,
    machine: Machine,
    made: Made,
}

/// What the stages have made for later ones. The queue goes first, since its packets name the rest.
#[derive(Default)]
struct Made {
    queue: Option<Queue>,
    signals: Vec<Signal>,
    event: Option<Event>,
    gpu: Option<Gpu>,
    /// With this GPU's position in it.
    kfd: Option<(Kfd, usize)>,
}

impl Worker {
    fn run(&mut self, stage: Stage) -> Outcome {
        match stage {
            Stage::Platform => self.look(stage, "identify the board"),
            Stage::Driver => self.look(stage, "look for the driver, and read the PCIe path"),
            Stage::Topology => self.look(stage, "read the topology"),
            Stage::Open => self.open(),
            Stage::Vm => self.vm(),
            Stage::Memory => self.memory(),
            Stage::Events => self.events(),
            Stage::Rocm => self.rocm(),
            Stage::Queue => self.queue(),
            Stage::Doorbell => self.doorbell(),
            Stage::Signal => self.signal(),
            Stage::Interrupt => self.interrupt(),
            Stage::Dma => self.dma(),
            Stage::Coherence => self.coherence(),
            Stage::Shader => self.shader(),
            Stage::Latency => self.latency(),
            Stage::Rate => self.rate(),
            Stage::Bandwidth => self.bandwidth(),
        }
    }

    fn look(&self, stage: Stage, action: &str) -> Outcome {
        step(stage, action);
        let files = &*self.machine.files;
        if !self.job.copy_files {
            return Ok(Observation::of_host(stage, files, || self.process()));
        }
        let copier = Copier::new(files);
        let observation = Observation::of_host(stage, &copier, || self.process());
        link::send(&Message::Files(copier.into_snapshot()));
        Ok(observation)
    }

    /// What a ROCm program would get, were it started where kfdprobe was.
    fn environment(&self) -> Environment {
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let mut all = self.job.callers_variables.clone();
        all.extend(env::vars_os().map(|(name, value)| (text(name), text(value))));
        all
    }

    fn process(&self) -> Process {
        Process {
            page_size: self.machine.door.as_ref().map(|door| door.page_size()),
            variables: rocm_variables(self.environment()),
            rocm: self.find_rocm(),
            nodes: match self.job.source {
                Source::Live => DeviceNode::of_this_machine(),
                _ => Vec::new(),
            },
        }
    }

    fn tear_down(&mut self) -> Outcome {
        if let Some(queue) = self.made.queue.take() {
            step(Stage::Queue, "destroy the queue");
            if let Err(error) = queue.destroy() {
                // The GPU may still be using them, and exiting is the safest way to be rid of them.
                std::mem::forget(std::mem::take(&mut self.made));
                return Err(error.into());
            }
        }
        if let Some(gpu) = self.made.gpu.take() {
            step(Stage::Vm, "free the remaining memory and events");
            drop((
                std::mem::take(&mut self.made.signals),
                self.made.event.take(),
                gpu,
            ));
        }
        if self.made.kfd.take().is_some() {
            step(Stage::Open, "exit, which ends the KFD process");
        }
        Ok(Observation::Worked("torn down".into()))
    }

    fn gpu(&self) -> Result<Gpu, Failure> {
        earlier(&self.made.gpu).cloned()
    }
}

/// Something that an earlier stage made. The parent runs no stage without those that it needs.
fn earlier<T>(thing: &Option<T>) -> Result<&T, Failure> {
    (thing.as_ref()).ok_or_else(|| Failure::new(FailureKind::Other, "an earlier stage has not run"))
}

/// Forwards the kernel log from a thread of its own, which goes on if the main one hangs.
struct LogRelay(Option<Mutex<Follower>>);

impl LogRelay {
    fn start(follower: Option<Follower>) -> Arc<Self> {
        let relay = Arc::new(Self(follower.map(Mutex::new)));
        let background = relay.clone();
        // Without the thread, the log still arrives at the end of each stage.
        _ = thread::Builder::new().spawn(move || {
            while background.0.is_some() {
                thread::sleep(LOG_INTERVAL);
                background.flush();
            }
        });
        relay
    }

    fn flush(&self) {
        let Some(follower) = &self.0 else { return };
        let mut follower = follower.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = follower.new_lines();
        if !lines.is_empty() {
            link::send(&Message::Log(lines));
        }
    }
}
