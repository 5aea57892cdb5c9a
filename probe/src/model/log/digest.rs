//! What is kept of any amount of log: each fault once, with a count, and what came before it.

use std::collections::BTreeMap;
use std::io::{self, Read};

use super::cards::Cards;
use super::fields::Field;
use super::health::Health;
use super::iommu::{Event, Events};
use super::record::{Match, Place, Quote, Record};
use super::topic::Topic;
use crate::collect::log::prefilter;
use crate::collect::log::scan::Scanner;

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
pub(crate) struct Digest {
    /// In order of first appearance.
    pub records: Vec<Record>,
    pub cards: Cards,
    /// Faults that were only mentioned, in a sentence.
    pub mentions: Vec<Quote>,
    /// How many fault messages had no record because their topic had too many.
    pub left_out: u64,
    pub health: Health,
    /// Part of an input was searched only for known faults.
    pub was_skimmed: bool,
    /// The different values of each setting, and where each was first given.
    settings: BTreeMap<&'static str, Vec<(Field, Place)>>,
    /// The records to which lines of detail belong.
    open_fault: Option<usize>,
    open_crash: Option<usize>,
    events: Events,
    open_events: Vec<OpenEvent>,
    inputs: usize,
}

impl Digest {
    /// Adds one more input. What comes before an error is kept.
    pub(crate) fn read(&mut self, text: &mut dyn Read) -> io::Result<()> {
        let input = self.inputs;
        self.inputs += 1;
        let mut scanner = Scanner::new(self, input);
        let end = prefilter::scan_all(text, &mut scanner);
        scanner.flush();
        self.health.settle();
        self.end_chains(None);
        self.open_crash = None;
        end
    }

    pub(crate) fn of(&self, topic: Topic) -> impl Iterator<Item = &Record> {
        (self.records.iter()).filter(move |record| record.topic == topic)
    }

    pub(crate) fn has(&self, topic: Topic) -> bool {
        self.of(topic).next().is_some()
    }

    /// Every different value that the inputs give a setting.
    pub(crate) fn values(&self, name: &str) -> &[(Field, Place)] {
        self.settings.get(name).map_or(&[], Vec::as_slice)
    }

    /// Lets the scanner pass over a line that could add nothing.
    pub(crate) fn wants(&self, topic: Topic) -> bool {
        match topic {
            Topic::CrashDetail | Topic::CrashOver => self.open_crash.is_some(),
            Topic::FaultDetail => {
                (self.open_fault).is_some_and(|at| !self.records[at].is_repeating())
            }
            _ => true,
        }
    }

    pub(crate) fn take_mention(&mut self, sighting: Match) {
        if sighting.topic.is_trouble() && self.mentions.len() < MOST_MENTIONS {
            self.mentions.push(Quote::of(&sighting));
        }
    }

    pub(crate) fn take(&mut self, sighting: Match) {
        let (device, fields) = (sighting.device.as_deref(), &sighting.fields);
        match sighting.topic {
            Topic::Setting => self.note_settings(&sighting),
            Topic::Boot => {
                self.end_chains(None);
                self.note_settings(&sighting);
            }
            Topic::Gpu => self.cards.name(device.unwrap_or_default()),
            Topic::Device => self.cards.scanned(device.unwrap_or_default(), fields),
            Topic::NewCard | Topic::Card | Topic::CardStarted => self.take_card(&sighting),
            Topic::Recovered => self.end_chains(device),
            Topic::BarAssigned => {
                let is_same = |record: &Record| record.fields.get("bar") == fields.get("bar");
                self.overcome(device, |r| r.topic == Topic::BarFailed && is_same(r));
            }
            Topic::FaultDetail => {
                let open = self.open_fault.map(|at| &mut self.records[at]);
                if let Some(record) = open.filter(|record| record.may_be_on(device)) {
                    record.add(&sighting);
                }
            }
            Topic::Crash | Topic::CrashDetail | Topic::CrashOver => self.take_crash(&sighting),
            Topic::Reached(_) | Topic::Routine => {}
            Topic::Iommu => self.take_event(sighting),
            _ => self.take_fault(sighting),
        }
    }

    fn note_settings(&mut self, sighting: &Match) {
        for (name, value) in &sighting.fields.0 {
            let values = self.settings.entry(name).or_default();
            if values.len() < MOST_OF_A_KIND && values.iter().all(|known| known.0 != *value) {
                values.push((value.clone(), sighting.place));
            }
        }
    }

    fn take_card(&mut self, sighting: &Match) {
        match (&sighting.device, sighting.topic) {
            (Some(address), _) => self.cards.name(address),
            (None, Topic::NewCard) => self.cards.begin(),
            (None, _) => {}
        }
        self.cards.describe(&sighting.fields);
        let device = self.cards.current().map(str::to_owned);
        // With no BAR the driver gets as far as to say that it has none.
        let bar_mib = (self.cards.find(device.as_deref())).and_then(|c| c.fields.number("bar_mib"));
        let is_early =
            sighting.topic == Topic::NewCard || sighting.fields.get("before_mapping").is_some();
        if !is_early && bar_mib != Some(0) {
            self.overcome(device.as_deref(), |record| record.topic == Topic::BarFailed);
        }
        if sighting.topic == Topic::CardStarted {
            self.overcome(device.as_deref(), |record| record.topic == Topic::Firmware);
            self.end_chains(device.as_deref());
        }
    }

