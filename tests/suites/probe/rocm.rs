//! What the `rocm` stage and `kfdprobe run` say, held against what AMD's runtime does.

use anyhow::Result;
use harness::{Guest, fixture};

use super::Pages::{Any, Each, Only4k};
use super::common::{OVERRIDE, mentions};
use super::{CHECK, Case, NO_ROCM, POSE, REPORT, assert_same_on_the_host, check, read};

const REFUSED: &str = "Queue create failed at hsaKmtCreateQueue";

#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    ("predicts::trixie::gfx1102", Each, "--rocm=trixie", predicts),
    ("predicts::trixie::gfx1100", Any, "--rocm=trixie --param lab_gpu=gfx1100", predicts),
    ("predicts::sid::gfx1102", Each, "--rocm=sid", predicts),
    ("predicts::sid::gfx1100", Any, "--rocm=sid --param lab_gpu=gfx1100", predicts),
    ("the_orion_o6_case", Only4k, "--rocm=trixie", orion_o6_case),
    ("run_fixes_trixies_runtime", Each, "--rocm=trixie", run_fixes),
    ("a_runtime_older_than_the_chip", Only4k, "--rocm=trixie --param lab_gpu=gfx1201", too_old),
];

fn predicts(guest: &mut Guest) -> Result<()> {
    for strict in [0, 1] {
        guest.set("lab_strict_cwsr", strict)?;
        for version in ["11.0.0", "11.0.2"] {
            let pose = format!("{OVERRIDE}={version}");
            let checked = check(guest, format!("{pose} kfdprobe --json --until rocm"))?;
            let predicted = match checked.stages("fail").len() {
                _ if checked.json.to_string().contains("expected to abort") => "aborts",
                0 => "works",
                1 => "is refused a queue",
                _ => "fails twice",
            };
            let real = match guest.run(format!("{pose} hsa-test"))? {
                run if run.status == 0 => "works",
                run if run.text().contains("Queue create failed") => "is refused a queue",
                _ => "aborts",
            };
            assert_eq!(predicted, real, "{:#}", checked.json);
            assert!(!checked.stages("skipped").contains(&"rocm"));
        }
    }
    Ok(())
}

/// It needs both the override and the strict rule.
fn orion_o6_case(guest: &mut Guest) -> Result<()> {
    // This has the kernel log line after line that is nothing to do with the GPU.
    let chatter = "while sleep 0.01; do echo 1 >/proc/sys/vm/drop_caches; done &";
    guest.set("lab_strict_cwsr", 1)?;
    let both = check(guest, format!("{chatter} {POSE} {CHECK}"))?;
    let reported = check(guest, format!("{chatter} {POSE} {REPORT}"))?;
    both.assert_orion_o6_case();
    assert_eq!(both.stages("fail"), ["hsa"]);
    assert_same_on_the_host(&both, &reported)?;
    guest.succeed("dmesg >log")?;
    assert!(read("log")?.contains("drop_caches"));
    for found in [&both, &reported].map(|run| run.finding("cwsr-size-mismatch")) {
        assert!(!mentions(found, "evidence", "drop_caches"), "{found:#}");
    }
    let thunk = "thunk 6.2 (/usr/lib/aarch64-linux-gnu/libhsakmt.so";
    both.assert_says("cwsr-size-mismatch", "evidence", thunk);

    // Where ROCm is not run, the prediction stands.
    for option in ["--skip hsa", "--skip queue", "--rocm 6.2.4"] {
        let predicted = check(guest, format!("{POSE} {CHECK} {option}"))?;
        predicted.assert_fault("rocm", &["cwsr-size-mismatch"]);
    }
    check(guest, format!("{POSE} {CHECK} --skip rocm"))?.assert_healthy(NO_ROCM);
    check(guest, CHECK)?.assert_healthy(&["hip"]);
    guest.set("lab_strict_cwsr", 0)?;
    check(guest, format!("{POSE} {CHECK}"))?.assert_healthy(&["hip"]);
    Ok(())
}

/// With 4K pages this is the Orion O6 case. With larger ones, AMD's runtime stops even earlier.
fn run_fixes(guest: &mut Guest) -> Result<()> {
    guest.install(fixture::libhsakmt()?)?;
    guest.set("lab_strict_cwsr", 1)?;
    let amds = guest.run(format!("{POSE} hsa-test"))?;
    let id = if guest.machine.kernel.has_4k_pages() {
        amds.expect(1, REFUSED)?;
        "cwsr-size-mismatch"
    } else {
        assert_ne!(amds.status, 0);
        "page-size-mismatch"
    };
    let offer = "kfdprobe run -- PROGRAM";
    let checked = check(guest, format!("{POSE} {CHECK}"))?;
    let offers = |text| mentions(checked.finding(id), "remedy", text);
    assert!(offers(offer) && !offers("It needs"), "{:#}", checked.json);
    let traced = guest.run(format!("{POSE} kfdprobe trace --failed -- hsa-test"))?;
    assert!(traced.text().contains(offer));

    let both = format!("{POSE} kfdprobe trace -- kfdprobe run -- hsa-test");
    guest.run(both)?.expect(0, "thunk kfd-hsakmt")?;
    assert_fixed(guest, "kfdprobe run --")?;
    let installed = "/usr/lib/aarch64-linux-gnu/libhsakmt.so.1";
    let swap = format!("cp {installed} /tmp/amds && cp /usr/local/bin/libhsakmt.so.1 {installed}");
    guest.succeed(swap)?;
    assert_fixed(guest, "")?;
    guest.succeed(format!("cp /tmp/amds {installed}")).map(drop)
}

fn assert_fixed(guest: &mut Guest, wrapper: &str) -> Result<()> {
    let program = guest.run(format!("{POSE} {wrapper} hsa-test"))?;
    program.expect(0, "comes back")?;
    let checked = check(guest, format!("{POSE} {wrapper} {CHECK}"))?;
    checked.assert_healthy(&["rocm", "hip"]);
    assert!(checked.detail("hsa").contains("thunk kfd-hsakmt"));
    assert!(checked.detail("rocm").contains("thunk kfd-hsakmt"));
    assert!(!checked.ids("warning").contains(&"page-size-mismatch"));
    let findings = checked.json["findings"].to_string();
    assert!(!findings.contains("context-save"));
    Ok(())
}

fn too_old(guest: &mut Guest) -> Result<()> {
    let checked = check(guest, "kfdprobe --json --until rocm")?;
    assert!(checked.ids("warning").contains(&"rocm-too-old"));
    assert_ne!(guest.run("hsa-test")?.status, 0);

    // The lab's gfx1201 runs no kernel, whoever sends it.
    guest.provokes("gfx1201 runs no shader");
    let observed = check(guest, CHECK)?;
    assert_eq!(
        observed.ids("error"),
        ["shader-wrong-result", "rocm-too-old"]
    );
    assert!(!observed.ids("warning").contains(&"rocm-too-old"));
    Ok(())
}
