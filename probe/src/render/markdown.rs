//! The text to paste into an issue.

use super::check::Outcome;
use crate::collect::bundle::archive::Bundle;
use crate::collect::log::subject::is_on_gpu;
use crate::model::{Verdict, printable};

/// GitHub takes 65,536 characters in a comment, and the reporter needs some of them.
const MOST_TEXT_BYTES: usize = 40_000;
const MOST_LOG_LINES: usize = 50;
const MOST_LINE_BYTES: usize = 240;

/// All that comes from the machine is inside a fence.
pub(crate) fn of(bundle: &Bundle, outcome: &Outcome) -> String {
    let mut findings = outcome.json["findings"].as_array().into_iter().flatten();
    let cause = findings.find_map(|f| f["id"].as_str().filter(|_| f["severity"] == "error"));
    let verdict = match (cause, outcome.verdict) {
        (Some(id), _) => format!("`{id}`"),
        (None, Verdict::Healthy) => "no fault found".into(),
        (None, _) => "undecided".into(),
    };
    let simulated = match bundle.manifest.machine.is_simulated() {
        true => " (simulated)",
        false => "",
    };
    let mut text = format!("### kfdprobe: {verdict}{simulated}\n\n");
    let check = format!("kfdprobe {}\n\n{}", bundle.manifest.made_by, outcome.text);
    text += &fenced(shortened(&check).lines());

    // A bundle from a kfdprobe that selected nothing has every line.
    let mut log = crate::collect::bundle::scrub::whole_log(&bundle.files, &bundle.transcript);
    let mut left_out = bundle.manifest.left_out.clone();
    left_out.select_log(&mut log);
    let log: Vec<_> = log.iter().filter(|line| is_on_gpu(line)).collect();
    if !log.is_empty() {
        let last = &log[log.len().saturating_sub(MOST_LOG_LINES)..];
        let lines = (last.iter()).map(|line| &line[..line.floor_char_boundary(MOST_LINE_BYTES)]);
        text += &format!(
            "\n<details><summary>Kernel log: the last {} of {} lines on the GPU and the IOMMU</summary>\n\n{}\n</details>\n",
            last.len(),
            log.len(),
            fenced(lines)
        );
    }
    text.extend(left_out.sentence().map(|line| format!("\n{line}\n")));
    text + "\nThe attached bundle has the rest: `kfdprobe --from FILE` reads it.\n"
}

/// The verdict is at the end, so that stays.
fn shortened(text: &str) -> String {
    if text.len() <= MOST_TEXT_BYTES {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(MOST_TEXT_BYTES * 3 / 4)];
    let end = &text[text.floor_char_boundary(text.len() - MOST_TEXT_BYTES / 4)..];
    format!("{start}\n[the middle is left out]\n{end}")
}

/// A longer fence is not safe with every renderer, so the text loses its own instead.
pub(crate) fn fenced<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let lines = lines.map(|line| printable(line).replace("```", "'''") + "\n");
    format!("```text\n{}```\n", lines.collect::<String>())
}
