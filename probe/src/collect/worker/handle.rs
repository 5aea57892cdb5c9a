//! The parent's handle on a worker, which it can abandon at any moment.
//!
//! A thread that is stuck in the driver cannot be killed. So only workers touch the machine, they
//! hold none of the parent's streams, and the parent never waits for one without a limit.

use std::io::{self, BufReader, Read, Write};
use std::process::{self, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use indicatif::ProgressBar;

use super::protocol::{self, Command, Job, Message};
use crate::collect::bundle::snapshot::Snapshot;
use crate::model::journal::Step;
use crate::model::{Attempt, Fatal, MOST_LOG_LINES, Observation};

/// Longer than the driver's own longest timeout, of 9 seconds, so that it gets to speak first.
pub(super) const STEP_LIMIT: Duration = Duration::from_secs(12);
const MOST_STDERR_BYTES: u64 = 4096;

pub(crate) struct Child {
    process: process::Child,
    commands: ChildStdin,
    messages: Receiver<Message>,
    stderr: Receiver<String>,
}

impl Child {
    pub(crate) fn spawn(job: &Job) -> Result<Self, Fatal> {
        Self::try_spawn(job).map_err(|error| Fatal(format!("cannot start a worker: {error}")))
    }

    fn try_spawn(job: &Job) -> io::Result<Self> {
        // The search for a program's Tensile folders reads these from the environment.
        let variables = job.callers_variables.iter();
        let folders = variables.filter(|(name, _)| name.ends_with("_TENSILE_LIBPATH"));
        let mut process = process::Command::new(env::current_exe()?)
            .arg("worker")
            .envs(folders.filter(|(name, _)| env::var_os(name).is_none()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let no_pipes = || io::Error::other("it has no pipes");
        let mut commands = process.stdin.take().ok_or_else(no_pipes)?;
        let stdout = process.stdout.take().ok_or_else(no_pipes)?;
        let stderr = process.stderr.take().ok_or_else(no_pipes)?;
        protocol::send(&mut commands, job)?;

        let (sender, messages) = mpsc::sync_channel(64);
        thread::Builder::new().spawn(move || {
            let mut stdout = BufReader::new(stdout);
            while protocol::receive(&mut stdout).is_some_and(|m| sender.send(m).is_ok()) {}
        })?;
        let (sender, stderr_text) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let (mut stderr, mut start) = (stderr.take(MOST_STDERR_BYTES), Vec::new());
            _ = stderr.read_to_end(&mut start);
            _ = sender.send(String::from_utf8_lossy(&start).trim().to_owned());
            _ = io::copy(&mut stderr.into_inner(), &mut io::sink());
        })?;
        Ok(Self {
            process,
            commands,
            messages,
            stderr: stderr_text,
        })
    }

    /// Gives a command, and follows it to its end. `before` is called ahead of each step.
    /// Any files that the worker has copied go into `copies`.
    pub(crate) fn ask(
        &mut self,
        command: Command,
        copies: &mut Snapshot,
        mut before: impl FnMut(&Step),
    ) -> Attempt {
        let finishing = matches!(command, Command::Finish);
        let (mut step, mut log, mut bar) = (None, Vec::new(), None);
        // If it has died, the next receive says so.
        _ = protocol::send(&mut self.commands, &command);
        let mut deadline = Instant::now() + STEP_LIMIT;
        let observation = loop {
            let left = deadline.checked_duration_since(Instant::now());
            let left = left.ok_or(RecvTimeoutError::Timeout);
            match left.and_then(|left| self.messages.recv_timeout(left)) {
                Ok(Message::Step(next)) => {
                    before(&next);
                    step = Some(next);
                    _ = protocol::send(&mut self.commands, &Command::Proceed);
                    deadline = Instant::now() + STEP_LIMIT;
                }
                Ok(Message::Trace(text)) => {
                    // A pager that holds up standard error is no fault of the step's.
                    let start = Instant::now();
                    _ = io::stderr().write_all(text.as_bytes());
                    deadline += start.elapsed();
                }
                // It is drawn only on a terminal, and clears itself when it is dropped.
                Ok(Message::Progress(percent)) => {
                    (bar.get_or_insert_with(|| ProgressBar::new(100))).set_position(percent.into());
                    deadline = Instant::now() + STEP_LIMIT;
                }
                Ok(Message::Alive) => deadline = Instant::now() + STEP_LIMIT,
                Ok(Message::Files(files)) => copies.absorb(files),
                Ok(Message::Log(lines)) => {
                    log.extend(lines);
                    log.truncate(MOST_LOG_LINES);
                }
                // Exiting is a step too: the driver takes the process apart.
                Ok(Message::Done(_)) if finishing && self.exit_by(deadline).is_none() => {
                    break Observation::Hung(STEP_LIMIT);
                }
                Ok(Message::Done(observation)) => break *observation,
                Err(RecvTimeoutError::Timeout) => break Observation::Hung(STEP_LIMIT),
                Err(RecvTimeoutError::Disconnected) => break self.post_mortem(deadline),
            }
        };
        Attempt {
            observation,
            step,
            log,
        }
    }

    fn exit_by(&mut self, deadline: Instant) -> Option<process::ExitStatus> {
        loop {
            match self.process.try_wait() {
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(1)),
                outcome => return outcome.ok().flatten(),
            }
        }
    }

    fn post_mortem(&mut self, deadline: Instant) -> Observation {
        let Some(status) = self.exit_by(deadline) else {
            return Observation::Hung(STEP_LIMIT);
        };
        let stderr = self.stderr.recv_timeout(Duration::from_secs(1));
        Observation::Crashed {
            status: status.to_string(),
            stderr: stderr.unwrap_or_default(),
        }
    }
}

impl Drop for Child {
    /// It is told to die, and not waited for.
    fn drop(&mut self) {
        _ = self.process.kill();
    }
}
