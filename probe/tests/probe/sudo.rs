//! Root's runs and the user's, with a `sudo` that keeps no variable, as sudo-rs does even with `-E`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const USER: u32 = 4321;
const SUDO: &str = "#!/bin/sh\n/usr/bin/env -i HOME=\"${0%/*}/root\" SUDO_UID=4321 SUDO_USER=someone \"$@\"\nexit $?\n";

/// A user's home, root's, and a copy of the program that both may run.
fn accounts() -> Option<Folder> {
    if !nix::unistd::geteuid().is_root() {
        skip("runs across sudo: this test is not run by root");
        return None;
    }
    let accounts = Folder::new();
    accounts.write("script", SUDO).sh(&format!(
        "chmod 755 .; mkdir user; chown {USER}:{USER} user; mkdir -m 700 root"
    ));
    // Another process writes them: a file that this one's children hold open cannot be run.
    accounts.sh(r#"install "$0" kfdprobe; install script sudo"#);
    Some(accounts)
}

/// `who` is `user`, `sudo` with any wrapper, or `root` for one who has logged in.
fn check_as(accounts: &Folder, who: &str, variables: &[(&str, &str)], line: &str) -> Checked {
    let mut command = Command::new(accounts.path("kfdprobe"));
    if let Some(wrapper) = who.strip_prefix("sudo") {
        command = Command::new(accounts.path("sudo"));
        command
            .args(wrapper.split_whitespace())
            .arg(accounts.path("kfdprobe"));
    } else if who == "user" {
        command.uid(USER).gid(USER);
    }
    let home = accounts.path(if who == "root" { who } else { "user" });
    command.env_clear().env("HOME", home);
    checked(command.envs(variables.to_vec()).args(line.split(' ')))
}

/// Leaves the journal as if the machine had locked in the first step of its only run.
fn die(checked: &Checked) {
    let path = checked.json["journal"].as_str().unwrap();
    let text = fs::read_to_string(path).unwrap();
    let start = String::from_iter(text.split_inclusive('\n').take(2));
    let rebooted = start.replace(r#""boot_id":""#, r#""boot_id":"earlier"#);
    fs::write(path, rebooted).unwrap();
}

#[test]
fn a_step_that_killed_one_is_held_back_for_the_other() {
    for (first, second) in [("sudo", "user"), ("user", "sudo"), ("root", "sudo")] {
        for has_state_folder in [false, true] {
            let Some(accounts) = accounts() else {
                return;
            };
            let state = accounts.path("user/state");
            let variables = [("XDG_STATE_HOME", state.to_str().unwrap())];
            let check = |who, line| {
                let count = usize::from(has_state_folder && who != "root");
                check_as(&accounts, who, &variables[..count], line)
            };
            die(&check(first, "--until platform"));
            let held = check(second, "--until platform");
            assert_eq!(held.ids("error"), ["previous-run-died"], "{first}");
            assert_eq!(held.stages("not-run"), ["platform"]);
            assert_eq!(check("user", "--until platform").verdict(), "fault");
            let journal = Path::new(held.json["journal"].as_str().unwrap());
            assert_eq!(journal.metadata().unwrap().uid(), USER);

            let forced = check(second, "--until platform --force");
            assert_eq!(forced.verdict(), "healthy");
            assert_eq!(check(first, "--until platform").verdict(), "healthy");
        }
    }
}

#[test]
fn the_check_sees_the_variables_that_sudo_dropped() {
    let Some(accounts) = accounts() else {
        return;
    };
    let check = |who| check_as(&accounts, who, &[(OVERRIDE, "11.0.0")], "--sim orion-o6");
    check("sudo").assert_orion_o6_case();
    check("sudo /usr/bin/timeout 600").assert_orion_o6_case();
    check("sudo /usr/bin/env -u HSA_OVERRIDE_GFX_VERSION").assert_healthy(&[]);
}

#[test]
fn a_program_is_looked_for_on_the_callers_path() {
    let Some(accounts) = accounts() else {
        return;
    };
    let code = in_crate("tests/kernels/libkernels.so");
    accounts.sh(&format!("install '{}' user/mine", code.display()));
    let path = accounts.path("user");
    let line = "--sim x86-desktop --until program --program mine";
    let checked = check_as(&accounts, "sudo", &[("PATH", path.to_str().unwrap())], line);
    assert_contains(checked.detail("program"), "user/mine fits");
}

/// Root's loader would not ignore our library, so this takes another user.
#[test]
fn run_refuses_a_program_with_file_capabilities() {
    let Some(accounts) = accounts() else { return };
    let (program, flags) = (accounts.path("program"), rustix::fs::XattrFlags::empty());
    std::fs::copy("/bin/true", &program).unwrap();
    // Revision 2 of the attribute, granting nothing.
    let value = [0x0200_0000u32, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    let mount = nix::sys::statvfs::statvfs(&program).unwrap().flags();
    if mount.contains(nix::sys::statvfs::FsFlags::ST_NOSUID)
        || nix::sys::prctl::get_no_new_privs().unwrap()
        || rustix::fs::setxattr(&program, "security.capability", &value, flags).is_err()
    {
        return skip("no program can have file capabilities here");
    }
    let mut command = Command::new(accounts.path("kfdprobe"));
    let (status, _, errors) = run(command.uid(USER).gid(USER).arg("run").arg(program));
    assert_eq!(status, 2, "{errors}");
    assert_contains(&errors, "has file capabilities");
}
