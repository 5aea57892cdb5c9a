//! `kfdprobe report`: a check, packed so that someone else can diagnose it.
//!
//! ```text
//! check ─► recording ─► selected ─► scrubbed ─► bundle ─► replayed ─► Markdown
//! ```
//!
//! Whatever is shown comes from replaying the bundle. So it holds nothing that the bundle does not,
//! and it is what `--from` will show.

#[cfg(test)]
mod tests;

use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::SystemTime;

use kfd_thunk::door::Linux;

use super::check::{self, Options};
use super::options::CheckOptions;
use crate::collect::bundle::archive::{self, Bundle, Manifest, Recording};
use crate::collect::bundle::snapshot::{Entry, NOT_READ};
use crate::collect::bundle::{scrub, select};
use crate::collect::journal::Journal;
use crate::collect::paths;
use crate::collect::share::identity::{self, Name};
use crate::model::journal::Record;
use crate::model::{Fatal, Origin, Verdict, printable};
use crate::render::check::Outcome;
use crate::render::file::OutputFile;
use crate::render::page::Page;
use crate::render::{findings, markdown};
use crate::rules::log::findings_in;

/// About a hundred runs.
const MOST_JOURNAL_RECORDS: usize = 20_000;

/// A bundle's diagnosis, and that as Markdown.
struct Summary {
    outcome: Outcome,
    markdown: String,
}

pub(super) fn run(options: &Options) -> Result<Verdict, Fatal> {
    let machine = options.machine.source()?.connect()?;
    let mut protected = options.check.protected(&options.machine);
    if let Some(bundle) = &machine.bundle {
        let summary = Summary::of(bundle, &options.check)?;
        return summary.print(options.output.open(&protected)?, options.output.json, None);
    }

    // An earlier bundle may be all that is left of a fault.
    let unused = || paths::unused(|number| format!("kfdprobe-report{number}.tar.gz").into());
    let path = options.output.file.clone().unwrap_or_else(unused);
    if paths::is_same_stream(&path, paths::STDOUT.as_ref()) {
        return Err(Fatal(
            "the bundle would overwrite the Markdown on standard output: name a file".into(),
        ));
    }
    protected.file(paths::STDOUT, "the file that gets the Markdown");
    let mut file = OutputFile::open("-o", &path, &protected)?;
    if io::stderr().is_terminal() {
        let notice = "Running the check. If it locks the machine, run this again after the reboot.";
        _ = writeln!(io::stderr(), "{notice}");
    }
    let recording = check::record(&options.machine, &options.check)?;

    let variable = |name: &str| env::var(name).ok();
    let names = identity::names(&[&*machine.files, &Linux], variable, &findings::prose());
    // One that cannot be written is still obeyed, so it still belongs in the bundle.
    let default = || Journal::default_path().filter(|_| recording.origin == Origin::Live);
    let journal = (options.check.device.journal.clone().or_else(default))
        .and_then(|path| Journal::latest(&path, MOST_JOURNAL_RECORDS).ok());
    let (bytes, summary) = pack(recording, names, &journal.unwrap_or_default())?;
    let unwritten = |error| Fatal(format!("cannot write {}: {error}", path.display()));
    // This machine may be about to lock up.
    (file.write(&bytes).and_then(|()| file.sync())).map_err(unwritten)?;
    let verdict = summary.print(Page::standard_output(), options.output.json, Some(&path))?;
    file.finish().map_err(unwritten)?;

    if !options.output.json {
        let name = printable(&path.display().to_string());
        _ = writeln!(
            io::stderr(),
            "kfdprobe: wrote {name}. Look it over, attach it to the issue, and paste the Markdown."
        );
    }
    Ok(verdict)
}

fn pack(
    mut recording: Recording,
    names: Vec<Name>,
    journal: &[Record],
) -> Result<(Vec<u8>, Summary), Fatal> {
    fn failed(error: impl Display) -> Fatal {
        Fatal(format!("cannot make a bundle: {error}"))
    }
    let left_out = select::only_what_is_useful(&mut recording);
    let mut redactor = scrub::redactor(&recording, names, |log| findings_in(log, None));
    let files = scrub::files(&recording.files, &mut redactor);
    let transcript = scrub::transcript(&recording.transcript, &mut redactor).map_err(failed)?;
    let log = scrub::log_text(&scrub::whole_log(&files, &transcript), &mut redactor);
    let line = |record| Ok(serde_json::to_string(&scrub::strings(record, &mut redactor)?)? + "\n");
    let journal: serde_json::Result<String> = journal.iter().map(line).collect();

    let refused = files.entries().filter_map(|(path, entry)| match *entry {
        Entry::Unread(errno) if errno != NOT_READ => Some((path.clone(), errno)),
        _ => None,
    });
    let manifest = Manifest {
        kfdprobe_bundle: archive::VERSION,
        made_by: env!("CARGO_PKG_VERSION").into(),
        unix_time: (SystemTime::UNIX_EPOCH.elapsed()).map_or(0, |time| time.as_secs()),
        machine: recording.origin.clone(),
        refused: refused.collect(),
        left_out,
    };
    let bundle = Bundle::new(manifest, transcript, files).map_err(failed)?;
    let summary = Summary::of(&bundle, &CheckOptions::default())?;
    let extras = [
        ("report.md", summary.markdown.clone()),
        ("results.json", format!("{:#}\n", summary.outcome.json)),
        ("dmesg.txt", log),
        (select::JOURNAL, journal.map_err(failed)?),
    ];
    let bytes = bundle.write(&extras).map_err(failed)?;
    // Its maker should be the one to learn that it is past a limit.
    Bundle::read(&bytes).map_err(failed)?;
    Ok((bytes, summary))
}

impl Summary {
    fn of(bundle: &Bundle, options: &CheckOptions) -> Result<Self, Fatal> {
        let outcome = check::replay(bundle, options)?;
        let markdown = markdown::of(bundle, &outcome);
        Ok(Self { outcome, markdown })
    }

    fn print(
        mut self,
        mut page: Page,
        json: bool,
        bundle: Option<&Path>,
    ) -> Result<Verdict, Fatal> {
        if json {
            self.outcome.json["bundle"] = bundle.map(|path| path.display().to_string()).into();
            self.outcome.json["markdown"] = self.markdown.into();
            page.json(&self.outcome.json);
        } else {
            self.markdown.lines().for_each(|line| page.line(line));
        }
        page.close().map(|()| self.outcome.verdict)
    }
}

/// The Markdown for a bundle that is in memory.
#[cfg(any(test, fuzzing))]
pub(crate) fn diagnose(bytes: &[u8]) -> Option<String> {
    let summary = Summary::of(&Bundle::read(bytes).ok()?, &CheckOptions::default());
    Some(summary.ok()?.markdown)
}
