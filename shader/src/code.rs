//! A dispatch's instruction cache. An instruction is fetched and decoded when a wave first meets it.

use std::collections::BTreeMap;

use crate::instruction::Instruction;

const PAGE_WORDS: usize = 256;

type Page = [Option<Box<Instruction>>; PAGE_WORDS];

#[derive(Default)]
pub(crate) struct Code(BTreeMap<u64, Box<Page>>);

impl Code {
    /// The number of the page that has an address, and the address's place in it.
    pub(crate) fn locate(address: u64) -> (u64, usize) {
        let word = address / 4;
        (word / PAGE_WORDS as u64, word as usize % PAGE_WORDS)
    }

    pub(crate) fn page(&mut self, number: u64) -> &mut Page {
        let empty = || Box::new([const { None }; PAGE_WORDS]);
        self.0.entry(number).or_insert_with(empty)
    }
}
