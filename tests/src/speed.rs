//! What the benchmarks in the lab share. A client prints `barrier: ...` when its first packet
//! completes, `warm: OPERATIONS` before the work that counts, and `time: NANOSECONDS` after it.

use anyhow::{Context, Result, ensure};
use regex::Regex;

use crate::table::rounds;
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
    times_in(&guest.succeed(line)?).with_context(|| format!("of `{line}`"))
}

/// Each time in what a client has printed.
pub fn times_in(printed: &str) -> Result<Vec<f64>> {
    let times = printed.lines().filter_map(|l| l.strip_prefix("time: "));
    let times = times.map(str::parse).collect::<Result<Vec<_>, _>>()?;
    ensure!(!times.is_empty(), "no time was printed");
    Ok(times)
}

/// The medians of two programs' start-up, in milliseconds. The driver clears up after a process once
/// it has gone, so each follows the other as often as it follows itself.
pub fn time_starts(guest: &mut Guest, lines: [&str; 2], turns: usize) -> Result<[f64; 2]> {
    const ORDER: [usize; 4] = [0, 1, 1, 0];
    let turn = ORDER.map(|which| format!("stopwatch {}", lines[which]));
    let turn = turn.join("; ");
    let script = format!("set -e; for _ in $(seq {turns}); do {turn}; done");
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..rounds(5)? {
        for (time, &which) in times(guest, &script)?.into_iter().zip(ORDER.iter().cycle()) {
            samples[which].push(time);
        }
    }
    Ok(samples.map(|samples| median(&samples) / 1e6))
}

/// A peer's memory in KiB: the whole, and that less one context-save area. RSS leaves out GTT buffers,
/// which are the driver's pages. The area is one of those for kfd-thunk,
/// and part of RSS for ROCr.
pub fn weigh(guest: &mut Guest, peer: &str) -> Result<[f64; 2]> {
    let gtt = "cat /sys/class/drm/renderD128/device/mem_info_gtt_used";
    let printed = guest.succeed(format!(
        "grep ^cwsr_size /sys/class/kfd/kfd/topology/nodes/1/properties; {gtt}
        mkfifo /tmp/held; {peer} hold >/tmp/held & read _ </tmp/held; rm /tmp/held
        {gtt}; grep ^Rss: /proc/$!/smaps_rollup"
    ))?;
    let numbers = printed.split_whitespace().flat_map(str::parse::<f64>);
    let numbers = Vec::from_iter(numbers).try_into().ok();
    let [area, before, after, rss]: [f64; 4] = numbers.context("a figure is missing")?;
    let whole = rss + (after - before) / 1024.0;
    Ok([whole, whole - area / 1024.0])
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
