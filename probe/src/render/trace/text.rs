//! A trace as people read it.

use std::fmt::{self, Display};

use super::decode::{self, Fields};
use crate::model::Ours;
use crate::model::trace::{Call, Device, Process, Raw};
use crate::model::{Finding, printable};
use crate::render::findings;
use crate::rules::trace::Reason;

pub(crate) fn process(process: &Process) -> String {
    let mut line = format!("process {}: {}", process.pid, process.program);
    if let Some(runtime) = &process.runtime {
        let version = runtime.thunk.as_deref().unwrap_or("of unknown version");
        let kind = match Ours::Runtime.has_release(Some(version)) {
            true => "runtime",
            false => "thunk",
        };
        line += &format!(", {kind} {version} ({})", runtime.library);
    }
    for (name, value) in &process.environment {
        line += &format!(", {name}={value}");
    }
    printable(&line)
}

pub(crate) fn call(
    call: &Call,
    args: &Fields<'_>,
    reason: Option<&Reason>,
    begun: bool,
) -> impl Display {
    fmt::from_fn(move |f| {
        let micros = call.time_ns / 1000;
        let (seconds, micros) = (micros / 1_000_000, micros % 1_000_000);
        let (tid, name, args) = (call.tid, call.name(), decode::listed(args));
        write!(f, "{seconds:3}.{micros:06} {tid} {name}({args})")?;
        match (call.error(), call.result, &call.raw) {
            _ if begun => f.write_str(" ...")?,
            (Some(errno), ..) => write!(f, " = {errno:?}")?,
            (None, Some(address), Raw::Mmap { .. }) => write!(f, " = {address:#x}")?,
            (None, Some(result), _) => write!(f, " = {result}")?,
            (None, None, _) => f.write_str(" = ? (never returned)")?,
        }
        if let Some(nanos) = call.duration_ns {
            write!(f, " <{} us>", nanos / 1000)?;
        }
        if let (Device::Other, Some(fd)) = (call.device, call.fd) {
            write!(f, " [descriptor {fd} is not /dev/kfd]")?;
        }
        reason.map_or(Ok(()), |reason| {
            write!(f, "\n           ^ {}", printable(&reason.why))
        })
    })
}

pub(crate) fn findings(found: &[Finding]) -> String {
    let mut text = String::new();
    for finding in found {
        for (_, label, line) in findings::rows(finding) {
            text += &format!("{label}{}\n", printable(line));
        }
        text.push('\n');
    }
    text
}
