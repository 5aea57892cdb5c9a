//! The tables that people read.

use std::collections::HashSet;
use std::iter::zip;

use itertools::Itertools;

use crate::collect::binary::reader::Found;
use crate::model::isa::{
    Built, Change, Comparison, Gpu, Kernel, Kind, Occupancy, Outcome, RANKED, Ranked, Survey,
    Totals, Usage,
};
use crate::model::{Judgement, printable, units};
use crate::render::findings::{self, BOLD, PLAIN};
use crate::render::page::Page;
use crate::rules::isa::fit::list;

/// The columns of a table of kernels. One for a single code object lacks the first.
const RANKING: [&str; 10] = [
    "target",
    "VGPRs",
    "SGPRs",
    "spills",
    "scratch",
    "LDS",
    "wave",
    "code",
    "occupancy",
    "kernel",
];

/// Every kernel of one code object.
pub(crate) fn object(page: &mut Page, found: &Found<'_>) {
    let (file, object) = (&found.file.path, found.object);
    if object.kernels.is_empty() {
        return;
    }
    let member = (found.bundle.member.as_ref()).map_or(String::new(), |name| format!("({name})"));
    let title = format!("{}{member}, {}", file.display(), object.built.name);
    heading(page, &title);
    let row = |kernel: &Kernel| [usage(&kernel.usage), vec![kernel.name()]].concat();
    table(page, &RANKING[1..], object.kernels.iter().map(row));
}

/// All that follows the reading. With `all`, kernels have been listed already.
pub(crate) fn finish(
    page: &mut Page,
    outcome: &Outcome<'_>,
    gpus: &[Gpu],
    all: bool,
    judgement: Option<&Judgement>,
) {
    for found in &outcome.surveys {
        survey(page, found, gpus);
    }
    match &outcome.comparison {
        Some(found) => comparison(page, found, all),
        None if !all => worst(page, &outcome.worst.0, outcome.surveys.len() > 1),
        None => {}
    }

    page.gap();
    let surveyed = outcome.surveys.iter().map(|survey| &survey.unit.path);
    let failed = outcome.errors.iter().map(|(file, _)| file);
    let told: HashSet<_> = surveyed.chain(failed).collect();
    for file in (outcome.inputs.files()).filter(|file| file.named && !told.contains(&file.path)) {
        let line = format!("{} has no GPU code of its own.", file.path.display());
        page.item(PLAIN, "", &line);
    }
    if !outcome.inputs.missing.is_empty() {
        let names = outcome.inputs.missing.iter().join(", ") + ".";
        page.hanging(PLAIN, "Not found, so not read: ", 2, &names);
    }
    for finding in &outcome.findings {
        findings::write(page, finding);
    }
    page.gap();
    page.item(PLAIN, "", &verdict(judgement, gpus));
}

fn verdict(judgement: Option<&Judgement>, gpus: &[Gpu]) -> String {
    let names = Vec::from_iter(gpus.iter().map(|gpu| match &gpu.posing {
        Some(_) => format!("{} posing as {}", gpu.real, gpu.name()),
        None => gpu.name(),
    }));
    match (judgement.map(Judgement::line), &names[..]) {
        (None, _) => "There is no GPU here to hold this against: name one with --gfx.".into(),
        (Some(verdict), []) => verdict,
        (Some(verdict), _) => format!("{verdict} Held against {}.", names.join(", ")),
    }
}

fn survey(page: &mut Page, survey: &Survey<'_>, gpus: &[Gpu]) {
    let (unit, targets) = (survey.unit, survey.targets());
    let what = match unit.kind {
        Kind::File => units::count(survey.bundles(), "bundle"),
        Kind::PerChip => units::count(unit.files.len(), "file"),
        Kind::Tensile { .. } => "a Tensile library".into(),
    };
    let count = units::count(targets.len(), "target");
    let title = format!("{}: {what} for {count}", unit.path.display());
    heading(page, &title);

    let shown = || (survey.totals.iter()).filter(|(_, totals)| gpus.is_empty() || totals.loaded);
    let row = |(built, totals): (&Built, &Totals)| {
        let counts = [totals.kernels, totals.spilling, totals.with_scratch].map(|n| n.to_string());
        let code = size(totals.code_bytes, units::bytes);
        let rest = [code, occupancy(totals.lowest)];
        [&[built.name.clone()][..], &counts, &rest].concat()
    };
    let columns = [
        "target",
        "kernels",
        "spilling",
        "with scratch",
        "code",
        "lowest occupancy",
    ];
    let was_read = |(_, totals): &(&Built, &Totals)| totals.kernels > 0 || totals.unread.is_none();
    table(page, &columns, shown().filter(was_read).map(row));
    for (built, totals) in shown() {
        if let Some(why) = &totals.unread {
            page.item(PLAIN, "  not read: ", &format!("{}: {why}", built.name));
        }
    }
    let mut names: HashSet<_> = shown().map(|(built, _)| &*built.name).collect();
    if matches!(unit.kind, Kind::Tensile { .. }) {
        names.extend(shown().map(|(built, _)| built.processor()));
    }
    let others =
        Vec::from_iter((targets.into_iter()).filter(|built| !names.contains(&*built.name)));
    if !others.is_empty() {
        page.item(PLAIN, "  other targets: ", &list(others));
    }
}

