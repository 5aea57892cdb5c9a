//! What the harness promises to the tests that share a guest.

use anyhow::{Result, ensure};
use harness::{Guest, Machine, Test};

pub(crate) fn tests() -> Vec<Test> {
    let test = |name, body: fn(&mut Guest) -> Result<()>| {
        Test::in_guest(format!("harness::{name}"), Machine::default(), body)
    };
    vec![
        test("each_command_has_its_own_output", own_output),
        test("a_complaint_fails_unless_announced", complaints),
        test("a_command_that_hangs_is_stopped", hang),
    ]
}

fn own_output(guest: &mut Guest) -> Result<()> {
    let first = guest.run("sleep 99 & echo out; echo err >&2; echo logged >/dev/kmsg; exit 7")?;
    assert_eq!(first.status, 7);
    assert_eq!([&first.stdout, &first.stderr], ["out\n", "err\n"]);
    let second = guest.run("pidof sleep")?;
    ensure!(first.log.contains("logged") && !second.log.contains("logged"));
    second.expect(1, r"\A\z")
}

fn complaints(guest: &mut Guest) -> Result<()> {
    let complain = "echo 'amdgpu lab: only a test' >/dev/kmsg";
    ensure!(guest.run(complain).is_err());
    guest.provokes("only a test");
    guest.run(complain)?;
    ensure!(guest.run("echo 'WARNING: only a test' >/dev/kmsg").is_err());
    guest.power_off()
}

fn hang(guest: &mut Guest) -> Result<()> {
    guest.timeout = 1;
    ensure!(guest.run("sleep 99").is_err());
    Ok(())
}
