//! What the benchmarks in the lab share. A client prints `barrier: ...` when its first packet
//! completes, `warm: OPERATIONS` before the work that counts, and `time: NANOSECONDS` after it.

use anyhow::{Context, Result, ensure};
use regex::Regex;

use crate::{Guest, fixture};

/// Installs `stopwatch`, which times a client's start, and `rocr`, a client of trixie's ROCr.
pub fn install_clients(guest: &mut Guest) -> Result<()> {
    guest.install(fixture::c_client(
        "stopwatch",
        &["tests/clients/stopwatch.c"],
    )?)?;
    let rocr = ["tests/clients/speed/rocr.c"];
    guest.install(fixture::rocr_client("rocr", "trixie", &rocr)?)
}

/// Each time that a command line prints.
pub fn times(guest: &mut Guest, line: &str) -> Result<Vec<f64>> {
    let printed = guest.succeed(line)?;
    let times = printed.lines().filter_map(|l| l.strip_prefix("time: "));
    let times = times.map(str::parse).collect::<Result<Vec<_>, _>>()?;
    ensure!(!times.is_empty(), "`{line}` printed no time");
    Ok(times)
}

/// What strace prints of a client. If that warms up, only what follows, with its count of operations.
fn trace(guest: &mut Guest, options: &str, line: &str) -> Result<(String, Option<f64>)> {
    let strace = format!("strace {options} -o /tmp/calls {line} >/dev/null && cat /tmp/calls");
    let trace = guest.succeed(strace)?;
    let Some(warm) = Regex::new(r#"write\(1, "warm: (\d+)"#)?.captures(&trace) else {
        return Ok((trace, None));
    };
    let rest = &trace[warm.get_match().end()..];
    Ok((rest.into(), Some(warm[1].parse()?)))
}

/// The system calls of all a client's threads for each operation once it is warm. If it has no
/// such operations, those up to its first packet's completion.
pub fn system_calls(guest: &mut Guest, line: &str) -> Result<f64> {
    let (trace, operations) = trace(guest, "-f", line)?;
    let (operations, end) = operations.map_or((1.0, "barrier:"), |count| (count, "time:"));
    let call = Regex::new(r"(?m)^\d+ +\w+\(")?;
    let (counted, _) = (trace.split_once(&format!("(1, \"{end}")))
        .with_context(|| format!("`{line}` printed no `{end}`"))?;
    Ok(call.find_iter(counted).count() as f64 / operations)
}

/// The system calls of a client's first thread for each operation once it is warm, counting only
/// those inside its bursts. The thread reads its own clock twice before each burst, and once after.
pub fn system_calls_in_bursts(guest: &mut Guest, line: &str) -> Result<f64> {
    let (trace, operations) = trace(guest, "", line)?;
    let operations = operations.with_context(|| format!("`{line}` printed no `warm:`"))?;
    let lines = Vec::from_iter(trace.lines());
    let parts = lines.split(|line| line.starts_with("clock_gettime(CLOCK_THREAD_CPUTIME_ID"));
    let bursts = Vec::from_iter(parts.skip(2).step_by(3));
    ensure!(!bursts.is_empty(), "`{line}` never read its clock");
    Ok(bursts.concat().len() as f64 / operations)
}

/// The median of at least one sample.
pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
