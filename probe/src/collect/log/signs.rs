//! Looking over the text between the known messages, for signs of trouble that no rule has.

use std::collections::VecDeque;
use std::ops::Range;

use super::pattern::words;
use super::suspect::{self, Hint};
use super::timestamp;
use crate::model::log::{Health, Milestone, Place, Quote, Rank, Topic};

/// A known message, by its offsets in the input's tidy text.
pub(super) struct Known {
    pub span: Range<u64>,
    pub topic: Topic,
    pub is_wrapped: bool,
}

/// Finds those in `text[range]`, which is at `place`. Every message that starts in it is in `known`.
pub(super) fn find(
    health: &mut Health,
    text: &[u8],
    range: Range<usize>,
    mut place: Place,
    known: &mut VecDeque<Known>,
) {
    let (base, mut counted) = (place.offset - range.start as u64, range.start);
    known.make_contiguous().sort_by_key(|k| k.span.start);
    let mut line_end = 0;
    for (at, hint) in suspect::hints(text, range.clone()) {
        pass(health, known, base + at as u64);
        let is_known = |from: usize, to: usize| {
            let earlier = (known.iter()).take_while(|k| k.span.start <= base + to as u64);
            let mut covering = earlier.filter(|k| base + (from as u64) < k.span.end);
            covering.any(|k| k.topic != Topic::RoutineAtStart || health.is_probing())
        };
        place.advance(&text[counted..at]);
        counted = at;
        let suspect = match hint {
            Hint::LineStart => {
                if health.wants_foreign()
                    && let Some(line) = suspect::foreign_line(text, at)
                    && !is_known(at, at + line.len())
                {
                    health.note_foreign(Quote::new(place, words(line)));
                }
                continue;
            }
            _ if at < line_end => continue,
            Hint::Signature => suspect::signed_message(text, at),
            Hint::Failure => Some(at),
        };
        if suspect.is_some_and(|at| !is_known(at, at)) {
            let is_early = hint == Hint::Signature && !health.has(Milestone::Initialized);
            let line = suspect::line_around(text, at);
            // A word of failure may yet make more of an early line.
            line_end = if is_early { at } else { line.end };
            let (line, is_kernels) = timestamp::strip(&text[line]);
            if let Some(rank) = suspect::rank(line, is_kernels) {
                let rank = if is_early { Rank::Unfamiliar } else { rank };
                health.note_sign(rank, place, words(line));
            }
        }
    }
    pass(health, known, base + range.end as u64);
}

/// Takes in the messages that have ended by this offset.
fn pass(health: &mut Health, known: &mut VecDeque<Known>, offset: u64) {
    while let Some(passed) = known.pop_front_if(|known| known.span.end <= offset) {
        health.is_reflowed |= passed.is_wrapped;
        match passed.topic {
            Topic::Boot => health.reach(Milestone::Booted),
            Topic::Reached(milestone) => health.reach(milestone),
            _ => {}
        }
    }
}
