//! Memory: the pools that it comes from, and the table by which an address is looked up.

mod allocate;
mod block;
mod heap;
mod ipc;
mod lock;
mod passing;
mod pointer;
mod pool;
mod svm;
mod vmem;

use std::collections::BTreeMap;
use std::sync::Arc;

use kfd_thunk::raw::{Addresses, Code};

use crate::handle::Handles;
pub(crate) use block::Block;
use heap::Heap;
pub(crate) use ipc::Exports;
pub(crate) use pointer::Place;
pub(crate) use pool::Pool;

/// What is told when an allocation is freed, with the address that it was given and its data.
type Notice = (extern "C" fn(u64, u64), u64, u64);

/// Each map is by first address.
#[derive(Default)]
pub(crate) struct Table {
    allocations: BTreeMap<u64, Allocation>,
    /// For each pool of VRAM, by its handle.
    heaps: BTreeMap<u64, Heap<Arc<Block>>>,
    locks: Vec<lock::Lock>,
    reservations: BTreeMap<u64, Arc<Addresses>>,
    mappings: BTreeMap<u64, vmem::Mapping>,
    physical: Handles<vmem::Counted>,
}

struct Allocation {
    /// As many as were asked for.
    bytes: usize,
    pool: Pool,
    /// The `hsa_amd_memory_pool_flag_t` that it was made with.
    wishes: u32,
    backing: Backing,
    user_data: u64,
    notices: Vec<Notice>,
    /// What its IPC handle holds, if it has one.
    secret: Option<ipc::Secret>,
}

enum Backing {
    Whole(Arc<Block>),
    /// A part of a block of the pool's heap.
    Fragment(Arc<Block>),
    /// Another process's, which goes when it is detached.
    Attached(Arc<Block>),
    /// It goes with its executable.
    Code(#[expect(dead_code, reason = "it keeps the image")] Arc<Code>),
}

impl Allocation {
    fn new(bytes: usize, pool: Pool, backing: Backing) -> Self {
        Self {
            bytes,
            pool,
            wishes: 0,
            backing,
            user_data: 0,
            notices: Vec::new(),
            secret: None,
        }
    }

    fn block(&self) -> Option<&Arc<Block>> {
        match &self.backing {
            Backing::Whole(block) | Backing::Fragment(block) | Backing::Attached(block) => {
                Some(block)
            }
            Backing::Code(_) => None,
        }
    }
}

/// The entry that holds an address, with its start.
fn holding<T>(
    map: &BTreeMap<u64, T>,
    address: u64,
    bytes: impl Fn(&T) -> usize,
) -> Option<(u64, &T)> {
    let (&start, entry) = map.range(..=address).next_back()?;
    (address - start < bytes(entry) as u64).then_some((start, entry))
}

impl Table {
    fn allocation_at(&self, address: u64) -> Option<(u64, &Allocation)> {
        holding(&self.allocations, address, |allocation| allocation.bytes)
    }

    /// Lets a loaded image be found by address, as HIP does with its variables.
    pub(crate) fn add_code(&mut self, agent: u64, code: &Arc<Code>) {
        let (image, backing) = (code.image(), Backing::Code(code.clone()));
        let allocation = Allocation::new(image.len(), Pool::coarse_of(agent), backing);
        self.allocations.insert(image.address(), allocation);
    }

    pub(crate) fn remove_code(&mut self, code: &Code) {
        self.allocations.remove(&code.image().address());
    }

    pub(crate) fn clear(&mut self) {
        // First, since they may stand for the pages of the rest.
        self.locks.clear();
        self.mappings.clear();
        self.reservations.clear();
        self.physical.live.clear();
        self.allocations.clear();
        self.heaps.clear();
    }
}
