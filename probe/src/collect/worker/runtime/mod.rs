//! The `hsa` and `hip` stages: the program in `client/` drives the user's runtime, under the tracer.
//!
//! ```text
//! parent ◄─ steps ─ worker ─┬─ dialogue ◄─ socket ─► client ─► ROCr or HIP ─► /dev/kfd
//!                           ├─ last words ◄───────── its output                  │
//!                           └─ watcher ◄──────────── ptrace ◄────────────────────┘
//! ```

mod dialogue;
mod last_words;
mod libraries;
mod watcher;

use std::error::Error;
use std::ffi::OsString;
use std::fs::File;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Mutex;
use std::{env, thread};

use kfd_thunk::door::{Door, Linux};
use kfd_thunk::topology::{Node, Topology};
use kfd_thunk::{Gfx, Hazard, KernelVersion};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::signal::kill;

use super::link::{lock, step};
use super::state::{Outcome, Worker};
use crate::collect::caller::{self, Environment, User};
use crate::collect::choice::Choice;
use crate::collect::client;
use crate::collect::host::kernel_release;
use crate::collect::preload::library;
use crate::collect::ptrace::capture::Capture;
use crate::collect::ptrace::engine::Engine;
use crate::collect::ptrace::header;
use crate::collect::ptrace::launch::{self, Setup};
use crate::knowledge::variables::{self, USE_SVM};
use crate::model::runtime::Run;
use crate::model::{NO_RUNTIME_OF_OURS, Observation, Ours, Stage, is_runtime, is_thunk, trace};
use dialogue::{Announce, Dialogue};
use watcher::Watcher;

/// What the client is to do, and on which runtime.
#[derive(Clone, Copy)]
struct Task<'a> {
    stage: Stage,
    /// Our runtime, to take the place of the user's.
    ours: Option<&'a Path>,
}

impl Worker {
    pub(super) fn runtime(&mut self, stage: Stage) -> Outcome {
        let task = Task { stage, ours: None };
        Ok(self.observe(task, &|action| step(stage, action)))
    }

    pub(super) fn retry(&mut self, failed: Stage, stage: Stage) -> Outcome {
        let Ok(library) = library::find(Ours::Runtime, None) else {
            return Ok(Observation::NotApplicable(NO_RUNTIME_OF_OURS.into()));
        };
        let (ours, name) = (Some(&*library), Ours::Runtime.package());
        let announce = |action: &str| step(failed, format!("{action}, on {name}"));
        Ok(self.observe(Task { stage, ours }, &announce))
    }

    fn observe(&self, task: Task<'_>, announce: &Announce<'_>) -> Observation {
        announce("start the runtime's process");
        match self.run_client(task, announce) {
            Ok(run) => Observation::Runtime(run.into()),
            Err(why) => {
                Observation::NotApplicable(why.to_string().trim_end_matches(['.', ' ']).into())
            }
        }
    }

    /// An error is no fault of the runtime's, which was not reached.
    fn run_client(&self, task: Task<'_>, announce: &Announce<'_>) -> Result<Run, Box<dyn Error>> {
        let user = User::calling();
        if user.is_none() && caller::folders().is_some() {
            return Err("the user who started root's process is unknown, and root must not load their libraries".into());
        }
        let choice = self.choice().ok_or("there is no runtime")?;
        let nodes = Topology::read_nodes(&Linux)?;
        let is_ours = |node: &&Node| Some(node.index) == self.job.node;
        let node = nodes.iter().find(is_ours).ok_or("the GPU has gone")?;
        let mut environment = choice.environment.clone();
        let svm_turned_off = avoid_svm(&choice, &mut environment) && task.ours.is_none();
        for (name, value) in last_words::SPEAK_UP {
            environment.entry(name.into()).or_insert(value.into());
        }

        let client = client::file()?;
        let (socket, their_socket) = UnixStream::pair()?;
        let (output, their_output) = UnixStream::pair()?;
        let command = command(task, &client, &their_socket, node, &choice)?;
        let setup = Setup {
            environment: Some(settings(&environment)),
            output: Some(their_output.as_fd()),
            descriptors: &[client.as_fd(), their_socket.as_fd()],
            user: user.as_ref(),
        };
        let capture = Capture::new();
        let header = header::read(&[], capture.reads_log());
        let child = launch::launch(&command, &setup)?;
        drop((their_socket, their_output));

        let (dialogue, mut watcher) = (Mutex::new(Dialogue::new()), Watcher::new(user.as_ref()));
        let engine = Engine::new(child.pid, capture, &mut watcher);
        let (outcome, last_words) = follow(engine, announce, &dialogue, [socket, output])?;
        let (dialogue, is_unkillable) = (lock(&dialogue), kill(child.pid, None).is_ok());
        if !dialogue.has_begun && !is_unkillable {
            child.started()?;
            let words = last_words.join(" ");
            return Err(format!("its process {outcome} before it loaded ROCm. {words}").into());
        }

        let libraries = libraries::describe(&dialogue.files, dialogue.hip_version);
        let is_unseen = !dialogue.progress.found_gpu;
        let chip = is_unseen.then(|| posing_as(&choice, node)).flatten();
        let mut run = Run {
            user: user.as_ref().map(|user| user.id.as_raw()),
            svm_turned_off,
            address_limit: address_limit(),
            names_chip: chip.and_then(|chip| libraries::names(&libraries, chip)),
            libraries,
            progress: dialogue.progress.clone(),
            outcome,
            limit_seconds: dialogue.limit.as_secs(),
            is_unkillable,
            last_words,
            header,
            records: watcher.records,
        };
        if run.has_worked() {
            run.abridge();
        }
        Ok(run)
    }
}

