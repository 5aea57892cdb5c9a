//! A process's memory as the driver's page tables give it. The guest walks those, a region at a time,
//! and its answers are kept as a TLB keeps them. A page that is missing is never taken on trust: the
//! guest is asked again, and raises the fault.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use kfd_shader::{Bus, Client, Fault};

use crate::mailbox::{Kind, Mailbox, REGION_PAGES, Request};
use crate::memory::{Memory, Span};

const PAGE_BYTES: usize = 4096;
/// Where QEMU's `virt` board has its memory.
const RAM_BASE: u64 = 1 << 30;
const CLOCK_TICK_NANOSECONDS: u64 = 10;

/// As `enum lab_access`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Read,
    Write,
    Execute,
}

#[derive(Default)]
pub(crate) struct Translations {
    epoch: u64,
    /// By PASID, access and region.
    regions: BTreeMap<(u64, Access, u64), Vec<Option<Span>>>,
}

pub(crate) struct GuestBus<'a> {
    mailbox: &'a Mailbox,
    request: &'a Request,
    ram: &'a Memory,
    gpu: &'a Memory,
    translations: &'a mut Translations,
    /// Pages by a hash of their numbers, to save a search for each lane.
    recent: [Option<(u64, Access, Span)>; 256],
    start: Instant,
}

impl<'a> GuestBus<'a> {
    pub(crate) fn new(
        mailbox: &'a Mailbox,
        request: &'a Request,
        [ram, gpu]: [&'a Memory; 2],
        translations: &'a mut Translations,
    ) -> Self {
        if translations.epoch != request.epoch {
            translations.epoch = request.epoch;
            translations.regions.clear();
        }
        Self {
            mailbox,
            request,
            ram,
            gpu,
            translations,
            recent: [None; _],
            start: Instant::now(),
        }
    }

    #[inline]
    fn page(&mut self, address: u64, access: Access) -> Result<Span, Fault> {
        let number = address / PAGE_BYTES as u64;
        let place = usize::from((number ^ number >> 8 ^ (access as u64) << 6) as u8);
        match self.recent[place] {
            Some((known, same, page)) if (known, same) == (number, access) => Ok(page),
            _ => {
                let page = self.translate(address, access)?;
                self.recent[place] = Some((number, access, page));
                Ok(page)
            }
        }
    }

    fn translate(&mut self, address: u64, access: Access) -> Result<Span, Fault> {
        let number = address / PAGE_BYTES as u64;
        let key = (self.request.pasid, access, number / REGION_PAGES as u64);
        let index = number as usize % REGION_PAGES;
        if let Some(page) = self
            .translations
            .regions
            .get(&key)
            .and_then(|pages| pages[index])
        {
            return Ok(page);
        }
        self.mailbox
            .exchange(Kind::Translate, [address, access as u64]);
        let locate = |physical: u64| match physical.checked_sub(self.request.window) {
            Some(offset) => self.gpu.span(offset, PAGE_BYTES),
            None => self.ram.span(physical.checked_sub(RAM_BASE)?, PAGE_BYTES),
        };
        let pages = Vec::from_iter((0..REGION_PAGES).map(|index| locate(self.mailbox.page(index))));
        let page = pages[index].ok_or(Fault);
        self.translations.regions.insert(key, pages);
        page
    }

    /// Visits each page of an access, with the part of the access that falls there.
    #[inline]
    fn walk(
        &mut self,
        start: u64,
        length: usize,
        access: Access,
        mut visit: impl FnMut(Span, Range<usize>),
    ) -> Result<(), Fault> {
        let mut done = 0;
        while done < length {
            let address = start.wrapping_add(done as u64);
            let offset = address as usize % PAGE_BYTES;
            let count = (length - done).min(PAGE_BYTES - offset);
            visit(
                self.page(address, access)?.part(offset, count),
                done..done + count,
            );
            done += count;
        }
        Ok(())
    }
}

impl Bus for GuestBus<'_> {
    fn read(&mut self, client: Client, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        let access = match client {
            Client::Instructions => Access::Execute,
            _ => Access::Read,
        };
        self.walk(address, into.len(), access, |span, part| {
            span.read(&mut into[part])
        })
    }

    fn write(&mut self, _: Client, address: u64, from: &[u8]) -> Result<(), Fault> {
        self.walk(address, from.len(), Access::Write, |span, part| {
            span.write(&from[part])
        })
    }

    fn update(
        &mut self,
        address: u64,
        bytes: usize,
        change: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Fault> {
        let word = self
            .page(address, Access::Write)?
            .part(address as usize % PAGE_BYTES, bytes);
        word.update(change).ok_or(Fault)
    }

    fn signal_event(&mut self, event_id: u32) {
        self.mailbox.exchange(Kind::Event, [event_id.into(), 0]);
    }

    fn message(&mut self, data: u32, is_privileged: bool) -> Result<(), Fault> {
        self.mailbox
            .exchange(Kind::Message, [data.into(), is_privileged.into()]);
        Ok(())
    }

    fn clock(&mut self) -> u64 {
        self.request.clock + self.start.elapsed().as_nanos() as u64 / CLOCK_TICK_NANOSECONDS
    }

    fn remark(&mut self, text: &str) {
        self.mailbox.remark(text);
    }
}
