//! Programs that were built for another chip.

use kfd_thunk::Gfx;

use super::case::Case;
use crate::findings::Cause;
use crate::findings::code::{Gap, NoCode, Workaround};
use crate::knowledge::chips;
use crate::model::Finding;
use crate::model::log::{Record, Topic};

/// Programs that were ported from CUDA keep its wording, which then needs a sign of ROCm.
pub(super) fn is_about_amd(case: &Case<'_>, record: &Record) -> bool {
    let signs = ["gfx", "rocm", "override", "rocm_device"];
    record.fields.get("maybe_cuda").is_none() || signs.iter().any(|sign| case.says(sign))
}

/// With the chip that is wanted, those that there is code for, and what an override could do.
pub(super) fn missing(case: &Case<'_>, Record { topic, fields, .. }: &Record) -> Finding {
    let library = (fields.text("library").filter(|&name| name == "rocBLAS")).unwrap_or("hipBLASLt");
    let gap = match topic {
        Topic::NoTensile => Gap::Tensile {
            library,
            folder: None,
            variable: None,
        },
        _ => Gap::Program,
    };
    let chip = fields.text("gfx").or_else(|| case.text("gfx"));
    let listed = (case.digest.of(Topic::Available)).flat_map(|list| &list.items);
    let available: Vec<_> = (fields.text("list").unwrap_or_default().split([' ', ',']))
        .filter(|name| !name.is_empty())
        .chain(listed.map(String::as_str))
        .filter(|&name| Some(name) != chip)
        .collect();
    let available = Some(available).filter(|names| !names.is_empty());

    let real = chip.and_then(|name| name.parse::<Gfx>().ok());
    let choice = (real.zip(available.as_ref())).filter(|_| case.posing_as().is_none());
    let stand_in = choice.map(|(real, names)| {
        let others = names.iter().flat_map(|name| name.parse());
        chips::stand_in(real, others, case.rocm())
    });
    let remark = match (case.posing_as(), &stand_in) {
        (Some(other), _) => Some(format!(
            "The input sets an override, under which the code must be for {other}."
        )),
        (_, Some(None)) => Some("None of those is close enough for an override.".into()),
        _ => None,
    };
    let workaround = (stand_in.iter().flatten()).map(|best| Workaround::Override(best, true));
    let listed = (available.as_ref()).map(|names| names.join(", "));
    (NoCode(gap, chip, workaround.collect()).finding(case.context()))
        .observed_all(listed.map(|names| format!("There is code for {names}.")))
        .inferred_all(remark)
        .fact("gfx", chip)
        .fact("available", available)
}
