//! The promises to users' scripts: statuses, streams and messages.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn bad_usage_is_status_2_with_its_cause() {
    for (line, cause) in [
        ("--sim pi", "rpi5"),
        ("--inject lockup", "--sim"),
        ("--sim rpi5 --inject smmu-fault", "IOMMU"),
        ("--sim rpi5 --inject gremlins", "dead-doorbell"),
        ("--sim rpi5 --root /", "give one"),
        ("--sim rpi5 --gpu 1", "no GPU 1"),
        ("--sim rpi5 --until lunch", "doorbell"),
        ("--sim rpi5 --rocm six", "6.1.2"),
        ("--sim rpi5 -o /proc/nowhere/out", "cannot write"),
        (
            "--sim rpi5 --journal /proc/nowhere/journal",
            "cannot use the journal",
        ),
        ("--force topology", "`check`"),
        ("--sim rpi5 findings", "`findings` does not take --sim"),
        ("explain -v", "`explain` does not take -v"),
        ("bench --from bundle", "`bench` does not take --from"),
        ("bench --root /", "--root"),
        ("topology --sim rpi5 --inject lockup", "not take --inject"),
        ("trace --gremlins true", "--gremlins"),
        ("topology --root /proc/nowhere", "ENOENT"),
        ("findings cwsr", "cwsr-size-mismatch"),
        ("worker", "kfdprobe check"),
    ] {
        assert_refused(run(&mut kfdprobe(line)), cause);
    }
}

#[test]
fn check_is_the_default_command() {
    let plain = check("--sim orion-o6 --until vm").json;
    assert_eq!(check("check --sim orion-o6 --until vm").json, plain);
    assert_eq!(check("--sim orion-o6 --until vm check").json, plain);
}

#[test]
fn options_can_come_before_their_command() {
    let after = check("topology --sim orion-o6").json;
    assert_eq!(check("--sim orion-o6 topology").json, after);
    let (_, list, _) = run(&mut kfdprobe("--json findings"));
    assert!(list.starts_with('{'), "{list}");
    // Here `topology` is a stage.
    let checked = check("--sim orion-o6 --until topology check");
    assert_eq!(checked.stages("pass"), ["platform", "driver", "topology"]);
}

#[test]
fn help_fits_a_screen_and_that_of_check_lists_the_values() {
    let help = |line: &str| {
        let (status, text, _) = run(&mut kfdprobe(&format!("COLUMNS=80 {line}")));
        assert_eq!(status, 0, "{line}");
        text
    };
    let commands = "check bench topology trace run explain isa report findings";
    for command in commands.split(' ').chain([""]) {
        let short = help(&format!("{command} -h"));
        let fits = short.lines().count() <= 24 && short.lines().all(|line| line.len() <= 80);
        assert!(fits, "{short}");
        assert!(command == "check" || help(&format!("{command} --help")) == short);
    }
    let long = help("check --help");
    for value in ["coherence", "orion-o6-dt", "dead-doorbell"] {
        assert!(long.contains(value), "{long}");
    }
}

#[test]
fn without_kfd_it_says_why_and_offers_the_simulator() {
    if Path::new("/dev/kfd").exists() {
        return inapplicable("this machine has /dev/kfd");
    }
    let checked = check("");
    assert_eq!(checked.status, 1);
    assert_eq!(checked.stages("fail"), ["driver"]);
    assert_eq!(checked.json["simulated"], false);
    assert_mentions(&checked.json["findings"][0], "remedy", "--sim");
}

#[test]
fn results_and_tracing_keep_to_their_streams() {
    for switch in ["-v", "RUST_LOG=kfd_thunk=debug"] {
        let (status, text, trace) = run(&mut kfdprobe(&format!("{switch} --sim orion-o6")));
        assert_eq!(status, 0);
        assert!(!text.contains("DEBUG") && !text.contains('\x1b'), "{text}");
        let call = trace.lines().find(|line| line.contains("CREATE_QUEUE"));
        for part in ["0xaa4000", "result=ok", "duration="] {
            assert_contains(call.unwrap(), part);
        }
        assert!(!trace.contains("properties"));
    }
    let (_, _, trace) = run(&mut kfdprobe("-vv topology --sim rpi5"));
    assert_contains(&trace, "nodes/1/properties");
}

#[test]
fn output_can_go_to_a_file() {
    let folder = Folder::new();
    let (status, text, _) = folder.write("out", "").run("--sim orion-o6 -o out");
    assert_eq!((status, &*text), (0, ""));
    assert_contains(&folder.read("out"), "No fault found (simulated)");
    assert_eq!(folder.run("--sim orion-o6 -o /dev/full").0, 2);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for line in ["--sim orion-o6", "findings", "topology --sim altra --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let (status, _, error) = run(kfdprobe(line).stdout(Stdio::from(writer)));
        assert_eq!((status, &*error), (0, ""), "{line}");
    }
}

#[test]
fn one_finding_is_explained_at_length() {
    let (status, text, _) = run(&mut kfdprobe("findings cwsr-size-mismatch"));
    assert_eq!(status, 0);
    assert_contains(&text, "hsaKmtCreateQueue");
    assert_contains(&text, "Remedy:");
    let (_, list, _) = run(&mut kfdprobe("findings"));
    let listed = list.lines().filter(|line| line.starts_with("  ")).count();
    assert_eq!(listed, check("findings").list("findings").len());
}

fn summary(topology: &Checked) -> Value {
    let node = |node| pick(node, "index kind gfx compute_units vram_bytes");
    topology.list("nodes").iter().map(node).collect()
}

#[test]
fn the_topology_has_null_for_what_is_unknown() {
    let expected = json!([
        [0, "cpu", null, null, null],
        [1, "gpu", "gfx1102", 32, 8u64 << 30]
    ]);
    assert_eq!(summary(&check("topology --sim orion-o6")), expected);
}

#[test]
#[ignore = "needs captures from outside the repository: `cargo lab captures` runs it"]
fn captures_with_gaps_are_shown_and_open_no_device() {
    let archive = in_crate("../../shared/topologies/navi48-gpu-node-only.tar.gz");
    let folder = Folder::unpack(&archive);
    let topology = folder.check("topology --root .");
    let expected = json!([[6, "gpu", "gfx1201", 64, 17095983104u64]]);
    assert_eq!(summary(&topology), expected);
    let gap = json!("node 6: no gpu_id");
    assert!(topology.list("missing").contains(&gap));
    let check = folder.check("--root .");
    assert_eq!(check.status, 0);
    assert_eq!(check.stages("pass"), ["platform", "topology"]);
}

#[test]
fn text_from_a_machine_cannot_command_the_terminal() {
    let (folder, model) = (Folder::new(), b"Evil\x1b]0;title\x07\nBoard\xff\0");
    folder.write("sys/firmware/devicetree/base/model", model);
    let (_, text, _) = folder.run("--until platform --root .");
    assert_contains(&text, "Evil ]0;title  Board\u{fffd}, kernel unknown");
}
