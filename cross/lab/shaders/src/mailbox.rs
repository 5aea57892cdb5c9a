//! The mailbox that `kernel/lab/lab_host.c` defines. Whoever last wrote its kind waits for the other.

use std::thread;
use std::time::Duration;

use kfd_shader::{Dispatch, Gpu, Queue, TrapHandler};
use kfd_sys::Plain;
use kfd_sys::aql::{KernelDispatch, PACKET_BYTES};

use crate::memory::{Memory, Span};

/// From the end of VRAM's half of the BAR.
const OFFSET: u64 = (4 << 20) + (64 << 10);
const WORDS: usize = 18;
const PACKET: usize = 8 * WORDS;
const PAYLOAD: usize = PACKET + PACKET_BYTES;
pub(crate) const REGION_PAGES: usize = 512;

const SHORTEST_PAUSE: Duration = Duration::from_micros(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    // From the guest
    Start = 1,
    Resume,
    Discard,
    Answer,
    // To the guest, which answers
    Translate,
    Event,
    Message,
    Remark,
    // To the guest, to end its call
    Done,
    Running,
    Waiting,
    Stopped,
    Exception,
}

pub(crate) struct Request {
    pub(crate) arguments: [u64; 2],
    pub(crate) queue: u64,
    pub(crate) pasid: u64,
    /// It changes whenever a translation may have.
    pub(crate) epoch: u64,
    pub(crate) clock: u64,
    /// The physical address of the card's BAR.
    pub(crate) window: u64,
    start: [u64; 10],
    packet: KernelDispatch,
}

impl Request {
    pub(crate) fn dispatch(&self) -> Dispatch {
        let [
            slot,
            index,
            descriptor,
            doorbell,
            code,
            data,
            privileged,
            gpu @ ..,
        ] = self.start;
        let [engines, compute_units, vgprs_per_simd] = gpu.map(|count| count as u32);
        let queue = Queue {
            gpu: Gpu {
                engines,
                compute_units,
                vgprs_per_simd,
                has_scalar_floats: false,
            },
            descriptor: (descriptor != 0).then_some(descriptor),
            doorbell: doorbell as u32,
            trap_handler: (code != 0).then_some(TrapHandler { code, data }),
            is_privileged: privileged != 0,
        };
        Dispatch::new(queue, self.packet, slot, index)
    }
}

pub(crate) struct Mailbox(Span);

impl Mailbox {
    pub(crate) fn new(gpu: &Memory, vram_bytes: u64) -> Self {
        let span = gpu.span(vram_bytes + OFFSET, PAYLOAD + 8 * REGION_PAGES);
        Self(span.expect("the BAR is twice the size of VRAM"))
    }

    fn get<T: Plain>(&self, offset: usize) -> T {
        let mut value = T::default();
        self.0
            .part(offset, size_of::<T>())
            .read(value.as_bytes_mut());
        value
    }

    /// The pauses grow with the wait, so that a busy guest is answered soon and an idle one is cheap.
    pub(crate) fn await_request(&self) -> Kind {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let (kind, guests) = (
                self.get::<u64>(0),
                [Kind::Start, Kind::Resume, Kind::Discard, Kind::Answer],
            );
            if let Some(kind) = guests.into_iter().find(|&known| known as u64 == kind) {
                return kind;
            }
            thread::sleep(pause);
            pause = (pause + pause / 8).min(LONGEST_PAUSE);
        }
    }

    /// Hands the mailbox to the guest, and returns what that comes back with.
    pub(crate) fn exchange(&self, kind: Kind, arguments: [u64; 2]) -> Kind {
        self.0.part(8, 16).write(arguments.as_bytes());
        // This store and the load in `await_request` are the partners of `exchange` in the guest.
        self.0.part(0, 8).write((kind as u64).as_bytes());
        self.await_request()
    }

    pub(crate) fn request(&self) -> Request {
        let [
            _,
            first,
            second,
            queue,
            pasid,
            epoch,
            clock,
            window,
            start @ ..,
        ] = self.get::<[u64; WORDS]>(0);
        Request {
            arguments: [first, second],
            queue,
            pasid,
            epoch,
            clock,
            window,
            start,
            packet: self.get(PACKET),
        }
    }

    /// The physical address of a page of the region that was last translated, or 0.
    pub(crate) fn page(&self, index: usize) -> u64 {
        self.get(PAYLOAD + 8 * index)
    }

    pub(crate) fn remark(&self, text: &str) {
        let length = text.len().min(8 * REGION_PAGES);
        self.0
            .part(PAYLOAD, length)
            .write(&text.as_bytes()[..length]);
        self.exchange(Kind::Remark, [length as u64, 0]);
    }
}
