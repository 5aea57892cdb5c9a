//! `kfdprobe report`, and `--from`.

#[path = "common/command.rs"]
mod command;
mod common;
#[path = "common/folder.rs"]
mod folder;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use command::{checked, kfdprobe, run};
use common::{Checked, OVERRIDE};
use folder::{Folder, NODE, unpack};
use serde_json::json;
use tempfile::TempDir;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/bundle-v1.tar.gz");

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let bundle = folder.path().join("bundle");
    (folder, bundle)
}

fn from(line: &str, bundle: impl AsRef<Path>) -> Checked {
    checked(kfdprobe(line).arg("--from").arg(bundle.as_ref()))
}

/// Names and contents alike.
fn everything_in(bundle: &Path) -> String {
    let (packed, mut tar) = (fs::File::open(bundle).unwrap(), Vec::new());
    (flate2::read::GzDecoder::new(packed).read_to_end(&mut tar)).unwrap();
    String::from_utf8_lossy(&tar).into_owned()
}

#[test]
fn a_bundle_gives_the_same_diagnosis_and_topology() {
    let compare = |variables: &str, machine: &str, options: &str| {
        let (_folder, bundle) = scratch();
        let direct = command::check(&format!("{variables} {machine} {options}"));
        let line = format!("{variables} report {machine} {options} -o");
        let reported = checked(kfdprobe(&line).arg(&bundle));
        // The reader's own variables play no part.
        let replayed = from(&format!("{OVERRIDE}=9.0.0"), &bundle);
        // Two runs differ in the times in their logs, and in addresses.
        let gist = |run: &Checked| {
            let facts = ["platform", "rocm", "driver", "cards", "gpus"].map(|key| &run.json[key]);
            let ids = ["error", "warning", "note"].map(|severity| run.ids(severity));
            json!([
                run.verdict(),
                run.json["simulated"],
                run.stages("pass"),
                run.stages("skipped"),
                ids,
                facts
            ])
        };
        assert_eq!(gist(&replayed), gist(&direct), "{line}");
        assert_eq!(replayed.json["findings"], reported.json["findings"]);
        let topology = command::check(&format!("topology {machine}")).json;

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
    checked.assert_founding_case();
    let card = &checked.json["cards"][0];
    assert_eq!(
        json!([
            checked.json["simulated"],
            card["stream_id"],
            card["bars"][0]["bytes"]
        ]),
        json!([false, "0x100", 256 << 20])
    );
    assert_eq!(from("topology", SAMPLE).json["nodes"][1]["gfx"], "gfx1102");
    assert_eq!(from("--until vm", SAMPLE).status, 0);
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
    folder
        .write("/dev/kmsg", log)
        .write("/etc/hostname", "bat-cave\n");
    let accounts = "wilhelmina:x:1000:1000:Wilhelmina Quux,,,:/home/wilhelmina:/bin/sh\nrespond:x:1001:1001::/:";
    folder.write("/etc/passwd", accounts);
    folder.write(
        "/sys/module/firmware_class/parameters/path",
        "/home/quux/fw",
    );
    folder.remove("/lib/firmware");
    folder.write("/sys/class/dmi/id/board_serial", "PF3K8ZQ1\n");
    folder.write(
        "/proc/cmdline",
        "root=UUID=0b5c9d1e-7a42-4f7e-9c55-3d2e1f0a9b8c iommu=pt",
    );
    folder.write(
        "/boot/config-6.18.5-arch1-1",
        "CONFIG_HSA_AMD=y\nCONFIG_X=\"/builds/quux\"\n",
    );
    folder.replace(
        &format!("{NODE}/properties"),
        "num_xcc",
        "unique_id 7766554433221100\nnum_xcc",
    );
    let config = "/sys/bus/pci/devices/0000:03:00.0/config";
    folder.write(
        config,
        [&fs::read(folder.path(config)).unwrap()[..], b"DSN77331"].concat(),
    );

    let (_scratch, bundle) = scratch();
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
    let (folder, bundle) = scratch();
    let journal = folder.path().join("journal");
    fs::write(&journal, include_bytes!("data/journal-v1.jsonl")).unwrap();
    let mut report = kfdprobe("report --sim orion-o6 --inject lockup -o");
    let reported = checked(report.arg(&bundle).arg("--journal").arg(&journal));
    for checked in [reported, from("", &bundle)] {
        assert_eq!(checked.ids("error"), ["previous-run-died"]);
        assert_eq!(checked.stages("not-run")[0], "queue");
    }
    let unpacked = unpack(&bundle);
    let copy = fs::read_to_string(unpacked.path().join("kfdprobe-report/journal.jsonl")).unwrap();
    assert_eq!(
        copy.lines().count(),
        fs::read_to_string(journal).unwrap().lines().count()
    );
    assert!(copy.contains(r#""boot_id":"<uuid-2>""#), "{copy}");
}

#[test]
fn no_file_is_lost() {
    let (folder, _) = scratch();
    let here = |line: &str| run(kfdprobe(line).current_dir(folder.path()));
    for name in ["kfdprobe-report.tar.gz", "kfdprobe-report-2.tar.gz"] {
        assert!(here("report --sim rpi5 --until driver").2.contains(name));
    }
    let (first, second) = ("kfdprobe-report.tar.gz", "./kfdprobe-report.tar.gz");
    for (line, cause) in [
        (
            format!("--from {first} -o {second}"),
            "would overwrite the bundle",
        ),
        (format!("report --sim rpi5 --gpu 7 -o {first}"), "no GPU 7"),
        (
            "report --sim rpi5 --journal j -o j".into(),
            "would overwrite the journal",
        ),
        (
            format!("report --sim rpi5 -o nowhere/{first}"),
            "cannot write",
        ),
        (format!("--from {first} --force"), "no use for"),
        (format!("--from {first} --sim rpi5"), "give one"),
        (format!("bench --from {first}"), "no GPU to measure"),
        (
            format!("topology --from {first}.not"),
            "cannot read the bundle",
        ),
        ("--from /dev/zero".into(), "32 MiB"),
    ] {
        let (status, _, error) = here(&line);
        assert!(status == 2 && error.contains(cause), "{line}: {error}");
    }
    assert_eq!(here(&format!("--from {first}")).0, 0);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

/// Machines with many GPUs, and captures with gaps.
#[test]
fn real_topologies_survive_a_bundle() {
    let captures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/topologies");
    let Ok(captures) = fs::read_dir(captures) else {
        return common::inapplicable(
            "the captures in ../shared/topologies are not in the repository",
        );
    };
    let captures = captures.map(|capture| capture.unwrap().path());
    for capture in captures.filter(|path| path.extension().is_some_and(|kind| kind == "gz")) {
        let (root, (_folder, bundle)) = (unpack(&capture), scratch());
        let of_root = |line| checked(kfdprobe(line).arg("--root").arg(root.path()));
        checked(
            kfdprobe("report --root")
                .arg(root.path())
                .arg("-o")
                .arg(&bundle),
        );
        assert_eq!(from("topology", &bundle).json, of_root("topology").json);
        let checked = from("", &bundle);
        assert_eq!(checked.json, of_root("").json);
        let is_apu = capture.to_string_lossy().contains("krackan");
        assert_eq!(checked.ids("note").contains(&"apu-memory-shared"), is_apu);
    }
}