/// Traces the client to its end, while one thread answers it and another reads what it prints.
fn follow(
    mut engine: Engine<'_>,
    announce: &Announce<'_>,
    dialogue: &Mutex<Dialogue>,
    sockets: [UnixStream; 2],
) -> Result<(trace::Outcome, Vec<String>), Box<dyn Error>> {
    let [socket, output] = &sockets;
    thread::scope(|scope| {
        thread::Builder::new()
            .spawn_scoped(scope, || dialogue::serve(socket, announce, dialogue))?;
        let listener = thread::Builder::new().spawn_scoped(scope, || last_words::read(output));
        engine.ends_with_program = true;
        let outcome = engine.run(|| lock(dialogue).is_late());
        // A process that cannot be killed would keep these open.
        for socket in &sockets {
            _ = socket.shutdown(Shutdown::Read);
        }
        Ok((outcome?, listener?.join().unwrap_or_default()))
    })
}

/// The chip that the runtime takes this GPU for.
fn posing_as(choice: &Choice, node: &Node) -> Option<Gfx> {
    let variable = |name: &str| choice.environment.get(name);
    let set = variables::gfx_override(choice.rocm().as_ref(), node.index, variable);
    (set.and_then(|(_, value)| Gfx::from_override(value))).or(node.gfx())
}

/// Turns SVM off where it can crash the kernel, and says whether it would have been on.
fn avoid_svm(choice: &Choice, environment: &mut Environment) -> bool {
    let kernel = kernel_release(&Linux).and_then(|release| KernelVersion::parse(&release));
    Hazard::of_svm(Linux.page_size(), kernel).is_some() && {
        let value = environment.insert(USE_SVM.into(), "0".into());
        variables::uses_svm(&choice.rocm().unwrap_or_default(), value.as_deref())
    }
}

fn command(
    Task { stage, ours }: Task<'_>,
    client: &File,
    socket: &UnixStream,
    node: &Node,
    choice: &Choice,
) -> Result<Vec<OsString>, &'static str> {
    let address = node.pci_address().ok_or("the GPU has no PCI address")?;
    let mut words = Vec::from(client::words(client).ok_or("there is no dynamic loader")?);
    let arguments = [
        socket.as_raw_fd().to_string(),
        stage.to_string(),
        address.domain.to_string(),
        address.requester.to_string(),
    ];
    words.extend(arguments.map(OsString::from));
    let library = if stage == Stage::Hip {
        &choice.hip
    } else {
        &choice.rocr
    };
    let mut libraries = choice.to_open(library.as_ref().ok_or("its library has gone")?);
    // The loader searches for no soname that it has loaded already.
    if let Some(ours) = ours {
        libraries.retain(|it| stage == Stage::Hip && !is_runtime(it) && !is_thunk(it));
        libraries.insert(0, ours.into());
    }
    words.extend(libraries.into_iter().map(OsString::from));
    Ok(words)
}

/// A value of this process's that is not UTF-8 is passed on as it is.
fn settings(environment: &Environment) -> Vec<OsString> {
    let setting = |(name, value): (&String, &String)| {
        let exact = env::var_os(name).filter(|own| own.to_string_lossy() == *value);
        let mut setting = OsString::from(format!("{name}="));
        setting.push(exact.unwrap_or(value.into()));
        setting
    };
    environment.iter().map(setting).collect()
}

fn address_limit() -> Option<u64> {
    let (soft, _) = getrlimit(Resource::RLIMIT_AS).ok()?;
    (soft != RLIM_INFINITY).then_some(soft)
}
