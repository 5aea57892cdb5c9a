//! Holds every runtime to the table in `docs/ggml.md`, so that they agree without being run together.

use std::fs;

use anyhow::{Context, Result, ensure};
use harness::{checkout, skip};
use regex::Regex;

use crate::hsa::setup::Runtime;

/// How many of an operation's cases passed, failed and were not supported.
pub(super) type Counts = [usize; 3];

pub(super) fn hold(
    name: &str,
    found: Counts,
    runtime: Runtime,
    suite: &str,
    chip: &str,
) -> Result<()> {
    let page = fs::read_to_string(checkout().join("docs/ggml.md"))?;
    let package = format!("ggml {} on {suite}'s ROCm and a {chip}", super::release()?);
    if !page.contains(&format!("the counts for {package}")) {
        return match runtime {
            Runtime::Amds => Ok(()),
            Runtime::Ours => Err(skip(format!(
                "every case passed, but docs/ggml.md has no counts to compare for {package}"
            ))),
        };
    }
    let row = Regex::new(&format!(r"\| `{name}`[^|]*\| (\d+) \| (\d+) \| (\d+) \|"))?;
    let row = row
        .captures(&page)
        .context("docs/ggml.md has no row for it")?;
    let listed: Counts = [row[1].parse()?, row[2].parse()?, row[3].parse()?];
    ensure!(
        found == listed,
        "the counts are {found:?}, and docs/ggml.md has {listed:?}"
    );
    Ok(())
}
