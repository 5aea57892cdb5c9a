//! One run of the lab, whose guest takes one command after another through a shared folder.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{Machine, Output, cache, checkout, quote, test_folder, work};

/// The guest's side, with the mailbox as `$0`. It pauses with `read`, since starting `sleep` is
/// costly under emulation. The driver ends a process from a work queue, and may log as it does.
const AGENT: &str = r#"mkdir /job/out; mkfifo /job/idle; exec 9<>/job/idle
    until [ -e "$0/off" ]; do
        [ -e "$0/$((done + 1))" ] || { read -t 0.05 <&9; continue; }
        setsid sh "$0/$((done + 1))" >/job/out/stdout 2>/job/out/stderr 9<&- &
        wait $!; echo $? >/job/out/status; kill -KILL -$! 2>/dev/null
        tries=100
        while set -- /sys/class/kfd/kfd/proc/*; [ -e "$1" ] && [ $((tries -= 1)) != 0 ]; do read -t 0.05 <&9; done
        dmesg >/job/out/log; cp /job/out/* "$0"; : >"$0/$((done += 1)).done"
    done"#;

/// The lab may have a kernel to build first, and the slow suite keeps a guest for long.
const BOOT_SECONDS: u64 = 4 * 3600;

#[derive(Debug)]
pub(crate) struct Boot {
    lab: Child,
    mailbox: TempDir,
    /// How many commands have been sent. Each is a file that is named by its number.
    sent: u32,
    /// The kernel's log so far.
    log: String,
}

impl Boot {
    /// Also returns what the kernel has logged by the time that the guest answers.
    pub(crate) fn start(machine: &Machine) -> Result<(Self, Output)> {
        let mailbox = tempfile::tempdir_in(work())?;
        let said = File::create(mailbox.path().join("lab"))?;
        let mut lab = machine.lab_run();
        for folder in [checkout().into(), work(), cache()] {
            fs::create_dir_all(&folder)?;
            lab.arg("--share").arg(folder);
        }
        lab.args(["--timeout", &BOOT_SECONDS.to_string()]);
        lab.args(["--", "sh", "-c", AGENT]);
        lab.arg(mailbox.path().canonicalize()?);
        let mut boot = Self {
            lab: lab.stdout(said.try_clone()?).stderr(said).spawn()?,
            mailbox,
            sent: 0,
            log: String::new(),
        };
        let booted = boot.exchange("true", BOOT_SECONDS)?;
        Ok((boot, booted))
    }

    /// Returns the complaints that the kernel logged after the last command.
    pub(crate) fn power_off(mut self) -> Result<Vec<String>> {
        fs::write(self.mail("off"), "")?;
        let status = self.lab.wait()?;
        let said = self.read("lab")?;
        ensure!(status.success(), "the lab failed:\n{said}");
        let complaints = (said.lines()).filter_map(|line| line.strip_prefix("lab: kernel: "));
        let late = complaints.filter(|line| !self.log.contains(line));
        Ok(late.map(String::from).collect())
    }

    pub(crate) fn exchange(&mut self, line: &str, seconds: u64) -> Result<Output> {
        let folder = quote(test_folder().canonicalize()?);
        let quoted = shlex::try_quote(line)?;
        let script = format!("cd {folder} && exec timeout -s KILL {seconds} sh -c {quoted}");
        fs::write(self.mail("draft"), script)?;
        self.sent += 1;
        let command = self.mail(&self.sent.to_string());
        fs::rename(self.mail("draft"), &command)?;

        let deadline = Instant::now() + Duration::from_secs(seconds + 60);
        while !command.with_extension("done").exists() {
            if self.lab.try_wait()?.is_some() || Instant::now() > deadline {
                let said = self.read("lab")?;
                bail!("the guest stopped answering during `{line}`:\n{said}");
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(Output {
            command: line.into(),
            status: self.read("status")?.trim().parse()?,
            stdout: self.read("stdout")?,
            stderr: self.read("stderr")?,
            log: self.read_new_log()?,
        })
    }

    /// Each line has its time, so the last that was seen marks the place, unless it has been lost.
    fn read_new_log(&mut self) -> Result<String> {
        let whole = self.read("log")?;
        let last_seen = self.log.split_inclusive('\n').next_back();
        let split = last_seen.and_then(|line| whole.rsplit_once(line));
        let new = split.map_or(&*whole, |(_, new)| new);
        self.log += new;
        Ok(new.into())
    }

    fn mail(&self, name: &str) -> PathBuf {
        self.mailbox.path().join(name)
    }

    fn read(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.mail(name))?).into())
    }
}

impl Drop for Boot {
    fn drop(&mut self) {
        // The lab stops QEMU on SIGTERM, which it could not do on `Child::kill`'s SIGKILL.
        if let Ok(None) = self.lab.try_wait() {
            _ = kill(Pid::from_raw(self.lab.id().cast_signed()), Signal::SIGTERM);
            _ = self.lab.wait();
        }
    }
}
