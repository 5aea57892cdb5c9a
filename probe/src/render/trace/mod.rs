//! Where a trace is written, and which of its records are.

mod decode;
mod sink;
mod summary;
mod text;
mod timeline;

use std::mem;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::file::OutputFile;
use crate::collect::paths::Protected;
use crate::collect::share::trace::Privacy;
use crate::model::trace::record::{Call, Cause, Header, Outcome, Record};
use crate::model::verdict::Judgement;
use crate::model::{Fatal, printable};
use crate::rules::trace::work::positions;
use crate::rules::trace::{Analysis, Reason};
use decode::Item;
use sink::Sink;
use summary::Summary;
use timeline::Timeline;

pub(crate) struct Output {
    sink: Sink,
    begun: bool,
    as_json: bool,
    synchronous: bool,
    /// Which calls get a line.
    shows_refused: bool,
    shows_others: bool,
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

/// What is to be written, and where.
pub(crate) struct Options<'a> {
    /// In place of standard error.
    pub output: Option<&'a Path>,
    pub timeline: Option<&'a Path>,
    pub json: bool,
    /// Each call is on the disk before it is made.
    pub sync: bool,
    /// Only the calls that were refused.
    pub failed: bool,
    pub summary: bool,
}

impl Output {
    pub(crate) fn open(options: &Options<'_>, mut protected: Protected) -> Result<Self, Fatal> {
        let mut open = |option, path: &Path| {
            let file = OutputFile::open(option, path, &protected);
            protected.file(path, "the trace, since -o names the same file");
            file
        };
        let file = options.output.map(|path| open("-o", path));
        let sink = Sink::new(file.transpose()?, options.sync);
        let timeline = options.timeline.map(|path| open("--timeline", path));
        let timeline = (timeline.transpose()?).map(|file| Sink::new(Some(file), false));
        let is_saved = options.json || options.output.is_some() || timeline.is_some();
        Ok(Self {
            sink,
            privacy: is_saved.then(Privacy::new),
            begun: false,
            as_json: options.json,
            synchronous: options.sync,
            shows_refused: options.failed || !options.summary,
            shows_others: !options.failed && !options.summary,
            summary: options.summary.then(Summary::default),
            timeline: timeline.map(Timeline::new),
            calls: 0,
            refused: 0,
        })
    }

    /// The program has started. Until then nothing is written.
    pub(crate) fn begin(&mut self, header: &Header) {
        if mem::replace(&mut self.begun, true) {
            return;
        }
        self.sink.begin();
        let shared = self.privacy.as_mut().map(|privacy| privacy.header(header));
        if let Some(header) = shared.filter(|_| self.as_json) {
            self.sink.json(&header);
            if !self.shows_others {
                self.sink.json(&Record::Abridged(true));
            }
        }
        self.timeline.iter_mut().for_each(Timeline::begin);
        self.flush();
    }

    /// It comes before the diagnosis, which quotes the record.
    pub(crate) fn scrub(&mut self, record: &mut Record) {
        if let Some(privacy) = &mut self.privacy {
            privacy.record(record);
        }
    }

    pub(crate) fn is_synchronous(&self) -> bool {
        self.synchronous
    }

    /// Whether the program writes to the same stream.
    pub(crate) fn is_shared(&self) -> bool {
        self.sink.is_standard_error()
    }

    pub(crate) fn record(&mut self, record: &Record, reason: Option<&Reason>, analysis: &Analysis) {
        if !self.begun {
            return;
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.record(record, reason, analysis);
        }
        match record {
            Record::Call(call) => {
                self.calls += 1;
                self.refused += usize::from(call.refusal().is_some());
                if let Some(summary) = &mut self.summary {
                    summary.count(call, analysis);
                }
                let notable = call.refusal().is_some() || reason.is_some();
                if self.shows_others || self.shows_refused && notable {
                    self.call(call, reason, analysis, false);
                }
            }
            Record::Begin(call) => {
                self.call(call, None, analysis, true);
                self.sink.flush();
            }
            _ if self.as_json => self.sink.json(record),
            Record::Process(process) if self.shows_others => self.sink.line(text::process(process)),
            // The program may not end: Python cannot act on Ctrl-C while it waits for the GPU.
            Record::Snapshot(snapshot) if snapshot.cause == Cause::Interrupt => {
                for line in positions(snapshot) {
                    self.sink.line(format_args!("interrupted: {line}"));
                }
            }
            _ => {}
        }
    }

    fn call(&mut self, call: &Call, reason: Option<&Reason>, analysis: &Analysis, begun: bool) {
        let args = decode::arguments(call, analysis.space(call.pid));
        if !self.as_json {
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

    pub(crate) fn flush(&mut self) {
        self.sink.flush();
        self.timeline.iter_mut().for_each(Timeline::flush);
    }

    pub(crate) fn finish(mut self, outcome: Outcome, analysis: &Analysis) {
        self.begin(analysis.header());
        let findings = analysis.findings();
        let judgement = Judgement::new(&findings, analysis.doubts(&findings));
        let left_out = self.privacy.map(|privacy| privacy.left_out);
        if self.as_json {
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
            let (calls, refused) = (crate::model::units::count(self.calls, "call"), self.refused);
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
