//! The check, on machines that work and on those that have no GPU to offer.

use anyhow::Result;
use harness::{Guest, Machine, Run, cmd, fixture};
use serde_json::json;

use super::Pages::{Any, RocmIf4k};
use super::{
    CHECK, Case, Checked, NO_ROCM, REPORT, assert_same_on_the_host, check, check_as, checks_in,
    on_host, read,
};

#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    ("the_log_is_healthy", RocmIf4k, "--iommu", the_log_is_healthy),
    ("healthy::gfx1102", RocmIf4k, "", |g| healthy(g, "gfx1102", "none")),
    ("healthy::gfx1100", RocmIf4k, "--param lab_gpu=gfx1100 --param lab_atomics=1",
        |g| healthy(g, "gfx1100", "none")),
    ("healthy::smmu", RocmIf4k, "--iommu", |g| healthy(g, "gfx1102", "DMA")),
    ("healthy::passthrough", RocmIf4k, "--iommu --append iommu.passthrough=1",
        |g| healthy(g, "gfx1102", "identity")),
    ("healthy::small_bar", RocmIf4k, "--param lab_bar_mib=256", |g| healthy(g, "gfx1102", "none")),
    ("bench", Any, "", |g| bench(g, &["dispatch", "launch call", "replay call", "replay of 200"])),
    ("dead_shader", Any, "", dead_shader),
    ("gfx1201_runs_no_shader", RocmIf4k, "--param lab_gpu=gfx1201", |g| healthy(g, "gfx1201", "none")),
    ("no_gpu", Any, "--param lab_gpu=none", no_gpu),
    ("no_atomics", Any, "--param lab_mec_version=500", no_atomics),
];

/// The lab has no interpreter for gfx12, so there each kernel must fail, and all else be as usual.
fn healthy(guest: &mut Guest, gfx: &str, domain: &str) -> Result<()> {
    guest.provokes("gfx1201 runs no shader");
    let (direct, reported) = (check(guest, CHECK)?, check(guest, REPORT)?);
    assert_same_on_the_host(&direct, &reported)?;
    let topology = on_host("topology --from bundle")?.json;
    let there = guest.succeed("kfdprobe topology --json")?;
    assert_eq!(format!("{topology:#}\n"), there);

    let user = check_as(guest, "user")?;
    guest.set("lab_hide_cwsr_size", 1)?;
    guest.set("lab_strict_cwsr", 1)?;
    let older = check(guest, CHECK)?;

    let machine = &guest.machine;
    let as_root = [direct, reported, older].map(|checked| (checked, true));
    for (checked, is_root) in as_root.into_iter().chain([(user, false)]) {
        match machine.has("--rocm") {
            _ if gfx == "gfx1201" => only_kernels_fail(&checked),
            true => checked.assert_healthy(&["hip"]),
            false => checked.assert_healthy(NO_ROCM),
        }
        assert_eq!(checked.json["gpus"][0]["gfx"], gfx);
        assert_eq!(checked.json["gpus"][0]["iommu_domain"], domain);
        assert_eq!(checked.json["simulated"], false);
        assert_eq!(checked.ids("warning"), ["journal-volatile"]);
        let notes_small_bar = checked.ids("note") == ["small-bar"];
        assert_eq!(notes_small_bar, machine.has("lab_bar_mib"));
        assert_facts_match(machine, &checked, is_root);
    }
    Ok(())
}

