//! Finding the known messages in a stream of text.
//!
//! Lines play almost no part. A message is found by its anchor and read outwards from there, so it
//! does not matter what prefix it has, where it was wrapped, or what it was run together with.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::bytes::Regex;

use super::aggregate::Aggregator;
use super::messages::MESSAGES;
use super::pattern::{REACH, expand, regex, words};
use super::signs::{self, Known};
use super::timestamp::{self, UPTIME};
use super::{prose, tidy};
use crate::model::log::{Fields, Match, Place, Topic};

/// How much text is kept on either side of what is being searched.
const MARGIN: usize = 2 * REACH;
/// How far back a message's prefix, or the sentence around it, is looked for.
const LOOK_BACK: usize = 200;

static ANCHORS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::new(MESSAGES.iter().map(|message| message.anchor()))
        .expect("the anchors are few and short")
});

/// What the kernel puts before a message: the time, the device, and the driver's own tags.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let time = format!(r"({UPTIME} ?(?:\[[\w ,:/.-]*\] ?)??)?");
    let device = r"(?:([\w-]+) ([0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]): )?";
    let tags = r"(?:(?:amdgpu:|kfd kfd:|AER:|\[drm(?::\S+(?: \[\w+\])?)?\]|\*?ERROR\*?) )*";
    regex(&expand(&format!("{time}{device}{tags}$")))
});

pub(super) struct Scanner<'a> {
    aggregator: &'a mut Aggregator,
    /// Tidy text, of which the first `searched` bytes are only there to look back at.
    text: Vec<u8>,
    searched: usize,
    /// The same with a space for each line break, in which a wrapped anchor is whole.
    flat: Vec<u8>,
    /// The place of `text[searched]`.
    place: Place,
    /// Where the last fault ended, as an offset in the input's tidy text.
    taken_until: u64,
    /// How far the text has been looked over for unknown trouble. It lags behind `place`, since a
    /// message starts before its anchor.
    checked: Place,
    /// The messages from there on.
    known: VecDeque<Known>,
    /// If it is given, it gets where each message is that may be shared, with its prefix.
    shareable: Option<Vec<Range<usize>>>,
}

/// The known messages in one line, without whatever else it has.
pub(super) fn known_parts(line: &str) -> Vec<String> {
    let mut aggregator = Aggregator::default();
    let mut scanner = Scanner::new(&mut aggregator, 0);
    scanner.shareable = Some(Vec::new());
    tidy::append(&mut scanner.text, line.as_bytes());
    let text = scanner.text.clone();
    scanner.search(text.len());

    let mut spans = scanner.shareable.unwrap_or_default();
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = kept.end.max(if overlaps { next.end } else { 0 });
        overlaps
    });
    spans.into_iter().map(|span| words(&text[span])).collect()
}

impl<'a> Scanner<'a> {
    pub(super) fn new(aggregator: &'a mut Aggregator, input: usize) -> Self {
        let place = Place {
            input,
            line: 1,
            offset: 0,
        };
        Self {
            aggregator,
            text: Vec::new(),
            searched: 0,
            flat: Vec::new(),
            place,
            taken_until: 0,
            checked: place,
            known: VecDeque::new(),
            shareable: None,
        }
    }

    pub(super) fn feed(&mut self, raw: &[u8]) {
        tidy::append(&mut self.text, raw);
        self.search(self.text.len().saturating_sub(MARGIN));
    }

    /// Only counts the lines.
    pub(super) fn skip(&mut self, raw: &[u8]) {
        self.flush();
        self.place.advance(raw);
        self.checked = self.place;
        self.aggregator.digest.was_skimmed = true;
    }

    pub(super) fn flush(&mut self) {
        self.search(self.text.len());
        self.check_for_signs(self.text.len());
        self.text.clear();
        self.searched = 0;
    }

    /// Takes the messages whose anchors start before `until`.
    fn search(&mut self, until: usize) {
        if until <= self.searched {
            return;
        }
        let (start, flat) = (self.searched, &mut self.flat);
        flat.clear();
        flat.extend(self.text[start..].iter().map(|&byte| byte.max(b' ')));
        let mut hits: Vec<_> = (ANCHORS.find_overlapping_iter(flat.as_slice()))
            .map(|hit| (start + hit.start(), start + hit.end(), hit.pattern()))
            .filter(|hit| hit.0 < until)
            .collect();
        hits.sort_unstable();

        for (start, end, message) in hits {
            self.advance(start);
            self.try_match(message.as_usize(), start..end);
        }
        self.advance(until);
        self.check_for_signs(until.saturating_sub(REACH));
        let old = until.saturating_sub(MARGIN);
        self.text.drain(..old);
        self.searched -= old;
    }

