//! `kfdprobe explain` on a trace from the lab, on damaged copies of it, and on made-up calls.

use kfd_thunk::sys::Plain;
use kfd_thunk::sys::kfd::*;
use libc::{EBUSY, EINVAL, ENOMEM, ENOSPC, ETIMEDOUT};
use serde_json::{Map, Value, json};

use crate::support::calls::{SAMPLE, call, header, ioctl, lines};
use crate::support::*;

const GPU: u32 = 33117;
const FAILED: &str = r#"{"exited":1}"#;

fn refusal() -> &'static str {
    let has_rules = |line: &&str| line.contains("\"rules\"");
    SAMPLE.lines().find(has_rules).unwrap()
}

/// The same call, accepted.
fn acceptance() -> String {
    refusal().replace("\"errno\":-22", "\"errno\":0")
}

/// The sample's machine, with these calls and this end.
fn story(calls: &[Value], end: &str) -> Checked {
    explain(format!("{}\n{}{{\"end\":{end}}}\n", header(), lines(calls)))
}

fn allocate(errno: i32, handle: u64, address: u64, size: u64) -> Value {
    ioctl(errno, |args: &mut AllocMemoryOfGpu| {
        (args.handle, args.va_addr, args.size) = (handle, address, size);
        (args.gpu_id, args.flags) = (GPU, AllocFlags::VRAM);
    })
}

fn free(errno: i32, handle: u64) -> Value {
    ioctl(errno, |args: &mut FreeMemoryOfGpu| args.handle = handle)
}

fn map(errno: i32, offset: u64) -> Value {
    let raw = json!({"address": 0, "length": 4096, "protection": 3, "flags": 1, "offset": offset});
    call(errno, json!({"mmap": raw}))
}

/// The calls, and then a wait whose memory event has this in it.
fn wait_after(calls: &[Value], result: WaitResult, gpu_id: u32, va: u64) -> Checked {
    let event = ioctl(0, |args: &mut CreateEvent| {
        args.event_type = EventType::MEMORY
    });
    let mut wait = ioctl(0, |args: &mut WaitEvents| args.wait_result = result);
    let mut fault = MemoryExceptionData::default();
    (fault.gpu_id, fault.va) = (gpu_id, va);
    wait["raw"]["ioctl"]["pointed"] =
        json!({"events": hex::encode(EventData::from_bytes(fault.as_bytes()).as_bytes())});
    story(&[calls, &[event, wait]].concat(), FAILED)
}

fn fault_after(calls: &[Value], va: u64) -> Value {
    let explained = wait_after(calls, WaitResult::COMPLETE, GPU, va);
    explained.finding("gpu-page-fault").clone()
}

#[test]
fn the_first_version_of_the_format_still_reads() {
    let explained = explain(SAMPLE);
    explained.assert_ids(1, "error", &["cwsr-size-mismatch"]);
    let finding = explained.finding("cwsr-size-mismatch");
    assert_eq!(finding["facts"]["actual_bytes"], 0xea4000);
    assert_eq!(finding["facts"]["expected_bytes"], 0xaa4000);
    assert_mentions(finding, "inference", "size the area for gfx1100");
}

#[test]
fn the_override_is_blamed_only_if_it_gives_the_size() {
    let explained = explain(SAMPLE.replace("11.0.0", "10.3.0"));
    explained.assert_says("cwsr-size-mismatch", "inference", "Neither");
}

#[test]
fn a_refusal_quotes_the_drivers_line_and_no_chatter() {
    let drivers = "[    5.1] amdgpu: queue cwsr size 0xea4000 not equal to node cwsr size 0xaa4000";
    let chatter = ["[    5.2] hrtimer: interrupt took 12513264 ns"; 20];
    let mut call: Value = serde_json::from_str(refusal()).unwrap();
    call["log"] = json!([&[drivers][..], &chatter].concat());
    let explained = explain(SAMPLE.replace(refusal(), &call.to_string()));
    let finding = explained.finding("cwsr-size-mismatch");
    assert_mentions(finding, "evidence", drivers);
    assert!(!mentions(finding, "evidence", "hrtimer"), "{finding:#}");
}

#[test]
fn a_trace_that_is_cut_anywhere_invents_no_fault() {
    let refusal = SAMPLE.find("\"rules\"").unwrap();
    for end in (header().len()..refusal).step_by(refusal / 20) {
        let explained = explain(&SAMPLE[..end]);
        explained.assert_ids(3, "warning", &["trace-cut-off"]);
    }
}

#[test]
fn a_refusal_that_is_made_up_for_is_no_fault() {
    let (refused, retried) = (refusal(), acceptance());
    let explained = explain(SAMPLE.replace(refused, &format!("{refused}\n{retried}")));
    explained.assert_ids(3, "warning", &["cwsr-size-mismatch"]);
}

