//! What lies outside the compute units.

use kfd_sys::Plain;

/// The block that makes an access, and that a fault is blamed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// The command processor, reading a kernel's descriptor or its queue.
    Firmware,
    /// A wave, fetching its code. This takes an executable mapping.
    Instructions,
    /// A wave's scalar loads.
    Scalars,
    /// Its lanes' loads, stores and atomics.
    Vectors,
}

/// The [`Bus`] refused something. It has kept or reported the reason itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault;

/// A process's memory as the GPU sees it, and the ways to tell the driver something.
///
/// Accesses happen in order, and an aligned one of four or eight bytes is atomic.
pub trait Bus {
    /// Reads through the page tables.
    fn read(&mut self, client: Client, address: u64, into: &mut [u8]) -> Result<(), Fault>;

    /// Writes through the page tables.
    fn write(&mut self, client: Client, address: u64, from: &[u8]) -> Result<(), Fault>;

    /// Atomically changes an aligned word of four or eight bytes, and returns what it was.
    fn update(
        &mut self,
        address: u64,
        bytes: usize,
        change: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Fault>;

    /// Raises the firmware's interrupt for a signal's event.
    fn signal_event(&mut self, event_id: u32);

    /// Raises a wave's interrupt, with 24 bits of data. The driver takes a privileged wave's data
    /// for a doorbell and a mask of exceptions, and otherwise for an event.
    fn message(&mut self, data: u32, is_privileged: bool) -> Result<(), Fault>;

    /// The GPU's timestamp counter.
    fn clock(&mut self) -> u64;

    /// Takes a line for the log, about a kernel that did something wrong or unknown.
    fn remark(&mut self, text: &str);
}

impl dyn Bus + '_ {
    pub(crate) fn get<T: Plain>(&mut self, client: Client, address: u64) -> Result<T, Fault> {
        let mut value = T::default();
        self.read(client, address, value.as_bytes_mut())?;
        Ok(value)
    }
}
