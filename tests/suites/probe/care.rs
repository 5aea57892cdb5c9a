//! What the check does so as not to harm a machine, or mislead its user: consent, `sudo` and the link.

use std::fs;

use anyhow::Result;
use harness::{Guest, quote, test_folder};
use serde_json::json;

use super::Pages::Only4k;
use super::{CHECK, Case, POSE, REPORT, assert_same_on_the_host, check, client, read, sabotage};

#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    ("an_orion_o6_is_asked_once", Only4k, "--rocm=trixie", consent),
    ("under_sudo_rocm_runs_as_the_user", Only4k, "--rocm=sid", under_sudo),
    ("link_errors", Only4k, "--rocm=sid", link_errors),
];

const MODEL: &str = "/sys/firmware/devicetree/base/model";

/// Whether it asked, and its exit status.
fn answer(guest: &mut Guest, typed: &str, setting: &str) -> Result<(bool, i32)> {
    let output = guest.run(format!(
        "{setting} terminal {} kfdprobe --journal journal",
        quote(typed)
    ))?;
    let questions = output.stderr.matches("Go on? [y/N]").count();
    assert!(questions <= 1);
    Ok((questions == 1, output.status))
}

fn consent(guest: &mut Guest) -> Result<()> {
    guest.install(client("terminal", &[])?)?;
    guest.set("lab_strict_cwsr", 1)?;
    guest.succeed(format!(
        "echo 'Radxa Orion O6' >/tmp/model && mount --bind /tmp/model {MODEL}"
    ))?;

    let unasked = check(guest, format!("echo y | {REPORT} --journal journal"))?;
    assert_eq!(
        (unasked.verdict(), unasked.stages("not-run")[0]),
        ("undecided", "queue")
    );
    assert!(unasked.json["doubts"].to_string().contains("--force"));
    assert_same_on_the_host(&unasked, &unasked)?;
    let predicted = check(guest, format!("{POSE} {CHECK} --journal journal"))?;
    predicted.assert_fault("rocm", &["cwsr-size-mismatch"]);
    assert_eq!(answer(guest, "", "")?, (true, 3));
    assert_eq!(answer(guest, "no", "")?, (true, 3));
    assert!(!read("journal")?.contains(r#""stage":"queue""#));

    // ROCm's queue is refused, so the board has yet to survive it.
    assert_eq!(answer(guest, "y", POSE)?, (true, 1));
    let own_stages = check(guest, format!("{CHECK} --journal journal"))?;
    assert_eq!(own_stages.stages("not-run"), ["hsa"]);
    assert_eq!(answer(guest, "Yes", "")?, (true, 0));
    assert_eq!(answer(guest, "no", "")?, (false, 0));
    check(guest, format!("{CHECK} --journal journal"))?.assert_healthy(&["hip"]);

    check(guest, format!("{CHECK} --journal other --force --skip dma"))?
        .assert_healthy(&["dma", "hsa", "hip"]);
    assert_eq!(
        check(guest, format!("{CHECK} --journal other"))?.stages("not-run")[0],
        "dma"
    );
    check(guest, format!("{CHECK} --journal other --force"))?.assert_healthy(&["hip"]);
    check(guest, "kfdprobe bench --json --journal other")?.assert_healthy(&[]);
    guest.succeed(format!("umount {MODEL}")).map(drop)
}

fn under_sudo(guest: &mut Guest) -> Result<()> {
    guest.install(client("sudo", &[])?)?;
    guest.install(super::saboteur()?)?;
    guest.succeed("chmod 4755 /usr/local/bin/sudo && install -m 666 /dev/null /tmp/loaded")?;
    let variables =
        "LD_PRELOAD=/usr/local/bin/saboteur.so LOADED_BY=/tmp/loaded AT_HSA_COPY='id >/tmp/id'";
    let as_user = |user: &str, variables: &str| {
        let line = format!("{variables} /usr/local/bin/sudo {CHECK}; exit $?");
        format!("su {user} -c {}", quote(line))
    };

    let allowed = check(guest, as_user("user", variables))?;
    allowed.assert_healthy(&["hip"]);
    assert_eq!(allowed.json["runtimes"][0]["user_id"], 1000);
    let identity = r"^uid=1000\(user\) gid=1000\(user\) groups=105\(render\),1000\(user\)$";
    guest.run("cat /tmp/id")?.expect(0, identity)?;
    assert_eq!(guest.succeed("sort -u /tmp/loaded")?, "1000\n");

    // Root may open the GPU, and this user may not.
    let denied = check(guest, as_user("nobody", ""))?;
    denied.assert_fault("hsa", &["kfd-permission"]);
    denied.assert_says(
        "kfd-permission",
        "evidence",
        "user 65534 is not in that group",
    );
    // With no shell of theirs left, the account decides.
    for (setting, id, verdict) in [
        ("DOAS_USER=user", 1000, "healthy"),
        ("SUDO_UID=65534", 65534, "fault"),
    ] {
        let checked = check(guest, format!("{setting} {CHECK}"))?;
        assert_eq!(checked.json["runtimes"][0]["user_id"], id);
        assert_eq!(checked.verdict(), verdict);
    }
    // A switcher of any name, which leaves no variable that says who called it.
    let unnamed = format!("/tmp/become /bin/env -u SUDO_UID {CHECK}; exit $?");
    let unnamed = format!(
        "cp -p /usr/local/bin/sudo /tmp/become && su user -c {}",
        quote(unnamed)
    );
    assert_eq!(check(guest, unnamed)?.json["runtimes"][0]["user_id"], 1000);
    guest
        .succeed("rm -rf /tmp/become /tmp/id /tmp/loaded /tmp/.local")
        .map(drop)
}

/// What `/dev/aer_inject` takes, for the root port at 00:01.0.
fn aer_error(uncorrected: u32, corrected: u32) -> Vec<u8> {
    let words = [1 << 8, uncorrected, corrected, 0, 0, 0, 0, 0];
    words.map(u32::to_le_bytes).concat()
}

fn link_errors(guest: &mut Guest) -> Result<()> {
    const BAD_TLP: u32 = 1 << 6;
    const COMPLETION_TIMEOUT: u32 = 1 << 14;
    fs::write(test_folder().join("corrected"), aer_error(0, BAD_TLP))?;
    fs::write(
        test_folder().join("uncorrected"),
        aer_error(COMPLETION_TIMEOUT, 0),
    )?;
    let inject = |file| format!("dd if={file} of=/dev/aer_inject 2>/dev/null && sleep 1");
    let during = |file| {
        Ok::<_, anyhow::Error>(format!(
            "{} {REPORT}",
            sabotage("AT_HSA_COPY", &inject(file))?
        ))
    };

    // One from before the run is not the run's.
    guest.succeed(inject("corrected"))?;
    check(guest, CHECK)?.assert_healthy(&["hip"]);

    let corrected = check(guest, during("corrected")?)?;
    corrected.assert_no_fault("undecided", &["hip"]);
    corrected.assert_says("pcie-link-errors", "evidence", "rose by 1: BadTLP 1.");
    let errors = json!([{"pci_address": "0000:00:01.0", "class": "correctable", "count": 1}]);
    assert_eq!(corrected.json["vitals"][0]["link_errors"], errors);
    assert_same_on_the_host(&corrected, &corrected)?;

    let uncorrected = check(guest, during("uncorrected")?)?;
    uncorrected.assert_ids(1, "error", &["pcie-link-errors"]);
    guest.power_off()
}
