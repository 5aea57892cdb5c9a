//! What a check keeps from one stage to the next. Its methods are in the files beside this.

use crate::cmd::options::{CheckOptions, DeviceOptions};
use crate::collect::bundle::archive::Bundle;
use crate::collect::bundle::snapshot::Snapshot;
use crate::collect::caller;
use crate::collect::journal::recorder::Recorder;
use crate::collect::machine::Source;
use crate::collect::worker::handle::Child;
use crate::collect::worker::protocol::Job;
use crate::knowledge::context::Host;
use crate::model::journal::Subject;
use crate::model::{Finding, Stage, Suite, Transcript};
use crate::render::check::Report;

pub(crate) struct Check<'a> {
    pub suite: Suite,
    pub(super) options: &'a CheckOptions,
    pub job: Job,
    pub(super) recorder: Recorder,
    pub(super) report: Report,
    pub(super) host: Host,
    /// Why stages that were taken gave no answer.
    pub(super) doubts: Vec<String>,
    /// What the `hsa` and `hip` stages may yet settle.
    pub(super) predictions: Vec<Prediction>,
    /// Whether the user has let a board with a reported lock-up go on, once that has come up.
    pub(super) consent: Option<bool>,
    /// If it is given, it answers in place of the workers.
    pub bundle: Option<&'a Bundle>,
    /// False where there are only files to read.
    pub has_devices: bool,
    /// What a bundle would need of this run.
    pub transcript: Transcript,
    pub copies: Snapshot,
}

/// Who takes a pass's steps.
pub(super) enum Executor<'a> {
    Worker(Child),
    /// They were taken earlier, and elsewhere.
    Replay(&'a Bundle),
}

/// One pass through the stages: the host's, or one GPU's.
#[derive(Default)]
pub(super) struct Pass<'a> {
    pub(super) gpu: Option<usize>,
    pub(super) subject: Subject,
    pub(super) child: Option<Executor<'a>>,
    pub(super) passed: Vec<Stage>,
    /// Why the stages that are left cannot run.
    pub(super) blocker: Option<String>,
    /// A step has hung or crashed, and must stay the last in the journal.
    pub(super) is_lost: bool,
    /// The furthest stage that has shown whether the GPU locks this machine.
    pub(super) survived: Option<Stage>,
}

/// What is expected of ROCm, until a run of it shows otherwise.
pub(super) struct Prediction {
    /// `None` for what the lists of visible devices leave, which is the same for every GPU.
    pub(super) gpu: Option<usize>,
    /// The stage whose run replaces it.
    pub(super) settled_by: Stage,
    /// The `rocm` stage's line, if it fails on this.
    pub(super) failure: Option<String>,
    pub(super) findings: Vec<Finding>,
    pub(super) doubt: Option<String>,
}

impl<'a> Check<'a> {
    pub(crate) fn new(
        source: Source,
        options: &'a CheckOptions,
        recorder: Recorder,
        report: Report,
    ) -> Self {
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
                program: options.program.clone().map(Into::into),
                copy_files: false,
            },
            transcript: Transcript {
                until: options.until,
                skip: options.skip.clone(),
                gpu,
                force,
                program: options.program.is_some(),
                journal: recorder.path().map(|path| path.display().to_string()),
                earlier_runs: recorder.unfinished.clone(),
                ..Transcript::default()
            },
            recorder,
            report,
            host: Host::default(),
            doubts: Vec::new(),
            predictions: Vec::new(),
            consent: None,
            bundle: None,
            copies: Snapshot::default(),
        }
    }
}
