//! The check finds each fault that the lab can stage.

use anyhow::{Context, Result};
use harness::Guest;

use super::Pages::Any;
use super::common::mentions;
use super::{CHECK, Case, NO_ROCM, check, check_as, checks_in};

/// The lab's parameter, the stage that it stops, and the finding.
const FAULTS: [(&str, &str, &str); 4] = [
    ("lab_mes_timeout", "queue", "mes-timeout"),
    ("lab_dead_doorbell", "doorbell", "doorbell-lost"),
    ("lab_lost_writes", "signal", "dma-writes-lost"),
    ("lab_dead_interrupt", "interrupt", "interrupt-lost"),
];

#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    ("each_fault", Any, "", each_fault),
    ("each_fault_through_a_small_bar", Any, "--iommu --param lab_bar_mib=256", each_fault),
    ("an_unreadable_log_is_unknown", Any, "", unreadable_log),
    ("a_denied_gpu", Any, "", denied_gpu),
    ("another_devices_smmu_storm", Any, "--iommu --device edu", smmu_storm),
];

fn each_fault(guest: &mut Guest) -> Result<()> {
    for (parameter, stage, id) in FAULTS {
        guest.set(parameter, 1)?;
        let checked = check(guest, CHECK)?;
        checked.assert_fault(stage, &[id]);
        if id == "mes-timeout" {
            checked.assert_says(id, "evidence", "MES failed to respond");
        }
        guest.set(parameter, 0)?;
    }
    let healed = check(guest, CHECK)?;
    healed.assert_healthy(NO_ROCM);
    let mut history = healed.list("log_findings").iter();
    assert!(history.any(|finding| finding["id"] == "mes-timeout"));
    Ok(())
}

fn unreadable_log(guest: &mut Guest) -> Result<()> {
    guest.set_file("/proc/sys/kernel/dmesg_restrict", 1)?;
    let healthy = check_as(guest, "user")?;
    healthy.assert_healthy(NO_ROCM);
    assert_eq!(healthy.json["kernel_log"], "unknown");

    guest.set("lab_mes_timeout", 1)?;
    let faulty = check_as(guest, "user")?;
    faulty.assert_fault("queue", &["mes-timeout"]);
    faulty.assert_says("mes-timeout", "evidence", "unknown (needs root)");
    Ok(())
}

fn denied_gpu(guest: &mut Guest) -> Result<()> {
    for path in ["/dev/kfd", "/dev/dri/renderD128"] {
        let checked = check_as(guest, "nobody")?;
        checked.assert_fault("open", &["kfd-permission"]);
        let finding = checked.finding("kfd-permission");
        assert_eq!(finding["facts"]["path"], path);
        assert_eq!(finding["facts"]["errno"], -13);
        assert!(mentions(finding, "remedy", "usermod -aG render"));
        assert_eq!(checked.json["driver"]["access"][1]["errno"], -13);
        guest.succeed("chmod 666 /dev/kfd")?;
    }
    guest.succeed("rm /dev/kfd")?;
    check(guest, CHECK)?.assert_fault("driver", &["kfd-device-missing"]);
    guest.power_off()
}

/// It is not taken for the GPU's.
fn smmu_storm(guest: &mut Guest) -> Result<()> {
    guest.set("lab_dead_doorbell", 1)?;
    // The driver logs ten events in five seconds at most, so one run may not be long enough.
    let line = format!("edu-fault --storm >/dev/null & {CHECK}; echo $?; {CHECK}; echo $?");
    let runs = checks_in::<2>(&guest.succeed(line)?)?;
    for run in &runs {
        run.assert_fault("doorbell", &["doorbell-lost"]);
    }
    assert_eq!(runs[0].json["gpus"][0]["stream_id"], "0x100");
    let noted = runs.iter().find(|run| run.ids("note") == ["smmu-fault"]);
    let noted = noted.context("no run notes the storm")?;
    let facts = noted.facts("smmu-fault");
    assert_eq!(facts["stream_id"], "0x10");
    assert_eq!(facts["is_gpu"], false);
    assert_eq!(facts["event_name"], "F_TRANSLATION");
    let mut lost = runs.iter().map(|run| run.finding("doorbell-lost"));
    assert!(lost.any(|finding| mentions(finding, "inference", "is unknown")));
    guest.power_off()
}
