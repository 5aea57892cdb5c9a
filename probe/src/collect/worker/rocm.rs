//! The `rocm` stage: the installed ROCm's request for a queue, made in its stead.

use kfd_thunk::rules::QueueSizes;
use kfd_thunk::{Errno, Error, Gfx, Gpu};

use super::link::step;
use super::state::{Outcome, Worker};
use crate::collect::choice::Choice;
use crate::collect::host::rocm;
use crate::knowledge::releases::{self, Release};
use crate::knowledge::variables;
use crate::model::{
    Failure, NO_ROCM, OVERRIDE, Observation, Rocm, RocmAnswer, RocmTrial, SaveArea, Size, Stage,
    WrongSize,
};

/// The parts of a request that a runtime chooses.
#[derive(Clone, Copy)]
struct Request {
    ring: u32,
    sizes: QueueSizes,
}

impl Request {
    fn size(&mut self, size: Size) -> &mut u32 {
        match size {
            Size::Ring => &mut self.ring,
            Size::ControlStack => &mut self.sizes.control_stack,
            Size::ContextSave => &mut self.sizes.context_save,
        }
    }

    /// The driver's refusal of the arguments, if it refuses them. Other errors are no answer.
    fn refusal(&self, gpu: &Gpu) -> Result<Option<Error>, Error> {
        match gpu.try_queue_sizes(self.ring, &self.sizes) {
            Err(Error::QueueRefused(refusal)) if refusal.errno == Errno::EINVAL => {
                Ok(Some(Error::QueueRefused(refusal)))
            }
            outcome => outcome.map(|()| None),
        }
    }
}

impl Worker {
    pub(super) fn find_rocm(&self, choice: Option<&Choice>) -> Option<Rocm> {
        let environment = self.environment();
        let found = || match choice {
            Some(choice) => choice.rocm(),
            None => rocm::find(&*self.machine.files, |name| environment.get(name).cloned()),
        };
        self.job.rocm.map(Rocm::assumed).or_else(found)
    }

    pub(super) fn rocm(&mut self) -> Outcome {
        step(Stage::Rocm, "look for ROCm");
        let Some(rocm) = self.find_rocm(self.choice().as_ref()) else {
            return Ok(Observation::NotApplicable(NO_ROCM.into()));
        };
        let (gpu, thunk) = (self.gpu()?, rocm.thunk.and_then(Release::of));
        let environment = self.environment();
        let variable = |name: &str| environment.get(name).cloned();
        let (name, gfx_override) =
            variables::gfx_override(Some(&rocm), gpu.node().index, variable).unzip();
        let posing_as = gfx_override.as_deref().map(Gfx::from_override);
        let answer = match (thunk, posing_as) {
            (None, _) => RocmAnswer::Unknown,
            (Some(_), Some(None)) => RocmAnswer::BadOverride,
            (Some(_), _) if rocm.patched => RocmAnswer::Unknown,
            (Some(thunk), _) => ask_driver(&gpu, thunk, posing_as.flatten())?,
        };
        Ok(Observation::Rocm(Box::new(RocmTrial {
            rocm,
            variable: name.unwrap_or_else(|| OVERRIDE.into()),
            gfx_override,
            under_sudo: variable("SUDO_USER").is_some() && self.job.callers_variables.is_empty(),
            answer,
        })))
    }
}

fn ask_driver(gpu: &Gpu, thunk: &Release, posing_as: Option<Gfx>) -> Result<RocmAnswer, Failure> {
    let (node, page_size) = (gpu.node(), gpu.kfd().page_size());
    let formula = thunk.formula(gpu.gfx(), posing_as, page_size);
    let plain = thunk.formula(gpu.gfx(), None, page_size);
    let ours = gpu.queue_sizes();
    let (sizes, plain_sizes) = (thunk.sizes(node, &formula), thunk.sizes(node, &plain));
    let (Some(sizes), Some(plain_sizes), Some(needed)) = (sizes, plain_sizes, ours.first()) else {
        return Ok(RocmAnswer::Unknown);
    };
    let area = SaveArea {
        sent: sizes.context_save,
        needed: needed.context_save,
        sized_for: (sizes != plain_sizes).then(|| formula.gfx.to_string()),
        chip_underestimated: thunk.underestimates(node, gpu.gfx()),
    };
    let page = page_size as u32;
    let ring = releases::SMALLEST_RING;
    let mut theirs = Request { ring, sizes };

    step(Stage::Rocm, "ask for ROCm's queue, with percentage 0");
    let Some(refusal) = theirs.refusal(gpu)? else {
        return Ok(RocmAnswer::Accepted(area));
    };

    // The errno is the same for every size. So find a request that the driver does accept, and
    // put ROCm's sizes into it one at a time.
    let mut wrong = Vec::new();
    for sizes in ours {
        step(Stage::Rocm, "ask again with the right sizes");
        let mut right = Request { ring: page, sizes };
        if right.refusal(gpu)?.is_some() {
            continue;
        }
        step(Stage::Rocm, "ask again with one of ROCm's sizes at a time");
        for size in [Size::Ring, Size::ControlStack, Size::ContextSave] {
            let (sent, accepted) = (*theirs.size(size), *right.size(size));
            let mut mixed = right;
            *mixed.size(size) = sent;
            if sent != accepted && mixed.refusal(gpu)?.is_some() {
                wrong.push(WrongSize {
                    size,
                    sent,
                    accepted,
                });
            }
        }
        break;
    }
    Ok(RocmAnswer::Refused {
        area,
        refusal: refusal.into(),
        wrong,
    })
}
