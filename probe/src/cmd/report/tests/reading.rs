use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use kfd_sim::{Board, Sim};
use kfd_thunk::door::Files;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tar::EntryType;

use super::{SAMPLE, sample_tar, seeded};
use crate::cmd::options::CheckOptions;
use crate::cmd::report::Summary;
use crate::collect::bundle::archive::Bundle;
use crate::collect::bundle::snapshot::{Copier, Entry, Snapshot};
use crate::render::markdown;

const MANIFEST: &str =
    r#"{"kfdprobe_bundle":1,"made_by":"","unix_time":0,"machine":{"kind":"live"}}"#;

/// A name, and the contents of a file or the target of a link.
type Member = (String, EntryType, Vec<u8>);

fn member(kind: EntryType, name: &str, contents: impl Into<Vec<u8>>) -> Member {
    (format!("kfdprobe-report/{name}"), kind, contents.into())
}

fn file(name: &str, contents: impl Into<Vec<u8>>) -> Member {
    member(EntryType::Regular, name, contents)
}

fn link(name: &str, target: &str) -> Member {
    member(EntryType::Symlink, name, target)
}

/// An empty bundle with these members too.
fn tar_with(members: impl IntoIterator<Item = Member>) -> Vec<u8> {
    let least = [
        file("manifest.json", MANIFEST),
        file("observations.json", "{}"),
    ];
    let mut tar = tar::Builder::new(Vec::new());
    for (name, kind, bytes) in least.into_iter().chain(members) {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o644);
        let size = if kind.is_file() { bytes.len() } else { 0 };
        header.set_size(size as u64);
        if name.starts_with('/') || name.contains("..") {
            // The library would refuse to write it.
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_cksum();
            tar.append(&header, &*bytes).unwrap();
        } else if kind.is_symlink() || kind.is_hard_link() {
            let target = String::from_utf8(bytes).unwrap();
            tar.append_link(&mut header, name, target).unwrap();
        } else {
            tar.append_data(&mut header, name, &*bytes).unwrap();
        }
    }
    tar.into_inner().unwrap()
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let error = Bundle::read(bytes).map(drop).unwrap_err().to_string();
    assert!(error.contains(cause), "{cause:?} is not in {error:?}");
}

/// Whatever it holds, it is shown as text that stays in its fences.
fn diagnose(bundle: &Bundle) {
    let Ok(summary) = Summary::of(bundle, &CheckOptions::default()) else {
        return;
    };
    let is_control = |c: char| c.is_control() && c != '\n';
    assert!(!summary.markdown.contains(is_control));
    assert!(!summary.outcome.json.to_string().contains(is_control));
    let fences = summary.markdown.lines().filter(|line| line.contains("```"));
    let expected = ["```text", "```"].into_iter().cycle();
    assert!(fences.zip(expected).all(|(a, b)| a == b));
}