#[test]
fn a_torn_last_line_hides_no_earlier_fault() {
    let after = SAMPLE.find(refusal()).unwrap() + refusal().len();
    let torn = after + SAMPLE[after..].find("\"errno\"").unwrap();
    for end in [after, torn] {
        assert_eq!(explain(&SAMPLE[..end]).ids("error"), ["cwsr-size-mismatch"]);
    }
}

#[test]
fn the_programs_own_words_hide_no_call() {
    let (header, rest) = SAMPLE.split_once('\n').unwrap();
    let rest = &rest[..rest.find("{\"findings\"").unwrap()];
    let mixed = format!("{header}\n{}", rest.replace('\n', "\nworking... "));
    assert_eq!(explain(&mixed).ids("error"), ["cwsr-size-mismatch"]);
}

#[test]
fn a_trace_of_refusals_alone_keeps_its_reasons_when_cut_off() {
    let header = header();
    let explained = explain(format!("{header}\n{{\"abridged\":true}}\n{}\n", refusal()));
    let finding = explained.finding("queue-create-failed");
    assert_mentions(finding, "inference", "rule cwsr-size");
    assert!(!mentions(finding, "inference", "no known rule"));
}

#[test]
fn traces_that_are_joined_are_judged_apart() {
    let joined = SAMPLE.to_owned() + &SAMPLE.replace(refusal(), &acceptance());
    assert_eq!(explain(joined).ids("error"), ["cwsr-size-mismatch"]);
}

/// In each of many copies of the sample, a few numbers and arguments are made absurd.
#[test]
fn no_damage_causes_a_panic() {
    let kinds = r#""process" ACQUIRE ALLOC "MAP "SVM "rules""#;
    let is_kept = |line: &&str| kinds.split(' ').any(|kind| line.contains(kind));
    let mut whole = format!("{}\n", header());
    for line in SAMPLE.lines().filter(is_kept) {
        let mut line: Map<String, Value> = serde_json::from_str(line).unwrap();
        line.retain(|key, _| key != "args" && key != "log");
        whole += &format!("{}\n", json!(line));
    }
    let digit = |at: usize| whole.as_bytes()[at].is_ascii_digit();
    let mut text = whole.clone();
    let mut random = 1u64;
    for _ in 0..400 {
        let mut copy = whole.clone();
        let mut places: Vec<_> = (0..8)
            .map(|_| {
                random = random.wrapping_mul(6364136223846793005).wrapping_add(1);
                let at = 20 + (random >> 33) as usize % (whole.len() - 20);
                ((at..whole.len()).find(|&at| digit(at)), random >> 20)
            })
            .collect();
        places.sort_by(|a, b| b.cmp(a));
        places.dedup_by_key(|place| place.0);
        for (at, choice) in places {
            let Some(at) = at else { continue };
            let end = at + copy[at..].find(|c: char| !c.is_ascii_digit()).unwrap();
            if copy[..at].ends_with(':') {
                let absurd = [0, 1, u32::MAX.into(), 1 << 63, u64::MAX];
                copy.replace_range(at..end, &absurd[choice as usize % 5].to_string());
            } else {
                let end = end.min(at + 16);
                copy.replace_range(at..end, &"f".repeat(end - at));
            }
        }
        text += &copy;
    }
    assert_eq!(explain(&text).status, 1);
}

#[test]
fn only_the_same_request_makes_up_for_a_refusal() {
    let doorbells = 3 << 62;
    let errors = |calls: &[Value]| story(calls, FAILED).ids("error").join(" ");
    assert_eq!(errors(&[map(EINVAL, doorbells), map(0, 0)]), "call-refused");
    assert_eq!(errors(&[map(EINVAL, doorbells), map(0, doorbells)]), "");
    let [large, small] = [1 << 40, 4096].map(|size| allocate(ENOMEM, 0, 0, size));
    assert_eq!(
        errors(&[large, small, allocate(0, 1, 0, 4096)]),
        "out-of-memory"
    );
}

#[test]
fn a_refusal_is_not_blamed_for_an_end_that_has_another_cause() {
    let refused = [allocate(ENOMEM, 0, 0, 1 << 40)];
    for end in [r#"{"killed":2}"#, r#"{"killed":13}"#, r#"{"exited":143}"#] {
        assert_eq!(story(&refused, end).ids("warning"), ["out-of-memory"]);
    }
    let explained = wait_after(&refused, WaitResult::COMPLETE, GPU, 0);
    assert_eq!(explained.ids("error"), ["gpu-page-fault"]);
}

