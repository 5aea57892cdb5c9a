//! Whether a log shows a GPU that works, and which of its lines look wrong though no rule has them.
//!
//! Knowing no rule for a line is not knowing that it is harmless. So a line looks wrong if it has a
//! word of failure outside any known message, or if a driver that has started says anything that
//! is not routine. And only the kernel's lines and rocminfo's can be judged at all.

use std::collections::VecDeque;
use std::ops::Range;

use super::record::{Place, Quote};
use super::topic::Milestone;
use crate::collect::log::pattern::words;
use crate::collect::log::suspect::{self, Hint, Rank};

/// The most lines of each rank that are kept.
const MOST_SIGNS: usize = 12;

/// Why a log does not show that the GPU works.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lack {
    /// It ends while the driver is starting or waking a card.
    StartUnfinished,
    /// The machine went to sleep, and the log ends or it boots again.
    NeverWoke,
    NoKfd,
    /// rocminfo began, and did not get through a list with a GPU in it.
    NoAgent,
    /// A program ran, and only its user knows whether it finished with the right result.
    ProgramsResult,
    Evidence,
}

/// A known message, by its offsets in the input's tidy text.
pub(crate) struct Known {
    pub span: Range<u64>,
    pub milestone: Option<Milestone>,
    pub is_wrapped: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Health {
    /// The driver's are those of the latest boot.
    reached: Vec<Milestone>,
    /// How many more cards the driver has started in it than KFD has added.
    without_kfd: isize,
    signs: Vec<(Rank, Quote)>,
    /// The first line that is neither the kernel's nor rocminfo's.
    foreign: Option<Quote>,
    /// Lines are wrapped, or have lost their times, so their shape says nothing.
    is_reflowed: bool,
}

impl Health {
    /// What shows that the GPU works.
    pub(crate) fn evidence(&self) -> Result<&'static str, Lack> {
        use Milestone::*;
        let has = |milestone| self.has(milestone);
        let has_agent = has(GpuAgent) && has(AgentsListed);
        if self.is_probing() || has(Resuming) && !has(Resumed) {
            Err(Lack::StartUnfinished)
        } else if has(Asleep) {
            Err(Lack::NeverWoke)
        } else if (has(ListingAgents) || has(AgentsListed)) && !has_agent {
            Err(Lack::NoAgent)
        } else if has(ProgramRun) {
            Err(Lack::ProgramsResult)
        } else if self.without_kfd > 0 && (has(KfdAdded) || !has_agent) {
            Err(Lack::NoKfd)
        } else if has_agent {
            Ok("rocminfo lists a GPU.")
        } else if has(KfdAdded) {
            Ok("The driver started a GPU, and KFD added it.")
        } else if has(Resumed) && has(RingsTested) {
            Ok("The GPU resumed, and its rings passed their tests.")
        } else {
            Err(Lack::Evidence)
        }
    }

    /// The lines that look wrong, in order. Of too many, those on the GPU are preferred.
    pub(crate) fn signs(&self) -> Vec<&Quote> {
        let is_shown =
            |sign: &&(Rank, Quote)| sign.0 != Rank::Unfamiliar || self.evidence().is_ok();
        let mut signs = Vec::from_iter(self.signs.iter().filter(is_shown));
        signs.sort_by_key(|(rank, _)| *rank);
        signs.truncate(MOST_SIGNS);
        signs.sort_by_key(|(_, quote)| quote.place);
        signs.dedup_by_key(|(_, quote)| (quote.place.line, &quote.text));
        signs.into_iter().map(|(_, quote)| quote).collect()
    }

    /// A line that cannot be judged, such as a program's.
    pub(crate) fn foreign(&self) -> Option<&Quote> {
        self.foreign.as_ref().filter(|_| !self.is_reflowed)
    }

    fn has(&self, milestone: Milestone) -> bool {
        self.reached.contains(&milestone)
    }

    fn is_probing(&self) -> bool {
        self.has(Milestone::Probing) && !self.has(Milestone::Initialized)
    }

    /// The driver is at work on a card, which is no place for anyone to paste something.
    fn is_starting(&self) -> bool {
        use Milestone::*;
        self.is_probing() || self.has(Resumed) && !self.has(RingsTested)
    }

