//! The end of what a runtime prints.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

/// These have the thunk and HIP print their errors, and nothing else.
pub(super) const SPEAK_UP: [(&str, &str); 2] =
    [("HSAKMT_DEBUG_LEVEL", "3"), ("AMD_LOG_LEVEL", "1")];
/// How the thunk's errors start that it also has on ARM machines that work.
const ROUTINE: [&str; 3] = [
    "Failed to open /sys/devices/system/",
    "Failed to map remapped mmio page",
    "mmap returned 0x",
];
const MOST_LINES: usize = 12;
const MOST_LINE_BYTES: u64 = 1000;

pub(super) fn read(output: impl Read) -> Vec<String> {
    let (mut output, mut lines) = (BufReader::new(output), VecDeque::new());
    loop {
        let mut line = Vec::new();
        let mut part = output.by_ref().take(MOST_LINE_BYTES);
        if !matches!(part.read_until(b'\n', &mut line), Ok(1..)) {
            return lines.into();
        }
        let line = String::from_utf8_lossy(&line).trim().to_owned();
        let is_routine = ROUTINE.iter().any(|start| line.starts_with(start));
        if !line.is_empty() && !is_routine && lines.back() != Some(&line) {
            lines.push_back(line);
            lines.drain(..lines.len().saturating_sub(MOST_LINES));
        }
    }
}

#[test]
fn a_flood_keeps_its_end_and_routine_crowds_nothing_out() {
    let mut text = Vec::from_iter((0..1000).flat_map(|n| format!("line {n}\n\n").into_bytes()));
    text.extend(b"caf\xe9\n".repeat(20));
    text.extend(b"Failed to open /sys/devices/system/cpu0\nmmap returned 0x1000\n".repeat(20));
    let lines = read(&text[..]);
    assert_eq!(lines.len(), MOST_LINES);
    assert_eq!(lines[MOST_LINES - 2..], ["line 999", "caf\u{fffd}"]);
}
