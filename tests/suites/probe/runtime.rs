//! The `hsa` and `hip` stages, on Debian's own ROCr and HIP.

use std::fs;

use anyhow::Result;
use harness::{
    Guest, Kernel, Machine, Run, Test, checkout, cmd, fixture, quote, test_folder, work,
};
use serde_json::json;

use super::Pages::{Any, Only4k, Slow4k};
use super::common::OVERRIDE;
use super::{CHECK, Case, Checked, REPORT, assert_same_on_the_host, check, on_host, sabotage};

#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    ("runs::trixie", Only4k, "--hip=trixie", |guest| runs(guest, ["5.7", "6.1", "6.2"])),
    ("runs::sid", Only4k, "--hip=sid", |guest| runs(guest, ["6.4", "6.4"])),
    ("runs::experimental", Slow4k, "--hip=experimental", |guest| runs(guest, ["7.2", "7.0 or later"])),
    ("says_what_was_not_tried", Any, "", without_rocm),
    ("causes::trixie", Slow4k, "--hip=trixie", causes),
    ("causes::sid", Slow4k, "--hip=sid", causes),
    ("causes::experimental", Slow4k, "--hip=experimental", causes),
    ("libraries_that_are_missing_or_mixed", Only4k, "--hip=sid", libraries),
    ("a_runtime_that_crashes", Only4k, "--rocm=sid", crashes),
    ("a_runtime_that_hangs", Only4k, "--rocm=sid", |guest| hangs(guest, "hsa", "AT_HSA_COPY")),
    ("a_hip_that_hangs", Slow4k, "--hip=sid", |guest| hangs(guest, "hip", "AT_HIP_SYNC")),
];

pub(super) fn tests() -> Vec<Test> {
    let large = Machine::new(Kernel::CI[1]);
    let aborts = |suite: &str, call: &'static str| {
        let name = format!("probe::large_pages::{suite}_aborts");
        Test::in_guest(name, large.clone().rocm(suite), move |guest| {
            aborts(guest, call)
        })
    };
    vec![
        Test::new("probe::powered_off_inside_hip", powered_off).slow(),
        aborts("trixie", "hsa_init"),
        aborts("experimental", "hsa_queue_create").slow(),
    ]
}

fn runs<const N: usize>(guest: &mut Guest, releases: [&str; N]) -> Result<()> {
    let checked = check(guest, REPORT)?;
    let skipped = checked.stages("skipped");
    assert!(skipped.iter().all(|&stage| stage == "rocm"));
    checked.assert_healthy(&skipped);
    assert_same_on_the_host(&checked, &checked)?;
    for (run, releases) in checked
        .list("runtimes")
        .iter()
        .zip([&releases[1..], &releases])
    {
        let libraries = run["libraries"].as_array().unwrap();
        assert_eq!(super::common::texts(libraries, "release"), releases);
        let detail = checked.detail(run["stage"].as_str().unwrap());
        assert!((libraries.iter()).all(|it| detail.contains(it["path"].as_str().unwrap())));
        assert_eq!(run["gfx"], "gfx1102");
    }
    assert_eq!(checked.list("runtimes").len(), 2);
    assert_eq!(checked.json["vitals"][0]["link_errors"], json!([]));
    Ok(())
}

fn without_rocm(guest: &mut Guest) -> Result<()> {
    let lines = r"skipped +hsa +no ROCm found\n +skipped +hip +no ROCm found\n(?s:.*)";
    let last = r"^No fault found. The driver works, and ROCm was not tried. .*\n\z";
    guest.run("kfdprobe")?.expect(0, &format!("{lines}{last}"))
}

