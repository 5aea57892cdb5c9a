//! `kfdprobe trace` and `explain` on this machine, where a plain file stands in for `/dev/kfd`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::*;
use crate::traces::Trace;

/// A folder with the program `subject` in it.
fn bench() -> Folder {
    let folder = Folder::new();
    folder.compile_subject();
    folder
}

/// The exit status, and the trace, which is also left in the file `out`.
fn trace(bench: &Folder, line: &str) -> (i32, Trace) {
    let (status, _, errors) = bench.run(&format!("trace --json -o out {line}"));
    assert_eq!(errors, "");
    (status, Trace::parse(&bench.read("out")))
}

/// A tracer in a process group of its own, whose program has written its first line.
struct Job {
    child: Child,
    tracer: Pid,
    first_line: String,
    stdout: BufReader<ChildStdout>,
}

impl Job {
    /// The timeout ends a test that would otherwise wait for ever.
    fn start(bench: &Folder, line: &str) -> Self {
        let mut command = bench.command(&format!("trace --timeout 60 {line}"));
        command.process_group(0).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut job = Self {
            tracer: Pid::from_raw(child.id() as i32),
            stdout: BufReader::new(child.stdout.take().unwrap()),
            first_line: String::new(),
            child,
        };
        job.first_line = job.next_line();
        job
    }

