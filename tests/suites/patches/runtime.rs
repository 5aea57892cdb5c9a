//! The patches that take a build of the thunk and ROCr, run against the real driver.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use harness::fixture::once;
use harness::{Machine, Run, Test, cache, checkout, cmd, quote, test_folder};

use super::source::{Source, call, patch_files, pristine, unpack};
use super::{client, passed};

/// The kernel's call trace, when an SVM range's length trips it.
pub(super) const SVM_CRASH: &str = "Oops - BUG.*amdgpu_vm_update_range.*svm_range_";
pub(super) const FAULT: &str = "Memory access fault";

/// A thunk without no-svm-where-it-crashes would now and then crash a guest with large pages.
const LARGE_PAGES: &str = "--pages 16k --env HSA_USE_SVM=0";
/// Gives thunk 6.2.4 the doorbells of 6.1.2, whose source no suite has.
const OLD_DOORBELLS: &str = "tests/data/patches/doorbells-in-8k.diff";

/// A patch, a claim, the lab's options, a command, and how that fails without the patch.
#[rustfmt::skip]
const CLAIMS: [[&str; 5]; 14] = [
    ["allocate-whole-cpu-pages", "starts_and_allocates", LARGE_PAGES,
        "page-test memory", "exit status 139"],
    ["ring-of-at-least-a-page", "smallest_queue_works", LARGE_PAGES,
        "page-test ring", "expected size 0x1000 not equal to mapping"],
    ["svm-ranges-in-cpu-pages", "advises_part_of_a_page", LARGE_PAGES,
        "page-test svm", "FAILED: hsa_amd_svm_attributes_set"],
    ["scratch-in-cpu-pages", "two_queues_get_use_once_scratch", LARGE_PAGES,
        "page-test scratch", "FAILED: a second queue gets use-once scratch"],
    // The limit is 140 MiB and 4 KiB, so that the reserve ends inside a page.
    ["scratch-in-cpu-pages", "two_queues_get_lasting_scratch", LARGE_PAGES,
        "HSA_SCRATCH_SINGLE_LIMIT=146804736 page-test scratch",
        "FAILED: a second queue gets lasting scratch"],
    ["svm-profile-in-cpu-pages", "has_the_unmapped_range", LARGE_PAGES,
        "page-test profile", "FAILED: the profile has that range"],
    ["ipc-in-cpu-pages", "shares_a_signal_and_a_small_buffer", LARGE_PAGES,
        "HSA_ENABLE_IPC_MODE_LEGACY=0 page-test share", "FAILED: hsa_amd_ipc_signal_create"],
    ["ipc-below-the-address-hole", "another_process_attaches", "--env HSA_ENABLE_IPC_MODE_LEGACY=0",
        "echo file amdgpu_gem.c +p >/proc/dynamic_debug/control && page-test attach",
        "is in VA hole"],
    ["queue-sizes-from-sysfs", "control_stack_of_linux_7.0",
        "--pages 16k --param lab_gpu=gfx1100 --patch tests/data/patches/control-stack-in-4k.diff",
        "HSA_USE_SVM=0 hsa-test", "ctl stack size 0xc000 not equal to node ctl stack size 0xa000"],
    ["size-queues-for-the-real-chip", "gfx1102_as_11.0.0_on_linux_6.17.0",
        "--param lab_hide_cwsr_size=1 --param lab_strict_cwsr=1",
        "HSA_OVERRIDE_GFX_VERSION=11.0.0 hsa-test",
        "queue cwsr size 0xea4000 not equal to node cwsr size 0xaa4000"],
    ["size-queues-for-the-real-chip", "gfx1100_as_11.0.2",
        "--param lab_hide_cwsr_size=1 --param lab_gpu=gfx1100",
        "HSA_OVERRIDE_GFX_VERSION=11.0.2 hsa-test",
        "queue cwsr size 0x1fea000 not sufficient for node cwsr size 0x2bea000"],
    ["no-svm-where-it-crashes", "gpu_reaches_locked_memory", "--pages 16k",
        "HSA_USE_SVM= page-test lock", FAULT],
    ["no-svm-where-it-crashes", "kernel_survives_five_pages", "--pages 16k",
        "HSA_USE_SVM= page-test lengths", SVM_CRASH],
    ["doorbells-in-cpu-pages", "gpu_rings_a_doorbell", LARGE_PAGES, "page-test doorbell", FAULT],
];

