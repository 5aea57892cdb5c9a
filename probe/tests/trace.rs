//! `kfdprobe trace` and `explain` on this machine, where a plain file stands in for `/dev/kfd`.

#[path = "common/command.rs"]
mod command;
mod common;
#[path = "common/trace.rs"]
mod trace;

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use command::{checked, kfdprobe, run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;
use trace::Trace;

/// ROCr 6.1.2 with the override, in the lab.
const SAMPLE: &str = include_str!("data/trace-v1.jsonl");

struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        trace::compile("cc -pthread", "subject", folder.path());
        Self(folder)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = kfdprobe(line);
        command.current_dir(&self.0);
        command
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn trace(&self, line: &str) -> (i32, Trace) {
        let (status, _, errors) = run(&mut self.command(&format!("trace --json -o out {line}")));
        assert_eq!(errors, "");
        (status, Trace::parse(&self.read("out")))
    }
}

fn explain(text: &str) -> common::Checked {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    checked(kfdprobe("explain").stdin(file.reopen().unwrap()))
}

#[test]
fn arguments_are_decoded_by_number() {
    let (status, _, text) = run(&mut Bench::new().command("trace -- ./subject decode"));
    let calls = text.lines().filter_map(|line| line.split_once(" = ENOTTY"));
    let calls: Vec<_> = calls
        .map(|(call, _)| call.trim_start().splitn(3, ' ').last().unwrap())
        .collect();
    let expected = [
        "MAP_MEMORY_TO_GPU(handle=0x700000001, device_ids_array_ptr=0x10000000, n_devices=2, n_success=0, device_ids=[7, 9])",
        "MAP_MEMORY_TO_GPU(handle=0x700000001, device_ids_array_ptr=0x8, n_devices=2, n_success=0, device_ids=unreadable)",
        "GET_VERSION(request=0x80084b01, unreadable=0x8)",
        "SVM(start_addr=0x1000, size=0x2000, op=SET_ATTR, nattr=1, attrs=[{type=SET_FLAGS, value=COHERENT | GPU_ALWAYS_MAPPED}])",
        "DBG_TRAP(pid=42, op=SET_WAVE_LAUNCH_MODE, args={launch_mode=HALT})",
        "SET_EVENT(event_id=3, further_bytes=ff000000)",
        "UNKNOWN_0x80(request=0x40044b80, bytes=03000000)",
        "DRM_GET_CAP(request=0x4004640c, bytes=03000000)",
    ];
    assert_eq!((status, calls), (0, expected.to_vec()));
}

#[test]
fn rubbish_in_every_call_is_shown_and_reads_back() {
    let bench = Bench::new();
    let (status, trace) = bench.trace("--timeline timeline ./subject every");
    assert_eq!((status, trace.calls().count()), (0, 48 * 40));
    let timeline: Vec<Value> = serde_json::from_str(&bench.read("timeline")).unwrap();
    assert_eq!(
        timeline.iter().filter(|event| event["ph"] == "X").count(),
        48 * 40
    );
    // The same rubbish, as if the driver had accepted it or had refused it in other ways.
    for errno in [0, -12, -14, -16, -22] {
        let text = bench
            .read("out")
            .replace("\"errno\":-25", &format!("\"errno\":{errno}"));
        assert!(explain(&text).status < 2);
    }
}

#[test]
fn a_descriptor_counts_for_what_it_is_open_on() {
    let (_, trace) = Bench::new().trace("./subject descriptors");
    let devices: Vec<_> = trace.calls().map(|call| &call["device"]).collect();
    assert_eq!(devices, ["kfd", "other", "kfd"]);
    assert!(trace.findings().is_empty());
}

#[test]
fn threads_forks_and_an_exec_are_followed() {
    let (status, trace) = Bench::new().trace("./subject family");
    let with = |id: u32| {
        trace
            .calls()
            .filter(move |call| call["args"]["event_id"] == id)
    };
    assert_eq!(
        (status, [0, 1, 2, 3, 5, 6].map(|id| with(id).count())),
        (7, [100, 100, 100, 100, 1, 1])
    );
    let [thread, child, image] = [0, 5, 6].map(|id| with(id).next().unwrap());
    assert!(thread["pid"] != thread["tid"] && thread["pid"] != child["pid"]);
    assert_eq!([&image["pid"], &image["tid"]], [&thread["pid"]; 2]);
}

#[test]
fn signals_and_job_control_work_as_they_do_untraced() {
    let output = Bench::new()
        .command("trace ./subject signals")
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"caught 2, stopped 1, stayed 1, exited 3\n");
    assert_eq!(output.status.signal(), Some(Signal::SIGPIPE as i32));
}

