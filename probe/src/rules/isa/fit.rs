//! Whether each file has code for each GPU, and whether other code could stand in.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use kfd_thunk::Gfx;
use kfd_thunk::code::{Processor, Target};

use crate::findings::Cause;
use crate::findings::code::{Gap, NoCode, NoTensileFolder, Workaround};
use crate::findings::gfx_override::{BadOverride, Flaw};
use crate::knowledge::chips::{self, Override, Safety};
use crate::knowledge::context::Context;
use crate::knowledge::releases::debian_hip_falls_back;
use crate::model::isa::{Built, Gpu, Inputs, Kind, Offer, Owner, Survey};
use crate::model::{Finding, Severity, units};

pub(crate) fn findings(inputs: &Inputs, surveys: &[Survey<'_>], gpus: &[Gpu]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let units = surveys.iter().map(|survey| survey.unit);
    let named = &units
        .filter(|unit| unit.needed_by.is_none())
        .map(|unit| &*unit.path)
        .collect();
    for gpu in gpus {
        let suits_all = &RefCell::default();
        let case = |survey| Case {
            survey,
            surveys,
            suits_all,
            named,
            gpu,
        };
        findings.extend(override_in_force(gpu));
        findings.extend(surveys.iter().filter_map(|survey| case(survey).finding()));
    }
    for (library, owner) in inputs.without_folder.iter().filter(|_| !gpus.is_empty()) {
        let cause = NoTensileFolder(&library.display().to_string(), owner);
        findings.push(cause.finding(Context::unknown()));
    }
    findings
}

fn override_in_force(gpu: &Gpu) -> Option<Finding> {
    let real = gpu.real.to_string();
    let cx = Context {
        gfx: Some(&real),
        ..Context::unknown()
    };
    if let Some((variable, value)) = &gpu.bad_override {
        return Some(BadOverride(variable, Flaw::NoVersion).set_to(value, cx));
    }
    let (variable, chip) = gpu.posing.as_ref()?;
    let judged = chips::judge(gpu.real, *chip, gpu.thunk);
    let severity = match judged.safety {
        Safety::Safe => return None,
        Safety::Risky => Severity::Warning,
        Safety::Impossible => Severity::Error,
    };
    let finding = (BadOverride(variable, Flaw::Doubtful(&judged)).finding(cx))
        .with_severity(severity)
        .observed(format!("With it set, ROCm loads the code for {chip}."))
        .fact("gfx", &*real);
    Some(finding.fact("override", judged.safety.to_string()))
}

/// The bundles of a file that have nothing for a GPU. One that holds no kernel is never missed,
/// unless the file has no other.
fn lacking<'a>(survey: &'a Survey<'_>, gpu: &Target) -> Vec<(&'a BTreeSet<Built>, &'a Offer)> {
    let no_kernels = !survey.has_kernels();
    (survey.offers.iter())
        .filter(|(_, offer)| no_kernels || offer.with_kernels > 0)
        .filter(|(targets, _)| !targets.iter().any(|built| built.runs_on(gpu)))
        .collect()
}

fn serves(survey: &Survey<'_>, gpu: &Target) -> bool {
    match survey.unit.kind {
        Kind::File => lacking(survey, gpu).is_empty(),
        _ => survey.targets().iter().any(|built| built.runs_on(gpu)),
    }
}

/// One file or folder, and one GPU.
struct Case<'a> {
    survey: &'a Survey<'a>,
    /// An override holds for the whole program, so all of them must have code for it.
    surveys: &'a [Survey<'a>],
    /// Whether they all do, for each chip that has been asked about for this GPU.
    suits_all: &'a RefCell<BTreeMap<Gfx, bool>>,
    /// Those of them that were named, or are in a folder that was.
    named: &'a HashSet<&'a Path>,
    gpu: &'a Gpu,
}

