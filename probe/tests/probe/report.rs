//! `kfdprobe report`, and `--from`.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::*;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/bundle-v1.tar.gz");

fn from(line: &str, bundle: impl AsRef<Path>) -> Checked {
    checked(kfdprobe(line).arg("--from").arg(bundle.as_ref()))
}

#[test]
fn a_bundle_gives_the_same_diagnosis_and_topology() {
    let compare = |variables: &str, machine: &str, options: &str| {
        let folder = Folder::new();
        let bundle = folder.path("bundle");
        let direct = check(&format!("{variables} {machine} {options}"));
        let line = format!("{variables} report {machine} {options} -o");
        let reported = checked(kfdprobe(&line).arg(&bundle));
        // The reader's own variables play no part.
        let replayed = from(&format!("{OVERRIDE}=9.0.0"), &bundle);
        // Two runs differ in the times in their logs, and in addresses.
        let gist = |run: &Checked| {
            let facts = pick(&run.json, "simulated platform rocm driver cards gpus");
            let stages = ["pass", "skipped"].map(|status| run.stages(status));
            let ids = ["error", "warning", "note"].map(|severity| run.ids(severity));
            json!([run.verdict(), stages, ids, facts])
        };
        assert_eq!(gist(&replayed), gist(&direct), "{line}");
        assert_eq!(replayed.json["findings"], reported.json["findings"]);
        let topology = check(&format!("topology {machine}")).json;

        assert_eq!(from("topology", &bundle).json, topology, "{line}");
    };
    std::thread::scope(|scope| {
        for (variables, machine, options) in [
            ("HSA_OVERRIDE_GFX_VERSION=11.0.0", "--sim orion-o6", ""),
            (
                "USER=rocm HOSTNAME=orion-o6",
                "--sim orion-o6",
                "--inject smmu-fault",
            ),
            ("USER=silent", "--sim rpi5", ""),
            ("USER=linked", "--sim orion-o6", "--until platform"),
            ("", "--sim rk3588", "--until platform"),
            (
                "",
                "--sim altra",
                "--rocm 6.1.2 --skip dma --until coherence --gpu 0",
            ),
            (
                "USER=gpu HOSTNAME=amdgpu",
                "--sim x86-desktop",
                "--inject mes-timeout",
            ),
            ("USER=gtt", "--sim x86-desktop", "--inject stale-reads"),
        ] {
            scope.spawn(move || compare(variables, machine, options));
        }
    });
}

#[test]
fn format_1_still_opens() {
    let checked = from("--skip shader", SAMPLE);
    checked.assert_orion_o6_case();
    let facts = pick(
        &checked.json,
        "simulated cards/0/stream_id cards/0/bars/0/bytes",
    );
    assert_eq!(facts, json!([false, "0x100", 256 << 20]));
    assert_eq!(from("topology", SAMPLE).json["nodes"][1]["gfx"], "gfx1102");
    assert_eq!(from("--until vm", SAMPLE).status, 0);
    // The sample skipped a stage, which alone would leave ROCm out.
    let whole = Folder::unpack(SAMPLE.as_ref());
    (whole.replace(
        "kfdprobe-report/observations.json",
        r#""skip":"#,
        r#""unknown":"#,
    ))
    .sh("tar -czf bundle kfdprobe-report");
    let whole = whole.check("--from bundle");
    assert_eq!(whole.detail("hsa"), "the bundle is older than this stage");
    let (status, markdown, _) = run(kfdprobe("report --from").arg(SAMPLE));
    assert!(status == 1 && markdown.starts_with("### kfdprobe: `cwsr-size-mismatch`\n\n```text\n"));
}

