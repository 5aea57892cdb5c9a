//! A copy engine. A packet may wrap around the end of the ring.

use kfd_sys::Plain;
use kfd_sys::sdma::{self, Atomic, CacheControl, Fence, Fill, Poll, Timestamp, Trap, Write};

use super::{Client, Engine, Step, Stop, join, wait_until};

/// How much of a long transfer is in flight at a time.
const CHUNK: usize = 64 << 10;
/// In a cache-control packet's actions.
const GL2_INVALIDATE: u32 = 1 << 30;

impl Engine<'_> {
    pub(super) fn run_sdma_packet(&mut self) -> Step {
        self.memory.client = Client::Sdma;
        let mut next = self.ring.read;
        let header: u32 = self.take(&mut { next })?;
        self.memory.start_packet();
        let at = &mut next;
        match (header & 0xff, header >> 8 & 0xff) {
            (sdma::OP_NOP, _) => *at += 4 + 4 * u64::from(header >> 16 & 0x3fff),
            (sdma::OP_COPY, sdma::SUBOP_COPY_LINEAR) => self.copy(at)?,
            (sdma::OP_WRITE, 0) => self.write(at)?,
            (sdma::OP_CONST_FILL, _) => self.fill(at)?,
            (sdma::OP_POLL_REGMEM, 0) => self.poll(at)?,
            (sdma::OP_FENCE, 0) => {
                let packet: Fence = self.take(at)?;
                self.memory
                    .put(join(packet.address_lo, packet.address_hi), packet.value)?;
            }
            (sdma::OP_TRAP, _) => {
                let packet: Trap = self.take(at)?;
                self.interrupt(packet.context & 0x0fff_ffff);
            }
            (sdma::OP_ATOMIC, _) if header >> 25 == sdma::ATOMIC_ADD64 => {
                let packet: Atomic = self.take(at)?;
                let operand = join(packet.operand_lo, packet.operand_hi).cast_signed();
                self.memory
                    .add(join(packet.address_lo, packet.address_hi), operand)?;
            }
            (sdma::OP_TIMESTAMP, 1 | sdma::SUBOP_TIMESTAMP_GET_GLOBAL) => {
                let packet: Timestamp = self.take(at)?;
                let now = self.driver.machine.gpu_clock();
                self.memory
                    .put(join(packet.address_lo, packet.address_hi), now)?;
            }
            (sdma::OP_GCR, _) if self.major() >= 10 => {
                if self.take::<CacheControl>(at)?.control & GL2_INVALIDATE != 0 {
                    self.memory.invalidate_caches();
                }
            }
            _ => {
                self.driver.log.remark(format_args!(
                    "SDMA packet {header:#010x} is illegal or not modelled"
                ));
                return Err(Stop::Stuck);
            }
        }

        wait_until(next <= self.ring.limit)?;
        self.ring.read = next;
        match self.major() {
            9.. => self.memory.put(self.ring.read_pointer, next),
            _ => self
                .memory
                .put(self.ring.read_pointer, (next % self.ring.bytes) as u32),
        }
    }

    fn major(&self) -> u8 {
        self.device.card.gpu.gfx.major
    }

    /// Takes the next words from the ring, once they have all been submitted.
    fn take<T: Plain>(&mut self, at: &mut u64) -> Step<T> {
        let mut value = T::default();
        self.take_bytes(at, value.as_bytes_mut())?;
        Ok(value)
    }

    fn take_bytes(&mut self, at: &mut u64, into: &mut [u8]) -> Step {
        wait_until(*at + into.len() as u64 <= self.ring.limit)?;
        for word in into.chunks_mut(4) {
            self.memory.read(self.ring.address(*at), word)?;
            *at += 4;
        }
        Ok(())
    }

    /// A transfer's length from its field, which is one less from gfx9. The field is wider on
    /// gfx90a, on gfx94x and later gfx9, and from gfx10.3.
    fn length(&self, count: u32) -> usize {
        let gfx = self.device.card.gpu.gfx;
        let bits = match (gfx.major, gfx.minor, gfx.stepping) {
            (9, 0, 10) | (9, 1.., _) | (10, 3.., _) | (11.., _, _) => 30,
            _ => 22,
        };
        (count & ((1 << bits) - 1)) as usize + usize::from(gfx.major >= 9)
    }

    fn copy(&mut self, at: &mut u64) -> Step {
        /// On gfx12, this bit of the header announces one more word, about compression.
        const HAS_POLICY: u32 = 1 << 19;
        let packet: sdma::Copy = self.take(at)?;
        if self.major() >= 12 && packet.header & HAS_POLICY != 0 {
            self.take::<u32>(at)?;
        }
        let (from, to) = (
            join(packet.src_lo, packet.src_hi),
            join(packet.dst_lo, packet.dst_hi),
        );
        let length = self.length(packet.count);
        let mut buffer = vec![0; length.min(CHUNK)];
        for done in (0..length).step_by(CHUNK) {
            let part = &mut buffer[..CHUNK.min(length - done)];
            self.memory.read(from.wrapping_add(done as u64), part)?;
            self.memory.write(to.wrapping_add(done as u64), part)?;
        }
        Ok(())
    }

    fn write(&mut self, at: &mut u64) -> Step {
        let packet: Write = self.take(at)?;
        let words =
            (packet.count & sdma::MAX_WRITE_DWORDS) as usize + usize::from(self.major() >= 9);
        let mut data = vec![0; 4 * words];
        self.take_bytes(at, &mut data)?;
        self.memory.write(join(packet.dst_lo, packet.dst_hi), &data)
    }

    fn fill(&mut self, at: &mut u64) -> Step {
        let packet: Fill = self.take(at)?;
        let (to, length) = (
            join(packet.dst_lo, packet.dst_hi),
            self.length(packet.count),
        );
        let (word, length) = match packet.header >> 30 {
            2 => (packet.value.to_le_bytes(), length.next_multiple_of(4)),
            _ => ([packet.value as u8; 4], length),
        };
        let pattern = word.repeat(length.min(CHUNK).div_ceil(4));
        for done in (0..length).step_by(CHUNK) {
            let part = &pattern[..CHUNK.min(length - done)];
            self.memory.write(to.wrapping_add(done as u64), part)?;
        }
        Ok(())
    }

    /// Waits without limit. A poll of a register, as for an HDP flush, passes at once.
    fn poll(&mut self, at: &mut u64) -> Step {
        const MEMORY: u32 = 1 << 31;
        let packet: Poll = self.take(at)?;
        if packet.header & MEMORY == 0 {
            return Ok(());
        }
        let value = self
            .memory
            .get::<u32>(join(packet.address_lo, packet.address_hi))?
            & packet.mask;
        wait_until(match packet.header >> 28 & 7 {
            1 => value < packet.value,
            2 => value <= packet.value,
            3 => value == packet.value,
            4 => value != packet.value,
            5 => value >= packet.value,
            6 => value > packet.value,
            _ => true,
        })
    }
}