#[test]
fn what_a_runtime_does_without_is_no_fault() {
    let calls = [
        ioctl(0, |args: &mut GetVersion| args.minor_version = 11),
        ioctl(EINVAL, |_: &mut RuntimeEnable| ()),
        ioctl(ENOSPC, |_: &mut CreateEvent| ()),
    ];
    assert_eq!(story(&calls, FAILED).ids("error"), [""; 0]);
    for (kind, status) in [(QueueType::SDMA, 3), (QueueType::COMPUTE_AQL, 1)] {
        let queue = ioctl(ENOMEM, |args: &mut CreateQueue| args.queue_type = kind);
        assert_eq!(story(&[queue], r#"{"exited":0}"#).status, status);
    }
}

#[test]
fn a_handle_can_be_given_out_again_before_its_free_is_seen_to_return() {
    let mut late = free(0, 1);
    late["time_ns"] = 500.into();
    let calls = [
        allocate(0, 1, 1 << 30, 4096),
        allocate(0, 1, 2 << 30, 4096),
        late,
    ];
    assert_eq!(fault_after(&calls, 1 << 30)["facts"]["relation"], "freed");
    assert_eq!(fault_after(&calls, 2 << 30)["facts"]["relation"], "inside");
}

#[test]
fn a_queues_id_can_be_too() {
    let queue = ioctl(0, |args: &mut CreateQueue| args.ring_base_address = 1 << 30);
    let mut late = ioctl(0, |_: &mut DestroyQueue| ());
    late["time_ns"] = 1500.into();
    let unmap = ioctl(EBUSY, |args: &mut UnmapMemoryFromGpu| args.handle = 1);
    let calls = [
        allocate(0, 1, 1 << 30, 4096),
        queue.clone(),
        queue,
        late,
        unmap,
    ];
    let explained = story(&calls, FAILED);
    explained.assert_says("memory-in-use", "inference", "queue 0 still");
}

#[test]
fn a_fault_is_put_down_to_no_more_than_is_known() {
    for va in [0, 8192] {
        let fault = fault_after(&[allocate(0, 1, 0, 4096)], va);
        assert_eq!(fault["facts"]["relation"], "none");
    }
    let next = (1 << 30) + 4096;
    let calls = [
        allocate(0, 1, 1 << 30, 4096),
        allocate(0, 2, next, 4096),
        free(0, 2),
    ];
    assert_mentions(&fault_after(&calls, next), "inference", "may be an overrun");
    // What the program left in the array is no fault.
    for (result, gpu) in [
        (WaitResult::TIMEOUT, GPU),
        (WaitResult::COMPLETE, 0xdead_beef),
    ] {
        assert_eq!(wait_after(&[], result, gpu, 0).json["findings"], json!([]));
    }
}

#[test]
fn a_trace_is_healthy_only_if_the_program_used_the_gpu_and_ended_well() {
    let used = [allocate(0, 1, 1 << 30, 4096)];
    assert_eq!(story(&used, r#"{"exited":0}"#).verdict(), "healthy");
    let child = r#"{"failed":{"pid":2,"outcome":{"killed":11}}"#;
    let then_child = format!("{{\"exited\":0}}}}\n{child}");
    for (calls, end, doubt) in [
        (&[][..], r#"{"exited":0}"#, "did not use a GPU"),
        (&used, FAILED, "exited with status 1"),
        (&used, r#"{"killed":6}"#, "killed by SIGABRT"),
        (&used, r#"{"killed":2}"#, "stopped before"),
        (&used, r#""timed_out""#, "ran out of time"),
        (&used, &then_child, "Process 2 was killed"),
    ] {
        let explained = story(calls, end);
        assert_eq!(explained.verdict(), "undecided");
        assert!(mentions(&explained.json, "doubts", doubt), "{end}");
    }
}

#[test]
fn a_queue_call_that_times_out_is_put_down_to_the_scheduler() {
    let mut timed_out: Value = serde_json::from_str(refusal()).unwrap();
    (timed_out["errno"], timed_out["log"]) = (json!(-ETIMEDOUT), json!([]));
    let before = &SAMPLE[..SAMPLE.find(refusal()).unwrap()];
    let explained = explain(format!("{before}{timed_out}\n{{\"end\":{FAILED}}}\n"));
    assert_eq!(explained.ids("error"), ["mes-timeout"]);

    let queue = ioctl(0, |args: &mut CreateQueue| args.gpu_id = GPU);
    for call in [
        ioctl(ETIMEDOUT, |_: &mut UpdateQueue| ()),
        ioctl(ETIMEDOUT, |_: &mut DestroyQueue| ()),
    ] {
        let explained = story(&[queue.clone(), call], FAILED);
        assert_eq!(explained.ids("error"), ["mes-timeout"]);
    }
}
