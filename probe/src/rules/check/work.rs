//! Work that completed: what was wrong with its results, or how fast it was.

use super::StageResult;
use super::failure::REPORT;
use crate::findings::remedies::COHERENCE;
use crate::knowledge::context::Context;
use crate::model::finding::{Finding, Id};
use crate::model::observation::{Direction, Measurement, Miscopy, ShaderOutput};

/// One stale round could be an accident.
fn is_repeatably_stale(miscopy: &Miscopy) -> bool {
    miscopy.stale_rounds >= 2 && miscopy.corrupt_rounds == 0
}

pub(crate) fn miscopied(context: Context<'_>, miscopies: &[Miscopy]) -> StageResult {
    let mut kinds: Vec<_> = miscopies.iter().map(|miscopy| &*miscopy.memory).collect();
    kinds.dedup();
    let memory = kinds.join(" and ");
    let trips = || miscopies.iter().map(|miscopy| miscopy.gpu_round_trip);
    let dma_fails = trips().any(|trip| trip == Some(false));
    let stale = miscopies.iter().any(is_repeatably_stale);
    let corrupt = miscopies.iter().any(|miscopy| miscopy.corrupt_rounds > 0);
    let only_writes = miscopies
        .iter()
        .all(|miscopy| miscopy.direction == Direction::FromGpu);

    let (line, finding) = if stale && !corrupt && !dma_fails {
        let finding = Finding::error(Id::PcieNotCoherent, format!("The CPU and the GPU do not see the same data in {memory} memory: the host's PCIe is not cache-coherent for it."))
            .inferred("The GPU's caches are bypassed or invalidated for these copies, and the CPU never touched VRAM, so neither those nor the HDP buffer held the old data.")
            .inferred(match trips().all(|trip| trip.is_some()) {
                true => "The GPU does read back its own writes. That leaves the CPU's caches.",
                false => "The CPU's caches are the likely cause, not a proven one: no system memory was reliable enough to show whether the GPU reads back its own writes.",
            })
            .remedies((kinds == ["userptr"]).then(|| "GTT is not affected, so a runtime that stages all data through it can work. ROCm does not.".into()))
            .remedies(COHERENCE.map(String::from));
        (format!("{memory} memory is repeatably stale"), finding)
    } else {
        let (id, summary) = match dma_fails && stale && only_writes && !corrupt {
            true => (Id::DmaWritesLost, "never arrived"),
            false => (Id::DmaMismatch, "delivered the wrong data"),
        };
        let reasoning = match (dma_fails, corrupt) {
            (true, _) => {
                "The GPU does not read back its own writes either, so the CPU's caches are not the cause. The IOMMU or the link is."
            }
            (false, true) => {
                "Some of it was never written there, which stale caches alone do not explain. A link that corrupts data would."
            }
            (false, false) => {
                "It was not repeatably the old data, so this does not show incoherent caches. A link that reorders writes would fit too."
            }
        };
        let finding = Finding::error(
            id,
            format!("Copies between VRAM and {memory} memory completed, but {summary}."),
        )
        .inferred(reasoning)
        .remedies(context.try_as_root())
        .remedies(context.try_passthrough())
        .remedy("Look for AER errors in dmesg, and try a lower PCIe speed, or no riser.")
        .remedy(REPORT);
        (format!("copies with {memory} memory {summary}"), finding)
    };
    StageResult::fail(
        line,
        finding
            .observed_all(miscopies.iter().map(describe))
            .fact("memory", kinds),
    )
}

fn describe(miscopy: &Miscopy) -> String {
    let Miscopy {
        memory,
        rounds,
        offset,
        expected,
        found,
        ..
    } = miscopy;
    let reader = match miscopy.direction {
        Direction::ToGpu => "The GPU, reading what the CPU wrote to",
        Direction::FromGpu => "The CPU, reading what the GPU wrote to",
    };
    let counts = [
        (miscopy.stale_rounds, "old data or zeros"),
        (miscopy.late_rounds, "the new data only at a second look"),
        (miscopy.corrupt_rounds, "data that was never there"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts
        .map(|(count, what)| format!("{what} in {count}"))
        .collect();
    format!(
        "{reader} {memory} memory, got {} of {rounds} rounds. First at offset {offset:#x}: {found:#x} for {expected:#x}.",
        counts.join(" and ")
    )
}

pub(crate) fn wrong_result(context: Context<'_>, output: &ShaderOutput) -> StageResult {
    let (line, finding) = if output.untouched {
        let finding = Finding::error(Id::ShaderWrongResult, "The kernel's packet completed, and nothing was written.")
            .observed("The output buffer is as the CPU left it.")
            .inferred("Either no wave ran, as on a virtual GPU, or its stores did not reach the CPU. This does not decide which.");
        ("the packet completed and nothing was written", finding)
    } else {
        let wrong =
            (output.found.iter().zip(&output.expected).enumerate()).filter(|(_, (f, e))| f != e);
        let words = wrong.map(|(index, (found, expected))| {
            format!("word {index} is {found:#x}, not {expected:#x}")
        });
        let words: Vec<_> = words.collect();
        let finding = Finding::error(
            Id::ShaderWrongResult,
            "The kernel ran, but its output is wrong.",
        )
        .observed(format!(
            "{} of {} words are wrong: {}.",
            words.len(),
            output.found.len(),
            words[..words.len().min(4)].join("; ")
        ));
        ("the kernel's output is wrong", finding)
    };
    let finding = finding
        .remedies(context.try_as_root())
        .remedy("Update linux-firmware and the kernel together.")
        .remedy(REPORT);
    StageResult::fail(line, finding.fact("gfx", context.gfx()))
}

pub(crate) fn measured(figures: &[Measurement], remark: Option<&str>) -> StageResult {
    let show = |Measurement { name, value, unit }: &Measurement| {
        let decimals = if *value < 100.0 { 2 } else { 0 };
        format!("{name} {value:.decimals$} {unit}")
    };
    let parts: Vec<_> = figures
        .iter()
        .map(show)
        .chain(remark.map(str::to_owned))
        .collect();
    StageResult::pass(parts.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::knowledge::context::Host;

    fn id(
        direction: Direction,
        [stale, late, corrupt]: [u32; 3],
        gpu_round_trip: Option<bool>,
    ) -> Id {
        let miscopy = Miscopy {
            memory: "GTT".into(),
            direction,
            rounds: 8,
            stale_rounds: stale,
            late_rounds: late,
            corrupt_rounds: corrupt,
            gpu_round_trip,
            offset: 0,
            expected: 1,
            found: 2,
        };
        miscopied(Context::new(&Host::default(), None), &[miscopy]).findings[0].id
    }

    #[test]
    fn only_repeatable_staleness_is_incoherence() {
        for direction in [Direction::ToGpu, Direction::FromGpu] {
            assert_eq!(id(direction, [2, 0, 0], Some(true)), Id::PcieNotCoherent);
            assert_eq!(id(direction, [8, 0, 0], None), Id::PcieNotCoherent);
            for rounds in [[1, 0, 0], [0, 8, 0], [7, 0, 1]] {
                assert_eq!(
                    id(direction, rounds, Some(true)),
                    Id::DmaMismatch,
                    "{rounds:?}"
                );
            }
        }
        assert_eq!(
            id(Direction::ToGpu, [8, 0, 0], Some(false)),
            Id::DmaMismatch
        );
        assert_eq!(
            id(Direction::FromGpu, [8, 0, 0], Some(false)),
            Id::DmaWritesLost
        );
    }
}
