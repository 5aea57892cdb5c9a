//! The kernel's patches, and the config fragment.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use harness::fixture::{c_client, host_packages};
use harness::{Kernel, Machine, Run, Test, checkout, cmd, quote};

use super::runtime::{self, FAULT, SVM_CRASH};
use super::series::changed_files;
use super::source::{Source, patch_files, unpack};
use super::{client, fails_with, passed};

pub(super) fn tests(patch: Source) -> Vec<Test> {
    let silent = "FAILED: ring_base_address = UNMAPPED: errno 22, nothing logged";
    let runs = |line| move |source| with_svm(source, line).map(drop);
    match &*patch.slug() {
        "log-why-a-queue-is-refused" => vec![patch.proves("logs_each", silent, logs_refusals)],
        "svm-in-gpu-pages" => vec![
            patch.proves("gpu_reaches_a_range", FAULT, runs("page-test lock")),
            patch.proves("survives_five_pages", SVM_CRASH, runs("page-test lengths")),
            patch.proves("gpu_loses_an_unmapped_range", "never had it", loses_range),
        ],
        _ => vec![],
    }
}

fn machine(source: Source, page_kib: u64) -> Machine {
    let stock = Machine::new(Kernel::new(source.version(), page_kib));
    let files = patch_files(source.series).into_iter().take(source.count);
    files.fold(stock, Machine::patch)
}

/// Each spoilt request gets its own line in the log, and a good one none.
fn logs_refusals(source: Source) -> Result<()> {
    let file = client("refusals.c");
    let arguments = [Path::new("-shared"), Path::new("-fPIC"), &file];
    let library = quote(c_client("refusals.so", &arguments)?);
    machine(source, 4).rocm("trixie").boot(|guest| {
        let output = guest.run(format!("LD_PRELOAD={library} hsa-test"))?;
        passed(output.clone())?;
        output.expect(0, "^ok: the unspoilt request")
    })
}

/// Runs a line with 16K pages and SVM forced on, which the patched ROCr would avoid.
fn with_svm(kernel: Source, line: &str) -> Result<String> {
    let series = "rocr-6.4.3";
    let count = patch_files(series).len();
    let rocm = runtime::build(Source { series, count })?;
    // The first patch only logs, and the stock kernel needs no build.
    let count = if kernel.count == 1 { 0 } else { kernel.count };
    let machine = machine(Source { count, ..kernel }, 16).with("--env HSA_USE_SVM=1");
    runtime::run(&machine, &rocm, line)
}

fn loses_range(source: Source) -> Result<()> {
    let said = with_svm(source, "! page-test stale")?;
    let had_it = said.contains("ok: the GPU reads a locked page");
    ensure!(had_it, "the GPU never had it");
    ensure!(said.contains(FAULT), "the GPU still has it");
    Ok(())
}

/// Gives `body` the source with arm64's defconfig, and removes it afterwards, since it is large.
fn with_defconfig(series: &str, body: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    host_packages("make gcc libc6-dev flex bison bc libssl-dev")?;
    let tree = unpack(series, "linux")?;
    make(&tree, &["defconfig"])?;
    body(&tree)?;
    Ok(fs::remove_dir_all(tree)?)
}

fn make(tree: &Path, words: &[&str]) -> Result<()> {
    let mut make = cmd!("make -s -C {tree} ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- {words...}");
    make.succeed().map(drop)
}

const FRAGMENT: &str = "patches/rocm-arm64.config";

fn merge_fragment(tree: &Path) -> Result<()> {
    let fragment = checkout().join(FRAGMENT);
    cmd!("env -C {tree} scripts/kconfig/merge_config.sh -m .config {fragment}").succeed()?;
    make(tree, &["olddefconfig"])
}

fn has_fragment(tree: &Path) -> Result<()> {
    let config = fs::read_to_string(tree.join(".config"))?;
    let fragment = fs::read_to_string(checkout().join(FRAGMENT))?;
    let mut unmet = Vec::from_iter(fragment.lines().filter(|line| line.starts_with("CONFIG")));
    unmet.retain(|option| !config.lines().any(|line| line == *option));
    ensure!(unmet.is_empty(), "the configuration lacks {unmet:?}");
    Ok(())
}

pub(super) fn takes_fragment(series: &str) -> Result<()> {
    with_defconfig(series, |tree| {
        fails_with("CONFIG_HSA_AMD=y", has_fragment(tree))?;
        merge_fragment(tree)?;
        has_fragment(tree)
    })
}

pub(super) fn compiles(series: &str) -> Result<()> {
    with_defconfig(series, |tree| {
        merge_fragment(tree)?;
        cmd!("patches/apply {series} {tree}").succeed()?;
        let files = changed_files(series)?;
        let stems = Vec::from_iter(files.iter().filter_map(|file| file.strip_suffix(".c")));
        ensure!(!stems.is_empty(), "it changes no C file");
        for stem in stems {
            // amdgpu's Makefile builds amdkfd's files.
            let object = stem.replace("/amdkfd/", "/amdgpu/../amdkfd/") + ".o";
            make(tree, &["KCFLAGS=-Werror", &object])?;
            ensure!(tree.join(&object).exists(), "{object} was not built");
        }
        Ok(())
    })
}