impl Case<'_> {
    fn finding(&self) -> Option<Finding> {
        let (survey, gpu, real) = (self.survey, self.gpu, self.gpu.real);
        (!serves(survey, &gpu.target())).then_some(())?;
        let file = survey.unit.path.display().to_string();
        let (name, chip) = (gpu.name(), gpu.chip().to_string());
        let (gap, mut evidence) = self.gap(&file, &name);
        let is_optional = self.is_optional();
        let may_be_missed = is_optional || matches!(gap, Gap::NoKernels { .. });
        if let Some(program) = &survey.unit.needed_by {
            evidence.push(format!("{} loads it.", program.display()));
        }

        let mut workarounds = Vec::new();
        if let Some((variable, other)) = &gpu.posing {
            evidence.push(format!("{variable} has this {real} pose as {other}."));
            let has_own_code = self.serves_as(survey, real);
            workarounds.extend(has_own_code.then_some(Workaround::Unset(variable, real)));
        }
        let modes = self.other_modes(&file);
        let may_be_generic = modes.is_none() && self.may_run_generic_code();
        workarounds.extend(modes);
        let stand_in = workarounds.is_empty().then(|| self.stand_in());
        if let Some(Some((best, suits_all))) = &stand_in {
            workarounds.push(Workaround::Override(best, *suits_all));
        }
        workarounds.extend(gpu.is_one_of_several.then_some(Workaround::OtherGpu));

        let available = Vec::from_iter(survey.targets().iter().map(|built| built.name.clone()));
        let mut finding = NoCode(gap, Some(&chip), workarounds).finding(Context::unknown())
            .observed_all(evidence)
            .inferred_all(is_optional.then_some("Many programs link hipBLASLt for every chip, and use rocBLAS where it has no code."))
            .inferred_all(may_be_generic.then(|| format!("{chip} is too new for kfdprobe to know which generic code it runs.")))
            .fact("optional", may_be_missed.then_some(true))
            .fact("file", &*file)
            .fact("gfx", &*chip)
            .fact("available", available);
        if is_optional || may_be_generic {
            finding.severity = Severity::Warning;
        }
        Some(match stand_in {
            Some(best) => self.with_override(finding, best.map(|(best, _)| best)),
            None => finding,
        })
    }

    /// Says what came of the search for a chip to pose as.
    fn with_override(&self, finding: Finding, best: Option<Override>) -> Finding {
        let real = self.gpu.real;
        let Some(best) = best else {
            return finding
                .inferred(format!("An override is impossible: no other chip that it fully supports has the instruction set of {real}."))
                .fact("override", Safety::Impossible.to_string());
        };
        let other = best.posing_as;
        let is_named = (self.survey.targets().iter()).any(|built| built.chip() == Some(other));
        finding
            .inferred_all((is_named && debian_hip_falls_back(real, other)).then(|| format!("Debian 13's HIP 5.7 is patched to load the code for {other} on this chip by itself.")))
            .fact("override", best.safety.to_string())
            .fact("override_value", best.value())
    }

    /// What is lacking, and what is there instead.
    fn gap<'a>(&'a self, file: &'a str, gpu: &'a str) -> (Gap<'a>, Vec<String>) {
        let (survey, target) = (self.survey, self.gpu.target());
        let targets = list(survey.targets());
        if let Kind::Tensile {
            owner, variable, ..
        } = survey.unit.kind
        {
            let gap = Gap::Tensile {
                library: owner.map_or("rocBLAS or hipBLASLt", |owner| owner.name),
                folder: Some(file),
                variable,
            };
            let has = match targets.is_empty() {
                true => "It has none for any chip.".into(),
                false => format!("It has one for {targets}."),
            };
            return (gap, vec![has]);
        }
        if !survey.has_kernels() {
            return (
                Gap::NoKernels { file, gpu },
                vec![format!("It is built for {targets}.")],
            );
        }
        if !survey.targets().iter().any(|built| built.runs_on(&target)) {
            return (
                Gap::File { file, gpu },
                vec![format!("It has code for {targets}.")],
            );
        }
        let lacking = lacking(survey, &target);
        let counts = lacking.iter().map(|(_, offer)| offer.with_kernels);
        let count = counts.fold(0, usize::saturating_add);
        let which = format!(
            "{} of its {}",
            units::count(count, "bundle"),
            survey.bundles()
        );
        let describe = |(targets, offer): &(&BTreeSet<Built>, &Offer)| {
            let members = match &offer.members[..] {
                [] => String::new(),
                members => format!(", as in {}", members.join(", ")),
            };
            let bundles = units::count(offer.with_kernels, "bundle");
            format!("{bundles} for {} alone{members}.", list(*targets))
        };
        let evidence = lacking.iter().take(5).map(describe).collect();
        (Gap::Bundles { file, gpu, which }, evidence)
    }

    /// The chip's own code may be there, for other modes than the GPU's.
    fn other_modes<'a>(&self, file: &'a str) -> Option<Workaround<'a>> {
        let (chip, mut own) = (self.gpu.chip(), self.survey.targets());
        own.retain(|built| any_mode(chip).iter().any(|gpu| built.runs_on(gpu)));
        (!own.is_empty() && any_mode(chip).iter().any(|gpu| serves(self.survey, gpu))).then(|| {
            match self.serves_as(self.survey, chip) {
                true => Workaround::UnknownModes(list(own), file, chip),
                false => Workaround::Modes(list(own)),
            }
        })
    }

    /// A family or a number that is newer than this program may include a chip that is too.
    fn may_run_generic_code(&self) -> bool {
        let chip = self.gpu.chip();
        chips::is_too_new(chip)
            && (self.survey.targets().iter()).any(|built| may_include(built, chip))
    }

    /// The best chip to pose as, and whether every other file has code for it too.
    fn stand_in(&self) -> Option<(Override, bool)> {
        // Generic code names no chip, and serves each member of its family.
        let named = self.survey.targets().into_iter().filter_map(Built::chip);
        let chips: Vec<_> = (named.chain(chips::known()))
            .filter(|&chip| self.serves_as(self.survey, chip))
            .collect();
        let suits_all = |&chip: &Gfx| {
            let work_out = || (self.surveys.iter()).all(|survey| self.serves_as(survey, chip));
            *(self.suits_all.borrow_mut().entry(chip)).or_insert_with(work_out)
        };
        let best = |chips: Vec<Gfx>| chips::stand_in(self.gpu.real, chips, self.gpu.thunk);
        let for_all = best(chips.iter().copied().filter(suits_all).collect());
        (for_all.map(|best| (best, true))).or_else(|| Some((best(chips)?, false)))
    }

    fn serves_as(&self, survey: &Survey<'_>, chip: Gfx) -> bool {
        (self.gpu.targets_as(chip).iter()).any(|gpu| serves(survey, gpu))
    }

    /// Whether it is part of a library that the program may never call on this chip.
    fn is_optional(&self) -> bool {
        let unit = self.survey.unit;
        let library = match unit.kind {
            Kind::Tensile { .. } => unit.needed_by.as_ref(),
            _ => Some(&unit.path),
        };
        library.is_some_and(|path| {
            Owner::of_library(path).is_some_and(|owner| owner.optional)
                && !self.named.contains(&**path)
        })
    }
}

fn any_mode(chip: Gfx) -> [Target; 4] {
    [0, 1, 2, 3].map(|modes| Target::of_gpu(chip, modes & 1 != 0, modes & 2 != 0))
}

/// Whether a chip that is newer than this program may run the code. No family spans generations.
fn may_include(built: &Built, chip: Gfx) -> bool {
    match built.target.map(|target| target.processor) {
        Some(Processor::Generic { family, .. }) => {
            family.starts_with(&format!("gfx{}-", chip.major))
        }
        Some(_) => false,
        None => !built.is_portable(),
    }
}

pub(crate) fn list<'a>(targets: impl IntoIterator<Item = &'a Built>) -> String {
    let names: Vec<_> = targets.into_iter().map(|built| &*built.name).collect();
    names.join(", ")
}
