//! What the other commands say of our libraries, and when they offer `run`.

use super::*;

#[test]
fn our_library_is_recognised_installed_or_preloaded() {
    let machine = Machine::new();
    let rocm = |variables: &str| {
        let checked = checked(&mut machine.command(&format!("{variables} --until platform")));
        pick(&checked.json["rocm"], "runtime thunk kfd_hsakmt")
    };
    assert_eq!(rocm(""), json!(["6.1", "6.1", null]));
    let ours = json!(["6.1", null, "9.8.7"]);
    let preload = machine.path("ours/libhsakmt.so.1");
    assert_eq!(rocm(&format!("LD_PRELOAD={}", preload.display())), ours);
    machine.copy_ours("rocm/lib/libhsakmt.so.1");
    assert_eq!(rocm(""), ours);
    let text = run(&mut machine.command("--until platform")).1;
    assert_contains(&text, "6.1 with thunk kfd-hsakmt 9.8.7");
}

#[test]
fn our_runtime_is_recognised_installed_or_preloaded() {
    let machine = Machine::with_rocr("1.18.70200", ROCR_WITH_THUNK);
    let rocm = |variables: &str| {
        let checked = checked(&mut machine.command(&format!("{variables} --until platform")));
        pick(&checked.json["rocm"], "runtime thunk kfd_hsakmt kfd_hsa")
    };
    assert_eq!(rocm(""), json!(["7.2.0", "7.2.0", null, null]));
    let ours = json!([null, null, null, "9.8.7"]);
    let file = machine.path("ours/hsa/libhsa-runtime64.so.1");
    let preload = format!("LD_PRELOAD={}", file.display());
    assert_eq!(rocm(&preload), ours);
    fs::remove_file(machine.path("rocm/lib/libamdhip64.so.6")).unwrap();
    assert_eq!(rocm(&preload), ours);
    fs::copy(file, machine.path("rocm/lib/libhsa-runtime64.so.1")).unwrap();
    assert_eq!(rocm(""), ours);
    let text = run(&mut machine.command("--until platform")).1;
    assert_contains(&text, "kfdprobe's own runtime, kfd-hsa 9.8.7");
}

#[test]
fn our_runtime_is_offered_for_a_log_or_a_trace_where_our_thunk_may_not_fit() {
    let offers = |text: &str| {
        mentions(
            explain(text).finding("cwsr-size-mismatch"),
            "remedy",
            "--runtime kfd",
        )
    };
    let log = "amdgpu: queue cwsr size 0xea4000 not equal to node cwsr size 0xaa4000\n";
    assert!(offers(log) && offers(&format!("ROCm 6.4.1\n{log}")));
    let trace = include_str!("../../data/trace-v1.jsonl");
    assert!(!offers(trace));
    assert!(offers(
        &trace.replace("libhsakmt.so.1.0.6", "libhsa-runtime64.so.1.14.0")
    ));
    // A check offers only what it has seen pass.
    let predicted = check("--sim rpi5 --rocm 7.2.4 --until rocm");
    assert!(!mentions(
        predicted.finding("page-size-mismatch"),
        "remedy",
        "--runtime kfd"
    ));
}

/// Whether the finding offers our thunk, and if so, whether on a condition.
fn offer(checked: Checked, id: &str) -> Option<bool> {
    let said = |text| mentions(checked.finding(id), "remedy", text);
    said("kfdprobe run -- PROGRAM").then(|| said("It needs a ROCr 6.1 or 6.2"))
}

#[test]
fn the_remedies_offer_it_only_where_it_can_help() {
    let [area, pages] = ["cwsr-size-mismatch", "page-size-mismatch"];
    // The simulated boards have AMD's own packages.
    for (line, id, expected) in [
        ("--sim orion-o6", area, None),
        ("--sim orion-o6 --rocm 6.2.4", area, Some(true)),
        ("--sim rpi5 --rocm 6.1.2", pages, Some(true)),
        ("--sim rpi5 --rocm 6.4.3", pages, None),
    ] {
        let line = format!("{OVERRIDE}=11.0.0 {line} --until rocm");
        assert_eq!(offer(check(&line), id), expected, "{line}");
    }

    let explained = |text: &str, id| offer(explain(text), id);
    let save_area = "queue cwsr size 0xea4000 not equal to node cwsr size 0xaa4000";
    let stack = "queue ctl stack size 0xc000 not equal to node ctl stack size 0xa000";
    let ring = "expected size 0x1000 not equal to mapping addr 0x7f0000 size 0x4000";
    for (line, id) in [(save_area, area), (stack, pages), (ring, pages)] {
        for (rocm, expected) in [
            ("", Some(true)),
            ("ROCm 6.2.4", Some(true)),
            ("ROCm 6.4.1", None),
        ] {
            let log = format!("{rocm}\namdgpu: {line}\n");
            assert_eq!(explained(&log, id), expected, "{log}");
        }
    }
    let trace = include_str!("../../data/trace-v1.jsonl");
    assert_eq!(explained(trace, area), Some(false));
    let linked_in = trace.replace("libhsakmt.so.1.0.6", "libhsa-runtime64.so.1.14.0");
    assert_eq!(explained(&linked_in, area), None);
}
