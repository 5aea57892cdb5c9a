//! `kfdprobe trace`, held against strace and the driver's own log.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use harness::{Guest, fixture, quote};
use serde_json::Value;

use super::Pages::{Any, Each, Only4k};
use super::common::{OVERRIDE, mentions};
use super::saved::Trace;
use super::{Case, POSE, read};
use crate::libraries::built_for_the_lab;

/// SET_EVENT and WAIT_EVENTS. How often a runtime's threads wake each other depends on timing.
const UNSTEADY: [u64; 2] = [0x4b0a, 0x4b0c];

#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    ("trace::trixie::rocminfo", Any, "--rocm=trixie", |g| amds_runtime(g, "rocminfo")),
    ("trace::trixie::hsa-test", Each, "--rocm=trixie", |g| amds_runtime(g, "hsa-test")),
    ("trace::sid::rocminfo", Any, "--rocm=sid", |g| amds_runtime(g, "rocminfo")),
    ("trace::sid::hsa-test", Each, "--rocm=sid", |g| amds_runtime(g, "hsa-test")),
    ("trace::the_orion_o6_case_and_a_denial", Only4k, "--rocm=trixie", refusals),
    ("trace::an_interrupted_hang", Only4k, "--rocm=trixie", interrupted_hang),
    ("trace::a_fault_and_its_buffer", Each, "", faults),
    ("trace::a_timeout_and_its_packet", Any, "", timeout),
    ("trace::rules_as_the_driver_logs_them", Any, "--debug", rules),
];

