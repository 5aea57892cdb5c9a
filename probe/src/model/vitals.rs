//! A card's link errors and temperatures, before and after its stages.
//!
//! A bundle stores these types as they are: add optional fields, and rename none.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Vitals {
    /// Empty if no hop counts errors.
    pub counters: Vec<Counter>,
    /// `None` if the card was asked for them, and did not answer.
    pub sensors: Option<Vec<Sensor>>,
}

/// AER's count of one class of error, at one hop of the path to the card.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Counter {
    pub address: String,
    pub class: Class,
    pub total: u64,
    /// Such as `BadTLP`. Those that have not happened are left out.
    pub by_name: Vec<(String, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Class {
    Correctable,
    Nonfatal,
    Fatal,
}

/// In degrees Celsius.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sensor {
    /// `edge`, `junction` or `mem`.
    pub label: String,
    pub degrees: i64,
    pub critical: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Readings {
    pub gpu: usize,
    pub before: Vitals,
    pub after: Vitals,
}

impl Class {
    pub(crate) const ALL: [Self; 3] = [Self::Correctable, Self::Nonfatal, Self::Fatal];

    /// As in the name of its file, `aer_dev_correctable`.
    pub(crate) fn name(self) -> &'static str {
        ["correctable", "nonfatal", "fatal"][self as usize]
    }
}

impl Counter {
    fn since(&self, old: &Self) -> Self {
        let new = |(name, count): &(String, u64)| {
            let old = old.by_name.iter().find(|old| old.0 == *name);
            let new = count.saturating_sub(old.map_or(0, |old| old.1));
            (new > 0).then(|| (name.clone(), new))
        };
        Self {
            total: self.total.saturating_sub(old.total),
            by_name: self.by_name.iter().filter_map(new).collect(),
            ..self.clone()
        }
    }
}

impl Readings {
    /// By how much each counter rose. `None` if none was read both times.
    pub(crate) fn new_errors(&self) -> Option<Vec<Counter>> {
        let rise = |now: &Counter| {
            let is_same = |old: &&Counter| old.address == now.address && old.class == now.class;
            Some(now.since(self.before.counters.iter().find(is_same)?))
        };
        let mut rises = self.after.counters.iter().filter_map(rise).peekable();
        rises.peek()?;
        Some(rises.filter(|counter| counter.total > 0).collect())
    }

    /// Each sensor as it was afterwards, with what it had read before.
    pub(crate) fn temperatures(&self) -> impl Iterator<Item = (Option<i64>, &Sensor)> {
        self.after.sensors.iter().flatten().map(|now| {
            let old = (self.before.sensors.iter().flatten()).find(|old| old.label == now.label);
            (old.map(|old| old.degrees), now)
        })
    }
}
