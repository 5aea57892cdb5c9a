//! Folding the messages of a log into its digest: repeats into one record, and details into theirs.

use itertools::Itertools;

use crate::model::log::{Digest, Event, Events, Field, Match, Quote, Record, Topic};

/// The most records of one topic, and the most values of one setting.
const MOST_OF_A_KIND: usize = 32;
const MOST_MENTIONS: usize = 4;
/// Faults further apart than this are not taken for one chain.
const CHAIN_SECONDS: u64 = 120;
/// A crash whose end marker is missing is over after this much text.
const CRASH_BYTES: u64 = 12 << 10;
/// How many IOMMU events may be under way at once, from different SMMUs.
const OPEN_EVENTS: usize = 8;

/// An IOMMU event that may get more lines.
#[derive(Debug)]
struct OpenEvent {
    first_line: Quote,
    /// The record that counts it, and whether it is that record's first.
    counted: Option<(usize, bool)>,
}

#[derive(Debug, Default)]
pub(super) struct Aggregator {
    pub digest: Digest,
    /// The records to which lines of detail belong.
    open_fault: Option<usize>,
    open_crash: Option<usize>,
    events: Events,
    open_events: Vec<OpenEvent>,
}

impl Aggregator {
    /// Nothing in the next input continues a fault in this one.
    pub(super) fn end_input(&mut self) {
        self.digest.health.settle();
        self.end_chains(None);
        self.open_crash = None;
    }

    /// Lets the scanner pass over a line that could add nothing.
    pub(super) fn wants(&self, topic: Topic) -> bool {
        match topic {
            Topic::CrashDetail | Topic::CrashOver => self.open_crash.is_some(),
            Topic::FaultDetail => {
                (self.open_fault).is_some_and(|at| !self.digest.records[at].is_repeating)
            }
            _ => true,
        }
    }

    pub(super) fn take_mention(&mut self, found: Match) {
        if found.topic.is_trouble() && self.digest.mentions.len() < MOST_MENTIONS {
            self.digest.mentions.push(Quote::of(&found));
        }
    }

    pub(super) fn take(&mut self, found: Match) {
        let (device, fields) = (found.device.as_deref(), &found.fields);
        let address = device.unwrap_or_default();
        match found.topic {
            Topic::Setting => self.note_settings(&found),
            Topic::Boot => {
                self.end_chains(None);
                self.note_settings(&found);
            }
            Topic::Gpu => self.digest.cards.name(address),
            Topic::Device => self.digest.cards.scanned(address, fields),
            Topic::NewCard | Topic::Card | Topic::CardStarted => self.take_card(&found),
            Topic::Recovered => self.end_chains(device),
            Topic::BarAssigned => {
                let is_same = |record: &Record| record.fields.get("bar") == fields.get("bar");
                self.overcome(device, |r| r.topic == Topic::BarFailed && is_same(r));
            }
            Topic::FaultDetail => {
                let open = self.open_fault.map(|at| &mut self.digest.records[at]);
                if let Some(record) = open.filter(|record| record.may_be_on(device)) {
                    record.add(&found);
                }
            }
            Topic::Crash | Topic::CrashDetail | Topic::CrashOver => self.take_crash(&found),
            Topic::Reached(_) | Topic::Routine | Topic::RoutineAtStart => {}
            Topic::Iommu => self.take_event(found),
            _ => self.take_fault(found),
        }
    }

    fn note_settings(&mut self, found: &Match) {
        for (name, value) in &found.fields.0 {
            let values = self.digest.settings.entry(name).or_default();
            if values.len() < MOST_OF_A_KIND && values.iter().all(|known| known.0 != *value) {
                values.push((value.clone(), found.place));
            }
        }
    }

    fn take_card(&mut self, found: &Match) {
        match (&found.device, found.topic) {
            (Some(address), _) => self.digest.cards.name(address),
            (None, Topic::NewCard) => self.digest.cards.begin(),
            (None, _) => {}
        }
        self.digest.cards.describe(&found.fields);
        let device = self.digest.cards.current().map(str::to_owned);
        // With no BAR the driver gets as far as to say that it has none.
        let bar_mib =
            (self.digest.cards.find(device.as_deref())).and_then(|c| c.fields.number("bar_mib"));
        let is_early =
            found.topic == Topic::NewCard || found.fields.get("before_mapping").is_some();
        if !is_early && bar_mib != Some(0) {
            self.overcome(device.as_deref(), |record| record.topic == Topic::BarFailed);
        }
        if found.topic == Topic::CardStarted {
            self.overcome(device.as_deref(), |record| record.topic == Topic::Firmware);
            self.end_chains(device.as_deref());
        }
    }

