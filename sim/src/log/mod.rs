//! The kernel log, and what the drivers say in it.

mod amdgpu;
mod iommu;

use std::collections::VecDeque;
use std::fmt::{Display, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::lock;
use crate::machine::Machine;

/// How many records are kept before the oldest is overwritten.
const CAPACITY: usize = 4096;

#[derive(Clone, Copy, Debug)]
enum Level {
    Alert = 1,
    Error = 3,
    Warning = 4,
    Info = 6,
}

#[derive(Debug)]
pub(crate) struct Log {
    machine: Arc<Machine>,
    ring: Mutex<Ring>,
}

#[derive(Debug, Default)]
struct Ring {
    records: VecDeque<String>,
    sequence: u64,
    booted: bool,
}

impl Log {
    /// The log of a machine that has just booted.
    pub(crate) fn new(machine: Arc<Machine>) -> Self {
        let log = Self {
            machine,
            ring: Mutex::default(),
        };
        let release = &log.machine.board.kernel;
        log.print(
            Level::Info,
            format_args!("Linux version {release} (kfd-sim@simulated) #1 SMP"),
        );
        log.iommu_probed();
        log.amdgpu_probed();
        lock(&log.ring).booted = true;
        log
    }

    /// Everything so far, as `/dev/kmsg` gives it.
    pub(crate) fn records(&self) -> Vec<u8> {
        lock(&self.ring)
            .records
            .iter()
            .map(String::as_str)
            .collect::<String>()
            .into()
    }

    /// A line that no kernel prints: the simulator owns up to a limit, or objects to its client.
    pub(crate) fn remark(&self, text: impl Display) {
        self.print(Level::Warning, format_args!("kfd-sim: {text}"));
    }

    fn print(&self, level: Level, text: impl Display) {
        let mut ring = lock(&self.ring);
        let time = match ring.booted {
            true => self.machine.uptime(),
            false => Duration::from_millis(37 * ring.sequence),
        };
        let mut record = format!("{},{},{},-;", level as u8, ring.sequence, time.as_micros());
        for byte in text.to_string().bytes() {
            match byte {
                b' '..=b'~' if byte != b'\\' => record.push(byte.into()),
                _ => _ = write!(record, "\\x{byte:02x}"),
            }
        }
        record.push('\n');
        if ring.records.len() == CAPACITY {
            ring.records.pop_front();
        }
        ring.records.push_back(record);
        ring.sequence += 1;
    }
}