    fn reach(&mut self, milestone: Milestone) {
        use Milestone::*;
        self.reached.retain(|&old| match milestone {
            _ if old == milestone => false,
            Booted => old >= ListingAgents,
            Probing => old != Initialized,
            Resuming => old != Resumed,
            Resumed => old != RingsTested,
            ListingAgents => !matches!(old, GpuAgent | AgentsListed),
            Awake => old != Asleep,
            _ => true,
        });
        self.reached.push(milestone);
        match milestone {
            Booted => {
                self.without_kfd = 0;
                self.settle();
            }
            Initialized | KfdAdded => {
                self.without_kfd += if milestone == Initialized { 1 } else { -1 };
                self.signs.retain(|(rank, _)| *rank < Rank::UnlessStarted);
            }
            _ => {}
        }
    }

    /// A boot or an input has ended, so a GPU that starts later excuses nothing in it.
    pub(crate) fn settle(&mut self) {
        for (rank, _) in &mut self.signs {
            if *rank == Rank::UnlessStarted {
                *rank = Rank::Other;
            }
        }
    }

    /// Looks at `text[range]`, which is at `place`. Every message that starts in it is in `known`.
    pub(crate) fn look(
        &mut self,
        text: &[u8],
        range: Range<usize>,
        mut place: Place,
        known: &mut VecDeque<Known>,
    ) {
        let (base, mut counted) = (place.offset - range.start as u64, range.start);
        known.make_contiguous().sort_by_key(|k| k.span.start);
        let mut line_end = 0;
        for (at, hint) in suspect::hints(text, range.clone()) {
            self.pass(known, base + at as u64);
            let is_known = |from: usize, to: usize| {
                let mut earlier = (known.iter()).take_while(|k| k.span.start <= base + to as u64);
                earlier.any(|known| base + (from as u64) < known.span.end)
            };
            place.advance(&text[counted..at]);
            counted = at;
            let suspect = match hint {
                Hint::LineStart => {
                    let is_open = self.foreign.is_none() || self.is_starting();
                    if let Some(line) = is_open.then(|| suspect::foreign_line(text, at)).flatten()
                        && !is_known(at, at + line.len())
                    {
                        self.note_foreign(Quote::new(place, words(line)));
                    }
                    None
                }
                _ if at < line_end => None,
                Hint::Signature => suspect::signed_message(text, at),
                Hint::Failure => Some(at),
            };
            if suspect.is_some_and(|at| !is_known(at, at)) {
                let is_early = hint == Hint::Signature && !self.has(Milestone::Initialized);
                let line = suspect::line_around(text, at);
                // A word of failure may yet make more of an early line.
                line_end = if is_early { at } else { line.end };
                self.note(&text[line], place, is_early);
            }
        }
        self.pass(known, base + range.end as u64);
    }

    /// Takes in the messages that have ended by this offset.
    fn pass(&mut self, known: &mut VecDeque<Known>, offset: u64) {
        while let Some(passed) = known.pop_front_if(|known| known.span.end <= offset) {
            self.is_reflowed |= passed.is_wrapped;
            passed.milestone.into_iter().for_each(|m| self.reach(m));
        }
    }

    fn note_foreign(&mut self, line: Quote) {
        let is_rocminfos = self.has(Milestone::ListingAgents) && !self.has(Milestone::AgentsListed);
        if self.is_starting() {
            self.is_reflowed = true;
        } else if !is_rocminfos {
            self.foreign = Some(line);
        }
    }

    fn note(&mut self, line: &[u8], place: Place, is_early: bool) {
        let (line, is_kernels) = suspect::unstamped(line);
        let Some(rank) = suspect::rank(line, is_kernels) else {
            return;
        };
        if self.is_probing() && suspect::is_routine_at_start(line) {
            return;
        }
        let rank = if is_early { Rank::Unfamiliar } else { rank };
        let text = words(line);
        let mut peers = Vec::from_iter(self.signs.iter_mut().filter(|sign| sign.0 == rank));
        if let Some((_, quote)) = peers.iter_mut().find(|s| shape(&s.1.text).eq(shape(&text))) {
            quote.count += u64::from(quote.last.line != place.line);
            quote.last = place;
        } else if peers.len() < MOST_SIGNS {
            self.signs.push((rank, Quote::new(place, text)));
        }
    }

    /// Whether more lines could change neither the verdict nor what is shown.
    pub(crate) fn is_full(&self) -> bool {
        let on_gpu = self.signs.iter().filter(|(rank, _)| *rank == Rank::OnGpu);
        on_gpu.count() >= MOST_SIGNS
    }
}

/// What repeats of a line have in common, whatever their numbers.
fn shape(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(|byte| !byte.is_ascii_hexdigit())
}
