//! Standard error: the reason for a refusal, and the trace that `RUST_LOG` asks for.
//!
//! ROCr calls the library from exit handlers and from forked children, where neither a thread's
//! storage nor the lock on Rust's `stderr` can be relied on. So each line is one bare `write`.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::env;
use std::fmt::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use kfd_thunk::raw::PerProcess;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::filter::Targets;

use crate::{Rule, lock};

static STARTED: AtomicBool = AtomicBool::new(false);
static REPEATING: AtomicBool = AtomicBool::new(false);

/// How a library writes to standard error.
#[derive(Clone, Copy, Debug)]
pub struct Log {
    /// What each line starts with.
    pub name: &'static str,
    /// `@(#)`, a name, a version and a NUL. It opens the trace, and stays whole in the file.
    pub identity: &'static str,
    /// Reads the library's own variable, at the first call.
    pub verbosity: fn() -> Verbosity,
    /// Makes a `tracing` event. Its target must be a literal, so only the library can name it.
    pub trace: fn(fmt::Arguments<'_>),
}

/// How much a library prints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verbosity {
    /// Each reason for a refusal, the first time.
    NewReasons,
    /// Each reason, every time.
    EveryReason,
    /// The trace too, unless `RUST_LOG` chooses what to trace.
    EveryCall,
}

impl Log {
    /// Prints, once, what the user should know although no call has failed.
    #[track_caller]
    pub fn remark(&self, message: fmt::Arguments<'_>) {
        self.once("", Rule::here(), message);
    }

    /// Prints a message, unless `function` has printed one for that rule before.
    pub(crate) fn once(&self, function: &'static str, rule: Rule, message: fmt::Arguments<'_>) {
        static SEEN: PerProcess<Mutex<BTreeSet<(&str, Rule)>>> = PerProcess::new();
        if lock(SEEN.get()).insert((function, rule)) || REPEATING.load(Ordering::Relaxed) {
            self.print(message);
        }
    }

    /// Reads the variables, the first time.
    pub(crate) fn start(&self) {
        if STARTED.load(Ordering::Relaxed) || STARTED.swap(true, Ordering::Relaxed) {
            return;
        }
        let verbosity = (self.verbosity)();
        REPEATING.store(verbosity != Verbosity::NewReasons, Ordering::Relaxed);
        let targets = match env::var("RUST_LOG").ok().filter(|text| !text.is_empty()) {
            Some(text) => match text.parse() {
                Ok(targets) => targets,
                Err(error) => {
                    return self.print(format_args!("RUST_LOG={text} is ignored: {error}"));
                }
            },
            None if verbosity == Verbosity::EveryCall => {
                Targets::new().with_default(LevelFilter::DEBUG)
            }
            None => return,
        };
        _ = tracing::subscriber::set_global_default(Trace(targets, *self));
        // Without the hint, the optimiser would keep only the part that is printed.
        let identity = std::hint::black_box(self.identity);
        let identity = identity.trim_matches(['@', '(', '#', ')', '\0']);
        (self.trace)(format_args!("{identity}"));
    }

    fn print(&self, message: fmt::Arguments<'_>) {
        let line = format!("{}: {message}\n", self.name);
        // SAFETY: the line has that many bytes.
        unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
    }
}

/// Prints events. None of our crates makes spans.
struct Trace(Targets, Log);

impl Subscriber for Trace {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.0.would_enable(metadata.target(), metadata.level())
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            _ = match field.name() {
                "message" => write!(fields, " {value:?}"),
                name => write!(fields, " {name}={value:?}"),
            };
        });
        // SAFETY: the call has no arguments, and cannot fail.
        let thread = unsafe { libc::syscall(libc::SYS_gettid) };
        self.1.print(format_args!(
            "[{thread}] {}:{fields}",
            event.metadata().target()
        ));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