fn worst(page: &mut Page, worst: &[Ranked], name_files: bool) {
    if worst.is_empty() {
        return;
    }
    heading(page, "Worst kernels, by spills, scratch and occupancy");
    let row = |ranked: &Ranked| {
        let mut name = ranked.kernel.short_name();
        if let Some(file) = ranked.file.file_name().filter(|_| name_files) {
            name += &format!(" in {}", file.display());
        }
        let target = ranked.built.name.clone();
        [vec![target], usage(&ranked.kernel.usage), vec![name]].concat()
    };
    table(page, &RANKING, worst.iter().map(row));
}

fn comparison(page: &mut Page, comparison: &Comparison, all: bool) {
    let compared = units::count(comparison.compared, "kernel");
    let worse = &comparison.worse;
    let title = format!(
        "{compared} in both builds: {} worse, {} better. {} added, {} removed",
        worse.len(),
        comparison.improved,
        comparison.added,
        comparison.removed
    );
    heading(page, &title);
    let row = |change: &Change| {
        let cells = zip(usage(&change.old), usage(&change.kernel.usage));
        let cells = cells.map(|(old, new)| [old, new].iter().dedup().join(" > "));
        let name = match all {
            true => change.kernel.name(),
            false => change.kernel.short_name(),
        };
        [vec![change.gfx.to_string()], cells.collect(), vec![name]].concat()
    };
    let shown = if all { usize::MAX } else { RANKED };
    table(page, &RANKING, worse.iter().take(shown).map(row));
    if let more @ 1.. = worse.len().saturating_sub(shown) {
        page.line(&format!("  and {more} more, which --all shows"));
    }
    if !comparison.dropped.is_empty() {
        let dropped = comparison.dropped.join(", ");
        page.item(PLAIN, "  only the old build has: ", &dropped);
    }
}

/// The cells between the target and the name.
fn usage(usage: &Usage) -> Vec<String> {
    let spills = match usage.sgpr_spills {
        0 => usage.vgpr_spills.to_string(),
        scalar => format!("{}+{scalar}s", usage.vgpr_spills),
    };
    vec![
        usage.vgprs.to_string(),
        usage.sgprs.to_string(),
        spills,
        usage.scratch_bytes.to_string() + if usage.dynamic_stack { "+" } else { "" },
        usage.lds_bytes.to_string(),
        usage.wave_size.to_string(),
        size(usage.code_bytes, |bytes| bytes.to_string()),
        occupancy(usage.occupancy),
    ]
}

/// Kernels that were written in assembly often have none.
fn size(code_bytes: u64, show: fn(u64) -> String) -> String {
    match code_bytes {
        0 => "-".into(),
        bytes => show(bytes),
    }
}

fn occupancy(occupancy: Option<Occupancy>) -> String {
    let Some(Occupancy { waves, most, limit }) = occupancy else {
        return "-".into();
    };
    let limit = limit.map_or(String::new(), |limit| format!(" {}", limit.name()));
    format!("{waves}/{most}{limit}")
}

fn heading(page: &mut Page, text: &str) {
    page.gap();
    page.hanging(BOLD, &printable(text), 0, "");
}

/// Numbers are set to the right. Nothing is written if there are no rows.
fn table(page: &mut Page, columns: &[&str], rows: impl Iterator<Item = Vec<String>>) {
    let head = columns.iter().map(|&title| title.to_owned()).collect();
    let rows: Vec<Vec<String>> = [head].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for ((cell, &title), &width) in row.iter().zip(columns).zip(&widths) {
            let padding = || " ".repeat(width - cell.len());
            line += &match title {
                "kernel" => format!("  {cell}"),
                "target" | "occupancy" | "lowest occupancy" => format!("  {cell}{}", padding()),
                _ => format!("  {}{cell}", padding()),
            };
        }
        lines.push(printable(line.trim_end()));
    }
    // In one piece, since a page syncs its file after each.
    if rows.len() > 1 {
        page.hanging(PLAIN, &lines.join("\n"), 0, "");
    }
}
