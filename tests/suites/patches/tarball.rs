//! The tarballs of `cross/rocm`, unpacked and run as on a board. `cross/rocm --test` runs these.

use std::{env, fs};

use anyhow::{Result, ensure};
use harness::fixture::{self, built};
use harness::{Guest, Kernel, Machine, Run, Test, cmd, quote};

use super::runtime::{add_page_test, prepare};

/// It is given the tarball's folder.
type Body = Box<dyn Fn(&mut Guest, &str) -> Result<()> + Send>;

const PARTS: &str = "memory ring svm profile scratch doorbell lock lengths attach";

pub(crate) fn tests() -> Vec<Test> {
    // `cross/rocm --linux` sets this.
    let linux = env::var("KFD_LAB_LINUX").map_or(Kernel::DEFAULT.linux, |linux| linux.leak());
    let kernels = [4, 16, 64].map(|page_kib| Kernel::new(linux, page_kib));
    let both = |kernel| ["6.1.2", "6.4.3"].map(|release| tests_of(release, kernel));
    kernels.into_iter().flat_map(both).flatten().collect()
}

fn tests_of(release: &'static str, kernel: Kernel) -> Vec<Test> {
    let test = |what: &str, body: Body| {
        let name = format!("tarball::{release}::{kernel}::{what}");
        let machine = Machine::new(kernel).rocm("trixie");
        Test::in_guest(name, machine, move |guest| body(guest, &unpacked(release)?)).slow()
    };
    let runs_plainly = |guest: &mut Guest, rocm: &str| runs(guest, rocm, "", "1102");
    let mut tests = vec![
        test("is_what_programs_load", Box::new(is_loaded)),
        test("runs", Box::new(runs_plainly)),
        test("orion_o6", Box::new(orion_o6)),
        test("kfdprobe_run_keeps_it", Box::new(is_kept)),
    ];
    // 6.1.2 shares memory only through ioctls that mainline Linux lacks.
    for part in (PARTS.split(' ')).filter(|&part| (release, part) != ("6.1.2", "attach")) {
        let body = move |guest: &mut Guest, rocm: &str| {
            let setting = (part == "attach").then_some("HSA_ENABLE_IPC_MODE_LEGACY=0");
            let line = format!("{} {rocm}/bin/page-test {part}", setting.unwrap_or(""));
            guest.run(line)?.expect(0, "^ok")
        };
        tests.push(test(&format!("page_test::{part}"), Box::new(body)));
    }
    tests
}

/// The tarball's folder, as a word for the guest's shell.
fn unpacked(release: &str) -> Result<String> {
    let name = format!("rocm-{release}-aarch64");
    let folder = built(&name, |folder| {
        prepare(release)?;
        cmd!("cross/rocm {release}").succeed()?;
        _ = fs::remove_dir_all(folder);
        let parent = folder.with_file_name("");
        cmd!("tar -xf dist/{name}.tar.gz -C {parent}").succeed()?;
        add_page_test(folder)
    })?;
    Ok(quote(folder))
}

/// Debian's programs need `LD_LIBRARY_PATH`, and the tarball's own must do without.
fn is_loaded(guest: &mut Guest, rocm: &str) -> Result<()> {
    let debian = format!("LD_LIBRARY_PATH={rocm}/lib rocminfo");
    let ours = format!("=> {}/", rocm.trim_matches('\''));
    for program in [debian, format!("{rocm}/bin/hsa-test")] {
        let loaded = guest.succeed(format!("LD_TRACE_LOADED_OBJECTS=1 {program}"))?;
        let mut hsa = loaded.lines().filter(|line| line.contains("libhsa"));
        ensure!(loaded.contains("libhsa") && hsa.all(|line| line.contains(&ours)));
    }
    Ok(())
}

fn runs(guest: &mut Guest, rocm: &str, setting: &str, chip: &str) -> Result<()> {
    let pages = format!("^KernelPageSize: +{} kB", guest.machine.kernel.page_kib);
    guest.run("head /proc/self/smaps")?.expect(0, &pages)?;
    let info = guest.run(format!("{setting} LD_LIBRARY_PATH={rocm}/lib rocminfo"))?;
    info.expect(0, &format!("Name: +gfx{chip}"))?;
    let test = guest.run(format!("{setting} {rocm}/bin/hsa-test"))?;
    test.expect(0, "comes back")
}

/// Whatever the tables say of its release with these pages.
fn is_kept(guest: &mut Guest, rocm: &str) -> Result<()> {
    guest.install(fixture::kfdprobe()?)?;
    guest.install(fixture::libhsakmt()?)?;
    guest.install(fixture::libhsa_runtime()?)?;
    // A tracer keeps it from making a trial.
    for tracer in ["", "kfdprobe trace --failed --"] {
        let ran = guest.run(format!("{tracer} kfdprobe run -- {rocm}/bin/hsa-test"))?;
        ran.expect(0, r"^kfdprobe: using AMD's ROCr 6\S+ \(\S+/rocm-6")?;
    }
    Ok(())
}

/// A gfx1102 that poses as gfx1100, under the rules of Linux 6.17.0. Debian's runtime fails there.
fn orion_o6(guest: &mut Guest, rocm: &str) -> Result<()> {
    let posing = "HSA_OVERRIDE_GFX_VERSION=11.0.0";
    guest.set("lab_strict_cwsr", 1)?;
    guest.set("lab_hide_cwsr_size", 1)?;
    if guest.machine.kernel.has_4k_pages() {
        let debian = guest.run(format!("{posing} hsa-test"))?;
        debian.expect(1, "Queue create failed at hsaKmtCreateQueue")?;
    }
    runs(guest, rocm, posing, "1100")
}