/// Runs `kfdprobe trace` with these arguments, and reads what it saved.
fn traced(guest: &mut Guest, arguments: &str) -> Result<Trace> {
    let line = format!("rm -f trace; kfdprobe trace --json -o trace {arguments}");
    guest.run(line)?;
    Ok(Trace::parse(&read("trace")?))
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

fn amds_runtime(guest: &mut Guest, program: &str) -> Result<()> {
    let plain = guest.run(program)?;
    let watched = guest.run(format!("kfdprobe trace --json -o trace -- {program}"))?;
    assert_eq!(watched.status, plain.status);
    assert_eq!(watched.stdout, plain.stdout);
    let trace = Trace::parse(&read("trace")?);

    let strace = format!("strace -f --seccomp-bpf -X raw -e trace=ioctl -o /tmp/ioctls {program}");
    let strace = guest.succeed(format!("{strace} >/dev/null; cat /tmp/ioctls"))?;
    let theirs = strace.lines().filter_map(|line| {
        let request = line.split_once("ioctl(")?.1.split([',', ' ']).nth(2)?;
        u64::from_str_radix(request.strip_prefix("0x")?, 16).ok()
    });
    let request = |call: &Value| call["raw"]["ioctl"]["request"].as_u64();
    let ours = tally(trace.calls().filter_map(request));
    assert!(ours.len() > 5);
    assert_eq!(ours, tally(theirs));

    // A thread that is killed on its way into a call takes its arguments with it.
    for call in trace.calls().filter(|call| !call["errno"].is_null()) {
        assert!(!call["name"].to_string().contains("UNKNOWN"), "{call}");
        assert!(!call["args"].to_string().contains("unreadable"), "{call}");
        assert!(call["device"] != "other", "{call}");
        let is_refusal = |errno| (-511..0).contains(&errno) && errno != -4 && errno != -11;
        if call["device"] == "kfd" && call["errno"].as_i64().is_some_and(is_refusal) {
            let why = call["why"].as_str().unwrap_or_else(|| panic!("{call}"));
            assert!(!why.contains("no known rule"), "{call}");
        }
    }
    let mut errors = trace.errors();
    errors.dedup();
    if plain.status == 0 {
        assert_eq!(errors, [""; 0]);
    } else {
        assert!(!guest.machine.kernel.has_4k_pages());
        assert_eq!(errors, ["page-size-mismatch"]);
    }
    Ok(())
}

fn refusals(guest: &mut Guest) -> Result<()> {
    guest.set("lab_strict_cwsr", 1)?;
    let mut traced_as = |user, variables| {
        let trace = format!("/usr/local/bin/kfdprobe trace --json -o /tmp/{user}.trace");
        let line = format!("su {user} -c '{variables} {trace} -- /usr/local/bin/hsa-test'");
        guest.run(line)?;
        guest.succeed(format!("cat /tmp/{user}.trace"))
    };
    let refused = Trace::parse(&traced_as("user", POSE)?);
    assert_eq!(refused.errors(), ["cwsr-size-mismatch"]);
    let finding = &refused.findings()[0];
    assert_eq!(finding["facts"]["actual_bytes"], 0xea4000);
    assert_eq!(finding["facts"]["expected_bytes"], 0xaa4000);
    assert!(mentions(finding, "inference", OVERRIDE));
    let denied = Trace::parse(&traced_as("nobody", "")?);
    assert_eq!(denied.errors(), ["kfd-permission"]);
    Ok(())
}

fn interrupted_hang(guest: &mut Guest) -> Result<()> {
    guest.set("lab_dead_doorbell", 1)?;
    // The interrupt must come between the packet and the program's own timeout, whatever the load.
    for pause in ["0.2", "1", "3"] {
        guest.run(format!(
            ": >/tmp/said; kfdprobe trace --json -o hang hsa-test >/tmp/said &
            until grep -q hsa_queue_create /tmp/said || ! kill -0 $!; do sleep 0.1; done
            sleep {pause}; kill $!; wait"
        ))?;
        let saved = read("hang")?;
        if saved.contains("stuck at Barrier") && !saved.contains("program-stopped") {
            break;
        }
    }
    let hang = Trace::parse(&read("hang")?);
    let stuck = "read pointer 0, write pointer 1, stuck at Barrier";
    assert_eq!(hang.findings()[0]["id"], "queue-stalled");
    assert!(mentions(&hang.findings()[0], "evidence", stuck));
    for cut_short in hang.calls().filter(|call| call["errno"].is_null()) {
        assert!(cut_short["args"]["events"].is_array(), "{cut_short}");
    }
    Ok(())
}

fn install_fault(guest: &mut Guest) -> Result<()> {
    let arguments = ["-static", "-O0", "tests/clients/fault.c"];
    guest.install(fixture::c_client("fault", &arguments)?)
}

fn faults(guest: &mut Guest) -> Result<()> {
    install_fault(guest)?;
    for (mode, relation, address) in [
        ("past", "past", "0x30011000"),
        ("freed", "freed", "0x30000000"),
        ("unmapped", "inside", "0x30000000"),
    ] {
        let trace = traced(guest, &format!("--summary fault {mode}"))?;
        assert_eq!(trace.errors(), ["gpu-page-fault"], "{mode}");
        let facts = &trace.findings()[0]["facts"];
        let found = [&facts["relation"], &facts["address"], &facts["buffer"]];
        assert_eq!(found, [relation, address, "0x30000000"]);
        // Two buffers of 64 KiB, and a page.
        let summary = trace.0.iter().find_map(|line| line.get("summary")).unwrap();
        let page = trace.0[0]["page_size"].as_u64().unwrap();
        assert_eq!(summary["peak_bytes"]["GTT"], 0x20000 + page);
    }
    Ok(())
}

fn timeout(guest: &mut Guest) -> Result<()> {
    install_fault(guest)?;
    guest.set("lab_dead_doorbell", 1)?;
    // On a loaded machine, a short timeout can come before the queue does.
    for seconds in [1, 4, 16, 64] {
        let hang = traced(guest, &format!("--timeout {seconds} fault past"))?;
        if hang.errors().contains(&"queue-stalled") {
            let stuck = "write pointer 16, stuck at 00000005 30011000";
            assert_eq!(hang.errors(), ["queue-stalled"]);
            assert!(mentions(&hang.findings()[0], "evidence", stuck));
            return Ok(());
        }
    }
    bail!("no trace found the queue stalled")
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

fn rules(guest: &mut Guest) -> Result<()> {
    let conformance = built_for_the_lab("conformance")?;
    guest.install(&conformance)?;
    let name = quote(conformance.file_name().unwrap_or_default());
    let line = format!("kfdprobe trace --failed --json -o table {name} --ignored");
    let table = guest.run(format!("KFD_LAB=1 KFD_LAB_CASE=row {line}"))?;
    assert!(table.stdout.contains("1 passed"));

    let (trace, mut logged) = (Trace::parse(&read("table")?), 0);
    for call in trace.calls().filter(|call| call["name"] == "CREATE_QUEUE") {
        let log = call["log"].to_string();
        let rules = call["rules"].as_array().map_or(&[][..], Vec::as_slice);
        let named = |rule: &Value| rule.as_str().unwrap().to_owned();
        let rules = rules.iter().map(named).collect::<Vec<_>>().join(" ");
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
    assert!(logged >= 40, "the log has only {logged} rules");
    Ok(())
}
