//! The aarch64 build of `kfdprobe` on the real driver, in the lab. `cross/test` runs these.

mod common;

use std::env;
use std::process::Command;

use common::{Checked, OVERRIDE, mentions};

/// In a script, `check OPTIONS` prints a run's JSON and then its exit status. The lab's GPU
/// runs no shader.
const PRELUDE: &str = r#"cp "$PROBE" /usr/bin/kfdprobe
check() { kfdprobe --json --skip shader "$@"; echo $?; }
as() { su "$1" -c '/usr/bin/kfdprobe --json --skip shader'; echo $?; }
switch() { echo "$2" >"/sys/module/amdgpu/parameters/lab_$1"; }
"#;

struct Lab {
    command: String,
    kernel: String,
    probe: String,
}

impl Lab {
    fn find() -> Self {
        let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cross/test sets {name}"));
        Self {
            command: variable("KFD_LAB_RUN"),
            kernel: variable("KFD_LAB_KERNEL"),
            probe: variable("KFDPROBE_AARCH64"),
        }
    }

    fn has_4k_pages(&self) -> bool {
        !self.kernel.contains("16k") && !self.kernel.contains("64k")
    }

    /// Boots once, and returns each check that the script made.
    fn boot<const N: usize>(&self, options: &str, script: &str) -> [Checked; N] {
        let output = Command::new(&self.command)
            .arg("run")
            .args(
                self.kernel
                    .split_whitespace()
                    .chain(options.split_whitespace()),
            )
            .args([
                "--share",
                self.probe.rsplit_once('/').unwrap().0,
                "--timeout",
                "300",
            ])
            .args(["--env", &format!("PROBE={}", self.probe)])
            .args(["--", "sh", "-c", &format!("{PRELUDE}{script}")])
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && !errors.contains("lab: kernel:"),
            "{options}: {errors}"
        );
        let values = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        let values: Vec<serde_json::Value> = values.map(Result::unwrap).collect();
        let runs = values.chunks(2).map(|pair| Checked {
            status: pair[1].as_i64().unwrap() as i32,
            json: pair[0].clone(),
        });
        runs.collect::<Vec<_>>()
            .try_into()
            .unwrap_or_else(|runs| panic!("{runs:?}\n{errors}"))
    }

    /// With 4K pages AMD's runtime works, so it is installed and its stage must pass too.
    fn assert_healthy(&self, options: &str, gfx: &str, domain: &str) {
        let (rocm, skipped) = match self.has_4k_pages() {
            true => ("--rocm=sid", &["shader"][..]),
            false => ("", &["rocm", "shader"][..]),
        };
        let script = "check; as user; switch hide_cwsr_size 1; switch strict_cwsr 1; check";
        for checked in self.boot::<3>(&format!("{options} {rocm}"), script) {
            checked.assert_healthy(skipped);
            let gpu = &checked.json["gpus"][0];
            assert_eq!(
                (&gpu["gfx"], &gpu["iommu_domain"]),
                (&gfx.into(), &domain.into())
            );
            assert_eq!(checked.json["simulated"], false);
            assert_eq!(checked.ids("warning"), ["journal-volatile"]);
            assert_eq!(
                checked.ids("note") == ["small-bar"],
                options.contains("lab_bar_mib")
            );
        }
    }
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn every_chip_passes() {
    let lab = Lab::find();
    for gfx in ["gfx1102", "gfx1100", "gfx1201"] {
        lab.assert_healthy(&format!("--param lab_gpu={gfx}"), gfx, "none");
    }
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn every_kind_of_board_passes() {
    let lab = Lab::find();
    lab.assert_healthy("--iommu", "gfx1102", "DMA");
    lab.assert_healthy(
        "--iommu --append iommu.passthrough=1",
        "gfx1102",
        "identity",
    );
    lab.assert_healthy("--param lab_bar_mib=256", "gfx1102", "none");
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn the_founding_case_needs_both_the_override_and_the_strict_rule() {
    let lab = Lab::find();
    if !lab.has_4k_pages() {
        return common::skip("the founding case, which has 4K pages");
    }
    let posing = format!("(export {OVERRIDE}=11.0.0; check)");
    let script = format!("{posing}; check; switch strict_cwsr 0; {posing}");
    let [both, no_override, lenient] = lab.boot("--rocm --param lab_strict_cwsr=1", &script);
    both.assert_founding_case();
    assert!(mentions(
        both.finding("cwsr-size-mismatch"),
        "evidence",
        "thunk 6.2 (/usr/lib/aarch64-linux-gnu/libhsakmt.so"
    ));
    no_override.assert_healthy(&["shader"]);
    lenient.assert_healthy(&["shader"]);
}

/// AMD's runtime is the judge of what the `rocm` stage says that it would do.
#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn the_rocm_stage_foretells_what_amds_runtime_does() {
    let lab = Lab::find();
    // In place of the probe's exit status, each run has 0 for success, 1 for a refused queue, or 2.
    let script = format!(
        r#"for strict in 0 1; do for version in 11.0.0 11.0.2; do
            switch strict_cwsr $strict; export {OVERRIDE}=$version
            kfdprobe --json --until rocm
            if hsa-test >/tmp/said 2>&1; then echo 0
            elif grep -q 'Queue create failed' /tmp/said; then echo 1; else echo 2; fi
        done; done"#
    );
    for suite in ["trixie", "sid"] {
        for gfx in ["gfx1102", "gfx1100"] {
            for run in lab.boot::<4>(&format!("--rocm={suite} --param lab_gpu={gfx}"), &script) {
                let foretold = match run.ids("warning").contains(&"page-size-mismatch") {
                    true => 2,
                    false => run.stages("fail").len() as i32,
                };
                assert_eq!(foretold, run.status, "{suite}, {gfx}: {:#}", run.json);
                assert!(!run.stages("skipped").contains(&"rocm"));
            }
        }
    }
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn no_shader_runs_and_neither_command_says_that_one_did() {
    let script = "kfdprobe --json; echo $?; kfdprobe bench --json; echo $?";
    let [check, bench] = Lab::find().boot("", script);
    check.assert_fault("shader", &["shader-wrong-result"]);
    assert_eq!(
        check.detail("shader"),
        "the packet completed and nothing was written"
    );
    bench.assert_healthy(&[]);
    assert_eq!(
        bench.measured(),
        ["barrier", "barriers", "to VRAM", "from VRAM", "within VRAM"]
    );
}

fn each_fault_stops_at_its_stage(lab: &Lab, options: &str) {
    let script = "for fault in mes_timeout dead_doorbell lost_writes dead_interrupt; do
        switch $fault 1; check; switch $fault 0
    done; check";
    let [mes, doorbell, writes, interrupt, healed] = lab.boot(options, script);
    mes.assert_fault("queue", &["mes-timeout"]);
    assert!(mentions(
        mes.finding("mes-timeout"),
        "evidence",
        "MES failed to respond"
    ));
    doorbell.assert_fault("doorbell", &["doorbell-lost"]);
    writes.assert_fault("signal", &["dma-writes-lost"]);
    interrupt.assert_fault("interrupt", &["interrupt-lost"]);
    healed.assert_healthy(&["rocm", "shader"]);
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn each_fault_is_found() {
    each_fault_stops_at_its_stage(&Lab::find(), "");
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn each_fault_is_found_through_a_small_bar() {
    each_fault_stops_at_its_stage(&Lab::find(), "--iommu --param lab_bar_mib=256");
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn a_missing_gpu_is_explained() {
    let lab = Lab::find();
    let [none] = lab.boot("--param lab_gpu=none", "check");
    none.assert_fault("topology", &["kfd-no-gpu"]);
    let [skipped] = lab.boot("--param lab_mec_version=500", "check");
    skipped.assert_fault("topology", &["pcie-atomics-missing"]);
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn a_denied_gpu_is_explained() {
    let script = "as nobody; chmod 666 /dev/kfd; as nobody; rm /dev/kfd; check";
    let [kfd, render, missing] = Lab::find().boot("", script);
    for (checked, path) in [(kfd, "/dev/kfd"), (render, "/dev/dri/renderD128")] {
        checked.assert_fault("open", &["kfd-permission"]);
        let finding = checked.finding("kfd-permission");
        assert_eq!(
            (&finding["facts"]["path"], &finding["facts"]["errno"]),
            (&path.into(), &(-13).into())
        );
        assert!(mentions(finding, "remedy", "usermod -aG render"));
    }
    missing.assert_fault("driver", &["kfd-device-missing"]);
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn an_unreadable_log_is_unknown() {
    let script = "echo 1 >/proc/sys/kernel/dmesg_restrict; as user; switch mes_timeout 1; as user";
    let [healthy, faulty] = Lab::find().boot("", script);
    healthy.assert_healthy(&["rocm", "shader"]);
    assert_eq!(healthy.json["kernel_log"], "unknown");
    faulty.assert_fault("queue", &["mes-timeout"]);
    assert!(mentions(
        faulty.finding("mes-timeout"),
        "evidence",
        "unknown (needs root)"
    ));
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn another_devices_smmu_storm_is_not_the_gpus() {
    // The driver logs ten events in five seconds at most, so the runs must be long enough.
    let script = "edu-fault --storm >/dev/null & switch dead_doorbell 1; check; check";
    let runs = Lab::find().boot::<2>("--iommu --device edu", script);
    runs.iter()
        .for_each(|run| run.assert_fault("doorbell", &["doorbell-lost"]));
    assert_eq!(runs[0].json["gpus"][0]["stream_id"], "0x100");
    let noted = runs
        .iter()
        .find(|run| run.ids("note") == ["smmu-fault"])
        .unwrap();
    let facts = &noted.finding("smmu-fault")["facts"];
    assert_eq!(
        (&facts["stream_id"], &facts["is_gpu"]),
        (&"0x10".into(), &false.into())
    );
    assert_eq!(facts["event_name"], "F_TRANSLATION");
    assert!(runs.iter().any(|run| mentions(
        run.finding("doorbell-lost"),
        "inference",
        "is unknown"
    )));
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn a_kill_is_told_from_a_reboot() {
    let lab = Lab::find();
    let disk = tempfile::tempdir().unwrap();
    let disk = disk.path().canonicalize().unwrap();
    let options = format!("--share {0} --env JOURNAL={0}/journal", disk.display());
    let die = r#"switch dead_doorbell 1; kfdprobe --journal $JOURNAL >/dev/null &
        until tail -n 1 $JOURNAL 2>/dev/null | grep -q 'ring the doorbell'; do sleep 0.1; done
        kill -9 $!; wait; switch dead_doorbell 0"#;

    let [killed] = lab.boot(&options, &format!("{die}; check --journal $JOURNAL; {die}"));
    killed.assert_healthy(&["rocm", "shader"]);
    let facts = &killed.finding("previous-run-died")["facts"];
    assert_eq!(
        (&facts["stage"], &facts["rebooted"]),
        (&"doorbell".into(), &false.into())
    );

    let script = "for force in '' --force ''; do check --journal $JOURNAL $force; done";
    let [held, forced, cleared] = lab.boot(&options, script);
    assert_eq!(
        (held.status, held.ids("error")),
        (1, vec!["previous-run-died"])
    );
    assert_eq!(held.stages("not-run")[0], "doorbell");
    forced.assert_healthy(&["rocm", "shader"]);
    cleared.assert_healthy(&["rocm", "shader"]);
    assert_eq!(cleared.ids("warning"), [""; 0]);
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn root_and_user_share_a_journal_in_the_users_home() {
    // As `sudo -E` has it. Then the journal is made root's, with a death before a reboot in it.
    let script = r#"mkdir /tmp/state; chown user /tmp/state; export XDG_STATE_HOME=/tmp/state
        check; as user; cd /tmp/state/kfdprobe
        sed -e 's/"boot_id":"/&earlier/' -e '/ACQUIRE_VM/q' journal.jsonl >cut; mv cut journal.jsonl
        as user"#;
    let [root, user, read_only] = Lab::find().boot("", script);
    assert_eq!(root.json["journal"], "/tmp/state/kfdprobe/journal.jsonl");
    assert_eq!(user.json["journal"], root.json["journal"]);
    assert_eq!(read_only.ids("warning"), ["journal-unavailable"]);
    assert_eq!(
        (read_only.ids("error"), read_only.stages("not-run")[0]),
        (vec!["previous-run-died"], "vm")
    );
}

#[test]
#[ignore = "needs the lab: cross/test runs it"]
fn a_runtime_older_than_the_chip_is_warned_of() {
    let script = "kfdprobe --json --until rocm; hsa-test >/dev/null 2>&1; echo $?";
    let [run] = Lab::find().boot("--rocm --param lab_gpu=gfx1201", script);
    assert!(
        run.status != 0 && run.ids("warning").contains(&"rocm-too-old"),
        "{run:?}"
    );
}
