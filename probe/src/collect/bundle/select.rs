//! Leaving out of a recording all that is not known to be useful.

use std::path::Path;

use super::archive::Recording;
use super::scrub::lines;
use super::snapshot::{Entry, Snapshot};
use crate::collect::host::parameters;
use crate::collect::log::kmsg;
use crate::collect::share::LeftOut;
use crate::model::HIDDEN;
use crate::model::journal::{IN_STATE_FOLDER, STATE_FOLDER, Trouble};
use crate::model::trace::Record;

/// The name of the journal's copy in a bundle.
pub(crate) const JOURNAL: &str = "journal.jsonl";

pub(crate) fn only_what_is_useful(recording: &mut Recording) -> LeftOut {
    let (mut left_out, transcript) = (LeftOut::default(), &mut recording.transcript);
    left_out.count_hidden(&transcript.process.variables);
    for answer in &mut transcript.answers {
        left_out.select_log(&mut answer.log);
    }
    for record in transcript.runs().flat_map(|run| &mut run.records) {
        // Its stage has these lines too, and they have been counted there.
        if let Record::Call(call) = record {
            LeftOut::default().select_log(&mut call.log);
        }
    }
    transcript.journal = transcript.journal.as_deref().map(shared_path);
    for trouble in &mut transcript.journal_trouble {
        match trouble {
            Trouble::Volatile(path) => *path = shared_path(path),
            Trouble::Unavailable(reason) => {
                if let Some((path, error)) = reason.rsplit_once(": ") {
                    *reason = format!("{}: {error}", shared_path(path));
                }
            }
        }
    }
    recording.files = files(&recording.files, &mut left_out);
    left_out
}

/// Any place but the usual one has come from a variable or an argument.
fn shared_path(journal: &str) -> String {
    let home = journal.strip_suffix(&format!("/{STATE_FOLDER}/{IN_STATE_FOLDER}"));
    let is_usual =
        |home: &str| home == "/root" || Path::new(home).parent() == Some("/home".as_ref());
    match home.is_some_and(is_usual) {
        true => journal.into(),
        false => JOURNAL.into(),
    }
}

fn files(files: &Snapshot, left_out: &mut LeftOut) -> Snapshot {
    let mut selected = Snapshot::default();
    for (path, entry) in files.entries() {
        let is_modprobes = path.contains("/modprobe.d/");
        let Entry::File(bytes) = entry else {
            if !is_modprobes {
                selected.insert(path, entry.clone());
            }
            continue;
        };
        let text = String::from_utf8_lossy(bytes);
        let kept = match &**path {
            "/dev/kmsg" => {
                let mut log = kmsg::read(files).unwrap_or_default();
                left_out.select_log(&mut log);
                lines(log.iter().map(String::as_str)).into()
            }
            "/proc/cmdline" => {
                let line;
                (line, left_out.kernel_parameters) = parameters::select(&text);
                lines([&*line].into_iter()).into()
            }
            // It matters only whether firmware is loaded from elsewhere.
            "/sys/module/firmware_class/parameters/path" if !text.trim().is_empty() => {
                HIDDEN.into()
            }
            _ if is_modprobes => match lines(text.lines().filter_map(about_amdgpu)) {
                nothing if nothing.is_empty() => continue,
                directives => directives.into(),
            },
            _ => bytes.clone(),
        };
        selected.insert(path, Entry::File(kept));
    }
    selected
}

/// A directive of `modprobe.d` without its comment, if it is for amdgpu.
fn about_amdgpu(line: &str) -> Option<&str> {
    let directive = line.split('#').next()?.trim();
    (directive.split_whitespace().nth(1) == Some("amdgpu")).then_some(directive)
}

#[test]
fn what_is_logged_during_a_stage_is_selected_too() {
    let answers = r#"{"answers": [{"gpu": 0, "stage": "queue", "observation": {"Worked": ""},
        "step": null, "log": ["[1.0] usb 1-1: Product: private", "[1.1] amdgpu: no VM"]}]}"#;
    let mut recording = Recording {
        origin: crate::model::Origin::Live,
        transcript: serde_json::from_str(answers).unwrap(),
        files: Snapshot::default(),
    };
    assert_eq!(only_what_is_useful(&mut recording).log_lines, 1);
    assert_eq!(recording.transcript.answers[0].log, ["[1.1] amdgpu: no VM"]);
}