/// Each is found by the run, and is found again in its bundle.
fn causes(guest: &mut Guest) -> Result<()> {
    let posing = |value| format!("{OVERRIDE}={value}");
    for (setting, stage, id) in [
        ("ulimit -v 3000000;".into(), "hsa", "va-space-too-small"),
        ("ROCR_VISIBLE_DEVICES=7".into(), "hsa", "gpus-masked"),
        (
            "ROCR_VISIBLE_DEVICES=GPU-0123456789abcdef".into(),
            "hsa",
            "gpus-masked",
        ),
        ("HIP_VISIBLE_DEVICES=7".into(), "hip", "gpus-masked"),
        (posing("9.9.9"), "hsa", "gfx-override-mismatch"),
        (posing("gfx1100"), "hsa", "gfx-override-mismatch"),
    ] {
        let checked = check(guest, format!("{setting} {REPORT}"))?;
        checked.assert_fault(stage, &[id]);
        assert_eq!(checked.facts(id)["stage"], stage);
        assert_same_on_the_host(&checked, &checked)?;
    }
    let other_family = check(guest, format!("{} {CHECK}", posing("10.3.0")))?;
    other_family.assert_fault("hsa", &["gfx-override-mismatch"]);
    assert_eq!(other_family.json["runtimes"], json!([]));

    let unsettled = check(guest, format!("HIP_VISIBLE_DEVICES=7 {CHECK} --until hsa"))?;
    unsettled.assert_ids(1, "error", &["gpus-masked"]);
    Ok(())
}

fn libraries(guest: &mut Guest) -> Result<()> {
    let (from, to) = (
        fixture::rocm_root("trixie")?.join(fixture::LIBRARIES),
        test_folder(),
    );
    let copy =
        r#"mkdir -p "$1/old" && cp -P "$0"/libhsa-runtime64.so.1* "$0"/libhsakmt.so.1* "$1/old""#;
    cmd!("sh -c {copy} {from} {to}").succeed()?;
    let line = format!("LD_LIBRARY_PATH=$PWD/old {CHECK}");

    let mixed = check(guest, &line)?;
    mixed.assert_fault("hip", &["library-mismatch"]);
    let rocm = &mixed.json["rocm"];
    assert_eq!(
        [&rocm["runtime"], &rocm["chosen_by"]],
        ["6.1", "library-path"]
    );
    assert_eq!(rocm["others"][0]["release"], "6.4");
    let text = guest.run("LD_LIBRARY_PATH=$PWD/old kfdprobe --until platform")?;
    text.expect(
        0,
        r"it wins over ROCr 6.4 \(/usr/lib/\S+\), since LD_LIBRARY_PATH",
    )?;

    guest.succeed("rm old/libhsakmt*")?;
    let missing = check(guest, &line)?;
    missing.assert_fault("hsa", &["library-missing"]);
    assert_eq!(
        missing.facts("library-missing")["library"],
        "libhsakmt.so.1"
    );

    let hidden = "mkdir -p /tmp/hidden; mv /usr/lib/*/libamd_comgr* /tmp/hidden";
    let restored = format!("mv /tmp/hidden/* /{}", fixture::LIBRARIES);
    let without = check(
        guest,
        format!("{hidden}; {CHECK}; status=$?; {restored}; exit $status"),
    )?;
    without.assert_fault("hip", &["library-missing"]);
    without.assert_says("library-missing", "remedy", "libamd_comgr");
    Ok(())
}

/// The harness kills what a command leaves, so the same command has to look. It does so at once.
fn sabotaged(guest: &mut Guest, place: &str, command: &str) -> Result<Checked> {
    let list = "for exe in /proc/[0-9]*/exe; do [ ! -e $exe ] || echo ${exe%/exe}; done";
    let line = format!(
        "{list} >/tmp/before; {} {REPORT}; status=$?; {list} >/tmp/after; exit $status",
        sabotage(place, command)?
    );
    let checked = check(guest, line)?;
    let left = guest.run("grep -vxFf /tmp/before /tmp/after")?;
    assert_eq!(left.stdout, "", "these processes were left");
    assert_same_on_the_host(&checked, &checked)?;
    Ok(checked)
}