#[test]
fn the_program_does_not_outlive_the_tracer() {
    let bench = Bench::new();
    for (signal, warnings) in [
        (Signal::SIGTERM, &[][..]),
        (Signal::SIGKILL, &["trace-cut-off"]),
    ] {
        let mut command = bench.command("trace --sync --json -o out ./subject sleep");
        let mut tracer = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(tracer.stdout.take().unwrap());
        said.read_line(&mut String::new()).unwrap();
        kill(Pid::from_raw(tracer.id() as i32), signal).unwrap();
        assert_eq!(tracer.wait().unwrap().signal(), Some(signal as i32));
        // The pipe ends only when the program does.
        assert_eq!(said.read(&mut [0]).unwrap(), 0);
        assert!(
            bench
                .read("out")
                .contains(r#"{"begin":{"name":"SET_EVENT""#)
        );
        assert_eq!(explain(&bench.read("out")).ids("warning"), warnings);
    }
}

#[test]
fn a_program_that_hangs_is_ended() {
    let (status, trace) = Bench::new().trace("--timeout 0.2 ./subject sleep");
    assert_eq!(
        (status, &trace.findings()[0]["id"]),
        (124, &"program-stopped".into())
    );
}

#[test]
fn a_summary_counts_the_calls() {
    let (_, trace) = Bench::new().trace("--summary ./subject ioctls 10");
    let summary = trace.0.iter().find_map(|line| line.get("summary")).unwrap();
    assert_eq!(summary["calls"]["SET_EVENT"]["count"], 5);
    assert_eq!(trace.calls().count(), 0);
}

#[test]
fn a_missing_device_is_a_fault() {
    let bench = Bench::new();
    let (status, trace) = bench.trace("--failed ./subject missing");
    assert_eq!(explain(&bench.read("out")).ids("error"), trace.errors());
    assert_eq!((status, trace.errors().len()), (1, 1));
    assert_eq!(trace.findings()[0]["facts"]["errno"], -2);
}

#[test]
fn what_cannot_be_done_is_said() {
    let this = env!("CARGO_BIN_EXE_kfdprobe");
    for (line, words) in [
        ("trace /nowhere", "cannot run /nowhere: ENOENT"),
        ("trace --sync true", "add -o FILE"),
        ("trace --sim altra true", "neither --sim"),
        (&format!("trace {this} trace true"), "ptrace is not allowed"),
        ("explain Cargo.toml", "it is not a trace"),
        ("explain /nowhere", "cannot explain /nowhere"),
    ] {
        let (status, _, errors) = run(&mut kfdprobe(line));
        assert!(status == 2 && errors.contains(words), "{line}: {errors}");
    }
}

#[test]
fn the_first_version_of_the_format_still_reads() {
    let explained = explain(SAMPLE);
    assert_eq!(
        (explained.status, explained.ids("error")),
        (1, vec!["cwsr-size-mismatch"])
    );
    let finding = explained.finding("cwsr-size-mismatch");
    assert_eq!(finding["facts"]["actual_bytes"], 0xea4000);
    assert_eq!(finding["facts"]["expected_bytes"], 0xaa4000);
    assert!(common::mentions(
        finding,
        "inference",
        "size the area for gfx1100"
    ));
}

#[test]
fn the_override_is_blamed_only_if_it_gives_the_size() {
    let explained = explain(&SAMPLE.replace("11.0.0", "10.3.0"));
    assert!(common::mentions(
        explained.finding("cwsr-size-mismatch"),
        "inference",
        "Neither"
    ));
}

#[test]
fn a_trace_that_is_cut_anywhere_invents_no_fault() {
    let (header, refusal) = (
        SAMPLE.find('\n').unwrap(),
        SAMPLE.find("\"rules\"").unwrap(),
    );
    for end in (header..refusal).step_by(refusal / 20) {
        let explained = explain(&SAMPLE[..end]);
        assert_eq!(
            (explained.status, explained.ids("warning")),
            (0, vec!["trace-cut-off"])
        );
    }
}

#[test]
fn a_refusal_that_is_made_up_for_is_no_fault() {
    let refused = SAMPLE
        .lines()
        .find(|line| line.contains("\"rules\""))
        .unwrap();
    let retried = refused.replace("\"errno\":-22", "\"errno\":0");
    let explained = explain(&SAMPLE.replace(refused, &format!("{refused}\n{retried}")));
    assert_eq!(
        (explained.status, explained.ids("warning")),
        (0, vec!["cwsr-size-mismatch"])
    );
}
