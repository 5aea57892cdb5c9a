//! The three ways to run a check: on a machine, on a machine for a bundle, and from a bundle.

use super::Check;
use crate::cmd::cli::{CheckOptions, Common, DeviceOptions};
use crate::collect::bundle::archive::Bundle;
use crate::collect::bundle::recording::Recording;
use crate::collect::bundle::snapshot::Snapshot;
use crate::collect::caller;
use crate::collect::journal::recorder::Recorder;
use crate::collect::machine::Source;
use crate::collect::worker::protocol::Job;
use crate::knowledge::context::Host;
use crate::model::Fatal;
use crate::model::origin::Origin;
use crate::model::stage::{Stage, Suite};
use crate::model::transcript::Transcript;
use crate::model::verdict::Verdict;
use crate::render::check::{Outcome, Report};
use crate::render::page::Page;
use crate::rules::check::doubts;

pub(crate) fn run(suite: Suite, common: &Common, options: &CheckOptions) -> Result<Verdict, Fatal> {
    let source = common.source()?;
    // A board or a folder that cannot be had is bad usage, not a fault.
    let machine = source.connect()?;
    let page = Page::open(common.output.as_deref(), &options.device.protected(common))?;
    let start = || {
        let page = Some((page, common.json));
        Report::start(page, &machine.origin, machine.caveat.clone())
    };
    if let Some(bundle) = &machine.bundle {
        if suite == Suite::Bench {
            return Err(Fatal(
                "a bundle holds a check, and no GPU to measure".into(),
            ));
        }
        let options = narrowed(&bundle.transcript, options)?;
        return Ok(replay_to(start(), bundle, &options)?.verdict);
    }
    let journal = options.device.journal.as_deref();
    let recorder = Recorder::open(&source, journal)?;
    let mut check = Check::new(source, options, recorder, start());
    (check.suite, check.job.verbose) = (suite, common.verbose);
    check.run_all()?;
    Ok(check.finish()?.verdict)
}

/// Prints nothing.
pub(crate) fn record(common: &Common, options: &CheckOptions) -> Result<Recording, Fatal> {
    let source = common.source()?;
    let origin = source.connect()?.origin;
    let recorder = Recorder::open(&source, options.device.journal.as_deref())?;
    let mut check = Check::new(
        source,
        options,
        recorder,
        Report::start(None, &origin, None),
    );
    (check.job.copy_files, check.job.verbose) = (true, common.verbose);
    check.run_all()?;
    Ok(Recording {
        origin,
        transcript: check.transcript,
        files: check.copies,
    })
}

/// The diagnosis of a bundle. It prints nothing, and touches nothing.
pub(crate) fn replay(bundle: &Bundle, options: &CheckOptions) -> Result<Outcome, Fatal> {
    let origin = &bundle.manifest.machine;
    let report = Report::start(None, origin, origin.caveat());
    replay_to(report, bundle, &narrowed(&bundle.transcript, options)?)
}

fn replay_to(report: Report, bundle: &Bundle, options: &CheckOptions) -> Result<Outcome, Fatal> {
    let then = &bundle.transcript;
    let recorder = Recorder::recalling(then.earlier_runs.clone(), then.journal_trouble.clone());
    let source = Source::Bundle(Default::default());
    let mut check = Check::new(source, options, recorder, report.of_the_past());
    check.bundle = Some(bundle);
    check.has_devices = bundle.manifest.machine != Origin::Folder;
    check.transcript.journal.clone_from(&then.journal);
    check.run_all()?;
    check.finish()
}

/// The options of the recorded check. Those of `now` can only leave more out.
fn narrowed(then: &Transcript, now: &CheckOptions) -> Result<CheckOptions, Fatal> {
    if now.rocm.is_some() || now.device.force || now.device.journal.is_some() {
        return Err(Fatal(
            "--from takes no steps, so it has no use for --rocm, --force or --journal".into(),
        ));
    }
    if let Some((only, _)) = then.gpu.zip(now.device.gpu).filter(|(a, b)| a != b) {
        return Err(Fatal(format!("this bundle has only GPU {only}")));
    }
    Ok(CheckOptions {
        until: then.until.into_iter().chain(now.until).min(),
        skip: [&then.skip[..], &now.skip].concat(),
        rocm: None,
        device: DeviceOptions {
            gpu: now.device.gpu.or(then.gpu),
            journal: None,
            force: then.force,
        },
    })
}

impl<'a> Check<'a> {
    fn new(source: Source, options: &'a CheckOptions, recorder: Recorder, report: Report) -> Self {
        let DeviceOptions { gpu, force, .. } = options.device;
        Self {
            suite: Suite::Check,
            options,
            has_devices: !matches!(source, Source::Folder(_)),
            job: Job {
                source,
                verbose: 0,
                node: None,
                force,
                callers_variables: caller::variables(),
                may_write_vram: true,
                rocm: options.rocm,
                copy_files: false,
            },
            transcript: Transcript {
                until: options.until,
                skip: options.skip.clone(),
                gpu,
                force,
                journal: recorder.path().map(|path| path.display().to_string()),
                earlier_runs: recorder.unfinished.clone(),
                ..Transcript::default()
            },
            recorder,
            report,
            host: Host::default(),
            doubts: Vec::new(),
            bundle: None,
            copies: Snapshot::default(),
        }
    }

    fn finish(mut self) -> Result<Outcome, Fatal> {
        let chosen = (self.options.device.gpu)
            .and_then(|index| self.host.gpus.list.get(index)?.address.as_deref());
        (self.doubts).extend(doubts::of_warnings(self.report.findings(), chosen));
        if !self.has_devices && self.is_wanted(Stage::Open) {
            self.doubts.extend(doubts::of_saved_log(&self.host));
        }
        let journal = self.transcript.journal.as_deref();
        self.report.finish(&self.host, journal, self.doubts)
    }
}