#[test]
fn nothing_private_is_left() {
    let folder = Folder::of("x86-desktop");
    let log = "\
6,1,100,-;Linux version 6.18.5-arch1-1 (wilhelmina@bat-cave) #1 SMP
6,2,200,-;r8169 0000:05:00.0 eth0: RTL8125B, 3c:7c:3f:1e:d2:a9, from 192.168.77.41
 DEVICE=+usb:Z9K4471X
14,3,300,-;systemd[1]: private words from a program
6,4,400,-;amdgpu 0000:03:00.0: amdgpu: wilhelmina-job of Wilhelmina Quux on bat-cave, board PF3K8ZQ1
3,5,500,-;amdgpu 0000:03:00.0: amdgpu: MES failed to respond to msg=ADD_QUEUE
";
    let accounts = "wilhelmina:x:1000:1000:Wilhelmina Quux,,,:/home/wilhelmina:/bin/sh\nrespond:x:1001:1001::/:";
    let parameters = "root=UUID=0b5c9d1e-7a42-4f7e-9c55-3d2e1f0a9b8c iommu=pt";
    let options = "CONFIG_HSA_AMD=y\nCONFIG_X=\"/builds/quux\"\n";
    let with_serial = "unique_id 7766554433221100\nnum_xcc";
    folder
        .write("/dev/kmsg", log)
        .write("/etc/hostname", "bat-cave\n")
        .write("/etc/passwd", accounts)
        .write(
            "/sys/module/firmware_class/parameters/path",
            "/home/quux/fw",
        )
        .remove("/lib/firmware")
        .write("/sys/class/dmi/id/board_serial", "PF3K8ZQ1\n")
        .write("/proc/cmdline", parameters)
        .write("/boot/config-6.18.5-arch1-1", options)
        .replace(&format!("{NODE}/properties"), "num_xcc", with_serial)
        .sh("printf DSN77331 >>sys/bus/pci/devices/0000:03:00.0/config");

    let scratch = Folder::new();
    let bundle = scratch.path("bundle");
    let line =
        "HSA_TOOLS_LIB=/home/wilhelmina/t.so ROCR_VISIBLE_DEVICES=GPU-6bc1a7e20d9f3c44 report";
    let (status, markdown, _) = run(folder.command(line).arg("-o").arg(&bundle));
    let all = (everything_in(&bundle) + &markdown).to_lowercase();
    let secrets = "wilhelmina quux bat-cave 3c:7c 192.168 z9k4471x words pf3k8zq1 0b5c9d1e \
        7766554433221100 dsn77331 6bc1a7e20d9f3c44";
    for secret in secrets.split_whitespace() {
        assert!(!all.contains(secret), "{secret}");
    }
    assert!(!all.contains(&*folder.path("").to_string_lossy().to_lowercase()));

    // The fault is history, and a user's name has not cost its line a word.
    let replayed = from("", &bundle);
    assert_eq!((status, replayed.status), (3, 3));
    assert_eq!(replayed.json["log_findings"][0]["id"], "mes-timeout");
    assert_eq!(
        replayed.json["platform"]["boot_arguments"],
        json!(["iommu=pt"])
    );
    assert!(
        markdown.contains("Earlier in the kernel log") && markdown.contains("warning[mes-timeout]")
    );
}

#[test]
fn a_report_obeys_the_journal_and_carries_it() {
    let folder = Folder::new();
    folder.write("journal", include_bytes!("../data/journal-v1.jsonl"));
    let reported =
        folder.check("report --sim orion-o6 --inject lockup -o bundle --journal journal");
    for checked in [reported, folder.check("--from bundle")] {
        assert_eq!(checked.ids("error"), ["previous-run-died"]);
        assert_eq!(checked.stages("not-run")[0], "queue");
    }
    let copy = Folder::unpack(&folder.path("bundle")).read("kfdprobe-report/journal.jsonl");
    assert_eq!(copy.lines().count(), folder.read("journal").lines().count());
    assert_contains(&copy, r#""boot_id":"<uuid-2>""#);
}

#[test]
fn no_file_is_lost() {
    let folder = Folder::new();
    let here = |line: &str| folder.run(&line.replace('@', "kfdprobe-report.tar.gz"));
    for name in ["kfdprobe-report.tar.gz", "kfdprobe-report-2.tar.gz"] {
        assert_contains(&here("report --sim rpi5 --until driver").2, name);
    }
    for (line, cause) in [
        ("--from @ -o ./@", "would overwrite the bundle"),
        ("report --sim rpi5 --gpu 7 -o @", "no GPU 7"),
        (
            "report --sim rpi5 --journal j -o j",
            "would overwrite the journal",
        ),
        ("report --sim rpi5 -o nowhere/@", "cannot write"),
        ("--from @ --force", "no use for"),
        ("--from @ --sim rpi5", "give one"),
        ("bench --from @", "no GPU to measure"),
        ("topology --from @.not", "cannot read the bundle"),
        ("--from /dev/zero", "32 MiB"),
    ] {
        assert_refused(here(line), cause);
    }
    assert_eq!(here("--from @").0, 0);
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
}

/// Machines with many GPUs, and captures with gaps.
#[test]
#[ignore = "needs captures from outside the repository: `cargo lab captures` runs it"]
fn captures_survive_a_bundle() {
    let captures = fs::read_dir(in_crate("../../shared/topologies")).unwrap();
    let captures = captures.map(|capture| capture.unwrap().path());
    for capture in captures.filter(|path| path.extension().is_some_and(|kind| kind == "gz")) {
        let folder = Folder::unpack(&capture);
        let json = |line| folder.check(line).json;
        json("report --root . -o bundle");
        assert_eq!(json("topology --from bundle"), json("topology --root ."));
        let checked = folder.check("--from bundle");
        assert_eq!(checked.json, json("--root ."));
        let is_apu = capture.to_string_lossy().contains("krackan");
        assert_eq!(checked.ids("note").contains(&"apu-memory-shared"), is_apu);
    }
}
