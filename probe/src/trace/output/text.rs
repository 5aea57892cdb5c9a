//! A trace as people read it.

use std::fmt::{self, Display};

use crate::diagnosis::trace::Reason;
use crate::finding::{Finding, Severity};
use crate::trace::decode::{self, Fields};
use crate::trace::record::{Call, Device, Process, Raw};

/// Nothing from a program or a file can command the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub(super) fn process(process: &Process) -> String {
    let mut line = format!("process {}: {}", process.pid, process.program);
    if let Some(runtime) = &process.runtime {
        let version = runtime.thunk.as_deref().unwrap_or("of unknown version");
        line += &format!(", thunk {version} ({})", runtime.library);
    }
    for (name, value) in &process.environment {
        line += &format!(", {name}={value}");
    }
    printable(&line)
}

pub(super) fn call(
    call: &Call,
    args: &Fields<'_>,
    reason: Option<&Reason>,
    begun: bool,
) -> impl Display {
    fmt::from_fn(move |f| {
        let micros = call.time_ns / 1000;
        let (seconds, micros) = (micros / 1_000_000, micros % 1_000_000);
        write!(
            f,
            "{seconds:3}.{micros:06} {} {}({})",
            call.tid,
            call.name(),
            decode::listed(args)
        )?;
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

/// Each finding, and then the verdict.
pub(crate) fn findings(findings: &[Finding]) -> String {
    let mut text = String::new();
    let mut faults = Vec::new();
    for finding in findings {
        let id = finding.id.name();
        let word = match finding.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        };
        let mut line = |label: &str, line: &str| text += &format!("{label}: {}\n", printable(line));
        line(&format!("{word}[{id}]"), &finding.summary);
        finding
            .evidence
            .iter()
            .for_each(|seen| line("  observed", seen));
        finding
            .inference
            .iter()
            .for_each(|guess| line("  inferred", guess));
        for (number, remedy) in (1..).zip(&finding.remedy) {
            line(&format!("  remedy {number}"), remedy);
        }
        text.push('\n');
        if finding.is_error() && !faults.contains(&id) {
            faults.push(id);
        }
    }
    match faults[..] {
        [] => text + "No fault found.\n",
        _ => text + &format!("Fault found: {}.\n", faults.join(", ")),
    }
}