    fn take_fault(&mut self, mut sighting: Match) {
        // These come in the middle of a card's bring-up.
        if matches!(sighting.topic, Topic::NoAtomics | Topic::BarNotResized) {
            sighting.device = (sighting.device).or(self.cards.current().map(str::to_owned));
        }
        let (topic, device) = (sighting.topic, sighting.device.as_deref());
        // Firmware is read and the BARs are mapped before any hardware is started.
        let stage = sighting.fields.text("stage");
        if matches!(topic, Topic::Psp | Topic::RingTest) || matches!(stage, Some("hw" | "late")) {
            self.overcome(device, |r| {
                matches!(r.topic, Topic::Firmware | Topic::BarFailed)
            });
        }
        if topic == Topic::InitFailed {
            self.live(device).for_each(|record| record.was_fatal = true);
        }

        let is_same = |record: &Record| {
            let agrees = |key: &&str| record.fields.get(key) == sighting.fields.get(key);
            record.topic == topic && record.may_be_on(device) && topic.keys().iter().all(agrees)
        };
        let known = self.records.iter().rposition(is_same);
        let index = known.or_else(|| self.begin(&sighting));
        if let Some(record) = index.map(|index| &mut self.records[index]) {
            record.add(&sighting);
            record.was_overcome = false;
            // The kernel counts these itself.
            if let Some(times) = sighting.fields.get("times")
                && sighting.fields.number("times") > record.fields.number("times")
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

    fn take_crash(&mut self, sighting: &Match) {
        if sighting.fields.get("stale").is_some() {
            return;
        }
        let open = self.open_crash.filter(|&at| {
            let record = &self.records[at];
            let is_near = sighting.place.offset - record.place.offset < CRASH_BYTES;
            // One crash announces itself in several ways, but in each way once.
            is_near && !(sighting.topic == Topic::Crash && record.has_wording_of(sighting))
        });
        self.open_crash = match sighting.topic {
            Topic::Crash => open.or_else(|| self.begin(sighting)),
            Topic::CrashDetail => open,
            _ => None,
        };
        let Some(record) = self.open_crash.map(|at| &mut self.records[at]) else {
            return;
        };
        match sighting.topic {
            Topic::Crash => record.add(sighting),
            _ => record.add_fields(&sighting.fields),
        }
        if sighting.fields.text("module") == Some("amdgpu") {
            let marker = Field::Text(String::new());
            record.fields.0.insert("in_amdgpu", marker);
        }
    }

    /// An event is counted once its source is known, or else if it is the only kind there is.
    fn take_event(&mut self, mut sighting: Match) {
        let Some(at) = self.events.take(&sighting.text) else {
            return;
        };
        if at == self.open_events.len() {
            self.open_events.push(OpenEvent {
                first_line: Quote::of(&sighting),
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
        let counted = counted.filter(|&(index, _)| is_its(&self.records[index]));
        self.open_events[at].counted = counted.or_else(|| {
            let first_line = &self.open_events[at].first_line;
            // One wording stands for them all, so that the record counts events.
            (sighting.message, sighting.device) = (0, None);
            (sighting.place, sighting.text) = (first_line.place, first_line.text.clone());
            let known = self.records.iter().position(is_its);
            let index = known.or_else(|| self.begin(&sighting))?;
            self.records[index].add(&sighting);
            Some((index, known.is_none()))
        });
        if let Some((index, true)) = self.open_events[at].counted {
            self.records[index].event = Some(event);
        }
        if self.open_events.len() > OPEN_EVENTS {
            self.open_events.remove(0);
            self.events.events.remove(0);
        }
    }

    /// Makes an empty record, if there is room for one.
    fn begin(&mut self, sighting: &Match) -> Option<usize> {
        if self.of(sighting.topic).count() >= MOST_OF_A_KIND {
            self.left_out += u64::from(sighting.topic.is_trouble());
            return None;
        }
        let is_recent = |record: &Record| {
            let times = record.seconds.zip(sighting.seconds);
            record.is_live
                && record.may_be_on(sighting.device.as_deref())
                && times.is_none_or(|(then, now)| now.abs_diff(then) <= CHAIN_SECONDS)
        };
        let indices = 0..self.records.len();
        let after = indices.filter(|&at| is_recent(&self.records[at])).collect();
        self.records.push(Record::new(sighting, after));
        Some(self.records.len() - 1)
    }

    fn live(&mut self, device: Option<&str>) -> impl Iterator<Item = &mut Record> {
        (self.records.iter_mut()).filter(move |record| record.is_live && record.may_be_on(device))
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
