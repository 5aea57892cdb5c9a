//! What holds of every series: the form of its patches, and what `patches/apply` does with them.

use std::fs::{self, File};

use anyhow::{Context, Result, ensure};
use harness::{Run, Test, cmd, quote, test_folder};
use regex::Regex;

use super::linux;
use super::source::{call, is_stable, patch_files, pristine, unpack};

pub(super) fn tests(series: &'static str) -> Vec<Test> {
    let test = |claim, body: fn(&'static str) -> Result<()>| {
        Test::new(format!("patches::{series}::{claim}"), move || body(series))
    };
    let mut tests = vec![test("is_well_formed", is_well_formed)];
    if series.starts_with("linux-") {
        tests.push(test("takes_the_config_fragment", linux::takes_fragment).slow());
        tests.push(test("compiles_with_no_warning", linux::compiles).slow());
    } else {
        tests.push(test("applies_and_reverses", applies).slow_if(!is_stable(series)));
    }
    tests
}

/// Git reads each patch, and each says who is affected and where upstream stands.
fn is_well_formed(series: &str) -> Result<()> {
    let (files, message) = (patch_files(series), test_folder().join("message"));
    ensure!(!files.is_empty(), "it has no patch");
    for (number, file) in (1..).zip(&files) {
        let mut mailinfo = cmd!("git mailinfo {message} /dev/null");
        let header = mailinfo.stdin(File::open(file)?).succeed()?;
        let (name, total) = (file.display().to_string(), files.len());
        let (text, message) = (fs::read_to_string(file)?, fs::read_to_string(&message)?);
        for (part, pattern) in [
            (&name, format!("/{number:04}-[^/]*$")),
            (&text, format!(r"^Subject: \[PATCH 0*{number}/{total}\] ")),
            (&header, "^Author: The kfdprobe developers$".into()),
            (&message, "^Affected: .".into()),
            (&message, "^Upstream: .".into()),
        ] {
            let regex = Regex::new(&format!("(?m){pattern}"))?;
            ensure!(regex.is_match(part), "{name} has no /{pattern}/");
        }
    }
    Ok(())
}

/// The files that a series changes, in the order of its patches.
pub(super) fn changed_files(series: &str) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    for file in patch_files(series) {
        let text = fs::read_to_string(file)?;
        let names = text.lines().filter_map(|line| line.strip_prefix("+++ b/"));
        changed.extend(names.map(String::from));
    }
    Ok(changed)
}

/// It completes a half-patched tree, can run twice and in reverse, and spares a tree that the
/// series does not fit.
fn applies(series: &str) -> Result<()> {
    let (tree, files) = (unpack(series, "tree")?, patch_files(series));
    pristine(series)?;
    let has_patches = |count: usize| {
        let git = format!("git_in {}", quote(&tree));
        let found = call(&format!("{git} add --all --force; {git} write-tree"))?;
        let wanted = call(&format!("tree_id {series} {count}"))?;
        ensure!(found == wanted, "it is not Git's tree of {count} patches");
        Ok(())
    };
    let (first, package) = (&files[0], test_folder().join("patches"));
    cmd!("patch -s -d {tree} -p1 --no-backup-if-mismatch -i {first}").succeed()?;
    // As in a package, which has the patches and no other script.
    cmd!("cp -R patches {package}").succeed()?;
    cmd!("{package}/apply {series} {tree}").succeed()?;
    has_patches(files.len())?;

    let again = cmd!("patches/apply {series} {tree}").succeed()?;
    assert_eq!(again.matches("already has").count(), files.len());
    has_patches(files.len())?;
    cmd!("patches/apply --reverse {series} {tree}").succeed()?;
    has_patches(0)?;

    let misfit = tree.join(changed_files(series)?.pop().context("it changes nothing")?);
    let original = fs::read(&misfit)?;
    fs::write(&misfit, "another version\n")?;
    let refusal = cmd!("patches/apply {series} {tree}").run()?;
    refusal.expect(1, "does not fit")?;
    assert_eq!(fs::read_to_string(&misfit)?, "another version\n");
    fs::write(&misfit, original)?;
    has_patches(0)
}
