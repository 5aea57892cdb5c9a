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

use crate::failure::Rule;
use crate::library::lock;

/// From this `HSAKMT_DEBUG_LEVEL`, AMD's library prints every error.
const EVERY_ERROR: u32 = 3;
/// At this one it prints every call.
const EVERY_CALL: u32 = 7;

/// Also how `kfdprobe` tells this library from AMD's.
const IDENTITY: &str = concat!("@(#)kfd-hsakmt ", env!("CARGO_PKG_VERSION"), "\0");

static STARTED: AtomicBool = AtomicBool::new(false);
static REPEATING: AtomicBool = AtomicBool::new(false);

/// Reads the variables, the first time.
pub(crate) fn start() {
    if STARTED.load(Ordering::Relaxed) || STARTED.swap(true, Ordering::Relaxed) {
        return;
    }
    let level = env::var("HSAKMT_DEBUG_LEVEL").ok();
    let level = level.and_then(|text| text.trim().parse().ok()).unwrap_or(0);
    REPEATING.store(level >= EVERY_ERROR, Ordering::Relaxed);
    let targets = match env::var("RUST_LOG").ok().filter(|text| !text.is_empty()) {
        Some(text) => match text.parse() {
            Ok(targets) => targets,
            Err(error) => return print(format_args!("RUST_LOG={text} is ignored: {error}")),
        },
        None if level >= EVERY_CALL => Targets::new().with_default(LevelFilter::DEBUG),
        None => return,
    };
    _ = tracing::subscriber::set_global_default(Trace(targets));
    // Without the hint, the optimiser would keep only the part that is printed.
    let identity = std::hint::black_box(IDENTITY);
    tracing::debug!(target: "hsakmt", "{}", identity.trim_matches(['@', '(', '#', ')', '\0']));
}

/// Prints a message, unless `function` has printed one for that rule before.
pub(crate) fn once(function: &'static str, rule: Rule, message: fmt::Arguments<'_>) {
    static SEEN: PerProcess<Mutex<BTreeSet<(&str, Rule)>>> = PerProcess::new();
    if lock(SEEN.get()).insert((function, rule)) || REPEATING.load(Ordering::Relaxed) {
        print(message);
    }
}

/// The same, for what the user should know although no call has failed.
#[track_caller]
pub(crate) fn remark(message: fmt::Arguments<'_>) {
    once("", Rule::here(), message);
}

fn print(message: fmt::Arguments<'_>) {
    let line = format!("libhsakmt: {message}\n");
    // SAFETY: the line has that many bytes.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// Prints events. Neither crate makes spans.
struct Trace(Targets);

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
        print(format_args!(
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
