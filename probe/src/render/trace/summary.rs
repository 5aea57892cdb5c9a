//! Counts and time for each call, and the most memory of each kind.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use kfd_thunk::sys::kfd::AllocMemoryOfGpu;
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::trace::{Call, KINDS};
use crate::model::units;
use crate::rules::trace::Analysis;

#[derive(Default)]
pub(crate) struct Summary {
    calls: BTreeMap<Cow<'static, str>, Tally>,
    /// Over all processes, in the order of [`KINDS`].
    peaks: [u64; KINDS.len()],
}

#[derive(Default, Serialize)]
struct Tally {
    count: u64,
    refused: u64,
    total_ns: u64,
    longest_ns: u64,
}

impl Summary {
    pub(crate) fn count(&mut self, call: &Call, analysis: &Analysis) {
        let tally = self.calls.entry(call.name()).or_default();
        let nanos = call.duration_ns.unwrap_or(0);
        tally.count += 1;
        tally.refused += u64::from(call.refusal().is_some());
        tally.total_ns += nanos;
        tally.longest_ns = tally.longest_ns.max(nanos);
        if call.sent::<AllocMemoryOfGpu>().is_some() {
            for (peak, now) in self.peaks.iter_mut().zip(analysis.memory_in_use()) {
                *peak = now.max(*peak);
            }
        }
    }

    fn peaks(&self) -> impl Iterator<Item = (&'static str, u64)> {
        KINDS.iter().map(|&(_, name)| name).zip(self.peaks)
    }

    pub(crate) fn json(&self) -> Value {
        json!({"calls": self.calls, "peak_bytes": self.peaks().collect::<BTreeMap<_, _>>()})
    }

    pub(crate) fn table(&self) -> String {
        let mut text = format!(
            "\n{:28}{:>9}{:>9}{:>13}{:>13}\n",
            "call", "count", "refused", "total ms", "longest ms"
        );
        for (name, tally) in (self.calls.iter()).sorted_by_key(|(_, t)| Reverse(t.total_ns)) {
            let Tally { count, refused, .. } = tally;
            let [total, longest] = [tally.total_ns, tally.longest_ns].map(|ns| ns as f64 / 1e6);
            text += &format!("{name:28}{count:9}{refused:9}{total:13.3}{longest:13.3}\n");
        }
        let peak = |(kind, bytes)| format!("{kind} {}", units::bytes(bytes));
        let peaks = self.peaks().map(peak).join(", ");
        format!("{text}\nPeak memory: {peaks}.")
    }
}
