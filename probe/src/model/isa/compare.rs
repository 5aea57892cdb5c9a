//! Two builds of the same kernels, and which of them got worse.

use std::path::Path;
use std::rc::Rc;

use itertools::Itertools;

use super::code::{Kernel, Usage};

/// Code that grows by less than a quarter, or by fewer bytes than this, is not worth a look.
const LEAST_GROWTH: u64 = 256;

#[derive(Debug)]
pub(crate) struct Change {
    pub file: Rc<Path>,
    pub gfx: Rc<str>,
    /// As it is in the new build.
    pub kernel: Kernel,
    pub old: Usage,
}

#[derive(Debug, Default)]
pub(crate) struct Comparison {
    /// How many kernels are in both builds.
    pub compared: usize,
    pub improved: usize,
    pub added: usize,
    pub removed: usize,
    /// Targets that only the old build has kernels for.
    pub dropped: Vec<String>,
    /// Worst first.
    pub worse: Vec<Change>,
}

/// How a kernel got worse. The order of the fields is that of the ranking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Loss {
    occupancy_percent: u32,
    vgpr_spills: u32,
    scratch_bytes: u32,
    sgpr_spills: u32,
    code_bytes: u64,
}

impl Loss {
    pub(crate) fn between(old: &Usage, new: &Usage) -> Self {
        // Half as many waves of twice the size are no loss.
        let lost = |width: fn(&Usage) -> u32| {
            let was = old.occupancy?.waves * width(old);
            let is = new.occupancy?.waves * width(new);
            (100 * was.saturating_sub(is)).checked_div(was)
        };
        let growth = new.code_bytes.saturating_sub(old.code_bytes);
        // Kernels that were written in assembly often have no size.
        let has_grown = old.code_bytes > 0 && growth >= LEAST_GROWTH.max(old.code_bytes / 4);
        Self {
            occupancy_percent: lost(|_| 1).min(lost(|usage| usage.wave_size)).unwrap_or(0),
            vgpr_spills: new.vgpr_spills.saturating_sub(old.vgpr_spills),
            scratch_bytes: new.scratch_bytes.saturating_sub(old.scratch_bytes),
            sgpr_spills: new.sgpr_spills.saturating_sub(old.sgpr_spills),
            code_bytes: if has_grown { growth } else { 0 },
        }
    }

    pub(crate) fn is_any(self) -> bool {
        self != Self::default()
    }
}

impl Change {
    pub(crate) fn loss(&self) -> Loss {
        Loss::between(&self.old, &self.kernel.usage)
    }

    /// Scalar registers spill into vector registers, and longer code is often faster. Neither
    /// costs waves or trips to memory, so neither is a fault.
    pub(crate) fn is_regression(&self) -> bool {
        let loss = self.loss();
        loss.occupancy_percent > 0 || loss.vgpr_spills > 0 || loss.scratch_bytes > 0
    }

    pub(crate) fn describe(&self) -> String {
        let loss = self.loss();
        let (old, new) = (&self.old, &self.kernel.usage);
        let waves = |usage: &Usage| usage.occupancy.map_or(0, |o| o.waves);
        let part = |what, old: u32, new: u32| (new > old).then(|| format!("{what} {old} to {new}"));
        let parts = [
            (loss.occupancy_percent > 0)
                .then(|| format!("occupancy {} to {}", waves(old), waves(new))),
            part("VGPR spills", old.vgpr_spills, new.vgpr_spills),
            part("scratch bytes", old.scratch_bytes, new.scratch_bytes),
            part("SGPR spills", old.sgpr_spills, new.sgpr_spills),
            (loss.code_bytes > 0)
                .then(|| format!("code bytes {} to {}", old.code_bytes, new.code_bytes)),
        ];
        let (name, parts) = (self.kernel.short_name(), parts.iter().flatten().join(", "));
        format!("{name} on {}: {parts}.", self.gfx)
    }
}
