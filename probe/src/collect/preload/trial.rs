//! Whether a runtime starts and gets a queue, tried in a process of its own.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::environment::Environment;
use crate::collect::client;
use crate::model::run::Trial;
use crate::model::trace::Outcome;

/// For each step. It outlasts the driver's own timeouts, and a load from an SD card.
const LIMIT: Duration = Duration::from_secs(30);

/// The environment decides which thunk it gets.
pub(crate) fn of(runtime: &Path, environment: &Environment) -> Trial {
    let Ok((mut child, socket)) = start(runtime, environment) else {
        return Trial::Unknown;
    };
    let mut heard = Heard::default();
    let has_hung = heard
        .listen(&socket)
        .is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
    let outcome = if has_hung { None } else { end_of(&mut child) };
    // One that is stuck in the driver cannot be waited for.
    _ = child.kill();
    heard.trial(outcome)
}

fn start(runtime: &Path, environment: &Environment) -> io::Result<(Child, UnixStream)> {
    let file = client::file()?;
    fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
    let [loader, client] = client::words(&file).ok_or(io::ErrorKind::NotFound)?;
    let (socket, theirs) = UnixStream::pair()?;
    socket.set_read_timeout(Some(LIMIT))?;
    let mut command = Command::new(loader);
    // The socket is its standard input, and it has no use for a PCI address.
    command
        .arg(client)
        .args(["0", "queue", "0", "0"])
        .arg(runtime);
    command.env_clear().envs(environment.pairs());
    command.stdin(OwnedFd::from(theirs));
    let child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok((child, socket))
}

/// `None` if it does not end in time.
fn end_of(child: &mut Child) -> Option<Outcome> {
    let start = Instant::now();
    while start.elapsed() < LIMIT {
        match child.try_wait() {
            Ok(None) => thread::sleep(Duration::from_millis(1)),
            Ok(Some(status)) => {
                let killed = status.signal().map(Outcome::Killed);
                return killed.or(status.code().map(Outcome::Exited));
            }
            // With SIGCHLD ignored, its status is not kept.
            Err(_) => return Some(Outcome::Exited(1)),
        }
    }
    None
}

/// What the client has said.
#[derive(Default)]
struct Heard {
    step: Option<String>,
    conclusion: Option<Trial>,
}

impl Heard {
    fn listen(&mut self, mut socket: &UnixStream) -> io::Result<()> {
        for line in BufReader::new(socket).split(b'\n') {
            if self.note(&String::from_utf8_lossy(&line?)) {
                socket.write_all(&[0])?;
            }
        }
        Ok(())
    }

    /// Says whether the client now waits to go on.
    fn note(&mut self, line: &str) -> bool {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let conclusion = match (word, rest.split_once(' ')) {
            ("step", _) => {
                self.step = Some(rest.into());
                return true;
            }
            ("queued", _) => Trial::Passed,
            ("absent", _) => Trial::Failed("showed no GPU".into()),
            ("error", Some(("dlopen" | "dlsym", _))) => Trial::Unknown,
            ("error", Some((function, status))) => {
                Trial::Failed(format!("gave {status} in {function}"))
            }
            _ => return false,
        };
        self.conclusion.get_or_insert(conclusion);
        false
    }

    fn trial(self, outcome: Option<Outcome>) -> Trial {
        // Until the runtime is loaded, what goes wrong may be the client's own doing.
        let step = self.step.filter(|step| step != "dlopen");
        match (self.conclusion, step, outcome) {
            (_, Some(step), None) => Trial::Hung(format!("hung in {step}")),
            (Some(conclusion), ..) => conclusion,
            (None, Some(step), Some(outcome)) => Trial::Failed(format!("{outcome} in {step}")),
            (None, None, _) => Trial::Unknown,
        }
    }
}

#[test]
fn only_what_the_runtime_did_counts_against_it() {
    let (aborted, stopped) = (
        Some(Outcome::Killed(libc::SIGABRT)),
        Some(Outcome::Exited(1)),
    );
    let failed = |how: &str| Trial::Failed(how.into());
    for (said, outcome, expected) in [
        (
            "step hsa_queue_create|queued|step hsa_queue_destroy",
            aborted,
            Trial::Passed,
        ),
        (
            "step hsa_init",
            aborted,
            failed("was killed by SIGABRT in hsa_init"),
        ),
        (
            "step hsa_init|error hsa_init BAD",
            stopped,
            failed("gave BAD in hsa_init"),
        ),
        (
            "step hsa_iterate_agents|absent 0",
            stopped,
            failed("showed no GPU"),
        ),
        (
            "queued|step hsa_queue_destroy",
            None,
            Trial::Hung("hung in hsa_queue_destroy".into()),
        ),
        (
            "step dlopen|error dlopen libnuma.so.1: not found",
            stopped,
            Trial::Unknown,
        ),
        ("step dlopen", aborted, Trial::Unknown),
        ("|error", stopped, Trial::Unknown),
    ] {
        let mut heard = Heard::default();
        said.split('|').for_each(|line| _ = heard.note(line));
        assert_eq!(heard.trial(outcome), expected, "{said}");
    }
}
