//! The machines, the two libraries, and the C programs that run on them.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::fixture::{self, LIBRARIES};
use harness::{Guest, Kernel, Machine, Output, Test, captures, test_folder};

use crate::differences::observer_sources;

/// The Debian suite whose ROCr still loads its thunk as a library.
pub(super) const SUITE: &str = "trixie";
pub(super) const CLIENTS: &str = "tests/clients/hsakmt";

/// Debian's ROCr starts on AMD's library only on those with 4K pages.
pub(super) fn machine(name: &str) -> Machine {
    let (page_kib, options) = match name {
        "gfx1102" => (4, ""),
        "gfx1100" => (4, "--param lab_gpu=gfx1100"),
        "no-svm" => (4, "--param lab_svm=0"),
        "small-bar" => (4, "--param lab_bar_mib=256"),
        "16k" => (16, ""),
        "64k" => (64, ""),
        _ => unreachable!("there is no machine {name}"),
    };
    let machine = Machine::new(Kernel::new("6.12", page_kib)).rocm(SUITE);
    machine.with(options)
}

/// A test on the machine that is named `on`, with our library installed.
pub(super) fn test<F>(on: &str, name: &str, body: F) -> Test
where
    F: FnOnce(&mut Guest) -> Result<()> + Send + 'static,
{
    Test::in_guest(format!("hsakmt::{on}::{name}"), machine(on), |guest| {
        guest.install(fixture::libhsakmt()?)?;
        body(guest)
    })
}

/// The library that a program runs on, by its folder in the guest.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Side(pub &'static str);

pub(super) const AMDS: Side = Side("/usr/lib/aarch64-linux-gnu");
pub(super) const OURS: Side = Side("/usr/local/bin");

impl Side {
    /// A command line that asks the loader for this library.
    pub(super) fn command(self, line: &str) -> String {
        format!("LD_LIBRARY_PATH={} {line}", self.0)
    }

    /// As [`Guest::run`], and fails unless the loader took this library and not the other.
    pub(super) fn run(self, guest: &mut Guest, line: &str) -> Result<Output> {
        let output = self.run_unjudged(guest, line)?;
        guest.judge(output.complaints())?;
        Ok(output)
    }

    /// The same, whatever the kernel says.
    pub(super) fn run_unjudged(self, guest: &mut Guest, line: &str) -> Result<Output> {
        let logged = self.command(&format!("LD_DEBUG=files LD_DEBUG_OUTPUT=/tmp/ld {line}"));
        // The loader writes a line at a time, which is slow on a share.
        let collect = "status=$?; cat /tmp/ld.* >loader; rm /tmp/ld.*; exit $status";
        let output = guest.run_unjudged(format!("{logged}; {collect}"))?;
        let said = fs::read_to_string(test_folder().join("loader"))?;
        let loaded = BTreeSet::from_iter(captures("calling init: (.*libhsakmt.*)", &said)?);
        let wanted = format!("{}/libhsakmt.so.1", self.0);
        ensure!(loaded == [&*wanted].into(), "it loaded {loaded:?}");
        Ok(output)
    }
}

/// The source of AMD's thunk, for its headers and kfdtest.
pub(super) fn thunk_source() -> Result<PathBuf> {
    crate::patches::source::pristine("thunk-6.2.4")
}

/// The host's copy of the guest's folder of libraries.
pub(super) fn guest_libraries() -> Result<PathBuf> {
    Ok(fixture::rocm_root(SUITE)?.join(LIBRARIES))
}

/// gcc's arguments for a client of the thunk: AMD's headers and AMD's library.
pub(super) fn with_thunk(mut arguments: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    arguments.extend(["-isystem".into(), thunk_source()?.join("include")]);
    arguments.push(format!("-I{CLIENTS}/include").into());
    arguments.push(guest_libraries()?.join("libhsakmt.so.1"));
    arguments.push("-Wl,--unresolved-symbols=ignore-in-shared-libs".into());
    Ok(arguments)
}

/// The program that calls every function, and prints what it sees.
pub(super) fn observer() -> Result<PathBuf> {
    let mut arguments = observer_sources(&format!("{CLIENTS}/observe"))?;
    arguments.extend(["-O1".into(), "-Wl,--export-dynamic-symbol=ioctl".into()]);
    arguments.push(guest_libraries()?.join("libdrm_amdgpu.so.1"));
    fixture::c_client("hsakmt/observe", &with_thunk(arguments)?)
}
