//! A running guest of the lab, which takes one command after another through a shared folder.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::output::is_kernel_warning;
use crate::{Machine, Output, cache, checkout, quote, test_folder, transcript, work};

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

/// These only keep a broken test from hanging.
const COMMAND_SECONDS: u64 = 900;
const BOOT_SECONDS: u64 = 4 * 3600;

/// A booted [`Machine`].
///
/// Commands run as root in [`test_folder`]. That, the checkout and [`cache`] have the same paths
/// as on the host. Whatever a command leaves running is killed. Addresses are not randomised.
#[derive(Debug)]
pub struct Guest {
    /// What was booted.
    pub machine: Machine,
    /// How many seconds each of this test's commands may take.
    pub timeout: u64,
    lab: Child,
    mailbox: TempDir,
    /// How many commands have been sent. Each is a file that is named by its number.
    sent: u32,
    /// The kernel's log so far.
    log: String,
    provoked: Vec<String>,
    /// Commands that take back what this test has set and installed.
    undo: Vec<String>,
    spoiled: bool,
}

impl Guest {
    pub(crate) fn boot(machine: &Machine) -> Result<Self> {
        let mailbox = tempfile::tempdir_in(work())?;
        let said = File::create(mailbox.path().join("lab"))?;
        let mut lab = machine.lab_run();
        for folder in [checkout().into(), work(), cache()] {
            fs::create_dir_all(&folder)?;
            lab.arg("--share").arg(folder);
        }
        // QEMU translates code anew at each address, so randomisation doubles a short program's cost.
        lab.args(["--append", "norandmaps"]);
        lab.args(["--timeout", &BOOT_SECONDS.to_string()]);
        lab.args(["--", "sh", "-c", AGENT]);
        lab.arg(mailbox.path().canonicalize()?);
        let mut guest = Self {
            machine: machine.clone(),
            timeout: COMMAND_SECONDS,
            lab: lab.stdout(said.try_clone()?).stderr(said).spawn()?,
            mailbox,
            sent: 0,
            log: String::new(),
            provoked: Vec::new(),
            undo: Vec::new(),
            spoiled: false,
        };
        // The lab may have a kernel to build first.
        let booted = guest.exchange("true", BOOT_SECONDS)?;
        (guest.judge(booted.complaints())).with_context(|| format!("while booting: {booted}"))?;
        Ok(guest)
    }

    /// Runs a line of busybox's shell, whatever its exit status. A warning of the kernel's is an
    /// error, and so is a complaint of the virtual GPU's that [`Self::provokes`] did not announce.
    pub fn run(&mut self, line: impl AsRef<str>) -> Result<Output> {
        let output = self.run_unjudged(line)?;
        self.judge(output.complaints())?;
        Ok(output)
    }

    /// As [`Self::run`], but it leaves [`Output::complaints`] to the caller.
    pub fn run_unjudged(&mut self, line: impl AsRef<str>) -> Result<Output> {
        let (start, seconds) = (Instant::now(), self.timeout);
        let output = self.exchange(line.as_ref(), seconds)?;
        transcript::record(&output);
        let timed_out = output.status == 137 && start.elapsed().as_secs() >= seconds;
        ensure!(!timed_out, "`{}` took over {seconds} s", output.command);
        Ok(output)
    }

    /// The standard output of a line that must succeed.
    pub fn succeed(&mut self, line: impl AsRef<str>) -> Result<String> {
        self.run(line)?.success()
    }

    /// Copies a file into `/usr/local/bin` until the test ends. A share is slow to load from.
    pub fn install(&mut self, file: impl AsRef<Path>) -> Result<()> {
        let name = file.as_ref().file_name().context("no file to install")?;
        let copy = quote(Path::new("/usr/local/bin").join(name));
        self.succeed(format!("cp {} {copy}", quote(&file)))?;
        self.undo.push(format!("rm -f {copy}"));
        Ok(())
    }

    /// Sets a parameter of amdgpu's, such as `lab_dead_doorbell`, until the test ends.
    pub fn set(&mut self, parameter: &str, value: impl Display) -> Result<()> {
        self.set_file(&format!("/sys/module/amdgpu/parameters/{parameter}"), value)
    }

    /// The same for any setting in `/proc` or `/sys`.
    pub fn set_file(&mut self, file: &str, value: impl Display) -> Result<()> {
        let old = self.succeed(format!("cat {file} && echo {value} >{file}"))?;
        self.undo.push(format!("echo {} >{file}", old.trim()));
        Ok(())
    }

    /// Announces that this test makes the virtual GPU complain with these words.
    pub fn provokes(&mut self, words: &str) {
        self.provoked.push(words.into());
    }

    /// Powers off, and boots the same machine again. Only the shares keep their files.
    pub fn reboot(&mut self) -> Result<()> {
        mem::replace(self, Self::boot(&self.machine)?).power_off()
    }

    /// Says that this test leaves the guest unfit for another, which then gets a new boot.
    pub fn spoil(&mut self) {
        self.spoiled = true;
    }

    /// Fails on the first of these lines of the log that the test has not announced. Nothing
    /// excuses the kernel's own warnings.
    pub fn judge<'a>(&self, complaints: impl IntoIterator<Item = &'a str>) -> Result<()> {
        for line in complaints {
            let announced = self.provoked.iter().any(|words| line.contains(words));
            ensure!(
                announced && !is_kernel_warning(line),
                "the guest's kernel complained: {line}"
            );
        }
        Ok(())
    }

    /// Ends a test. Returns the guest if another test can use it.
    pub(crate) fn hand_on(mut self, is_wanted: bool) -> Result<Option<Self>> {
        if self.spoiled || !is_wanted {
            return self.power_off().map(|()| None);
        }
        self.timeout = COMMAND_SECONDS;
        let mut undo = mem::take(&mut self.undo);
        if !undo.is_empty() {
            undo.reverse();
            self.succeed(undo.join(" && "))?;
        }
        self.provoked.clear();
        Ok(Some(self))
    }

    /// Also judges what the kernel logged after the last command.
    pub(crate) fn power_off(mut self) -> Result<()> {
        fs::write(self.mail("off"), "")?;
        let status = self.lab.wait()?;
        let said = self.read("lab")?;
        ensure!(status.success(), "the lab failed:\n{said}");
        let complaints = (said.lines()).filter_map(|line| line.strip_prefix("lab: kernel: "));
        self.judge(complaints.filter(|line| !self.log.contains(line)))
    }

    fn exchange(&mut self, line: &str, seconds: u64) -> Result<Output> {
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

impl Drop for Guest {
    fn drop(&mut self) {
        // The lab stops QEMU on SIGTERM, which it could not do on `Child::kill`'s SIGKILL.
        if let Ok(None) = self.lab.try_wait() {
            _ = kill(Pid::from_raw(self.lab.id().cast_signed()), Signal::SIGTERM);
            _ = self.lab.wait();
        }
    }
}
