//! Each suite's `rocminfo` prints the same on both runtimes, but for `rocminfo-differences`.

use anyhow::Result;
use harness::{Guest, Machine, Test};

use super::setup::Runtime::{self, Amds, Ours};
use crate::differences::Differences;
use crate::hip::SUITES;

const DIFFERENCES: &str = include_str!("../../data/hsa/rocminfo-differences");

pub(super) fn tests() -> Vec<Test> {
    Vec::from(SUITES.map(|suite| {
        let (name, machine) = (
            format!("hsa::rocminfo::{suite}"),
            Machine::default().hip(suite),
        );
        Test::in_guest(name, machine, move |guest| compare(guest, suite))
            .slow_if(suite == "experimental")
    }))
}

fn compare(guest: &mut Guest, suite: &str) -> Result<()> {
    let mut differences = Differences::parse(DIFFERENCES)?;
    differences.compare(suite, &transcript(guest, Amds)?, &transcript(guest, Ours)?);
    differences.verdict(|rule| rule.starts_with(suite))
}

/// Each line as `NAME<tab>VALUE`, where the name begins with the headings that it is under.
fn transcript(guest: &mut Guest, runtime: Runtime) -> Result<String> {
    let output = runtime.run_witnessed(guest, "rocminfo")?;
    output.expect(0, r"Name: +gfx1102 [\s\S]*\*\*\* Done")?;
    let (mut headings, mut transcript) = (Vec::<(usize, &str)>::new(), String::new());
    for line in output
        .stdout
        .lines()
        .filter(|line| line.contains(char::is_alphabetic))
    {
        let depth = line.len() - line.trim_start().len();
        let dimension = line.trim_start().split_once("  ");
        let (name, value) = line.split_once(':').or(dimension).unwrap_or((line, ""));
        headings.retain(|&(outer, _)| outer < depth);
        headings.push((depth, name.trim()));
        let names = Vec::from_iter(headings.iter().map(|&(_, name)| name));
        transcript.extend([&names.join(": "), "\t", value.trim(), "\n"]);
    }
    Ok(transcript)
}
