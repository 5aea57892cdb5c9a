//! Virtual memory: addresses, memory with none, and mappings of the one at the other.
//!
//! The driver gives a buffer one address for life. So each mapping is an import of the memory's
//! dma-buf, which is a buffer of its own.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::sync::Arc;

use kfd_sys::kfd::AllocFlags;
use kfd_thunk::Gpu;
use kfd_thunk::raw::{Object, Placement};
use kfd_thunk::topology::GpuId;

use super::{Pool, Table, holding};
use crate::abi::{Access, AccessRequest, MemoryType, Permission, ReserveFlag, Status};
use crate::agent::Agent;
use crate::boundary::{LOG, Or, Outcome, Ptr, lock, refuse, require};
use crate::handle::Tag;
use crate::runtime::Runtime;

struct Physical {
    object: Object,
    gpu: Gpu,
    pool: Pool,
    kind: MemoryType,
}

/// Memory, and how many handles on it the program has. With none, only mappings keep it.
pub(super) struct Counted(Arc<Physical>, usize);

pub(super) struct Mapping {
    object: Object,
    physical: (u64, Arc<Physical>),
    /// By agent.
    permissions: Vec<(u64, Permission)>,
}

impl Mapping {
    pub(super) fn bytes(&self) -> usize {
        self.object.bytes()
    }

    pub(super) fn pool(&self) -> Pool {
        self.physical.1.pool
    }

    pub(super) fn mapped_on(&self) -> Outcome<Vec<GpuId>> {
        Ok(self.object.mapped_on()?)
    }

    fn permit(&mut self, agent: &Agent, permission: Permission) -> Outcome {
        let is_allowed = permission != Permission::NONE;
        match agent.node.gpu_id {
            Some(gpu) if is_allowed => self.object.map_on(&[gpu]).or_exhausted()?,
            Some(gpu) => self.object.unmap_from(&[gpu])?,
            None => {
                let dmabuf = is_allowed
                    .then(|| self.physical.1.object.export_dmabuf())
                    .transpose()?;
                self.object
                    .share_with_cpu(dmabuf.as_ref().map(AsFd::as_fd))?;
            }
        }
        if permission == Permission::RO {
            LOG.remark(format_args!(
                "virtual memory that is read-only can be written too: KFD has no such mapping"
            ));
        }
        self.permissions.retain(|&(other, _)| other != agent.handle);
        self.permissions.push((agent.handle, permission));
        Ok(())
    }
}

impl Table {
    pub(super) fn mapping_at(&self, address: u64) -> Option<(u64, &Mapping)> {
        holding(&self.mappings, address, Mapping::bytes)
    }

    /// The mapping that holds an address, and those that follow it with no gap.
    pub(super) fn mapped_from(&self, address: u64) -> impl Iterator<Item = (u64, &Mapping)> {
        std::iter::successors(self.mapping_at(address), |(start, mapping)| {
            self.mapping_at(start + mapping.bytes() as u64)
        })
    }

    /// The starts of the mappings that are exactly this range.
    fn covering(&self, address: u64, bytes: usize) -> Outcome<Vec<u64>> {
        if !self.mappings.contains_key(&address) {
            refuse!(
                Status::INVALID_ALLOCATION,
                "no mapping starts at {address:#x}"
            );
        }
        let end = address.saturating_add(bytes as u64);
        let found = Vec::from_iter(
            self.mapped_from(address)
                .take_while(|&(start, _)| start < end),
        );
        let mapped: usize = found.iter().map(|(_, mapping)| mapping.bytes()).sum();
        if mapped != bytes {
            refuse!(
                Status::INVALID_ALLOCATION,
                "the mappings from {address:#x} have {mapped} bytes, not {bytes}"
            );
        }
        Ok(found.into_iter().map(|(start, _)| start).collect())
    }

    fn physical(&mut self, handle: u64) -> Outcome<&mut Counted> {
        let Some(counted) = self.physical.live.get_mut(&handle) else {
            refuse!(
                Status::INVALID_ALLOCATION,
                "{handle:#x} is no handle on memory"
            );
        };
        Ok(counted)
    }
}

impl Runtime {
    /// `hint` is taken if it is free.
    pub(crate) fn reserve(
        &self,
        result: Ptr<u64>,
        bytes: usize,
        hint: u64,
        alignment: u64,
        flags: u64,
    ) -> Outcome {
        result.required()?;
        let (page, mut placement) = (self.kfd.page_size(), Placement::default());
        // HIP 7 keeps managed memory in such a range, and gives its exact size.
        let is_plain = flags & u64::from(ReserveFlag::NO_REGISTER.0) != 0;
        require!(
            bytes > 0 && (is_plain || bytes.is_multiple_of(page)),
            "addresses are whole pages of {page} bytes"
        );
        require!(
            alignment == 0 || alignment.is_power_of_two(),
            "an alignment is a power of two"
        );
        placement.alignment = alignment.max(1);
        let mut exactly = placement;
        exactly.address =
            Some(hint).filter(|&hint| hint != 0 && hint.is_multiple_of(placement.alignment));
        let reserved =
            (self.kfd.reserve(bytes, &exactly)).or_else(|_| self.kfd.reserve(bytes, &placement));
        let mut range = reserved.or_exhausted()?;
        if is_plain {
            range.populate().or_exhausted()?;
        }
        let start = range.start();
        lock(&self.memory)
            .reservations
            .insert(start, Arc::new(range));
        result.write(start)
    }