pub(super) fn tests(patch: Source) -> Vec<Test> {
    let (slug, mut tests) = (patch.slug(), Vec::new());
    if slug == "doorbells-in-cpu-pages" {
        tests.push(Test::new(patch.name("in_either_order"), in_either_order));
    }
    for &[_, claim, options, line, symptom] in CLAIMS.iter().filter(|row| row[0] == slug) {
        let machine = Machine::default().with(options);
        let check = move |source| run(&machine, &build(source)?, line).map(drop);
        tests.push(patch.proves(claim, symptom, check).slow());
    }
    tests
}

/// Fetches a release's sources, and installs what builds them.
pub(super) fn prepare(release: &str) -> Result<()> {
    for series in call(&format!("series_of {release}"))?.split(' ') {
        pristine(series)?;
    }
    let install = || call(r#"install_packages "${build_packages[@]}""#).map(|_| cache());
    once("the tools for ROCr", install).map(drop)
}

pub(super) fn add_page_test(rocm: &Path) -> Result<()> {
    let (rocm, file) = (quote(rocm), quote(client("page-test.c")));
    call(&format!("rocm_cc {rocm} -o {rocm}/bin/page-test {file}")).map(drop)
}

/// Builds the release that a source is part of. Its other series is applied in full.
pub(super) fn build(source: Source) -> Result<PathBuf> {
    let (Source { series, count }, rocm) = (source, test_folder().join("rocm"));
    let release = match series {
        "thunk-6.2.4" => "6.1.2",
        _ => source.version(),
    };
    prepare(release)?;
    let folder = quote(&rocm);
    call(&format!("assemble {release} {folder} {series} {count}"))?;
    if series == "thunk-6.1.2" {
        let mut diffs = vec![quote(checkout().join(OLD_DOORBELLS))];
        diffs.extend(patch_files(series)[..count].iter().map(quote));
        let thunk = call(&format!("built thunk-6.2.4 0 {}", diffs.join(" ")))?;
        cmd!("cp -a {thunk}/lib {rocm}").succeed()?;
    }
    add_page_test(&rocm)?;
    Ok(rocm)
}

/// Runs a line with this build of ROCm, and returns what it printed. Each run has its own boot,
/// since an unpatched runtime can crash the kernel.
pub(super) fn run(machine: &Machine, rocm: &Path, line: &str) -> Result<String> {
    let rocm = quote(rocm);
    let line = format!("export PATH={rocm}/bin:$PATH LD_LIBRARY_PATH={rocm}/lib; {line}");
    machine.clone().with("--rocm --debug").boot(|guest| {
        let output = guest.run_unjudged(line)?;
        passed(output.clone()).with_context(|| output.log.clone())?;
        // Some of these fault on purpose, so only the kernel's own warnings count.
        guest.provokes("amdgpu lab:");
        guest.judge(output.complaints())?;
        Ok(output.text())
    })
}

/// Thunk 6.1.2 needs 6.2.4's series too, before or after its own.
fn in_either_order() -> Result<()> {
    let mut order = ["thunk-6.1.2", "thunk-6.2.4"];
    let diff = checkout().join(OLD_DOORBELLS);
    let trees = [unpack("thunk-6.2.4", "a")?, unpack("thunk-6.2.4", "b")?];
    for tree in &trees {
        cmd!("patch -s -d {tree} -p1 -i {diff}").succeed()?;
        for series in order {
            cmd!("patches/apply {series} {tree}").succeed()?;
        }
        order.reverse();
    }
    cmd!("diff -r {trees...}").succeed().map(drop)
}
