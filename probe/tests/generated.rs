//! The files that `kfdprobe generate` writes, and the manual's transcripts.

#[path = "common/command.rs"]
mod command;
mod common;

use std::fs;
use std::path::Path;

use command::{kfdprobe, run};

#[test]
fn the_manuals_generated_pages_are_current() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    if !docs.exists() {
        return common::skip("the manual is not part of the crate");
    }
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(kfdprobe("generate docs").arg(folder.path())).0, 0);
    for page in ["boards.md", "findings.md"] {
        let [made, committed] = [folder.path(), &docs].map(|at| fs::read(at.join(page)).unwrap());
        assert!(
            made == committed,
            "{page} is out of date: cargo run -- generate docs docs"
        );
    }
}

#[test]
fn a_package_has_its_own_boards_notes_and_every_commands_page() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        run(kfdprobe("generate share --board rpi5").arg(folder.path())).0,
        0
    );
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let notes = read("doc/kfdprobe/BOARD.md");
    assert!(
        notes.contains("/boot/firmware/cmdline.txt") && !notes.contains("Orion"),
        "{notes}"
    );
    assert!(read("man/man1/kfdprobe-trace.1").contains("timeline"));
    assert!(read("bash-completion/completions/kfdprobe").contains("orion-o6"));
    assert!(read("man/man1/kfdprobe-run.1").contains("library"));
    for script in [
        "bash-completion/completions/kfdprobe",
        "zsh/vendor-completions/_kfdprobe",
        "fish/vendor_completions.d/kfdprobe.fish",
    ] {
        let has = |word| read(script).contains(word);
        assert!(has("library") && has("version"), "{script}");
        assert!(!has("generate") && !has("worker"), "{script}");
    }

    let (status, _, errors) = run(&mut kfdprobe("generate share --board pi5 /proc/nowhere"));
    assert!(status == 2 && errors.contains("rpi5"), "{errors}");
}

#[test]
fn every_patch_that_a_remedy_names_exists() {
    let crate_folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    if !crate_folder.join("../patches").exists() {
        return common::skip("the patches are not part of the crate");
    }
    let cures = fs::read_to_string(crate_folder.join("src/diagnosis/cures.rs")).unwrap();
    let words = cures
        .split([' ', '(', '"'])
        .map(|word| word.trim_end_matches('.'));
    let patterns: Vec<_> = words.filter(|word| word.starts_with("patches/")).collect();
    assert!(patterns.len() >= 8, "{patterns:?}");
    for pattern in patterns {
        let mut ls = std::process::Command::new("sh");
        ls.args(["-c", &format!("ls {pattern}")])
            .current_dir(crate_folder.join(".."));
        assert_eq!(run(&mut ls).0, 0, "{pattern}");
    }
}

#[test]
fn the_manual_shows_real_output() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    if !checkout.join("docs").exists() {
        return common::skip("the manual is not part of the crate");
    }
    for page in ["README.md", "docs/explain.md", "docs/orion-o6.md"] {
        let page = fs::read_to_string(checkout.join(page)).unwrap();
        let (_, transcript) = page.split_once("```console\n$ ").unwrap();
        let (line, shown) = transcript.split_once('\n').unwrap();
        let mut command = kfdprobe(&line.replacen("kfdprobe", "", 1));
        let (_, text, _) = run(command.env("COLUMNS", "100").current_dir(&checkout));
        assert!(
            shown.starts_with(&format!("{text}```")),
            "{line} now gives:\n{text}"
        );
    }
}
