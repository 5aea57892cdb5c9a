//! The journal, across kills, reboots and users.

use anyhow::{Result, bail};
use harness::{Guest, fixture};

use super::Pages::Any;
use super::{CHECK, Case, NO_ROCM, REPORT, assert_same_on_the_host, check, check_as, read};

#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    ("root_and_user_share_a_journal", Any, "", shared_journal),
    ("a_death_under_sudo_holds_the_user_back", Any, "", death_under_sudo),
    ("a_kill_is_told_from_a_reboot", Any, "", kill_and_reboot),
];

/// A command that prints a journal as if its run had died at this call, before a reboot.
fn died_at(call: &str) -> String {
    format!(r#"sed -e 's/"boot_id":"/&earlier/' -e '/{call}/q' journal.jsonl"#)
}

/// Both are given one state folder, in the user's home.
fn shared_journal(guest: &mut Guest) -> Result<()> {
    let state = "export XDG_STATE_HOME=/tmp/state;";
    let as_user = format!("{state} su user -c '{CHECK}'");
    guest.succeed("mkdir /tmp/state && chown user /tmp/state")?;
    for line in [&format!("{state} {CHECK}"), &as_user] {
        let journal = &check(guest, line)?.json["journal"];
        assert_eq!(journal, "/tmp/state/kfdprobe/journal.jsonl");
    }

    // This also makes the journal root's.
    let cut = died_at("ACQUIRE_VM");
    let replace = format!("cd /tmp/state/kfdprobe && {cut} >cut && mv cut journal.jsonl");
    guest.succeed(replace)?;
    let read_only = check(guest, as_user)?;
    assert_eq!(read_only.ids("warning"), ["journal-unavailable"]);
    assert_eq!(read_only.ids("error"), ["previous-run-died"]);
    assert_eq!(read_only.stages("not-run")[0], "vm");
    Ok(())
}

fn death_under_sudo(guest: &mut Guest) -> Result<()> {
    guest.succeed("mkdir /tmp/home && chown user /tmp/home")?;
    guest.succeed("sed -i.old '/^user:/s,:/tmp:,:/tmp/home:,' /etc/passwd")?;
    let root = check(guest, format!("env -i HOME=/root SUDO_UID=1000 {CHECK}"))?;
    assert_eq!(root.verdict(), "healthy");

    let (folder, cut) = ("/tmp/home/.local/state/kfdprobe", died_at("CREATE_QUEUE"));
    let overwrite = format!("cd {folder} && {cut} >cut && cat cut >journal.jsonl");
    guest.succeed(overwrite)?;
    let user = check_as(guest, "user")?;
    assert_eq!(user.ids("error"), ["previous-run-died"]);
    assert_eq!(user.stages("not-run")[0], "queue");
    guest.succeed("mv /etc/passwd.old /etc/passwd").map(drop)
}

/// The step lasts seconds. If a busy host makes the kill miss it, the run is made again.
fn kill_while_ringing(guest: &mut Guest) -> Result<()> {
    let is_ringing = "tail -n 1 journal | grep -q 'ring the doorbell'";
    guest.set("lab_dead_doorbell", 1)?;
    for _ in 0..3 {
        let killed = guest.run(format!(
            "kfdprobe --journal journal & until {is_ringing} || ! kill -0 $!; do sleep 0.1; done
            kill -9 $!; wait; {is_ringing}"
        ))?;
        if killed.status == 0 {
            return guest.set("lab_dead_doorbell", 0);
        }
    }
    bail!("no run was killed as it rang the doorbell")
}

fn kill_and_reboot(guest: &mut Guest) -> Result<()> {
    let line = format!("{CHECK} --journal journal");
    kill_while_ringing(guest)?;
    let killed = check(guest, &line)?;
    killed.assert_healthy(NO_ROCM);
    let facts = killed.facts("previous-run-died");
    assert_eq!(facts["stage"], "doorbell");
    assert_eq!(facts["rebooted"], false);
    kill_while_ringing(guest)?;
    let runs = read("journal")?.matches(r#""event":"run""#).count();
    assert!((3..=7).contains(&runs), "the share has garbled the journal");

    guest.power_off()?;
    guest.install(fixture::kfdprobe()?)?;
    let reported = check(guest, format!("{REPORT} --journal journal"))?;
    let held = check(guest, &line)?;
    assert_same_on_the_host(&held, &reported)?;
    held.assert_ids(1, "error", &["previous-run-died"]);
    assert_eq!(held.stages("not-run")[0], "doorbell");
    check(guest, format!("{line} --force"))?.assert_healthy(NO_ROCM);
    let cleared = check(guest, &line)?;
    cleared.assert_healthy(NO_ROCM);
    assert_eq!(cleared.ids("warning"), [""; 0]);
    Ok(())
}