#[test]
fn each_kind_of_bad_bundle_is_refused_by_name() {
    Bundle::read(&tar_with([])).unwrap();
    let newer = file("manifest.json", r#"{"kfdprobe_bundle":3}"#);
    let nested = file("observations.json", "[".repeat(9999));
    let absolute = ("/etc/passwd".into(), EntryType::Regular, Vec::new());
    let hard_link = member(EntryType::Link, "files/a", "/etc/passwd");
    let big = file("files/big", vec![0; (16 << 20) + 1]);
    let cases = [
        (newer, "format 3"),
        (file("manifest.json", "[]"), "manifest.json is damaged"),
        (nested, "observations.json is damaged"),
        (file("files/../../escape", ""), "leads out"),
        (absolute, "leads out"),
        (member(EntryType::Char, "files/dev/kmsg", ""), "is no file"),
        (hard_link, "is no file"),
        (file(&"a/".repeat(300), ""), "512 bytes for a path"),
        (big, "16 MiB for a member"),
    ];
    for (member, cause) in cases {
        assert_refused(&tar_with([member]), cause);
    }
    assert_refused(b"", "no manifest.json");
    assert_refused(&[b'x'; 2000], "no .tar.gz");
    assert_refused(&vec![0; (32 << 20) + 1], "32 MiB for the file");
}

#[test]
fn a_bomb_is_refused() {
    let pack = |bytes: &[u8]| {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(bytes).unwrap();
        packed.finish().unwrap()
    };
    let bomb = [pack(&tar_with([])), pack(&[0; 1 << 20]).repeat(4096)].concat();
    assert_refused(&bomb, "128 MiB unpacked");

    let deep = (0..500).map(|n| file(&format!("files/{n}/{}", "a/".repeat(240)), ""));
    assert_refused(&tar_with(deep), "100000 members");

    let nodes = "files/sys/class/kfd/kfd/topology/nodes";
    let big = file("files/node/name", vec![b'a'; 8 << 20]);
    let echoes = (0..1000).map(|n| link(&format!("{nodes}/{n}"), "/node"));
    assert_refused(&tar_with(echoes.chain([big])), "through its links");
}

#[test]
fn no_link_leads_to_this_machine() {
    let links = [
        link("files/absolute", "/etc/passwd"),
        link("files/relative", "../../../../../../etc/passwd"),
        link("files/round", "round"),
        link("files/a/inside", "../../../b"),
        file("files/b", "here"),
    ];
    let files = Bundle::read(&tar_with(links)).unwrap().files;
    for path in ["/absolute", "/relative", "/round", "/../etc/passwd"] {
        assert!(files.read(Path::new(path)).is_err(), "{path}");
    }
    assert_eq!(files.read(Path::new("/a/inside")).unwrap(), b"here");
}

#[test]
fn a_fence_in_the_text_does_not_close_ours() {
    let fenced = markdown::fenced(["```", "a\r````\x1b[2J\u{9b}"].into_iter());
    assert_eq!(fenced, "```text\n'''\na '''` [2J \n```\n");
}

/// Numbers at their limits, and the words of the files that are parsed.
fn contents() -> impl Strategy<Value = Vec<u8>> {
    const WORDS: &str = "0|1|-1|0x|0xffffffffffffffff|18446744073709551615|4294967295|0x200| |\n|\0|-|=| GT/s|\
        NaN|1e999|MemTotal:| [stack]|simd_count |simd_per_cu |size_in_bytes |heap_type |location_id |\
        gfx_target_version |120001|110003|CONFIG_ARM64_VA_BITS=|[1.0] amdgpu |```|\x1b[0m|\u{9b}|é";
    let words = prop::collection::vec(select(WORDS.split('|').collect::<Vec<_>>()), 0..12);
    prop_oneof![
        3 => words.prop_map(|words| words.concat().into_bytes()),
        1 => prop::collection::vec(any::<u8>(), 0..300),
    ]
}

/// One of each observation that the sample lacks.
fn observations() -> Vec<Value> {
    let wait = json!({"secs": 3, "nanos": 0});
    let failed = |kind| json!({"Failed": {"message": "m", "errno": 22, "kind": kind}});
    let access =
        json!({"mode": 432, "group_id": 1, "group_name": "g", "user_id": 1, "in_group": false});
    vec![
        failed(json!({"Open": {"path": "/dev/kfd", "access": access}})),
        failed(json!({"QueueRefused": [{"name": "r", "sent": 1, "wanted": 2}]})),
        failed(json!({"MemoryFault": {"address": 1}})),
        json!({"Stalled": {"waited": wait, "packet": 0, "read_index": 0, "completed": false, "witness": {"Unavailable": "w"}}}),
        json!({"Miscopied": [{"memory": "GTT", "direction": "ToGpu", "rounds": 8, "stale_rounds": 2, "late_rounds": 0,
            "corrupt_rounds": 0, "gpu_round_trip": true, "offset": 0, "expected": 1, "found": 2}]}),
        json!({"WrongResult": {"expected": [1], "found": [2, 3], "untouched": false}}),
        json!({"Measured": [[{"name": "n", "value": 1.5, "unit": "u"}], "r"]}),
        json!({"Hung": wait}),
        json!({"Crashed": {"status": "s", "stderr": "e"}}),
    ]
}

/// Replaces numbers, strings and lists, each by the next of `choices`.
fn garble(value: &mut Value, choices: &mut impl Iterator<Item = u8>) {
    match (value, choices.next().unwrap_or(u8::MAX)) {
        (Value::Object(keys), _) => keys.values_mut().for_each(|value| garble(value, choices)),
        (Value::Array(items), 0) => items.clear(),
        (Value::Array(items), _) => items.iter_mut().for_each(|item| garble(item, choices)),
        (Value::Number(number), choice @ 0..5) => {
            let extremes = [0, 1, u16::MAX.into(), u32::MAX.into(), u64::MAX];
            *number = extremes[usize::from(choice)].into();
        }
        (Value::String(text), 0) => *text += "\n```\x1b]0;\u{9b}",
        _ => {}
    }
}

/// It stays as it is if the result is not of its type.
fn garble_in_place<T: Serialize + DeserializeOwned>(
    it: &mut T,
    choices: &mut impl Iterator<Item = u8>,
) {
    let mut value = json!(it);
    garble(&mut value, choices);
    if let Ok(garbled) = serde_json::from_value(value) {
        *it = garbled;
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_cut_off_bundle_is_refused(at: Index) {
        prop_assert!(Bundle::read(&SAMPLE[..at.index(SAMPLE.len())]).is_err());
    }

    #[test]
    fn a_damaged_archive_causes_no_panic(damage in prop::collection::vec(any::<(Index, u8)>(), 1..8)) {
        let mut tar = sample_tar();
        for (at, byte) in damage {
            *at.get_mut(&mut tar) = byte;
        }
        Bundle::read(&tar).iter().for_each(diagnose);
    }

    /// This is what tests the parsers of facts.
    #[test]
    fn garbled_files_cause_no_panic(changes in prop::collection::vec((any::<Index>(), contents(), any::<bool>()), 1..60)) {
        let sample = Bundle::read(SAMPLE).unwrap();
        let entries = || sample.files.entries().map(|(path, entry)| (path.clone(), entry.clone()));
        let mut files = Snapshot::default();
        entries().for_each(|(path, entry)| files.insert(&path, entry));
        let parsed: Vec<_> = entries().filter(|(path, _)| !path.contains("/caches/")).collect();
        for (which, new, whole) in changes {
            if let (path, Entry::File(old)) = which.get(&parsed) {
                let kept = if whole { 0 } else { which.index(old.len() + 1) };
                files.insert(path, Entry::File([&old[..kept], &new].concat()));
            }
        }
        diagnose(&Bundle::new(sample.manifest, sample.transcript, files).unwrap());
    }

    #[test]
    fn garbled_observations_cause_no_panic(
        observation in select(observations()),
        at: Index,
        choices in prop::collection::vec(0..16u8, 0..64),
    ) {
        let mut bundle = Bundle::read(SAMPLE).unwrap();
        let answers = &mut bundle.transcript.answers;
        let place = at.index(answers.len());
        answers[place].observation = serde_json::from_value(observation).unwrap();
        let mut choices = choices.into_iter().cycle();
        for answer in answers {
            garble_in_place(&mut answer.observation, &mut choices);
            garble_in_place(&mut answer.step, &mut choices);
        }
        diagnose(&bundle);
    }

    #[test]
    fn a_garbled_run_of_rocm_causes_no_panic(choices in prop::collection::vec(0..200u8, 1..400)) {
        let sample = Bundle::read(include_bytes!("../../../../tests/data/bundle-v2.tar.gz")).unwrap();
        let (mut transcript, mut choices) = (sample.transcript.clone(), choices.into_iter().cycle());
        for record in transcript.runs().flat_map(|run| &mut run.records) {
            garble_in_place(record, &mut choices);
        }
        for answer in &mut transcript.answers {
            garble_in_place(&mut answer.observation, &mut choices);
        }
        garble_in_place(&mut transcript.vitals, &mut choices);
        let mut files = Snapshot::default();
        sample.files.entries().for_each(|(path, entry)| files.insert(path, entry.clone()));
        Bundle::new(sample.manifest, transcript, files).iter().for_each(diagnose);
    }

    /// Also after it has been written and read back.
    #[test]
    fn a_snapshot_answers_as_the_machine_did(
        board in select(Board::all()),
        walks in prop::collection::vec(prop::collection::vec(any::<Index>(), 0..9), 1..30),
    ) {
        let sim = Sim::new(&board, &[]).unwrap();
        let ask = |files: &dyn Files, path: &Path| {
            let mut names = files.list(path).unwrap_or_default();
            names.sort();
            (files.resolve(path), files.read(path).ok(), names)
        };
        let step = |path: std::path::PathBuf, choice: &Index| {
            let names = [ask(&sim, &path).2, vec!["absent".into()]].concat();
            if names.len() == 1 { path } else { path.join(choice.get(&names)) }
        };
        let paths: Vec<_> = walks.iter().map(|walk| walk.iter().fold("/sys".into(), step)).collect();
        let copier = Copier::new(&sim);
        let answers: Vec<_> = paths.iter().map(|path| ask(&copier, path)).collect();

        let manifest = serde_json::from_str(MANIFEST).unwrap();
        let bundle = Bundle::new(manifest, Default::default(), copier.into_snapshot()).unwrap();
        let copy = Bundle::read(&bundle.write(&[]).unwrap()).unwrap().files;
        for (path, answer) in paths.iter().zip(answers) {
            prop_assert_eq!(&ask(&sim, path), &answer);
            prop_assert_eq!(ask(&*copy, path), answer);
        }
    }
}