fn crashes(guest: &mut Guest) -> Result<()> {
    let command = r"setsid sleep 900 & printf 'last \033[2Jwords\n' >&2; kill -SEGV $PPID";
    let crashed = sabotaged(guest, "AT_HSA_COPY", command)?;
    crashed.assert_fault("hsa", &["runtime-failed"]);
    let summary = r#"ROCr was killed by SIGSEGV in the step "hsa_memory_copy"."#;
    assert_eq!(crashed.finding("runtime-failed")["summary"], summary);
    crashed.assert_says("runtime-failed", "evidence", "It printed: last  [2Jwords");

    sabotaged(guest, "AT_HSA_COPY", "setsid sleep 900 &")?.assert_healthy(&["hip"]);
    Ok(())
}

fn hangs(guest: &mut Guest, stage: &str, place: &str) -> Result<()> {
    let asleep = sabotaged(guest, place, "setsid sleep 900")?;
    asleep.assert_fault(stage, &["runtime-failed"]);
    assert!(asleep.detail(stage).contains("did not return within 12 s"));

    guest.set("lab_dead_doorbell", 0)?;
    let deafen = "echo 1 >/sys/module/amdgpu/parameters/lab_dead_doorbell";
    let stuck = sabotaged(guest, place, deafen)?;
    stuck.assert_fault(stage, &["queue-stalled"]);
    stuck.assert_says("queue-stalled", "evidence", ", stuck at ");
    Ok(())
}

fn powered_off() -> Result<()> {
    let (machine, kfdprobe) = (Machine::default().hip("trixie"), fixture::kfdprobe()?);
    let (cut, folder) = (
        sabotage("AT_HIP_SYNC", "poweroff -fn")?,
        quote(test_folder()),
    );
    let line = format!(
        "cd {folder} && {cut} {} --journal journal",
        quote(&kfdprobe)
    );
    let mut lab = machine.lab_run();
    lab.args(["--timeout", "900", "--share"]).arg(checkout());
    lab.arg("--share")
        .arg(work())
        .args(["--", "sh", "-c", &line]);
    lab.run()?.expect(125, "stopped without an exit status")?;
    let journal = fs::read_to_string(test_folder().join("journal"))?;
    assert!(
        journal
            .lines()
            .last()
            .unwrap()
            .contains("hipDeviceSynchronize")
    );

    machine.boot(|guest| {
        guest.install(kfdprobe)?;
        let held = check(guest, format!("{REPORT} --journal journal"))?;
        held.assert_ids(1, "error", &["previous-run-died"]);
        let facts = held.facts("previous-run-died");
        assert_eq!(
            [&facts["stage"], &facts["step"]],
            ["hip", "hipDeviceSynchronize"]
        );
        assert_eq!(facts["rebooted"], true);
        assert_eq!(held.stages("not-run"), ["hip"]);
        assert_eq!(on_host("--from bundle")?.stages("not-run"), ["hip"]);
        check(guest, format!("{CHECK} --journal journal --force"))?.assert_healthy(&[]);
        let cleared = check(guest, format!("{CHECK} --journal journal --until open"))?;
        cleared.assert_ids(0, "warning", &[]);
        Ok(())
    })
}

/// The user has not turned SVM off, so kfdprobe must.
fn aborts(guest: &mut Guest, call: &str) -> Result<()> {
    guest.install(fixture::kfdprobe()?)?;
    let checked = check(guest, format!("HSA_USE_SVM=1 {REPORT}"))?;
    checked.assert_fault("hsa", &["page-size-mismatch"]);
    let summary = checked.finding("page-size-mismatch")["summary"].to_string();
    assert!(
        summary.contains(&format!("and aborts in {call}")),
        "{summary}"
    );
    checked.assert_says("page-size-mismatch", "evidence", "Assertion `");
    assert_eq!(checked.json["runtimes"][0]["svm_turned_off"], true);
    assert!(
        checked.json["findings"]
            .to_string()
            .contains("Your programs need the same")
    );
    assert_same_on_the_host(&checked, &checked)
}
