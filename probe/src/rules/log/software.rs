//! Programs that were built for something else, or that do not build.

use kfd_thunk::Gfx;

use super::case::{Case, facts};
use crate::findings::{self, remedies};
use crate::knowledge::chips;
use crate::model::finding::{Finding, Id};
use crate::model::log::{Record, Topic};

/// Programs that were ported from CUDA keep its wording, which then needs a sign of ROCm.
pub(super) fn is_about_amd(case: &Case<'_>, record: &Record) -> bool {
    record.fields.get("maybe_cuda").is_none()
        || ["gfx", "rocm", "override", "rocm_device"]
            .iter()
            .any(|sign| case.says(sign))
}

/// Adds the chip that is wanted, those that there is code for, and what an override could do.
fn with_targets(finding: Finding, case: &Case<'_>, record: &Record) -> Finding {
    let wanted = wanted(case, record);
    let listed = case
        .digest
        .of(Topic::Available)
        .flat_map(|list| &list.items)
        .map(|item| &**item);
    let available: Vec<_> = (record
        .fields
        .text("list")
        .unwrap_or_default()
        .split([' ', ',']))
    .filter(|name| !name.is_empty())
    .chain(listed)
    .filter(|&name| Some(name) != wanted.as_deref())
    .collect();
    let mut finding = finding.fact("gfx", wanted.clone()).fact(
        "available",
        (!available.is_empty()).then(|| available.clone()),
    );
    if !available.is_empty() {
        finding = finding.observed(format!("There is code for {}.", available.join(", ")));
    }
    if let Some(posing_as) = case.posing_as() {
        return finding.inferred(format!(
            "The input sets an override, under which the code must be for {posing_as}."
        ));
    }
    let Some(real) = wanted
        .and_then(|name| name.parse::<Gfx>().ok())
        .filter(|_| !available.is_empty())
    else {
        return finding;
    };
    let available = available.iter().filter_map(|name| name.parse().ok());
    match chips::stand_in(real, available, case.rocm()) {
        Some(other) => finding.remedy(format!(
            "Or try {}, which is {}: {}",
            other.assignment(),
            other.safety,
            other.why
        )),
        None => finding.inferred("None of those is close enough for an override."),
    }
}

fn wanted(case: &Case<'_>, record: &Record) -> Option<String> {
    let only_chip = || case.text("gfx");
    let named = record.fields.text("gfx").or_else(only_chip);
    named.map(str::to_owned)
}

pub(super) fn no_code(case: &Case<'_>, record: &Record) -> Option<Finding> {
    is_about_amd(case, record).then_some(())?;
    let (chip, target) = match wanted(case, record) {
        Some(chip) => (chip.clone(), chip),
        None => ("this GPU".into(), "gfxNNNN".into()),
    };
    let finding = Finding::error(Id::IsaMismatch, format!("The program has no code for {chip}."))
        .remedy(format!("Rebuild it with --offload-arch={target} (GPU_TARGETS in CMake, PYTORCH_ROCM_ARCH for PyTorch), on a ROCm that knows the chip."))
        .remedy("`kfdprobe isa PROGRAM` shows which of its libraries lacks the code.");
    Some(with_targets(finding, case, record))
}

pub(super) fn no_tensile(case: &Case<'_>, record: &Record) -> Finding {
    let library = match record.fields.text("library") {
        Some("rocBLAS") => "rocBLAS",
        _ => "hipBLASLt",
    };
    let chip = wanted(case, record).unwrap_or("this GPU".into());
    let variable = format!("{}_TENSILE_LIBPATH", library.to_uppercase());
    let finding = Finding::error(Id::TensileLibraryMissing, format!("{library} could not load a Tensile library for {chip}."))
        .remedy(format!("Install a {library} that was built for {chip}. If the files are elsewhere, name their folder in {variable}."));
    with_targets(finding, case, record)
}

pub(super) fn unknown_chip(case: &Case<'_>, record: &Record) -> Finding {
    let finding = match case.posing_as() {
        Some(other) => Finding::error(
            Id::GfxOverrideMismatch,
            format!("The runtime does not know {other}, which the override names."),
        )
        .remedy("Unset the override, or name a chip that exists."),
        None => Finding::error(
            Id::RocmTooOld,
            "The installed runtime does not know this chip.",
        )
        .remedy("Use a newer ROCm."),
    };
    facts(finding, &record.fields, &["gfx"])
}

pub(super) fn x86_only(record: &Record) -> Finding {
    let symbols = (!record.items.is_empty()).then(|| record.items.clone());
    let what = symbols
        .as_ref()
        .map_or("x86 headers".into(), |symbols| symbols.join(", "));
    Finding::error(Id::X86OnlyBuild, format!("The source needs {what}, which only x86 has."))
        .inferred("No compiler option makes up for an intrinsic, and a fence's stand-in must reach a PCIe device.")
        .remedy(remedies::X86_ONLY)
        .fact("symbols", symbols)
}

/// A finding in kfdprobe's own output. Some faults leave no other trace.
pub(super) fn reported(case: &Case<'_>, record: &Record) -> Option<Finding> {
    let (id, entry) = findings::find(record.fields.text("id")?)?;
    let source = match case.text("simulated") {
        Some(_) => "kfdprobe reported, on a simulated board",
        None => "kfdprobe reported",
    };
    Some(Finding::error(id, format!("{} ({source}).", entry.title)).remedy(entry.cure))
}