fn assert_facts_match(machine: &Machine, checked: &Checked, is_root: bool) {
    let [iommu, atomics, small] =
        ["--iommu", "lab_atomics=1", "lab_bar_mib=256"].map(|option| machine.has(option));
    let vram = checked.json["cards"][0]["vram_bytes"].as_u64().unwrap();
    let visible = if small { 256 << 20 } else { vram };
    let at_port = match (is_root, atomics) {
        (false, _) => "needs-root",
        (true, true) => "completes",
        (true, false) => "does-not-complete",
    };
    let facts = json!({
        "/platform/page_size": machine.kernel.page_kib << 10,
        "/platform/address_bits": 48,
        "/driver/config_hsa_amd": true,
        "/driver/access/0/errno": 0,
        "/cards/0/stream_id": iommu.then_some("0x100"),
        "/cards/0/smmu": iommu.then_some("9050000.smmuv3"),
        "/cards/0/coherent": true,
        "/cards/0/visible_vram_bytes": visible,
        "/cards/0/bars/0/bytes": visible.next_power_of_two(),
        "/cards/0/path/0/role": "root-port",
        "/cards/0/path/0/atomics": at_port,
        "/cards/0/path/1/link": {"gt_per_s": 16.0, "lanes": 8},
        "/gpus/0/large_bar": !small,
        "/gpus/0/atomics": atomics,
    });
    for (pointer, expected) in facts.as_object().unwrap() {
        let found = checked.json.pointer(pointer).unwrap_or_default();
        assert_eq!(found, expected, "{pointer}");
    }
}

/// Both the whole of it, and what a bundle has of it.
fn the_log_is_healthy(guest: &mut Guest) -> Result<()> {
    assert_eq!(check(guest, REPORT)?.verdict(), "healthy");
    guest.succeed("dmesg >whole && tar -xzOf bundle kfdprobe-report/dmesg.txt >selected")?;
    for log in ["whole", "selected"] {
        assert_eq!(on_host(&format!("explain {log}"))?.verdict(), "healthy");
    }
    assert!(read("selected")?.len() < read("whole")?.len());
    Ok(())
}

fn dead_shader(guest: &mut Guest) -> Result<()> {
    guest.set("lab_dead_shader", 1)?;
    only_kernels_fail(&check(guest, CHECK)?);
    bench(guest, &[])
}

fn only_kernels_fail(checked: &Checked) {
    if checked.json["rocm"]["library"].is_null() {
        checked.assert_fault("shader", &["shader-wrong-result"]);
    } else {
        assert_eq!(checked.stages("fail"), ["shader", "hsa"]);
        checked.assert_ids(1, "error", &["shader-wrong-result", "runtime-failed"]);
        checked.assert_says("runtime-failed", "evidence", "After the kernel, word 0 was");
    }
    assert_eq!(checked.stages("not-run"), [""; 0]);
    let detail = "the packet completed and nothing was written";
    assert_eq!(checked.detail("shader"), detail);
}

/// It times a kernel only if that gives the right result.
fn bench(guest: &mut Guest, kernels: &[&str]) -> Result<()> {
    let bench = check(guest, "kfdprobe bench --json")?;
    bench.assert_healthy(&[]);
    let others = ["barriers", "to VRAM", "from VRAM", "within VRAM"];
    assert_eq!(bench.measured(), [&["barrier"], kernels, &others].concat());
    Ok(())
}

fn no_gpu(guest: &mut Guest) -> Result<()> {
    check(guest, CHECK).map(|none| none.assert_fault("topology", &["kfd-no-gpu"]))
}

fn no_atomics(guest: &mut Guest) -> Result<()> {
    let skipped = check(guest, CHECK)?;
    skipped.assert_fault("topology", &["pcie-atomics-missing"]);
    let facts = skipped.facts("pcie-atomics-missing");
    assert_eq!(facts["blocked_at"], "0000:00:01.0");
    assert_same_on_the_host(&skipped, &check(guest, REPORT)?)
}

/// It has no KFD.
pub(super) fn debians_own_kernel() -> Result<()> {
    let kfdprobe = fixture::kfdprobe()?;
    let script = "kfdprobe --json; echo $?; rm /boot/config-*; kfdprobe --json; echo $?";
    let [certain, likely] = checks_in(&cmd!("cross/lab/stock {kfdprobe} {script}").succeed()?)?;
    for (checked, config) in [(certain, json!(false)), (likely, json!(null))] {
        checked.assert_fault("driver", &["kfd-not-built"]);
        assert_eq!(checked.json["driver"]["loaded"], true);
        assert_eq!(checked.json["driver"]["config_hsa_amd"], config);
        assert!(checked.detail("platform").contains("Linux 6.12."));
    }
    Ok(())
}
