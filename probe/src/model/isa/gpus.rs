//! The GPUs that code is held against: those of `--gfx`, or the machine's as ROCm would see them.

use std::str::FromStr;

use itertools::Itertools;
use kfd_thunk::Gfx;
use kfd_thunk::code::{Processor, Target};

use super::code::Object;
use crate::model::rocm::Version;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gpu {
    pub real: Gfx,
    /// The name and value of an override that is no version.
    pub bad_override: Option<(String, String)>,
    /// The variable that makes it pose as another chip, and that chip.
    pub posing: Option<(String, Gfx)>,
    /// Its modes, where they are known.
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
    /// The release of AMD's thunk that would drive it.
    pub thunk: Option<Version>,
    /// The machine has GPUs of another chip too, which the program may be meant for.
    pub is_one_of_several: bool,
}

impl Gpu {
    /// `set` is the name and value of the override that applies to it, and `xnack` is `HSA_XNACK`.
    pub(crate) fn of_machine(
        real: Gfx,
        sramecc: bool,
        set: Option<(String, String)>,
        xnack: Option<&str>,
        thunk: Option<Version>,
    ) -> Self {
        let posing =
            (set.clone()).and_then(|(name, value)| Some((name, Gfx::from_override(&value)?)));
        Self {
            real,
            bad_override: set.filter(|_| posing.is_none()),
            posing: posing.filter(|&(_, chip)| chip != real),
            sramecc: Some(sramecc),
            // Without the variable it is the driver's choice, which only an open device tells.
            xnack: match xnack {
                Some("0") => Some(false),
                Some("1") => Some(true),
                _ => None,
            },
            thunk,
            is_one_of_several: false,
        }
    }

    /// Each kind among a machine's GPUs once.
    pub(crate) fn kinds(all: Vec<Self>) -> Vec<Self> {
        let is_one_of_several = all.iter().any(|gpu| gpu.real != all[0].real);
        let kinds = all.into_iter().unique();
        Vec::from_iter(kinds.map(|gpu| Self {
            is_one_of_several,
            ..gpu
        }))
    }

    /// The chip that the loader looks for.
    pub(crate) fn chip(&self) -> Gfx {
        self.posing.as_ref().map_or(self.real, |&(_, chip)| chip)
    }

    /// That chip, with the modes that are known.
    pub(crate) fn name(&self) -> String {
        let mut target = self.target();
        target.sramecc = target.sramecc.and(self.sramecc);
        target.xnack = target.xnack.and(self.xnack);
        target.to_string()
    }

    /// What the loader most likely takes it for.
    pub(crate) fn target(&self) -> Target {
        self.targets_as(self.chip())[0]
    }

    /// All that it may be taken for as `chip`. The usual modes come first.
    pub(crate) fn targets_as(&self, chip: Gfx) -> [Target; 4] {
        [(true, false), (false, false), (true, true), (false, true)].map(|(sramecc, xnack)| {
            let sramecc = self.sramecc.unwrap_or(sramecc);
            Target::of_gpu(chip, sramecc, self.xnack.unwrap_or(xnack))
        })
    }

    /// Which of a bundle's objects the loader takes.
    pub(crate) fn choose(&self, objects: &[Object]) -> Option<usize> {
        self.targets_as(self.chip()).iter().find_map(|gpu| {
            let fitting = (objects.iter().enumerate().rev()).filter(|(_, o)| o.built.runs_on(gpu));
            let best = fitting.max_by_key(|(_, o)| o.built.target.map(|target| target.closeness()));
            best.map(|(index, _)| index)
        })
    }
}

impl FromStr for Gpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let target = text.parse::<Target>().map_err(|error| error.to_string())?;
        let Processor::Chip(real) = target.processor else {
            return Err("that is a family: name a chip, such as gfx1102".into());
        };
        if real.major < 6 {
            return Err(format!("there is no chip {real}"));
        }
        let has = Target::of_gpu(real, true, true);
        for (name, given, has) in [
            ("sramecc", target.sramecc, has.sramecc),
            ("xnack", target.xnack, has.xnack),
        ] {
            if given.is_some() && has.is_none() {
                return Err(format!("{real} has no {name} mode"));
            }
        }
        Ok(Self {
            real,
            bad_override: None,
            posing: None,
            sramecc: target.sramecc,
            xnack: target.xnack,
            thunk: None,
            is_one_of_several: false,
        })
    }
}
