//! Starting the program, traced and filtered from its first instruction.

#![allow(unsafe_code)]

use std::ffi::{CString, NulError, OsString, c_char};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::{fs, ptr};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl, open};
use nix::sys::ptrace::{self, Options};
use nix::sys::stat::Mode;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork};

use super::{filter, signals};
use crate::collect::caller::User;
use crate::model::Fatal;

/// The step at which the child gave up.
const FILTERING: u8 = 0;
const PREPARING: u8 = 1;
const EXECUTING: u8 = 2;

/// How a program's start differs from this process's own. By default it does not.
#[derive(Default)]
pub(crate) struct Setup<'a> {
    /// As `NAME=VALUE`.
    pub environment: Option<Vec<OsString>>,
    /// It takes the place of both output streams, and then there is no input.
    pub output: Option<BorrowedFd<'a>>,
    /// These stay open.
    pub descriptors: &'a [BorrowedFd<'a>],
    pub user: Option<&'a User>,
}

impl Setup<'_> {
    /// It only makes system calls.
    fn apply(&self) -> nix::Result<()> {
        if let Some(output) = self.output {
            dup2_stdin(open(c"/dev/null", OFlag::O_CLOEXEC, Mode::empty())?)?;
            dup2_stdout(output)?;
            dup2_stderr(output)?;
        }
        for descriptor in self.descriptors {
            fcntl(descriptor, FcntlArg::F_SETFD(FdFlag::empty()))?;
        }
        self.user.map_or(Ok(()), User::assume)
    }
}

/// Strings as `execve` takes them.
struct CStrings {
    _strings: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl CStrings {
    fn new(words: &[OsString]) -> Result<Self, NulError> {
        let strings = words.iter().map(|word| CString::new(word.as_bytes()));
        let strings = strings.collect::<Result<Vec<_>, _>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr());
        Ok(Self {
            pointers: pointers.chain([ptr::null()]).collect(),
            _strings: strings,
        })
    }
}

pub(crate) struct Child {
    pub pid: Pid,
    name: String,
    /// Closed by a successful exec; otherwise it gets the step and the errno.
    exec_error: PipeReader,
}

/// Only the calling thread can trace it, and that must be the process's first, which gets the ticks.
pub(crate) fn launch(command: &[OsString], setup: &Setup<'_>) -> Result<Child, Fatal> {
    let name = (command.first()).map_or(String::new(), |name| name.display().to_string());
    let fatal = |error: &dyn std::fmt::Display| Fatal(format!("cannot run {name}: {error}"));
    let mut filter =
        filter::program().ok_or_else(|| fatal(&"tracing works only on x86-64 and aarch64"))?;
    let strings = |words| CStrings::new(words).map_err(|error| fatal(&error));
    let words = strings(command)?;
    let variables = setup.environment.as_deref().map(strings).transpose()?;
    let (gate, mut gate_writer) = io::pipe().map_err(|error| fatal(&error))?;
    let (exec_error, error_writer) = io::pipe().map_err(|error| fatal(&error))?;

    // SAFETY: the child only makes system calls, so it needs no lock that another thread holds.
    let pid = match unsafe { fork() }.map_err(|error| fatal(&error))? {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            drop(gate_writer);
            become_program(
                gate,
                error_writer,
                &mut filter,
                setup,
                &words,
                variables.as_ref(),
            )
        }
    };
    // With the filter and no tracer, every filtered call would fail with ENOSYS. Hence EXITKILL.
    let options = Options::PTRACE_O_EXITKILL
        | Options::PTRACE_O_TRACESECCOMP
        | Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACEEXEC;
    if let Err(errno) = ptrace::seize(pid, options) {
        drop(gate_writer);
        _ = waitpid(pid, None);
        return Err(forbidden(errno));
    }
    signals::listen();
    gate_writer.write_all(&[0]).map_err(|error| fatal(&error))?;
    Ok(Child {
        pid,
        name,
        exec_error,
    })
}

fn become_program(
    mut gate: PipeReader,
    mut error_writer: PipeWriter,
    filter: &mut [libc::sock_filter],
    setup: &Setup<'_>,
    words: &CStrings,
    variables: Option<&CStrings>,
) -> ! {
    if gate.read_exact(&mut [0]).is_ok() {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        // Without this flag, some kernels turn on a Spectre mitigation that slows the program.
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` describes `filter`, and both outlive the call.
        let install = || unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) } == 0;
        // Only root may have a filter and still gain privileges.
        let step = if !(install() || nix::sys::prctl::set_no_new_privs().is_ok() && install()) {
            FILTERING
        } else if setup.apply().is_err() {
            PREPARING
        } else {
            signals::restore_pipe();
            let (name, words) = (words.pointers[0], words.pointers.as_ptr());
            // SAFETY: each list has C strings that it keeps alive, and ends with a null.
            unsafe {
                match variables {
                    Some(variables) => libc::execvpe(name, words, variables.pointers.as_ptr()),
                    None => libc::execvp(name, words),
                }
            };
            EXECUTING
        };
        _ = error_writer.write_all(&[step, Errno::last_raw() as u8]);
    }
    // SAFETY: it ends the child without running anything of the parent's.
    unsafe { libc::_exit(127) }
}

impl Child {
    /// Whether the program was ever started. Ask only once the child has ended.
    pub(crate) fn started(mut self) -> Result<(), Fatal> {
        let mut exec_error = [0; 2];
        if self.exec_error.read_exact(&mut exec_error).is_err() {
            return Ok(());
        }
        let errno = kfd_thunk::Errno(exec_error[1].into());
        Err(Fatal(match exec_error[0] {
            FILTERING => format!(
                "cannot install a seccomp filter: {errno}. The kernel needs \
                 CONFIG_SECCOMP_FILTER, and a sandbox must allow the call seccomp."
            ),
            PREPARING => format!(
                "cannot give {} its streams and its user: {errno}",
                self.name
            ),
            _ => format!("cannot run {}: {errno}", self.name),
        }))
    }
}

fn forbidden(errno: Errno) -> Fatal {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let remedy = match scope.trim() {
        "2" => {
            "Yama keeps it for root: use `sudo sysctl kernel.yama.ptrace_scope=1`, or `sudo env NAME=VALUE kfdprobe trace` with the variables that the program needs."
        }
        "3" => {
            "Yama has turned it off until the next boot: set kernel.yama.ptrace_scope to 1 in \
                /etc/sysctl.d, and reboot."
        }
        _ => {
            "A program can have only one tracer, so leave out any debugger or strace. In a \
              container, add --cap-add SYS_PTRACE. With SELinux, turn off deny_ptrace."
        }
    };
    let errno = kfd_thunk::Errno(errno as i32);
    Fatal(format!("ptrace is not allowed here: {errno}. {remedy}"))
}
