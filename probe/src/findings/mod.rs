//! Every finding that the probe can give. Ids are stable: add new ones, and never rename one.

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::model::finding::Id;

/// A finding in general, as `kfdprobe findings` shows it.
#[derive(Debug, Serialize)]
pub(crate) struct Entry {
    pub id: &'static str,
    /// One line.
    pub title: &'static str,
    /// What goes wrong, and how the probe tells.
    pub explanation: &'static str,
    /// What usually helps. A finding's own remedies are fitted to the machine.
    pub cure: &'static str,
    /// The arguments of a simulated run that shows it.
    pub example: Option<&'static str>,
}

/// Findings on one subject.
#[derive(Debug)]
pub(crate) struct Section {
    pub title: &'static str,
    pub entries: &'static [Entry],
}

macro_rules! section {
    ($section:literal $($name:ident $id:literal {
        $title:literal, $explanation:literal, $cure:literal $(, example: $example:literal)?
    })+) => {
        #[expect(non_upper_case_globals, reason = "they are used as an enum's variants are")]
        impl super::Id { $(pub(crate) const $name: Self = Self($id);)+ }

        pub(super) const SECTION: super::Section = super::Section {
            title: $section,
            entries: &[$(super::Entry {
                id: $id,
                title: $title,
                explanation: $explanation,
                cure: $cure,
                example: [$(Some($example),)? None][0],
            }),+],
        };
    };
}

mod access;
mod driver;
mod host;
mod inputs;
mod memory;
mod queues;
pub(crate) mod remedies;
mod software;
mod steps;

pub(crate) const SECTIONS: &[Section] = &[
    host::SECTION,
    driver::SECTION,
    access::SECTION,
    queues::SECTION,
    memory::SECTION,
    software::SECTION,
    inputs::SECTION,
    steps::SECTION,
];

pub(crate) fn entries() -> impl Iterator<Item = &'static Entry> {
    SECTIONS.iter().flat_map(|section| section.entries)
}

pub(crate) fn find(name: &str) -> Option<(Id, &'static Entry)> {
    let entry = entries().find(|entry| entry.id == name)?;
    Some((Id(entry.id), entry))
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        (find(&name).map(|(id, _)| id))
            .ok_or_else(|| de::Error::custom(format!("there is no finding {name:?}")))
    }
}

#[test]
fn no_id_is_used_twice() {
    let ids: std::collections::BTreeSet<_> = entries().map(|entry| entry.id).collect();
    assert_eq!(ids.len(), entries().count());
}
