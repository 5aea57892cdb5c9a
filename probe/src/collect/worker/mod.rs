//! The child process that takes the steps. It observes, and leaves all judgement to its parent.

mod bring_up;
mod copies;
pub(crate) mod handle;
mod link;
mod measure;
mod packets;
mod program;
pub(crate) mod protocol;
mod rocm;
mod runtime;
mod shader;
mod state;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::signal::Signal::SIGKILL;

use super::bundle::snapshot::Copier;
use super::host;
use super::log::kmsg::Follower;
use super::machine::Source;
use crate::model::{Fatal, Observation, Process, Stage, System};
pub(crate) use link::TraceWriter;
use link::step;
use protocol::{Command, Job, Message};
use state::{Outcome, Resources, Worker};

/// How stale the parent's copy of the kernel log can be when a step hangs.
const LOG_INTERVAL: Duration = Duration::from_millis(50);

/// `start_tracing` gets the number of `-v`s, and is to send the trace to [`TraceWriter`].
pub(crate) fn run(start_tracing: impl FnOnce(u8)) -> Result<(), Fatal> {
    _ = prctl::set_pdeathsig(SIGKILL);
    let job: Job =
        link::receive().ok_or(Fatal("a worker is for `kfdprobe check` to start".into()))?;
    start_tracing(job.verbose);
    let machine = job.source.connect()?;
    let follower = match job.source {
        Source::Live => Follower::of_this_kernel(),
        _ => Follower::of(machine.files.clone()),
    };
    let log = follower.map(start_forwarding);
    let mut worker = Worker {
        job,
        machine,
        resources: Resources::default(),
    };
    loop {
        let (outcome, last) = match link::receive() {
            Some(Command::Run(stage)) => (worker.run(stage), false),
            Some(Command::Retry(failed, stage)) => (worker.retry(failed, stage), false),
            Some(Command::Sense(card)) => {
                step(Stage::Open, "read the card's temperatures");
                let sensors = host::vitals::sensors(&*worker.machine.files, &card);
                (Ok(Observation::Sensors(sensors)), true)
            }
            Some(Command::Finish) => (worker.tear_down(), true),
            _ => link::orphaned(),
        };
        // A stage has not passed if what it made could not be released.
        let outcome = match (outcome, link::take_failed_release()) {
            (Ok(seen), Some(error)) if seen.is_success() => Err(error.into()),
            (outcome, _) => outcome,
        };
        if let Some(log) = &log {
            forward(log);
        }
        let observation = outcome.unwrap_or_else(Observation::Failed);
        link::send(&Message::Done(observation.into()));
        if last {
            return Ok(());
        }
    }
}

impl Worker {
    fn run(&mut self, stage: Stage) -> Outcome {
        match stage {
            Stage::Platform => self.observe_host(stage, "identify the board"),
            Stage::Driver => {
                self.observe_host(stage, "look for the driver, and read the PCIe path")
            }
            Stage::Topology => self.observe_host(stage, "read the topology"),
            Stage::Program => self.program(),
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
            Stage::Hsa | Stage::Hip => self.runtime(stage),
            Stage::Latency => self.latency(),
            Stage::Rate => self.rate(),
            Stage::Bandwidth => self.bandwidth(),
        }
    }

    fn observe_host(&self, stage: Stage, action: &str) -> Outcome {
        step(stage, action);
        let files = &*self.machine.files;
        if !self.job.copy_files {
            return Ok(host::observe(stage, files, || self.process()));
        }
        let copier = Copier::new(files);
        let observation = host::observe(stage, &copier, || self.process());
        link::send(&Message::Files(copier.into_snapshot()));
        Ok(observation)
    }

    fn process(&self) -> Process {
        let choice = self.choice();
        let to_run = choice.as_ref().filter(|_| self.job.source == Source::Live);
        let name = |path: &Option<PathBuf>| Some(path.as_ref()?.display().to_string());
        let (environment, is_live) = (self.environment(), self.job.source == Source::Live);
        let nodes = is_live.then(host::access::device_nodes);
        let home = environment.get("HOME").filter(|_| is_live);
        let system = host::system::read(&*self.machine.files, home.map(String::as_str));
        Process {
            page_size: self.machine.door.as_ref().map(|door| door.page_size()),
            variables: host::variables::of_rocm(environment),
            rocm: self.find_rocm(choice.as_ref()),
            rocr: to_run.and_then(|choice| name(&choice.rocr)),
            hip: to_run.and_then(|choice| name(&choice.hip)),
            system: system.map(|system| System {
                has_access: nodes.as_deref().map(host::access::has_access),
                ..system
            }),
            nodes: nodes.unwrap_or_default(),
        }
    }
}

/// Forwards the kernel log from a thread of its own, which goes on if the main one hangs.
fn start_forwarding(follower: Follower) -> Arc<Mutex<Follower>> {
    let log = Arc::new(Mutex::new(follower));
    let background = log.clone();
    // Without the thread, the log still arrives at the end of each stage.
    _ = thread::Builder::new().spawn(move || {
        loop {
            thread::sleep(LOG_INTERVAL);
            forward(&background);
        }
    });
    log
}

fn forward(log: &Mutex<Follower>) {
    let mut follower = link::lock(log);
    let lines = follower.new_lines();
    if !lines.is_empty() {
        link::send(&Message::Log(lines));
    }
}