    fn check_for_signs(&mut self, until: usize) {
        let from = self.searched - (self.place.offset - self.checked.offset) as usize;
        let range = from..until.max(from);
        let (health, known) = (&mut self.aggregator.digest.health, &mut self.known);
        match health.is_full() {
            true => known.clear(),
            false => signs::find(health, &self.text, range.clone(), self.checked, known),
        }
        self.checked.advance(&self.text[range]);
    }

    fn know(&mut self, span: &Range<usize>, topic: Topic) {
        let base = self.place.offset - self.searched as u64;
        self.known.push_back(Known {
            span: base + span.start as u64..base + span.end as u64,
            topic,
            is_wrapped: self.text[span.clone()].contains(&b'\n'),
        });
    }

    fn advance(&mut self, to: usize) {
        self.place.advance(&self.text[self.searched..to]);
        self.searched = to;
    }

    fn try_match(&mut self, index: usize, anchor: Range<usize>) {
        let message = &MESSAGES[index];
        let is_trouble = message.topic.is_trouble();
        // One message may quote another: a queue's error has a status in it.
        let is_wanted = self.aggregator.wants(message.topic) || self.shareable.is_some();
        if is_trouble && self.place.offset < self.taken_until || !is_wanted {
            return;
        }
        let Some((span, fields)) = message.pattern().around(&self.text, anchor.clone()) else {
            return;
        };
        let mut found = Match {
            topic: message.topic,
            message: index,
            place: self.place,
            seconds: None,
            device: fields.text("bdf").map(str::to_owned),
            text: String::new(),
            fields,
        };
        let before = &self.text[span.start.saturating_sub(LOOK_BACK)..span.start];
        let mut whole = span.clone();
        match message.topic {
            // Most of amdgpu's lines only name the same card again.
            Topic::Gpu if self.aggregator.digest.cards.current() == found.device.as_deref() => {
                return;
            }
            Topic::Routine | Topic::RoutineAtStart => return self.know(&span, message.topic),
            Topic::Device | Topic::CrashDetail | Topic::CrashOver => {}
            Topic::Setting => {
                if is_denied(&found.fields, before) {
                    return;
                }
                found.text = words(&self.text[span.clone()]);
            }
            _ => {
                let Some(prefix) = PREFIX.captures(before) else {
                    return;
                };
                let is_foreign = prefix.get(2).is_some_and(|by| by.as_bytes() != b"amdgpu");
                if message.is_amdgpus && is_foreign {
                    return;
                }
                let (lead, stamp) = (prefix.get_match().start(), prefix.get(1));
                let spoken = stamp.map_or(lead, |stamp| stamp.end());
                whole.start -= before.len() - spoken;
                found.text = words(&before[spoken..]) + &words(&self.text[span.clone()]);
                let after = &self.text[span.end..self.text.len().min(span.end + REACH / 2)];
                let lossy = String::from_utf8_lossy;
                let (lead, after) = (lossy(&before[..lead]), lossy(after));
                let is_bare = message.is_amdgpus && is_trouble && prefix.get_match().is_empty();
                if prose::is_mention(&lead, &after, stamp.is_some())
                    || is_bare && prose::is_only_words(&lead)
                {
                    if is_trouble {
                        self.know(&span, message.topic);
                    }
                    return self.aggregator.take_mention(found);
                }
                let device = prefix.get(3).map(|device| words(device.as_bytes()));
                found.device = found.device.or(device);
                found.seconds = is_trouble.then(|| timestamp::seconds(before)).flatten();
            }
        }
        if let Some(spans) = &mut self.shareable
            && !may_be_private(&found)
        {
            spans.push(whole);
        }
        match message.topic {
            // These are found inside other lines, and say nothing of the rest.
            Topic::Gpu | Topic::Setting | Topic::CrashDetail | Topic::CrashOver => {}
            // A GPU that has recovered had failed.
            Topic::Recovered => {}
            _ => self.know(&span, message.topic),
        }
        if is_trouble || message.topic == Topic::CrashOver {
            self.taken_until = self.place.offset + span.end.saturating_sub(anchor.start) as u64;
        }
        self.aggregator.take(found);
    }
}

/// A command, a prompt, or `uname`'s line with its host name.
fn may_be_private(found: &Match) -> bool {
    let has = |name| found.fields.get(name).is_some();
    has("container_command")
        || has("container_prompt")
        || found.text.starts_with("Linux ") && found.text.ends_with('#')
}

fn is_denied(fields: &Fields, before: &[u8]) -> bool {
    let is_override = fields.get("override").is_some() || fields.get("bad_override").is_some();
    is_override && prose::is_denied(&String::from_utf8_lossy(before))
}
