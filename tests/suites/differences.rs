//! Compares two transcripts of `NAME<tab>VALUE` lines, under a list of accepted differences.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use harness::checkout;
use regex::Regex;

/// The C files of a program that prints a transcript: those of its folder, and the shared ones.
pub(crate) fn observer_sources(folder: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in [folder, "tests/clients/transcript"] {
        let entries = fs::read_dir(checkout().join(folder))?;
        files.extend(entries.flatten().map(|entry| entry.path()));
    }
    files.retain(|file| file.extension().is_some_and(|end| end == "c"));
    files.sort();
    Ok(files)
}

/// The rules of a list of differences. The indented line after a run of them is their reason.
pub(crate) fn rules_with_reasons(file: &str) -> Result<Vec<(&str, &str)>> {
    let (mut rules, mut waiting) = (Vec::new(), Vec::new());
    for line in file.lines() {
        match line.strip_prefix('\t') {
            Some(reason) => rules.extend(waiting.drain(..).map(|rule| (rule, reason))),
            None if line.is_empty() || line.starts_with('#') => {}
            None => waiting.push(line),
        }
    }
    ensure!(waiting.is_empty(), "these have no reason: {waiting:#?}");
    Ok(rules)
}

/// The regular expression for a pattern in which `*` stands for any text.
pub(crate) fn wildcard(pattern: &str) -> String {
    regex::escape(pattern).replace(r"\*", ".*")
}

/// No wildcard excuses such a value of ours, and neither does AMD's having it too.
fn is_bad(value: &str) -> bool {
    let words = ["BROKEN", "crashes", "hangs"];
    words.iter().any(|word| value.starts_with(word))
}

/// A list of accepted differences, and how the transcripts that it has seen have used it.
#[derive(Default)]
pub(crate) struct Differences {
    /// Each rule, with a regular expression for `NAME\tTHEIRS\tOURS`.
    rules: Vec<(&'static str, Regex)>,
    unused: BTreeSet<&'static str>,
    /// Observations that differ as no rule says, each in the form of a rule.
    unlisted: BTreeSet<String>,
}

impl Differences {
    pub(crate) fn parse(file: &'static str) -> Result<Self> {
        let mut this = Self::default();
        for (rule, _) in rules_with_reasons(file)? {
            let parts = Vec::from_iter(rule.split(" | ").map(|part| wildcard(part.trim())));
            let [name, theirs, ours] = &parts[..] else {
                bail!("this rule does not have three parts: {rule}");
            };
            let regex = format!("^([^\t]*: )?{name}( #[0-9]+)?\t{theirs}\t{ours}$");
            this.rules.push((rule, Regex::new(&regex)?));
            this.unused.insert(rule);
        }
        Ok(this)
    }

    pub(crate) fn compare(&mut self, scenario: &str, theirs: &str, ours: &str) {
        let (theirs, ours) = (observations(theirs), observations(ours));
        for name in BTreeSet::from_iter(theirs.keys().chain(ours.keys())) {
            let [theirs, ours] = [&theirs, &ours].map(|side| *side.get(name).unwrap_or(&"missing"));
            if theirs == ours && !is_bad(ours) {
                continue;
            }
            let seen = format!("{scenario}: {name}\t{theirs}\t{ours}");
            let spells_out = |rule: &str| rule.rsplit(" | ").next().map(str::trim) == Some(ours);
            let mut rules = self.rules.iter().filter(|(_, regex)| regex.is_match(&seen));
            match rules.find(|(rule, _)| !is_bad(ours) || spells_out(rule)) {
                Some((rule, _)) => self.unused.remove(rule),
                None => self.unlisted.insert(seen.replace('\t', "  |  ")),
            };
        }
    }

    /// Fails on any observation that is unlisted, and on the unused rules that `is_needed` picks.
    pub(crate) fn verdict(self, is_needed: impl Fn(&str) -> bool) -> Result<()> {
        let unlisted = Vec::from_iter(self.unlisted).join("\n");
        ensure!(unlisted.is_empty(), "unlisted differences:\n{unlisted}");
        let unused = Vec::from_iter(self.unused.into_iter().filter(|rule| is_needed(rule)));
        ensure!(unused.is_empty(), "these do not occur: {unused:#?}");
        Ok(())
    }
}

/// Each line is a name, a tab and a value. A name that comes again is numbered.
fn observations(transcript: &str) -> BTreeMap<String, &str> {
    let (mut values, mut counts) = (BTreeMap::new(), BTreeMap::new());
    for line in transcript.lines() {
        let (name, value) = line.split_once('\t').unwrap_or((line, ""));
        match counts.entry(name).and_modify(|n| *n += 1).or_insert(1) {
            1 => values.insert(name.to_owned(), value),
            count => values.insert(format!("{name} #{count}"), value),
        };
    }
    values
}
