//! What a command did.

use std::fmt;

use anyhow::{Result, ensure};
use regex::RegexBuilder;

/// A failure shows this many of each stream's last lines.
const SHOWN_LINES: usize = 100;

/// What a command did, on the host or in a guest.
#[derive(Clone, Debug)]
pub struct Output {
    /// The command line.
    pub command: String,
    /// The exit status.
    pub status: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
    /// What the guest's kernel logged meanwhile.
    pub log: String,
}

impl Output {
    /// Standard output and then standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Standard output, if the command succeeded.
    pub fn success(self) -> Result<String> {
        self.expect(0, "")?;
        Ok(self.stdout)
    }

    /// Requires this status, and a match in [`Self::text`]. `^` and `$` match at each line.
    pub fn expect(&self, status: i32, pattern: &str) -> Result<()> {
        let (command, found) = (&self.command, self.status);
        ensure!(
            found == status,
            "`{command}` exited with {found}, not {status}"
        );
        let regex = RegexBuilder::new(pattern).multi_line(true).build()?;
        let matches = regex.is_match(&self.text());
        ensure!(matches, "`{command}` printed nothing like /{pattern}/");
        Ok(())
    }

    /// The kernel's warnings and the virtual GPU's complaints in [`Self::log`].
    pub fn complaints(&self) -> impl Iterator<Item = &str> {
        let complains = |line: &&str| is_kernel_warning(line) || line.contains("amdgpu lab:");
        self.log.lines().filter(complains)
    }
}

pub(crate) fn is_kernel_warning(line: &str) -> bool {
    let marks = ["WARNING:", "BUG:", "Internal error", "Kernel panic"];
    marks.iter().any(|mark| line.contains(mark))
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "$ {}  [status {}]", self.command, self.status)?;
        let streams = [
            ("stdout", &self.stdout),
            ("stderr", &self.stderr),
            ("kernel", &self.log),
        ];
        for (name, text) in streams {
            let hidden = text.lines().count().saturating_sub(SHOWN_LINES);
            if hidden > 0 {
                writeln!(f, "  {name}| ({hidden} lines before these)")?;
            }
            for line in text.lines().skip(hidden) {
                writeln!(f, "  {name}| {line:.400}")?;
            }
        }
        Ok(())
    }
}

/// The pattern's group, from each line that matches.
pub fn captures<'a>(pattern: &str, text: &'a str) -> Result<Vec<&'a str>> {
    let regex = regex::Regex::new(pattern)?;
    let matches = text.lines().filter_map(|line| regex.captures(line));
    Ok(matches.map(|found| found.extract::<1>().1[0]).collect())
}
