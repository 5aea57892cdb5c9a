//! A live trace: its diagnosis, where it is written, and which of its records are.

mod decode;
mod sink;
mod summary;
mod text;
mod timeline;

use std::mem;
use std::path::{Path, PathBuf};

use kfd_thunk::sys::kfd::CreateQueue;
use serde::Serialize;
use serde_json::json;

use super::file::OutputFile;
use super::findings;
use crate::collect::paths::Protected;
use crate::collect::ptrace::engine::Observer;
use crate::collect::share::trace::Privacy;
use crate::model::trace::{Call, Cause, Header, Outcome, Record};
use crate::model::{Fatal, Judgement, printable, units};
use crate::rules::trace::work::positions;
use crate::rules::trace::{Analysis, Reason};
use decode::Item;
use sink::Sink;
use summary::Summary;
use timeline::Timeline;

pub(crate) struct Output {
    analysis: Analysis,
    sink: Sink,
    begun: bool,
    options: OutputOptions,
    summary: Option<Summary>,
    timeline: Option<Timeline>,
    /// There is none for text that only goes to standard error.
    privacy: Option<Privacy>,
    calls: usize,
    refused: usize,
}

#[derive(Serialize)]
struct CallLine<'a> {
    name: &'a str,
    args: Item<'a>,
    #[serde(flatten)]
    call: &'a Call,
    #[serde(flatten)]
    reason: Option<&'a Reason>,
}

// What is to be written, and where. A doc comment would become the command's help.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct OutputOptions {
    /// Show only the calls that were refused, or report a fault
    #[arg(long)]
    failed: bool,
    /// Show counts, times and peak memory instead of the calls
    #[arg(long)]
    summary: bool,
    /// Also write a timeline, which ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Write each call to disk before it is made, for a program that locks the machine
    #[arg(long, conflicts_with_all = ["failed", "summary"])]
    sync: bool,
    /// Write JSON Lines, which `explain` reads
    #[arg(long)]
    json: bool,
    /// Write to this file instead of standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    pub(crate) fn open(
        options: OutputOptions,
        mut protected: Protected,
        header: Header,
    ) -> Result<Self, Fatal> {
        if options.sync && options.output.is_none() {
            return Err(Fatal("--sync needs a file on a disk: add -o FILE".into()));
        }
        let mut open = |option, path: &Path| {
            let file = OutputFile::open(option, path, &protected);
            protected.file(path, "the trace, since -o names the same file");
            file
        };
        let file = options.output.as_ref().map(|path| open("-o", path));
        let sink = Sink::new(file.transpose()?, options.sync);
        let timeline = (options.timeline.as_ref()).map(|path| open("--timeline", path));
        let timeline = (timeline.transpose()?).map(|file| Sink::new(Some(file), false));
        let is_saved = options.json || options.output.is_some() || timeline.is_some();
        Ok(Self {
            analysis: Analysis::new(header),
            sink,
            privacy: is_saved.then(|| Privacy::new(&findings::prose())),
            begun: false,
            summary: options.summary.then(Summary::default),
            timeline: timeline.map(Timeline::new),
            calls: 0,
            refused: 0,
            options,
        })
    }

    fn shows_all(&self) -> bool {
        !self.options.failed && !self.options.summary
    }

    fn call(&mut self, call: &Call, reason: Option<&Reason>, begun: bool) {
        let args = decode::arguments(call, self.analysis.space(call.pid));
        if !self.options.json {
            return self.sink.line(text::call(call, &args, reason, begun));
        }
        let line = CallLine {
            name: &call.name(),
            args: Item::Struct(args),
            call,
            reason,
        };
        match begun {
            true => self.sink.json(&json!({"begin": line})),
            false => self.sink.json(&line),
        }
    }

    pub(crate) fn finish(mut self, outcome: Outcome) {
        self.begin();
        let findings = self.analysis.findings();
        let judgement = Judgement::new(&findings, self.analysis.doubts(&findings));
        let left_out = self.privacy.map(|privacy| privacy.left_out);
        if self.options.json {
            if let Some(summary) = &self.summary {
                self.sink.json(&json!({"summary": summary.json()}));
            }
            self.sink.json(&json!({
                "findings": findings, "verdict": judgement.verdict, "doubts": judgement.doubts,
                "left_out": left_out,
            }));
        } else {
            if let Some(summary) = &self.summary {
                self.sink.line(summary.table());
            }
            if let Some(sentence) = left_out.and_then(|left_out| left_out.sentence()) {
                self.sink.line(format_args!("\n{sentence}"));
            }
            let (calls, refused) = (units::count(self.calls, "call"), self.refused);
            self.sink.line(format_args!(
                "\nThe program {outcome}. It made {calls} to the GPU driver, {refused} refused.\n"
            ));
            self.sink
                .line(text::findings(&findings) + &printable(&judgement.line()));
        }
        self.sink.finish();
        if let Some(timeline) = self.timeline {
            timeline.finish();
        }
    }
}

impl Observer for Output {
    fn begin(&mut self) {
        if mem::replace(&mut self.begun, true) {
            return;
        }
        self.sink.begin();
        let header = self.analysis.header();
        let shared = self.privacy.as_mut().map(|privacy| privacy.header(header));
        if let Some(header) = shared.filter(|_| self.options.json) {
            self.sink.json(&header);
            if !self.shows_all() {
                self.sink.json(&Record::Abridged(true));
            }
        }
        self.timeline.iter_mut().for_each(Timeline::begin);
        self.flush();
    }

    fn record(&mut self, mut record: Record) {
        // This comes before the diagnosis, which quotes the record.
        if let Some(privacy) = &mut self.privacy {
            privacy.record(&mut record);
        }
        let reason = self.analysis.take(&record);
        let (record, reason) = (&record, reason.as_ref());
        if !self.begun {
            return;
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.record(record, reason, &self.analysis);
        }
        match record {
            Record::Call(call) => {
                self.calls += 1;
                self.refused += usize::from(call.refusal().is_some());
                if let Some(summary) = &mut self.summary {
                    summary.count(call, &self.analysis);
                }
                let notable = call.refusal().is_some() || reason.is_some();
                if self.shows_all() || self.options.failed && notable {
                    self.call(call, reason, false);
                }
            }
            Record::Begin(call) => {
                self.call(call, None, true);
                self.sink.flush();
            }
            _ if self.options.json => self.sink.json(record),
            Record::Process(process) if self.shows_all() => self.sink.line(text::process(process)),
            // The program may not end: Python cannot act on Ctrl-C while it waits for the GPU.
            Record::Snapshot(snapshot) if snapshot.cause == Cause::Interrupt => {
                for line in positions(snapshot) {
                    self.sink.line(format_args!("interrupted: {line}"));
                }
            }
            _ => {}
        }
    }

    fn flush(&mut self) {
        self.sink.flush();
        self.timeline.iter_mut().for_each(Timeline::flush);
    }

    fn is_synchronous(&self) -> bool {
        self.options.sync
    }

    fn is_shared(&self) -> bool {
        self.sink.is_standard_error()
    }

    fn reports_exception(&self, call: &Call) -> bool {
        self.analysis.reports_exception(call)
    }

    fn queues(&self) -> Vec<(i32, &CreateQueue)> {
        self.analysis.queues().collect()
    }
}
