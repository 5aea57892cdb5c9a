//! `kfdprobe trace` on the real driver and AMD's own runtime, in the lab. `cross/test` runs these.

mod common;
#[path = "common/lab.rs"]
mod lab;
#[path = "common/trace.rs"]
mod trace;

use std::collections::BTreeMap;

use common::{OVERRIDE, mentions};
use lab::Lab;
use serde_json::Value;
use trace::Trace;

/// SET_EVENT and WAIT_EVENTS. How often a runtime's threads wake each other depends on timing.
const UNSTEADY: [u64; 2] = [0x4b0a, 0x4b0c];

fn saved(lab: &Lab, name: &str) -> Trace {
    Trace::parse(&lab.read(name))
}

/// How often each request of KFD's or DRM's was made.
fn tally(requests: impl Iterator<Item = u64>) -> BTreeMap<u64, usize> {
    let mut counts = BTreeMap::new();
    for request in requests.filter(|request| b"Kd".contains(&((request >> 8) as u8))) {
        if !UNSTEADY.contains(&(request & 0xffff)) {
            *counts.entry(request).or_default() += 1;
        }
    }
    counts
}

fn amds_runtime_is_traced(suite: &str) {
    let lab = Lab::new();
    let script = r#"for p in rocminfo hsa-test; do
        $p >$p.plain 2>/dev/null; echo $? >>$p.plain
        kfdprobe trace --json -o $p.trace -- $p >$p.traced 2>/dev/null; echo $? >>$p.traced
        strace -f --seccomp-bpf -X raw -e trace=ioctl -o /tmp/$p.strace $p >/dev/null 2>&1
        cp /tmp/$p.strace .
    done"#;
    lab.boot(&format!("--rocm={suite}"), script);
    for program in ["rocminfo", "hsa-test"] {
        let file = |kind| lab.read(&format!("{program}.{kind}"));
        assert_eq!(file("traced"), file("plain"), "{program}");
        let (trace, strace) = (Trace::parse(&file("trace")), file("strace"));
        let theirs = strace.lines().filter_map(|line| {
            let request = line.split_once("ioctl(")?.1.split([',', ' ']).nth(2)?;
            u64::from_str_radix(request.strip_prefix("0x")?, 16).ok()
        });
        let ours = tally(
            trace
                .calls()
                .filter_map(|call| call["raw"]["ioctl"]["request"].as_u64()),
        );
        assert!(ours.len() > 5);
        assert_eq!(ours, tally(theirs), "{program}");

        // A thread that is killed on its way into a call takes its arguments with it.
        for call in trace.calls().filter(|call| !call["errno"].is_null()) {
            let text = call["args"].to_string();
            assert!(
                !call["name"].to_string().contains("UNKNOWN") && !text.contains("unreadable"),
                "{call}"
            );
            assert!(call["device"] != "other", "{call}");
            if call["device"] == "kfd"
                && call["errno"]
                    .as_i64()
                    .is_some_and(|e| (-511..0).contains(&e) && e != -4 && e != -11)
            {
                assert!(
                    call["why"]
                        .as_str()
                        .is_some_and(|why| !why.contains("no known rule")),
                    "{call}"
                );
            }
        }
        let healthy = file("plain").lines().last() == Some("0");
        assert!(healthy || !lab.has_4k_pages());
        let expected = if healthy {
            &[][..]
        } else {
            &["page-size-mismatch"]
        };
        let mut errors = trace.errors();
        errors.dedup();
        assert_eq!(errors, expected, "{program}: {:#?}", trace.findings());
        println!(
            "{suite} {program}: {} calls, errors {errors:?}",
            trace.calls().count()
        );
    }
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn trixies_runtime_is_traced() {
    amds_runtime_is_traced("trixie");
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn sids_runtime_is_traced() {
    amds_runtime_is_traced("sid");
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn the_founding_case_a_denial_and_an_interrupted_hang_are_explained() {
    let lab = Lab::new();
    if !lab.has_4k_pages() {
        return common::skip("the founding case, which has 4K pages");
    }
    // The interrupt must come between the packet and the program's own timeout, whatever the load.
    let script = format!(
        "as() {{ su $1 -c \"$3 /usr/bin/kfdprobe trace --json -o /tmp/$2 -- $(which hsa-test)\"; cp /tmp/$2 .; }}
        switch strict_cwsr 1; as user founding {OVERRIDE}=11.0.0; as nobody denied
        switch dead_doorbell 1
        for pause in 0.2 1 3; do
            : >/tmp/said; kfdprobe trace --json -o hang hsa-test >/tmp/said &
            until grep -q hsa_queue_create /tmp/said || ! kill -0 $!; do sleep 0.1; done
            sleep $pause; kill $!; wait
            grep -q 'stuck at Barrier' hang && ! grep -q program-stopped hang && break
        done"
    );
    lab.boot("--rocm", &script);
    let founding = saved(&lab, "founding");
    assert_eq!(founding.errors(), ["cwsr-size-mismatch"]);
    let finding = &founding.findings()[0];
    assert_eq!(finding["facts"]["actual_bytes"], 0xea4000);
    assert_eq!(finding["facts"]["expected_bytes"], 0xaa4000);
    assert!(mentions(finding, "inference", OVERRIDE));
    assert_eq!(saved(&lab, "denied").errors(), ["kfd-permission"]);
    let hang = saved(&lab, "hang");
    assert_eq!(hang.findings()[0]["id"], "queue-stalled");
    assert!(mentions(
        &hang.findings()[0],
        "evidence",
        "read pointer 0, write pointer 1, stuck at Barrier"
    ));
    let cut_short: Vec<_> = hang
        .calls()
        .filter(|call| call["errno"].is_null())
        .collect();
    assert!(
        cut_short
            .iter()
            .all(|wait| wait["args"]["events"].is_array()),
        "{cut_short:?}"
    );
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn a_fault_is_traced_to_its_buffer_and_a_timeout_to_its_packet() {
    let lab = Lab::new();
    trace::compile("aarch64-linux-gnu-gcc -static", "fault", lab.folder());
    // On a loaded machine, a short timeout can come before the queue does.
    let script = "cp fault /usr/bin
        for m in past freed unmapped; do kfdprobe trace --summary --json -o $m fault $m; done
        switch dead_doorbell 1
        for seconds in 1 4 16 64; do
            kfdprobe trace --json -o hang --timeout $seconds fault past
            grep -q queue-stalled hang && break
        done";
    lab.boot("", script);
    let hang = saved(&lab, "hang");
    assert_eq!(hang.errors(), ["queue-stalled"]);
    assert!(mentions(
        &hang.findings()[0],
        "evidence",
        "write pointer 16, stuck at 00000005 30011000"
    ));
    for (mode, relation, address) in [
        ("past", "past", "0x30011000"),
        ("freed", "freed", "0x30000000"),
        ("unmapped", "inside", "0x30000000"),
    ] {
        let trace = saved(&lab, mode);
        assert_eq!(trace.errors(), ["gpu-page-fault"], "{mode}");
        let facts = &trace.findings()[0]["facts"];
        assert_eq!(
            [&facts["relation"], &facts["address"], &facts["buffer"]],
            [relation, address, "0x30000000"]
        );
        // Two buffers of 64 KiB, and a page.
        let summary = trace.0.iter().find_map(|line| line.get("summary")).unwrap();
        let page = trace.0[0]["page_size"].as_u64().unwrap();
        assert_eq!(summary["peak_bytes"]["GTT"], 0x20000 + page);
    }
}

/// What the driver logs, and the rules that it logs it for. The first that matches counts.
const LOGGED: &[(&str, &str)] = &[
    ("Queue percentage must be", "percentage"),
    ("Queue priority must be", "priority"),
    ("Can't access", "user-address"),
    ("Metadata ring size must be", "metadata-ring-size"),
    ("Ring size must be", "ring-size"),
    ("Could not find gpu id", "gpu-id"),
    ("exceeds maximum id", "sdma-engine"),
    ("queue eop bo size", "eop-size"),
    ("queue ctl stack size", "control-stack-size"),
    ("queue cwsr size", "cwsr-size"),
    ("not registered", "cwsr-mapping"),
    ("Failed to map wptr bo", "write-pointer-memory"),
];

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn each_rule_that_is_named_is_the_one_that_the_driver_logs() {
    let lab = Lab::new();
    lab.bring("KFD_CONFORMANCE_AARCH64", "conformance");
    let script = "cp conformance /usr/bin; KFD_LAB=1 KFD_LAB_CASE=row \
        kfdprobe trace --failed --json -o table conformance the_real_driver >said 2>&1";
    lab.boot("--debug", script);
    assert!(
        lab.read("said").contains("1 passed"),
        "{}",
        lab.read("said")
    );

    let (trace, mut refused, mut logged) = (saved(&lab, "table"), 0, 0);
    for call in trace.calls().filter(|call| call["name"] == "CREATE_QUEUE") {
        let log = call["log"].to_string();
        let rules = call["rules"].as_array().map_or(&[][..], Vec::as_slice);
        let named = |rule: &Value| rule.as_str().unwrap().to_owned();
        let rules = rules.iter().map(named).collect::<Vec<_>>().join(" ");
        refused += 1;
        if let Some((_, rule)) = LOGGED.iter().find(|(words, _)| log.contains(words)) {
            assert_eq!(rules, *rule, "{call}");
        } else if let Some((_, rest)) = log.split_once("not equal to mapping addr ") {
            // The driver names no rule here, but gives the mapping's length, as the tracer does.
            let length = rest.split([' ', '"']).nth(2).unwrap();
            let why = call["why"].as_str().unwrap();
            let agrees =
                why.contains(&format!("mapping is {length},")) || why.contains("first 4 KiB");
            assert!(rules.ends_with("-mapping") && agrees, "{call}");
        } else if log.contains("failed to acquire user queue buffers") {
            assert!(rules.ends_with("-mapping"), "{call}");
        } else {
            let silent = ["", "queue-type", "vm-acquired", "queue-count"];
            assert!(silent.contains(&&*rules) && call["errno"] != -22, "{call}");
            continue;
        }
        logged += 1;
    }
    println!("{refused} refusals, {logged} with a rule in the driver's log");
    assert!(logged >= 40);
}
