//! The files that `kfdprobe generate` writes, and the manual's transcripts.

use std::fs;
use std::process::Command;

use crate::support::*;

#[test]
fn the_manuals_generated_pages_are_current() {
    let (docs, folder) = (in_crate("../docs"), Folder::new());
    if !docs.exists() {
        return skip("the manual is not part of the crate");
    }
    assert_eq!(folder.run("generate docs .").0, 0);
    for page in ["boards.md", "findings.md"] {
        let is_current = folder.read(page) == fs::read_to_string(docs.join(page)).unwrap();
        assert!(
            is_current,
            "{page} is out of date: cargo run -- generate docs docs"
        );
    }
}

#[test]
fn a_package_has_its_own_boards_notes_and_every_commands_page() {
    let folder = Folder::new();
    assert_eq!(folder.run("generate share --board rpi5 .").0, 0);
    let read = |name| folder.read(name);
    let notes = read("doc/kfdprobe/BOARD.md");
    assert_contains(&notes, "/boot/firmware/cmdline.txt");
    assert!(!notes.contains("Orion"), "{notes}");
    assert_contains(&read("man/man1/kfdprobe-trace.1"), "timeline");
    assert_contains(&read("bash-completion/completions/kfdprobe"), "orion-o6");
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

    assert_refused(
        run(&mut kfdprobe("generate share --board pi5 /proc/nowhere")),
        "rpi5",
    );
}

#[test]
fn every_patch_that_a_remedy_names_exists() {
    if !in_crate("../patches").exists() {
        return skip("the patches are not part of the crate");
    }
    let in_checkout = |script: &str| {
        run(Command::new("sh")
            .args(["-c", script])
            .current_dir(in_crate("..")))
    };
    let (_, patterns, _) =
        in_checkout("grep -rhoE 'patches/[[:alnum:]*/._-]*[[:alnum:]*]' probe/src/findings");
    assert!(patterns.lines().count() >= 8, "{patterns}");
    for pattern in patterns.lines() {
        assert_eq!(in_checkout(&format!("ls -d {pattern}")).0, 0, "{pattern}");
    }
}

#[test]
fn the_manual_shows_real_output() {
    let checkout = in_crate("..");
    if !checkout.join("docs").exists() {
        return skip("the manual is not part of the crate");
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
