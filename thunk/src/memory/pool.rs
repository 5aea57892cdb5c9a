//! Small buffers, carved from larger allocations so that they cost no system call.
//!
//! Each kind of memory has a free list for each power of two. Taking and returning a chunk are
//! constant-time, however many are live.

use std::sync::{Arc, Mutex};

use super::{Allocation, BufferInfo, Memory};
use crate::driver::lock;
use crate::{Gpu, Result};

/// A cache line, and the size and alignment of a signal.
const SMALLEST: usize = 64;
/// Larger buffers get a kernel object each.
pub(super) const LARGEST: usize = 64 << 10;
/// A class's first slab is small and each later one doubles, up to this.
const LARGEST_SLAB: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<Class>>);

/// The chunks of one size in one kind of memory.
struct Class {
    memory: Memory,
    chunk_bytes: usize,
    /// A slab that was trimmed leaves its place empty, since chunks know their slab by position.
    slabs: Vec<Option<Slab>>,
    free: Vec<Place>,
}

struct Slab {
    allocation: Arc<Allocation>,
    /// What each chunk holds.
    tenants: Vec<Option<BufferInfo>>,
}

#[derive(Clone, Copy)]
struct Place {
    slab: usize,
    chunk: usize,
}

/// The right to a chunk, which goes back to the pool when this is dropped.
pub(super) struct Lease {
    pool: Arc<Pool>,
    class: usize,
    place: Place,
}

impl Pool {
    /// Returns the slab, the offset in it, and the lease. `bytes` is at most [`LARGEST`].
    pub(super) fn take(
        self: &Arc<Self>,
        gpu: &Gpu,
        memory: Memory,
        bytes: usize,
    ) -> Result<(Arc<Allocation>, usize, Lease)> {
        let chunk_bytes = bytes.next_power_of_two().max(SMALLEST);
        let mut classes = lock(&self.0);
        let known =
            (classes.iter()).position(|c| c.chunk_bytes == chunk_bytes && c.memory.is_like(memory));
        let index = known.unwrap_or_else(|| {
            classes.push(Class {
                memory,
                chunk_bytes,
                slabs: Vec::new(),
                free: Vec::new(),
            });
            classes.len() - 1
        });
        let class = &mut classes[index];
        loop {
            let Some(place) = class.free.pop() else {
                class.grow(gpu)?;
                continue;
            };
            let Some(slab) = &mut class.slabs[place.slab] else {
                continue;
            };
            let offset = place.chunk * chunk_bytes;
            slab.tenants[place.chunk] = Some(BufferInfo {
                address: slab.allocation.address() + offset as u64,
                bytes,
                label: memory.label,
            });
            let lease = Lease {
                pool: self.clone(),
                class: index,
                place,
            };
            return Ok((slab.allocation.clone(), offset, lease));
        }
    }

    /// Frees every slab that holds nothing.
    pub(super) fn trim(&self) {
        let mut classes = lock(&self.0);
        for Class { slabs, free, .. } in classes.iter_mut().filter(|class| !class.memory.signals) {
            for slab in slabs.iter_mut() {
                slab.take_if(|slab| slab.tenants.iter().all(Option::is_none));
            }
            free.retain(|place| slabs[place.slab].is_some());
        }
    }

    pub(crate) fn buffers(&self) -> Vec<BufferInfo> {
        let classes = lock(&self.0);
        let slabs = classes.iter().flat_map(|class| &class.slabs).flatten();
        slabs
            .flat_map(|slab| &slab.tenants)
            .flatten()
            .copied()
            .collect()
    }
}

impl Class {
    fn grow(&mut self, gpu: &Gpu) -> Result<()> {
        let doublings = self.slabs.iter().flatten().take(16).count();
        let first = (4 * self.chunk_bytes).max(gpu.driver().page_size);
        let allocation =
            Allocation::unlisted(gpu, self.memory, (first << doublings).min(LARGEST_SLAB))?;
        let chunks = allocation.bytes() / self.chunk_bytes;

        let slab = self
            .slabs
            .iter()
            .position(Option::is_none)
            .unwrap_or_else(|| {
                self.slabs.push(None);
                self.slabs.len() - 1
            });
        self.slabs[slab] = Some(Slab {
            allocation: Arc::new(allocation),
            tenants: vec![None; chunks],
        });
        (self.free).extend((0..chunks).rev().map(|chunk| Place { slab, chunk }));
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let class = &mut lock(&self.pool.0)[self.class];
        if let Some(slab) = &mut class.slabs[self.place.slab] {
            slab.tenants[self.place.chunk] = None;
            class.free.push(self.place);
        }
    }
}
