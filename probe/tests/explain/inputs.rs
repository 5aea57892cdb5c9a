//! Inputs that are long, damaged, or no log at all.

use std::fs::{self, File};
use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::command::{kfdprobe, run};
use crate::common::mentions;
use crate::{assert_facts, explain, outline, piped};

const MES: &str = "amdgpu 0000:03:00.0: amdgpu: MES failed to respond to msg=ADD_QUEUE\n";
const QUIET: &str = "[  12.345678] usb 1-1: new high-speed USB device number 2 using xhci-hcd\n";

#[test]
fn a_fault_deep_in_a_long_log_keeps_its_line_number() {
    let log = QUIET.repeat(130_000) + MES + &QUIET.repeat(3000) + MES;
    assert_facts(&explain(log), &json!({"line": 130_001, "count": 2}), "long");
}

#[test]
fn no_message_is_lost_or_doubled_where_blocks_meet() {
    for log in [MES.repeat(4000), MES.replace('\n', " ").repeat(4000)] {
        assert_facts(&explain(log), &json!({"count": 4000}), "dense");
    }
}

#[test]
fn too_many_different_faults_are_owned_up_to() {
    let log: String = (0..40)
        .map(|bus| MES.replace(":03:", &format!(":{bus:02x}:")))
        .collect();
    let checked = explain(log);
    assert_eq!(checked.ids("error").len(), 32);
    assert!(
        checked.json["gaps"][0]
            .as_str()
            .unwrap()
            .starts_with("8 more lines")
    );
}

#[test]
fn a_cut_off_gzip_gives_what_it_has_and_says_so() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    gzip.write_all((MES.to_owned() + &QUIET.repeat(2000)).as_bytes())
        .unwrap();
    let gzip = gzip.finish().unwrap();
    for length in [200, gzip.len() / 2] {
        let checked = explain(&gzip[..length]);
        assert_eq!(outline(&checked), "mes-timeout");
        assert!(
            checked.json["gaps"][0]
                .as_str()
                .unwrap()
                .contains("only in part")
        );
    }
}

#[test]
fn so_does_a_cut_off_gzip_of_a_trace() {
    let trace = include_str!("../data/trace-v1.jsonl");
    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    gzip.write_all(trace.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    let checked = explain(&gzip[..gzip.len() - 20]);
    assert_eq!(checked.ids("error"), ["cwsr-size-mismatch"]);
    assert!(mentions(&checked.json, "gaps", "only in part"));
    let early = explain(&gzip[..trace.find("\"rules\"").unwrap()]);
    assert_eq!(outline(&early), "(trace-cut-off)");
}

#[test]
fn what_is_no_log_is_refused_with_advice() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    File::create(path("huge"))
        .unwrap()
        .set_len(5 << 30)
        .unwrap();
    fs::write(path("program"), b"\x7fELF\x02\x01").unwrap();
    fs::write(path("log.xz"), b"\xfd7zXZ\0\0").unwrap();
    fs::write(path("log"), MES).unwrap();
    for (arguments, advice) in [
        ("huge", "more than 4 GiB"),
        ("program", "kfdprobe isa"),
        ("log.xz", "xzcat"),
        (".", "folder"),
        (
            "--from log",
            "not take --from, which is an option of `check`",
        ),
        ("absent", "No such file"),
        ("log -o ./log", "overwrite"),
    ] {
        let (status, text, errors) =
            run(kfdprobe(&format!("explain {arguments}")).current_dir(&folder));
        assert!(
            status == 2 && text.is_empty() && errors.contains(advice),
            "{errors}"
        );
    }
    assert_eq!(fs::read_to_string(path("log")).unwrap(), MES);
    assert_eq!(outline(&explain("")), "(nothing-recognised)");
}

#[test]
fn no_escape_sequence_gets_through() {
    let log = "Machine model: \u{9b}2J\x1b]0;title\x07a\u{202e}b\nmodprobe: ERROR: could not insert 'amdgpu': \u{9b}2J\x1bcx\u{202e}\n";
    // A trace is not tidied as a log is.
    let trace = include_str!("../data/trace-v1.jsonl").replace("-lab", "\u{9b}2J\u{202e}");
    for (line, input, part) in [
        ("explain", log, "driver-not-loaded"),
        ("explain --json", log, "driver-not-loaded"),
        ("explain --json", &trace, "6.12.122 2J"),
    ] {
        let (_, text, _) = piped(&mut kfdprobe(line), input);
        assert!(text.contains(part), "{text}");
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{text:?}"
        );
    }
}
