//! What is at each address.

use std::cell::RefCell;
use std::collections::BTreeMap;

use kfd_thunk::raw::{Addresses, Object};
use kfd_thunk::rules::Mapping;

use super::scratch::Scratch;
use crate::abi::{MemFlags, Status};
use crate::boundary::{Outcome, Ptr, refuse};
use crate::loans::Loans;

/// Memory with no address gets a made-up one from here on, where no processor's pointers are.
const FIRST_HANDLE: u64 = 1 << 60;

#[derive(Default)]
pub(crate) struct Table {
    /// By GPU address.
    pub(super) regions: BTreeMap<u64, Region>,
    /// The caller's own memory, by CPU address.
    pub(super) lent: BTreeMap<u64, Lent>,
    /// No lent range has been longer, which bounds a search among ranges that overlap.
    pub(super) longest_lent: u64,
    pub(super) scratch: Vec<Scratch>,
    handle_bytes: u64,
    node_lists: RefCell<Loans>,
}

pub(super) struct Region {
    pub backing: Backing,
    pub origin: Origin,
    pub node: u32,
    pub flags: MemFlags,
    /// As the caller gave it, which may be less than whole pages.
    pub bytes: u64,
    /// The only nodes that may map it, if the caller named any.
    pub registered: Vec<u32>,
    pub mapped: Vec<u32>,
    pub user_data: u64,
}

pub(super) enum Backing {
    Object(Object),
    /// Reserved addresses, or host memory in a process that has no GPU.
    Addresses {
        _held: Addresses,
    },
}

pub(super) enum Origin {
    /// `hsaKmtAllocMemory`. `host` is system memory that the CPU can reach.
    Allocated {
        host: bool,
    },
    Reserved,
    /// Registered memory, at this CPU address.
    Lent(u64),
    Imported {
        _metadata: Vec<u8>,
    },
}

/// The registrations that start at one CPU address.
///
/// They can differ in length, but the caller unmaps and deregisters by address alone. So they are
/// counted together, and all stay until the last use of any has ended.
#[derive(Default)]
pub(super) struct Lent {
    /// The GPU address of each. The newest is first, and stands for all of its length.
    pub regions: Vec<u64>,
    pub registrations: usize,
    pub mappings: usize,
}

impl Region {
    pub(super) fn new(
        backing: Backing,
        origin: Origin,
        node: u32,
        flags: MemFlags,
        bytes: u64,
    ) -> Self {
        Self {
            backing,
            origin,
            node,
            flags,
            bytes,
            registered: Vec::new(),
            mapped: Vec::new(),
            user_data: 0,
        }
    }

    pub(super) fn object(&self) -> Option<&Object> {
        match &self.backing {
            Backing::Object(object) => Some(object),
            Backing::Addresses { .. } => None,
        }
    }
}

impl Table {
    /// Enters a region at its GPU address, or at a made-up one if that is 0. Returns which.
    pub(super) fn insert(&mut self, address: u64, region: Region) -> u64 {
        let address = match address {
            0 => {
                let handle = FIRST_HANDLE + self.handle_bytes;
                self.handle_bytes += region.bytes.next_multiple_of(1 << 16);
                handle
            }
            _ => address,
        };
        self.regions.insert(address, region);
        address
    }

    /// Frees a region that no GPU has mapped.
    pub(super) fn remove(&mut self, start: u64) -> Outcome {
        if let Some(node) = self
            .regions
            .get(&start)
            .and_then(|region| region.mapped.first())
        {
            refuse!(
                Status::ERROR,
                "the memory at {start:#x} is still mapped on node {node}"
            );
        }
        match self.regions.remove(&start).map(|region| region.backing) {
            Some(Backing::Object(object)) => Ok(object.free()?),
            _ => Ok(()),
        }
    }

    /// The region that a call names: by a lent range's CPU or GPU address, with its length or 0, or
    /// by any address in the first page of another region.
    pub(super) fn find(
        &mut self,
        address: u64,
        bytes: u64,
        page: usize,
    ) -> Option<(u64, &mut Region)> {
        let has_length = |region: &Region| [0, region.bytes].contains(&bytes);
        let mut starts = self
            .lent
            .get(&address)
            .into_iter()
            .flat_map(|lent| &lent.regions);
        let lent = starts
            .find(|start| self.regions.get(start).is_some_and(has_length))
            .copied();
        let offset = address % page as u64;
        let start = lent.unwrap_or(address - offset);
        let region = self.regions.get_mut(&start)?;
        match region.origin {
            Origin::Lent(cpu) if cpu % page as u64 != offset || !has_length(region) => None,
            _ => Some((start, region)),
        }
    }

    /// The region that has an address among its GPU addresses.
    pub(super) fn around(&self, address: u64) -> Option<(u64, &Region)> {
        let (&start, region) = self.regions.range(..=address).next_back()?;
        let span = match (&region.origin, region.object()) {
            (Origin::Lent(_), Some(object)) => object.bytes() as u64,
            _ => region.bytes,
        };
        (address - start < span).then_some((start, region))
    }

    /// The lent region that has an address among its CPU addresses, and that starts nearest to it.
    pub(super) fn lent_around(&self, address: u64) -> Option<(u64, &Region)> {
        let near = self
            .lent
            .range(address.saturating_sub(self.longest_lent)..=address);
        near.rev().find_map(|(cpu, lent)| {
            let regions =
                (lent.regions.iter()).filter_map(|start| Some((*start, self.regions.get(start)?)));
            (regions.filter(|(_, region)| address - cpu < region.bytes))
                .min_by_key(|(_, region)| region.bytes)
        })
    }

    /// A copy that lasts for good. ROCr reads a list while other threads unlock the same memory.
    pub(super) fn lend_nodes(&self, nodes: &[u32]) -> Ptr<u32> {
        self.node_lists.borrow_mut().lend(nodes)
    }

    /// What a node has mapped at these addresses, for the queue rules.
    pub(crate) fn mappings(&self, addresses: &[u64], node: u32) -> Vec<Mapping> {
        let regions = addresses.iter().filter_map(|&address| self.around(address));
        let mapped = regions.filter(|(_, region)| region.mapped.contains(&node));
        mapped
            .filter_map(|(_, region)| Some(region.object()?.mapping()))
            .collect()
    }

    /// Whether a range is system memory that the library allocated, and that the CPU can reach.
    pub(crate) fn is_host_memory(&self, address: u64, bytes: usize) -> bool {
        self.host_object(address).is_some_and(|object| {
            (address - object.address()).saturating_add(bytes as u64) <= object.bytes() as u64
        })
    }

    /// The size and flags that the caller gave, if such memory starts at an address and has one page.
    pub(crate) fn one_host_page(&self, address: u64, page: usize) -> Option<(usize, MemFlags)> {
        let (region, object) = (self.regions.get(&address)?, self.host_object(address)?);
        let asked = region.bytes / region.flags.copies();
        (object.bytes() == page).then_some((asked as usize, region.flags))
    }

    fn host_object(&self, address: u64) -> Option<&Object> {
        let (_, region) = self.around(address)?;
        (region.object()).filter(|_| matches!(region.origin, Origin::Allocated { host: true }))
    }
}