    pub(crate) fn unreserve(&self, address: u64, bytes: usize) -> Outcome {
        require!(
            address != 0 && bytes > 0,
            "the address is null, or there are no bytes"
        );
        let mut table = lock(&self.memory);
        let Some(reserved) = table.reservations.get(&address).map(|range| range.bytes()) else {
            refuse!(
                Status::INVALID_ALLOCATION,
                "no reservation starts at {address:#x}"
            );
        };
        require!(
            bytes.checked_next_multiple_of(self.kfd.page_size()) == Some(reserved),
            "it has {reserved} bytes, not {bytes}"
        );
        if table
            .mappings
            .range(address..address + reserved as u64)
            .next()
            .is_some()
        {
            refuse!(Status::RESOURCE_FREE, "memory is still mapped there");
        }
        table.reservations.remove(&address);
        Ok(())
    }

    pub(crate) fn create_physical(
        &self,
        pool: u64,
        bytes: usize,
        kind: MemoryType,
        result: Ptr<u64>,
    ) -> Outcome {
        result.required()?;
        let page = self.kfd.page_size();
        require!(
            bytes > 0 && bytes.is_multiple_of(page),
            "memory is whole pages of {page} bytes"
        );
        require!(kind <= MemoryType::PINNED, "there is no such type");
        let pool = self
            .pool(pool)
            .map_err(|failure| failure.with_status(Status::INVALID_ARGUMENT))?;
        self.check_size(pool, bytes)?;
        let mut flags = self.flags_for(pool, 0);
        flags.set(AllocFlags::GTT, self.is_system(pool));
        let own = self.owner_of(pool).device.as_ref();
        let Some(gpu) = own.map(|device| &device.gpu).or(self.any_gpu()) else {
            refuse!(Status::OUT_OF_RESOURCES, "this process has no GPU");
        };
        let object = self.with_room(|| {
            own.inspect(|device| device.scratch.hold_reserve(gpu));
            gpu.object(flags, bytes, None)
        });
        result.write(self.add_physical(object.or_exhausted()?, gpu, pool, kind))
    }

    fn add_physical(&self, object: Object, gpu: &Gpu, pool: Pool, kind: MemoryType) -> u64 {
        let physical = Physical {
            object,
            gpu: gpu.clone(),
            pool,
            kind,
        };
        lock(&self.memory)
            .physical
            .add(Tag::Physical, Counted(Arc::new(physical), 1))
    }

    pub(crate) fn release_physical(&self, handle: u64) -> Outcome {
        let mut table = lock(&self.memory);
        let Counted(_, count) = table.physical(handle)?;
        *count -= 1;
        if *count == 0 {
            table.physical.live.remove(&handle);
        }
        Ok(())
    }

    pub(crate) fn retain_physical(&self, result: Ptr<u64>, address: u64) -> Outcome {
        result.required()?;
        require!(address != 0, "the address is null");
        let mut table = lock(&self.memory);
        let Some((handle, physical)) = table.mapping_at(address).map(|(_, it)| it.physical.clone())
        else {
            refuse!(
                Status::INVALID_ALLOCATION,
                "nothing is mapped at {address:#x}"
            );
        };
        table
            .physical
            .live
            .entry(handle)
            .or_insert(Counted(physical, 0))
            .1 += 1;
        result.write(handle)
    }

    pub(crate) fn physical_properties(
        &self,
        handle: u64,
        pool: Ptr<u64>,
        kind: Ptr<MemoryType>,
    ) -> Outcome {
        pool.required().and(kind.required())?;
        let physical = lock(&self.memory).physical(handle)?.0.clone();
        pool.write(physical.pool.handle())
            .and(kind.write(physical.kind))
    }

    pub(crate) fn export_physical(&self, result: Ptr<i32>, handle: u64) -> Outcome {
        result.write(-1)?;
        let physical = lock(&self.memory).physical(handle)?.0.clone();
        result.write(
            physical
                .object
                .export_dmabuf()
                .or_status(Status::OUT_OF_RESOURCES)?
                .into_raw_fd(),
        )
    }

    pub(crate) fn import_physical(&self, fd: i32, result: Ptr<u64>) -> Outcome {
        result.required()?;
        require!(fd >= 0, "{fd} is no descriptor");
        // SAFETY: the C caller keeps it open during the call, and it is only passed to the driver.
        let dmabuf = unsafe { BorrowedFd::borrow_raw(fd) };
        let info = self
            .kfd
            .describe_dmabuf(dmabuf)
            .or_status(Status::INCOMPATIBLE_ARGUMENTS)?;
        let Some((agent, device)) = self.devices().find(|(_, it)| it.gpu.id() == info.gpu) else {
            refuse!(
                Status::INVALID_ALLOCATION,
                "the memory is of a GPU that this process does not use"
            );
        };
        let owner = if info.flags.contains(AllocFlags::VRAM) {
            agent
        } else {
            self.first_cpu()
        };
        let object = device.gpu.import_object(dmabuf, None).or_exhausted()?;
        result.write(self.add_physical(
            object,
            &device.gpu,
            Pool::coarse_of(owner.handle),
            MemoryType::NONE,
        ))
    }

