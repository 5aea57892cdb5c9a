//! The GPUs that code is held against: those of `--gfx`, or the machine's as ROCm would see them.

use std::env;
use std::str::FromStr;

use kfd_thunk::Gfx;
use kfd_thunk::code::{Processor, Target};
use kfd_thunk::door::Files;
use kfd_thunk::sys::sysfs::Capability;
use kfd_thunk::topology::{Node, Topology};

use super::code::Object;
use crate::facts::Rocm;
use crate::thunks::{OVERRIDE, Thunk, Version, parse_override};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Gpu {
    pub real: Gfx,
    /// The variable that makes it pose as another chip, and that chip.
    pub posing: Option<(String, Gfx)>,
    /// Its modes, where they are known.
    sramecc: Option<bool>,
    xnack: Option<bool>,
    /// The release of AMD's thunk that would drive it.
    pub thunk: Option<Version>,
    /// The machine has GPUs of another chip too, which the program may be meant for.
    pub is_one_of_several: bool,
}

impl Gpu {
    /// Each kind of GPU once. There are none where there is no KFD.
    pub(super) fn of_machine(files: &dyn Files) -> Vec<Self> {
        let Ok(topology) = Topology::read(files) else {
            return Vec::new();
        };
        let thunk = Rocm::find(files, |name| env::var(name).ok()).and_then(|rocm| rocm.thunk);
        let all = topology
            .gpus()
            .filter_map(|node| Self::of_node(node, thunk));
        // HIP counts among those that ROCr shows it.
        let hip = match env::var_os("HIP_VISIBLE_DEVICES") {
            Some(list) if !list.is_empty() => "HIP_VISIBLE_DEVICES",
            _ => "CUDA_VISIBLE_DEVICES",
        };
        let variables = ["ROCR_VISIBLE_DEVICES", hip];
        let mut gpus = distinct(
            variables
                .into_iter()
                .fold(all.collect(), visible)
                .into_iter(),
        );
        let several = gpus.iter().any(|gpu| gpu.real != gpus[0].real);
        gpus.iter_mut()
            .for_each(|gpu| gpu.is_one_of_several = several);
        gpus
    }

    fn of_node(node: &Node, thunk: Option<Version>) -> Option<Self> {
        let real = node.gfx()?;
        let per_node = (thunk
            .and_then(Thunk::of)
            .is_none_or(Thunk::reads_per_node_override))
        .then(|| format!("{OVERRIDE}_{}", node.index));
        let posing = (per_node.into_iter().chain([OVERRIDE.to_owned()]))
            .find_map(|name| Some((env::var(&name).ok()?, name)))
            .and_then(|(value, name)| Some((name, parse_override(&value)?)));
        Some(Self {
            real,
            posing: posing.filter(|&(_, chip)| chip != real),
            sramecc: Some(node.capability().contains(Capability::SRAM_EDCSUPPORTED)),
            // Without the variable it is the driver's choice, which only an open device tells.
            xnack: match env::var("HSA_XNACK").as_deref() {
                Ok("0") => Some(false),
                Ok("1") => Some(true),
                _ => None,
            },
            thunk,
            is_one_of_several: false,
        })
    }

    /// The chip that the loader looks for.
    pub(super) fn chip(&self) -> Gfx {
        self.posing.as_ref().map_or(self.real, |&(_, chip)| chip)
    }

    /// That chip, with the modes that are known.
    pub(super) fn name(&self) -> String {
        let mut target = self.target();
        target.sramecc = target.sramecc.and(self.sramecc);
        target.xnack = target.xnack.and(self.xnack);
        target.to_string()
    }

    /// What the loader most likely takes it for.
    pub(super) fn target(&self) -> Target {
        self.targets_as(self.chip())[0]
    }

    /// All that it may be taken for as `chip`. The usual modes come first.
    pub(super) fn targets_as(&self, chip: Gfx) -> [Target; 4] {
        [(true, false), (false, false), (true, true), (false, true)].map(|(sramecc, xnack)| {
            Target::of_gpu(
                chip,
                self.sramecc.unwrap_or(sramecc),
                self.xnack.unwrap_or(xnack),
            )
        })
    }

    /// Which of a bundle's objects the loader takes.
    pub(super) fn choose(&self, objects: &[Object]) -> Option<usize> {
        self.targets_as(self.chip()).iter().find_map(|gpu| {
            let fitting = (objects.iter().enumerate().rev()).filter(|(_, o)| o.built.runs_on(gpu));
            let best = fitting.max_by_key(|(_, o)| o.built.target.map(|target| target.closeness()));
            best.map(|(index, _)| index)
        })
    }
}

pub(super) fn distinct(all: impl Iterator<Item = Gpu>) -> Vec<Gpu> {
    let mut gpus = Vec::new();
    for gpu in all {
        if !gpus.contains(&gpu) {
            gpus.push(gpu);
        }
    }
    gpus
}

/// Those that a list such as `0,2` leaves. One that has anything else, such as a UUID, leaves all.
fn visible(gpus: Vec<Gpu>, variable: &str) -> Vec<Gpu> {
    let pick = |number: &str| gpus.get(number.trim().parse::<usize>().ok()?).cloned();
    let list = env::var(variable).unwrap_or_default();
    list.split(',')
        .map(pick)
        .collect::<Option<_>>()
        .unwrap_or(gpus)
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
            posing: None,
            sramecc: target.sramecc,
            xnack: target.xnack,
            thunk: None,
            is_one_of_several: false,
        })
    }
}