    fn take_fault(&mut self, mut found: Match) {
        // These come in the middle of a card's bring-up.
        if matches!(found.topic, Topic::NoAtomics | Topic::BarNotResized) {
            found.device = (found.device).or(self.digest.cards.current().map(str::to_owned));
        }
        let (topic, device) = (found.topic, found.device.as_deref());
        // Firmware is read and the BARs are mapped before any hardware is started.
        let stage = found.fields.text("stage");
        if matches!(topic, Topic::Psp | Topic::RingTest) || matches!(stage, Some("hw" | "late")) {
            self.overcome(device, |r| {
                matches!(r.topic, Topic::Firmware | Topic::BarFailed)
            });
        }
        if topic == Topic::InitFailed {
            self.live(device).for_each(|record| record.was_fatal = true);
        }

        let is_same = |record: &Record| {
            let agrees = |key: &&str| record.fields.get(key) == found.fields.get(key);
            record.topic == topic && record.may_be_on(device) && topic.keys().iter().all(agrees)
        };
        let known = self.digest.records.iter().rposition(is_same);
        let index = known.or_else(|| self.begin(&found));
        if let Some(record) = index.map(|index| &mut self.digest.records[index]) {
            record.add(&found);
            record.was_overcome = false;
            // The kernel counts these itself.
            if let Some(times) = found.fields.get("times")
                && found.fields.number("times") > record.fields.number("times")
            {
                record.fields.0.insert("times", times.clone());
            }
        }
        match topic {
            Topic::PageFault => self.open_fault = index,
            Topic::RingTimeout => self.open_fault = index.filter(|_| known.is_none()),
            _ => {}
        }
    }

    fn take_crash(&mut self, found: &Match) {
        if found.fields.get("stale").is_some() {
            return;
        }
        let open = self.open_crash.filter(|&at| {
            let record = &self.digest.records[at];
            let is_near = found.place.offset - record.place.offset < CRASH_BYTES;
            // One crash announces itself in several ways, but in each way once.
            is_near && !(found.topic == Topic::Crash && record.has_wording_of(found))
        });
        self.open_crash = match found.topic {
            Topic::Crash => open.or_else(|| self.begin(found)),
            Topic::CrashDetail => open,
            _ => None,
        };
        let Some(record) = self.open_crash.map(|at| &mut self.digest.records[at]) else {
            return;
        };
        match found.topic {
            Topic::Crash => record.add(found),
            _ => record.add_fields(&found.fields),
        }
        if found.fields.text("module") == Some("amdgpu") {
            let marker = Field::Text(String::new());
            record.fields.0.insert("in_amdgpu", marker);
        }
    }

    /// An event is counted once its source is known, or else if it is the only kind there is.
    fn take_event(&mut self, mut found: Match) {
        let Some(at) = self.events.take(&found.text) else {
            return;
        };
        if at == self.open_events.len() {
            self.open_events.push(OpenEvent {
                first_line: Quote::of(&found),
                counted: None,
            });
        }
        let event = self.events.events[at].clone();
        let source = |event: &Event| {
            let client = event.client.clone().filter(|_| event.stream_id.is_none());
            (event.smmu.clone(), event.stream_id, client)
        };
        let is_its = |record: &Record| record.event.as_ref().map(source) == Some(source(&event));
        let counted = self.open_events[at].counted;
        let counted = counted.filter(|&(index, _)| is_its(&self.digest.records[index]));
        self.open_events[at].counted = counted.or_else(|| {
            let first_line = &self.open_events[at].first_line;
            // One wording stands for them all, so that the record counts events.
            (found.message, found.device) = (0, None);
            (found.place, found.text) = (first_line.place, first_line.text.clone());
            let known = self.digest.records.iter().position(is_its);
            let index = known.or_else(|| self.begin(&found))?;
            self.digest.records[index].add(&found);
            Some((index, known.is_none()))
        });
        if let Some((index, true)) = self.open_events[at].counted {
            self.digest.records[index].event = Some(event);
        }
        if self.open_events.len() > OPEN_EVENTS {
            self.open_events.remove(0);
            self.events.events.remove(0);
        }
    }

    /// Makes an empty record, if there is room for one.
    fn begin(&mut self, found: &Match) -> Option<usize> {
        if self.digest.of(found.topic).count() >= MOST_OF_A_KIND {
            self.digest.left_out += u64::from(found.topic.is_trouble());
            return None;
        }
        let is_recent = |record: &Record| {
            let times = record.seconds.zip(found.seconds);
            record.is_live
                && record.may_be_on(found.device.as_deref())
                && times.is_none_or(|(then, now)| now.abs_diff(then) <= CHAIN_SECONDS)
        };
        let after = self.digest.records.iter().positions(is_recent).collect();
        self.digest.records.push(Record::new(found, after));
        Some(self.digest.records.len() - 1)
    }

    fn live(&mut self, device: Option<&str>) -> impl Iterator<Item = &mut Record> {
        (self.digest.records.iter_mut())
            .filter(move |record| record.is_live && record.may_be_on(device))
    }

    fn overcome(&mut self, device: Option<&str>, which: impl Fn(&Record) -> bool) {
        for record in self.live(device).filter(|record| which(record)) {
            (record.was_overcome, record.is_live) = (true, false);
        }
    }

    fn end_chains(&mut self, device: Option<&str>) {
        self.live(device).for_each(|record| record.is_live = false);
        self.open_fault = None;
    }
}