    /// No agent can reach it yet.
    pub(crate) fn map_physical(
        &self,
        (address, bytes): (u64, usize),
        offset: usize,
        handle: u64,
    ) -> Outcome {
        let mut table = lock(&self.memory);
        let physical = table
            .physical(handle)
            .map_err(|failure| failure.with_status(Status::INVALID_ARGUMENT))?
            .0
            .clone();
        let whole = physical.object.bytes();
        require!(
            offset == 0 && bytes == whole,
            "a mapping is all {whole} bytes of its memory"
        );
        let Some((_, range)) = holding(&table.reservations, address, |range| range.bytes()) else {
            refuse!(Status::INVALID_ARGUMENT, "{address:#x} is not reserved");
        };
        let part = range
            .part(address, bytes)
            .or_status(Status::INVALID_ARGUMENT)?;
        let last = table.mappings.range(..address + bytes as u64).next_back();
        require!(
            last.is_none_or(|(start, it)| start + it.bytes() as u64 <= address),
            "memory is mapped there already"
        );
        let dmabuf = physical.object.export_dmabuf().or_exhausted()?;
        let object = physical
            .gpu
            .import_object(dmabuf.as_fd(), Some(part))
            .or_exhausted()?;
        let mapping = Mapping {
            object: object.label("virtual memory"),
            physical: (handle, physical),
            permissions: Vec::new(),
        };
        table.mappings.insert(address, mapping);
        Ok(())
    }

    pub(crate) fn unmap_physical(&self, address: u64, bytes: usize) -> Outcome {
        require!(
            address != 0 && bytes > 0,
            "the address is null, or there are no bytes"
        );
        let mut table = lock(&self.memory);
        for start in table.covering(address, bytes)? {
            table
                .mappings
                .remove(&start)
                .map_or(Ok(()), |mapping| mapping.object.free())?;
        }
        Ok(())
    }

    pub(crate) fn set_access(
        &self,
        (address, bytes): (u64, usize),
        requests: Ptr<AccessRequest>,
        count: usize,
    ) -> Outcome {
        require!(
            address != 0 && bytes > 0 && count > 0,
            "the address is null, or there are no bytes or agents"
        );
        let mut wanted = Vec::new();
        for AccessRequest { permission, agent } in requests.read_all(count)? {
            require!(permission <= Permission::RW, "there is no such permission");
            wanted.push((self.agent(agent)?, permission));
        }
        let mut table = lock(&self.memory);
        let reserved = holding(&table.reservations, address, |range| range.bytes());
        require!(
            reserved
                .is_some_and(|(start, range)| bytes <= range.bytes() - (address - start) as usize),
            "the range is not reserved"
        );
        let starts = table.covering(address, bytes)?;
        self.permit(&mut table, &starts, &wanted)
    }

    /// `hsa_amd_agents_allow_access`, which HIP uses on mappings too.
    pub(super) fn allow_mapped(&self, agents: &[&Agent], address: u64) -> Outcome {
        let mut table = lock(&self.memory);
        let starts = Vec::from_iter(table.mapped_from(address).map(|(start, _)| start));
        if starts.is_empty() {
            refuse!(
                Status::INVALID_ALLOCATION,
                "nothing is allocated at {address:#x}"
            );
        }
        self.permit(
            &mut table,
            &starts,
            &Vec::from_iter(agents.iter().map(|&agent| (agent, Permission::RW))),
        )
    }

    fn permit(
        &self,
        table: &mut Table,
        starts: &[u64],
        wanted: &[(&Agent, Permission)],
    ) -> Outcome {
        for start in starts {
            let Some(mapping) = table.mappings.get_mut(start) else {
                continue;
            };
            for &(agent, permission) in wanted {
                if permission != Permission::NONE
                    && self.access(agent, mapping.pool()) == Access::NEVER_ALLOWED
                {
                    refuse!(
                        Status::ERROR,
                        "node {} has no path to this memory",
                        agent.node.index
                    );
                }
                mapping.permit(agent, permission)?;
            }
        }
        Ok(())
    }

    pub(crate) fn get_access(&self, address: u64, result: Ptr<Permission>, agent: u64) -> Outcome {
        require!(address != 0, "the address is null");
        result.write(Permission::NONE)?;
        let table = lock(&self.memory);
        let Some((_, mapping)) = table.mapping_at(address) else {
            refuse!(
                Status::INVALID_ALLOCATION,
                "nothing is mapped at {address:#x}"
            );
        };
        self.agent(agent)?;
        let found = mapping.permissions.iter().find(|entry| entry.0 == agent);
        result.write(found.map_or(Permission::NONE, |entry| entry.1))
    }
}
