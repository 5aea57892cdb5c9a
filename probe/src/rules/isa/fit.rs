//! Whether each file has code for each GPU, and what to do if not.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use kfd_thunk::Gfx;
use kfd_thunk::code::{Processor, Target};

use crate::collect::binary::tensile;
use crate::knowledge::chips::{self, Override, Safety};
use crate::knowledge::releases::debian_hip_falls_back;
use crate::model::finding::{Finding, Id, Severity};
use crate::model::isa::{Built, Gpu, Inputs, Kind, Offer, Owner, Survey};
use crate::model::units;
use crate::rules::check::rocm;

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
        let (file, Owner { name, variable, .. }) = (library.display().to_string(), owner);
        let summary = format!("No Tensile folder was found for {file}.");
        let finding = Finding::new(Severity::Warning, Id::TensileLibraryMissing, summary)
            .observed(format!("There is none beside it, and {variable} is not set."))
            .inferred(format!("{name} fails at its first matrix product, unless it was built without Tensile or with another path."))
            .remedy(format!("Install the folder with the library, or set {variable}."));
        findings.push(finding.fact("file", file));
    }
    findings
}

fn override_in_force(gpu: &Gpu) -> Option<Finding> {
    if let Some((variable, value)) = &gpu.bad_override {
        return Some(rocm::bad_override(
            variable,
            value,
            Some(&gpu.real.to_string()),
        ));
    }
    let ((variable, chip), real) = (gpu.posing.as_ref()?, gpu.real);
    let Override { safety, why, .. } = chips::judge(real, *chip, gpu.thunk);
    let severity = match safety {
        Safety::Safe => return None,
        Safety::Risky => Severity::Warning,
        Safety::Impossible => Severity::Error,
    };
    let summary = format!("{variable} has this {real} pose as {chip}, which is {safety}.");
    let finding = Finding::new(severity, Id::GfxOverrideMismatch, summary)
        .observed(format!("With it set, ROCm loads the code for {chip}."))
        .inferred(why)
        .remedy(format!(
            "Unset {variable}, and build for the real chip: --offload-arch={real}."
        ));
    Some(
        finding
            .fact("gfx", real.to_string())
            .fact("override", safety.to_string()),
    )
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
        let (unit, target) = (self.survey.unit, self.gpu.target());
        if serves(self.survey, &target) {
            return None;
        }
        let mut finding = match unit.kind {
            Kind::Tensile { owner, .. } => self.tensile_missing(owner),
            _ => self.mismatch(),
        };
        if let Some(program) = &unit.needed_by {
            finding = finding.observed(format!("{} loads it.", program.display()));
        }
        if let Some((variable, chip)) = &self.gpu.posing {
            let real = self.gpu.real;
            finding = finding.observed(format!("{variable} has this {real} pose as {chip}."));
            if self.serves_as(self.survey, real) {
                finding
                    .remedy
                    .insert(0, format!("Unset {variable}: there is code for {real}."));
            }
        }
        if self.is_optional() {
            finding.severity = Severity::Warning;
            finding = finding.inferred("Many programs link hipBLASLt for every chip, and use rocBLAS where it has no code.").fact("optional", true);
        }
        let available: Vec<_> =
            (self.survey.targets().iter().map(|built| built.name.clone())).collect();
        let finding = finding
            .fact("file", unit.path.display().to_string())
            .fact("gfx", self.gpu.chip().to_string())
            .fact("available", available);
        let mut finding = self.with_other_ways(finding);
        if self.gpu.is_one_of_several {
            finding = finding.remedy("Or, if it is meant for another of this machine's GPUs, show it only that one with ROCR_VISIBLE_DEVICES.");
        }
        Some(finding)
    }

    fn mismatch(&self) -> Finding {
        let (file, name, chip) = (
            self.survey.unit.path.display(),
            self.gpu.name(),
            self.gpu.chip(),
        );
        let lacking = lacking(self.survey, &self.gpu.target());
        let is_partial =
            (self.survey.targets().iter()).any(|built| built.runs_on(&self.gpu.target()));
        let finding = if !self.survey.has_kernels() {
            let summary = format!("{file} is not built for {name}, but holds no kernels.");
            Finding::new(Severity::Warning, Id::IsaMismatch, summary)
                .observed(format!("It is built for {}.", list(self.survey.targets())))
                .inferred("It may compile its kernels as it runs, as rocFFT does. HIP 6.4 passes over such a bundle; old releases stop with hipErrorNoBinaryForGpu.")
                .fact("optional", true)
        } else if is_partial {
            let count = lacking.iter().map(|(_, offer)| offer.with_kernels).sum();
            let (count, all) = (units::count(count, "bundle"), self.survey.bundles());
            let describe = |(targets, offer): &(&BTreeSet<Built>, &Offer)| {
                let members = match &offer.members[..] {
                    [] => String::new(),
                    members => format!(", as in {}", members.join(", ")),
                };
                let bundles = units::count(offer.with_kernels, "bundle");
                format!("{bundles} for {} alone{members}.", list(*targets))
            };
            Finding::error(Id::IsaMismatch, format!("{file} has no code for {name} in {count} of its {all}."))
                .observed_all(lacking.iter().take(5).map(describe))
                .inferred("A kernel in such a bundle fails with \"invalid device function\". With a recent HIP, a program that launches none of them may work.")
        } else {
            Finding::error(Id::IsaMismatch, format!("{file} has no code for {name}."))
                .observed(format!("It has code for {}.", list(self.survey.targets())))
                .inferred("The GPU is found and memory is allocated, and then the first kernel fails with \"invalid device function\" or \"no binary for GPU\".")
        };
        finding
            .remedy(format!("Rebuild it with --offload-arch={chip}. In CMake, add {chip} to GPU_TARGETS or CMAKE_HIP_ARCHITECTURES."))
    }

    fn tensile_missing(&self, owner: Option<&Owner>) -> Finding {
        let (folder, chip) = (self.survey.unit.path.display(), self.gpu.chip());
        let name = owner.map_or("rocBLAS or hipBLASLt", |owner| owner.name);
        let summary = format!("{folder} has no Tensile library for {chip}.");
        let mut finding = Finding::error(Id::TensileLibraryMissing, summary)
            .observed(match &self.survey.targets()[..] {
                [] => "It has none for any chip.".to_owned(),
                targets => format!("It has one for {}.", list(targets.iter().copied())),
            })
            .inferred(format!(
                "{name} fails when it first looks for TensileLibrary_lazy_{chip}.dat."
            ));
        if let Some(owner) = owner
            .filter(|owner| tensile::chosen_folder(owner).as_ref() == Some(&self.survey.unit.path))
        {
            let variable = owner.variable;
            finding = finding.remedy(format!(
                "See whether {variable}, which names this folder, is right."
            ));
        }
        finding.remedy(format!("Install a {name} that has {chip}, or build it with -DGPU_TARGETS={chip} (AMDGPU_TARGETS in older releases)."))
    }

    /// Adds what might make the code that is there run after all.
    fn with_other_ways(&self, mut finding: Finding) -> Finding {
        let chip = self.gpu.chip();
        let own: Vec<_> = (self.survey.targets().into_iter())
            .filter(|built| any_mode(chip).iter().any(|gpu| built.runs_on(gpu)))
            .collect();
        if !own.is_empty() && any_mode(chip).iter().any(|gpu| serves(self.survey, gpu)) {
            if self.serves_as(self.survey, chip) {
                finding.severity = Severity::Warning;
                finding.summary = format!(
                    "{} has code for {chip} only in some modes.",
                    self.survey.unit.path.display()
                );
                finding.inference = vec!["The GPU's modes are not known. Usually xnack is off, and sramecc on where a chip has it.".into()];
            }
            return finding.remedy(format!(
                "Or put the GPU in the modes of {}: HSA_XNACK=1 or 0 sets xnack, and sramecc follows the card's ECC setting.",
                list(own)
            ));
        }
        // A family or a number that is newer than this program may include a chip that is too.
        let is_new = chip > Gfx::new(11, 0, 3) && chip.family().is_none();
        if is_new && (self.survey.targets().iter()).any(|built| may_include(built, chip)) {
            finding.severity = Severity::Warning;
            finding = finding.inferred(format!(
                "{chip} is too new for kfdprobe to know which generic code it runs."
            ));
        }
        self.with_override(finding)
    }

    fn with_override(&self, finding: Finding) -> Finding {
        let real = self.gpu.real;
        if self.gpu.posing.is_some() && self.serves_as(self.survey, real) {
            return finding;
        }
        // Generic code names no chip, and serves each member of its family.
        let named = self.survey.targets().into_iter().filter_map(Built::chip);
        let chips: Vec<_> = (named.chain(chips::known()))
            .filter(|&chip| self.serves_as(self.survey, chip))
            .collect();
        let suits_all = |&chip: &Gfx| {
            let work_out = || (self.surveys.iter()).all(|survey| self.serves_as(survey, chip));
            *(self.suits_all.borrow_mut().entry(chip)).or_insert_with(work_out)
        };
        let best = |chips: Vec<Gfx>| chips::stand_in(real, chips, self.gpu.thunk);
        let for_all = best(chips.iter().copied().filter(suits_all).collect());
        let Some(best) = for_all.clone().or_else(|| best(chips)) else {
            return finding
                .inferred(format!("An override is impossible: no other chip that it fully supports has the instruction set of {real}."))
                .fact("override", Safety::Impossible.to_string());
        };
        let (setting, safety, why) = (best.assignment(), best.safety, &best.why);
        let others = match for_all {
            Some(_) => String::new(),
            None => format!(" Other files here have no code for {}.", best.posing_as),
        };
        let mut finding = finding
            .remedy(format!(
                "Or set {setting}, which is {safety}: {why}{others}"
            ))
            .fact("override", safety.to_string())
            .fact("override_value", best.value());
        let is_named = |built: &&Built| built.chip() == Some(best.posing_as);
        if debian_hip_falls_back(real, best.posing_as) && self.survey.targets().iter().any(is_named)
        {
            finding = finding.inferred(format!(
                "Debian 13's HIP 5.7 is patched to load the code for {} on this chip by itself.",
                best.posing_as
            ));
        }
        finding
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
