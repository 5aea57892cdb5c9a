//! The messages that are known, each with its topic. [`super::pattern`] has their notation.
//!
//! The formats are those of Linux 6.1, 6.12 and 7.3, of ROCm's sources, and of field reports.

mod driver;
mod harmless;
mod host;
mod programs;
mod progress;
mod setting;

use std::sync::{LazyLock, OnceLock};

use super::pattern::{self, Pattern};
use crate::model::log::Topic;

type Table = &'static [(Topic, &'static str)];

/// One wording.
pub(crate) struct Message {
    pub topic: Topic,
    /// The radeon driver has some of amdgpu's wordings, so these must not be in another's name.
    pub is_amdgpus: bool,
    format: &'static str,
    pattern: OnceLock<Pattern>,
}

pub(crate) static MESSAGES: LazyLock<Vec<Message>> = LazyLock::new(|| {
    let tables = [
        (host::TABLE, false),
        (driver::TABLE, true),
        (programs::TABLE, false),
        (progress::OF_DRIVER, true),
        (progress::OF_HOST, false),
        (progress::OF_PROGRAMS, false),
        (setting::TABLE, false),
        (harmless::TABLE, false),
    ];
    let messages = |(table, is_amdgpus): (Table, bool)| {
        table.iter().map(move |&(topic, format)| Message {
            topic,
            is_amdgpus,
            format,
            pattern: OnceLock::new(),
        })
    };
    tables.into_iter().flat_map(messages).collect()
});

impl Message {
    pub(crate) fn anchor(&self) -> &'static str {
        pattern::parts(self.format)[1]
    }

    /// Most inputs need few, so each is compiled when its anchor is first met.
    pub(crate) fn pattern(&self) -> &Pattern {
        self.pattern.get_or_init(|| Pattern::new(self.format))
    }
}

#[test]
fn every_format_compiles_and_has_an_anchor_that_can_be_found() {
    let mut too_short = Vec::new();
    for message in MESSAGES.iter() {
        message.pattern();
        let anchor = message.anchor();
        // Two of these come with other lines, and kfdprobe's own output is in no long log.
        let shortest = match message.topic.is_trouble()
            && !["ESR = 0x", "PSP load ", "error["].contains(&anchor)
        {
            true => super::prefilter::SHORTEST_ANCHOR,
            false => 2,
        };
        too_short.extend((anchor.len() < shortest).then_some(message.format));
    }
    assert_eq!(too_short, [""; 0]);
}