    fn next_line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().into()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn arguments_are_decoded_by_number() {
    let (status, _, text) = bench().run("trace -- ./subject decode");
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
    let bench = bench();
    let (status, trace) = trace(&bench, "--timeline timeline ./subject every");
    assert_eq!((status, trace.calls().count()), (0, 48 * 40));
    let timeline: Vec<Value> = serde_json::from_str(&bench.read("timeline")).unwrap();
    let slices = timeline.iter().filter(|event| event["ph"] == "X");
    assert_eq!(slices.count(), 48 * 40);
    // The same rubbish, as if the driver had accepted it or had refused it in other ways.
    let saved = bench.read("out");
    for errno in [0, -12, -14, -16, -22] {
        let text = saved.replace("\"errno\":-25", &format!("\"errno\":{errno}"));
        assert!(explain(text).status < 2);
    }
}

#[test]
fn a_descriptor_counts_for_what_it_is_open_on() {
    let (_, trace) = trace(&bench(), "./subject descriptors");
    let devices: Vec<_> = trace.calls().map(|call| &call["device"]).collect();
    assert_eq!(devices, ["kfd", "other", "kfd"]);
    assert!(trace.findings().is_empty());
}

#[test]
fn threads_forks_and_an_exec_are_followed() {
    let (status, trace) = trace(&bench(), "./subject family");
    let with = |id: u32| trace.calls().filter(move |c| c["args"]["event_id"] == id);
    let counts = [0, 1, 2, 3, 5, 6].map(|id| with(id).count());
    assert_eq!((status, counts), (7, [100, 100, 100, 100, 1, 1]));
    let [thread, child, image] = [0, 5, 6].map(|id| with(id).next().unwrap());
    assert!(thread["pid"] != thread["tid"] && thread["pid"] != child["pid"]);
    assert_eq!([&image["pid"], &image["tid"]], [&thread["pid"]; 2]);
}

#[test]
fn signals_and_job_control_work_as_they_do_untraced() {
    let output = bench().command("trace ./subject signals").output().unwrap();
    assert_eq!(output.stdout, b"caught 2, stopped 1, stayed 1, exited 3\n");
    assert_eq!(output.status.signal(), Some(Signal::SIGPIPE as i32));
}

#[test]
fn the_program_does_not_outlive_the_tracer() {
    let bench = bench();
    for (signal, warnings) in [
        (Signal::SIGTERM, &[][..]),
        (Signal::SIGKILL, &["trace-cut-off"]),
    ] {
        let mut job = Job::start(&bench, "--sync --json -o out ./subject sleep");
        kill(job.tracer, signal).unwrap();
        assert_eq!(job.child.wait().unwrap().signal(), Some(signal as i32));
        // The pipe ends only when the program does.
        assert_eq!(job.next_line(), "");
        assert_contains(&bench.read("out"), r#"{"begin":{"name":"SET_EVENT""#);
        assert_eq!(bench.check("explain out").ids("warning"), warnings);
    }
}

#[test]
fn a_program_that_hangs_is_ended() {
    let (status, trace) = trace(&bench(), "--timeout 0.2 ./subject sleep");
    assert_eq!(status, 124);
    assert_eq!(trace.findings()[0]["id"], "program-stopped");
    assert!(trace.0.iter().any(|line| line["end"] == "timed_out"));
}

#[test]
fn a_timeout_counts_though_only_a_descendant_is_left() {
    let bench = bench();
    let mut command = bench.command("trace --timeout 1 -- /bin/sh -c");
    assert_eq!(run(command.arg("./subject sleep &")).0, 124);
}

#[test]
fn a_kernel_that_cannot_show_a_call_gives_no_clean_bill() {
    let bench = bench();
    assert_refused(
        run(&mut bench.shell(r#"./subject old-kernel "$0" trace ./subject ioctls"#)),
        "Linux 5.3",
    );
}

#[test]
fn a_summary_counts_the_calls() {
    let (_, trace) = trace(&bench(), "--summary ./subject ioctls 10");
    let summary = trace.0.iter().find_map(|line| line.get("summary")).unwrap();
    assert_eq!(summary["calls"]["SET_EVENT"]["count"], 5);
    assert_eq!(trace.calls().count(), 0);
}

#[test]
fn a_missing_device_is_a_fault() {
    let bench = bench();
    let (status, trace) = trace(&bench, "--failed ./subject missing");
    assert_eq!(bench.check("explain out").ids("error"), trace.errors());
    assert_eq!((status, trace.errors().len()), (1, 1));
    assert_eq!(trace.findings()[0]["facts"]["errno"], -2);
}

#[test]
fn what_cannot_be_done_is_said() {
    for (line, words) in [
        ("trace /nowhere", "cannot run /nowhere: ENOENT"),
        ("trace --sync true", "add -o FILE"),
        ("trace --sim altra true", "does not take --sim"),
        (
            &format!("trace {KFDPROBE} trace true"),
            "ptrace is not allowed",
        ),
    ] {
        assert_refused(run(&mut kfdprobe(line)), words);
    }
}

/// Long enough for a signal that is passed on to arrive.
const RELAY: Duration = Duration::from_millis(400);

#[test]
fn a_signal_reaches_the_program_once() {
    let bench = bench();
    let mut job = Job::start(&bench, "-o out ./subject count");
    killpg(job.tracer, Signal::SIGUSR1).unwrap();
    assert_eq!(job.next_line(), "SIGUSR1");
    sleep(RELAY);
    // Two at one moment, for the tracer alone.
    kill(job.tracer, Signal::SIGUSR2).unwrap();
    kill(job.tracer, Signal::SIGHUP).unwrap();
    let lines = BTreeSet::from([job.next_line(), job.next_line()]);
    assert_eq!(lines, ["SIGHUP".into(), "SIGUSR2".into()].into());
}

#[test]
fn a_signal_to_the_parent_does_not_come_back() {
    assert_eq!(trace(&bench(), "./subject parent").0, 0);
}

#[test]
fn a_suspended_job_runs_its_handler_first_and_goes_on_afterwards() {
    let bench = bench();
    let mut job = Job::start(&bench, "-o out ./subject count");
    for send in [killpg, kill] {
        send(job.tracer, Signal::SIGTSTP).unwrap();
        let status = waitpid(job.tracer, Some(WaitPidFlag::WUNTRACED)).unwrap();
        assert_eq!(status, WaitStatus::Stopped(job.tracer, Signal::SIGTSTP));
        assert_eq!(job.next_line(), "SIGTSTP");
        send(job.tracer, Signal::SIGCONT).unwrap();
        assert_eq!(job.next_line(), "awake");
    }
}

#[test]
fn an_interrupt_is_shown_at_once_though_the_program_stays() {
    let bench = bench();
    // The snapshot is of a queue or a call, and this open blocks.
    let mut job = Job::start(&bench, "-o out ./subject lease");
    if job.first_line == "no leases" {
        return skip("a call that blocks, since this file system has no leases");
    }
    kill(job.tracer, Signal::SIGINT).unwrap();
    assert_eq!(job.next_line(), "SIGINT");
    let text = bench.read("out");
    assert_contains(&text, "interrupted: Thread");
}

#[test]
fn busy_threads_starve_no_other() {
    let (_, trace) = trace(&bench(), "./subject crowd");
    let elder = trace.calls().filter(|call| call["args"]["event_id"] == 1);
    let (elder, all) = (elder.count(), trace.calls().count());
    assert_eq!(elder, 100);
    // In turns, the crowd makes some 1600 calls meanwhile. It gives up at 20,000.
    assert!(all < 20_000, "{all} calls");
}

#[test]
fn the_programs_pipes_are_its_own() {
    let bench = bench();
    let mut job = Job::start(&bench, "-o out ./subject close");
    assert_eq!(job.next_line(), "");
    assert!(job.child.try_wait().unwrap().is_none());

    let script = format!("trap '' PIPE; exec {KFDPROBE} trace -o /dev/null sh -c 'kill -PIPE $$'");
    assert_eq!(run(Command::new("sh").args(["-c", &script])).0, 0);
}

#[test]
fn a_mistake_costs_no_earlier_trace() {
    let bench = bench();
    trace(&bench, "./subject descriptors");
    let before = bench.read("out");
    for rest in [
        "./nothing",
        "--timeline no/where true",
        "--timeline ./out ./subject ioctls",
    ] {
        let status = bench.run(&format!("trace --json -o out {rest}")).0;
        assert_eq!((status, &bench.read("out")), (2, &before), "{rest}");
    }
    assert_eq!(trace(&bench, "./subject ioctls").1.calls().count(), 0);
}

#[test]
fn what_was_done_before_a_lock_up_is_in_the_files() {
    let bench = bench();
    let job = Job::start(
        &bench,
        "--sync --json -o out --timeline timeline ./subject sleep",
    );
    assert_eq!(Trace::parse(&bench.read("out")).calls().count(), 1);
    assert!(bench.read("timeline").contains("SET_EVENT"));
    drop(job);
}

#[test]
fn a_program_that_aborts_is_not_healthy_and_keeps_its_status() {
    let bench = bench();
    for (script, signal, doubt) in [
        (
            "kill -ABRT $$",
            Some(libc::SIGABRT),
            "was killed by SIGABRT",
        ),
        ("./subject inherited; true", None, "exited with status 7"),
        ("true", None, "did not use a GPU"),
    ] {
        let mut command = bench.command("trace --json -o out -- /bin/sh -c");
        assert_eq!(command.arg(script).status().unwrap().signal(), signal);
        let saved = bench.read("out");
        let last = Trace::parse(&saved).0.pop().unwrap();
        assert!(last["verdict"] == "undecided" && mentions(&last, "doubts", doubt));
        assert_eq!(bench.check("explain out").verdict(), "undecided");
    }
}
