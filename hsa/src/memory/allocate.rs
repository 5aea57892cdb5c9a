//! Allocating and freeing, and which agents may reach an allocation.

#![allow(unsafe_code)]

use std::os::fd::IntoRawFd;
use std::sync::Arc;

use kfd_sys::kfd::AllocFlags;
use kfd_thunk::Errno;

use super::heap::BLOCK_BYTES;
use super::{Allocation, Backing, Block, Pool};
use crate::abi::{Access, DmabufMapping, Permission, Status};
use crate::agent::{Agent, Device};
use crate::boundary::{Failure, Or, Outcome, Ptr, lock, needed, refuse, require};
use crate::runtime::Runtime;

impl Runtime {
    pub(crate) fn allocate(
        &self,
        pool: u64,
        bytes: usize,
        wishes: u32,
        result: Ptr<u64>,
    ) -> Outcome {
        require!(bytes > 0, "an allocation cannot be empty");
        result.required()?;
        result.write(self.allocate_in(self.pool(pool)?, bytes, wishes)?.0)
    }

    /// In a region, system memory is every GPU's from the start.
    pub(crate) fn allocate_in_region(
        &self,
        region: u64,
        bytes: usize,
        result: Ptr<u64>,
    ) -> Outcome {
        require!(bytes > 0, "an allocation cannot be empty");
        result.required()?;
        let pool = self.region(region)?;
        let (address, block) = self.allocate_in(pool, bytes, 0)?;
        if self.is_system(pool) {
            (block.map_on(&self.gpu_ids())).inspect_err(|_| _ = self.free(address))?;
        }
        result.write(address)
    }

    pub(super) fn check_size(&self, pool: Pool, bytes: usize) -> Outcome {
        let most = self.largest_allocation(pool);
        if bytes as u64 > most {
            let reason = format!("this pool has {most} bytes to allocate");
            return Err(Failure::refusal(Status::INVALID_ALLOCATION, reason).expected());
        }
        Ok(())
    }

    fn allocate_in(&self, pool: Pool, bytes: usize, wishes: u32) -> Outcome<(u64, Arc<Block>)> {
        self.check_size(pool, bytes)?;
        let (flags, span) = (
            self.flags_for(pool, wishes),
            bytes.next_multiple_of(self.kfd.page_size()),
        );
        if !flags.contains(AllocFlags::VRAM) || span > BLOCK_BYTES || wishes != 0 {
            let block = Arc::new(
                self.with_room(|| self.block(pool, flags, span, 1))
                    .or_exhausted()?,
            );
            let mut allocation = Allocation::new(bytes, pool, Backing::Whole(block.clone()));
            allocation.wishes = wishes;
            lock(&self.memory)
                .allocations
                .insert(block.address(), allocation);
            return Ok((block.address(), block));
        }
        let mut fresh = None::<Block>;
        loop {
            let mut table = lock(&self.memory);
            let heap = table.heaps.entry(pool.handle()).or_default();
            if let Some(block) = fresh {
                heap.add(block.address(), Arc::new(block));
            }
            if let Some((address, block)) = heap.take(span).map(|(at, block)| (at, block.clone())) {
                let allocation = Allocation::new(bytes, pool, Backing::Fragment(block.clone()));
                table.allocations.insert(address, allocation);
                return Ok((address, block));
            }
            drop(table);
            fresh = Some(
                self.with_room(|| self.block(pool, flags, BLOCK_BYTES, BLOCK_BYTES as u64))
                    .or_exhausted()?,
            );
        }
    }

    /// If the driver has no room, makes some and tries again.
    pub(crate) fn with_room<T>(
        &self,
        make: impl Fn() -> kfd_thunk::Result<T>,
    ) -> kfd_thunk::Result<T> {
        make().or_else(|error| match error.errno() {
            Some(Errno::ENOMEM) => {
                self.make_room();
                make()
            }
            _ => Err(error),
        })
    }

    /// Gives the driver the heaps' empty blocks, and the scratch that no queue is using.
    pub(crate) fn make_room(&self) {
        (lock(&self.memory).heaps.values_mut()).for_each(|heap| drop(heap.trim(0)));
        self.free_idle_scratch();
    }

    /// What the program can have, which includes some that the driver counts as used.
    pub(crate) fn free_vram(&self, agent: &Agent, device: &Device) -> Outcome<u64> {
        let idle = self.idle_scratch(agent);
        let table = lock(&self.memory);
        let is_its = |pool: u64| self.pool(pool).is_ok_and(|pool| pool.agent == agent.handle);
        let heaps = table.heaps.iter().filter(|&(&pool, _)| is_its(pool));
        let spare = heaps.map(|(_, heap)| heap.spare_bytes()).sum::<usize>() + idle;
        Ok((device.gpu.available_memory()? + spare as u64).saturating_sub(device.scratch.owed()))
    }

    pub(crate) fn free(&self, address: u64) -> Outcome {
        if address == 0 {
            return Ok(());
        }
        let mut table = lock(&self.memory);
        let backing = table.allocations.get(&address).map(|it| &it.backing);
        let is_freeable = matches!(backing, Some(Backing::Whole(_) | Backing::Fragment(_)));
        let Some(allocation) = is_freeable
            .then(|| table.allocations.remove(&address))
            .flatten()
        else {
            refuse!(
                Status::INVALID_ALLOCATION,
                "nothing is allocated at {address:#x}"
            );
        };
        drop(table);
        for (notify, address, data) in allocation.notices {
            notify(address, data);
        }
        match allocation.backing {
            Backing::Whole(block) => match Arc::into_inner(block) {
                Some(Block::Object(object)) => Ok(object.free()?),
                _ => Ok(()),
            },
            _ => {
                let span = allocation.bytes.next_multiple_of(self.kfd.page_size());
                let mut table = lock(&self.memory);
                let heap = table.heaps.get_mut(&allocation.pool.handle());
                let surplus = heap.map(|heap| heap.give_back(address, span));
                // Freeing makes system calls, so it comes after the lock.
                drop((table, surplus));
                Ok(())
            }
        }
    }

    /// Afterwards these agents can reach it, with its owner. Others lose it, unless it shares a block.
    pub(crate) fn allow_access(
        &self,
        (count, agents): (u32, Ptr<u64>),
        flags: Ptr<u32>,
        address: u64,
    ) -> Outcome {
        require!(
            count > 0 && address != 0,
            "there is no agent, or no address"
        );
        require!(flags.optional().is_none(), "the flags must be null");
        let agents = self.agents_in(agents, count)?;
        let table = lock(&self.memory);
        let Some((pool, is_whole, block)) =
            table.allocations.get(&address).and_then(|allocation| {
                let is_whole = matches!(allocation.backing, Backing::Whole(_));
                Some((allocation.pool, is_whole, allocation.block()?.clone()))
            })
        else {
            drop(table);
            return self.allow_mapped(&agents, address);
        };
        drop(table);
        if let Some(agent) = agents
            .iter()
            .find(|it| self.access(it, pool) == Access::NEVER_ALLOWED)
        {
            let node = agent.node.index;
            refuse!(
                Status::OUT_OF_RESOURCES,
                "node {node} has no path to this memory"
            );
        }
        let with_owner = agents.into_iter().chain([self.owner_of(pool)]);
        let wanted = Vec::from_iter(with_owner.filter_map(|agent| agent.node.gpu_id));
        block.map_on(&wanted)?;
        let mut others = block.mapped_on()?;
        others.retain(|gpu| is_whole && !wanted.contains(gpu));
        Ok(block
            .object()
            .map_or(Ok(()), |object| object.unmap_from(&others))?)
    }

    /// All of a process's memory is in one address space already, so this only checks.
    pub(crate) fn assign_agent(&self, address: u64, agent: u64, permission: Permission) -> Outcome {
        require!(address != 0, "the address is null");
        require!(
            (Permission::RO..=Permission::RW).contains(&permission),
            "there is no such permission"
        );
        self.agent(agent).map(drop)
    }

    pub(crate) fn add_notice(
        &self,
        address: u64,
        notify: Option<extern "C" fn(u64, u64)>,
        data: u64,
    ) -> Outcome {
        require!(address != 0, "the address is null");
        let (notify, mut table) = (needed(notify)?, lock(&self.memory));
        let start = table.allocation_at(address).map(|(start, _)| start);
        let Some(allocation) = start.and_then(|start| table.allocations.get_mut(&start)) else {
            refuse!(
                Status::INVALID_ALLOCATION,
                "nothing is allocated at {address:#x}"
            );
        };
        allocation.notices.push((notify, address, data));
        Ok(())
    }

    pub(crate) fn remove_notice(
        &self,
        address: u64,
        notify: Option<extern "C" fn(u64, u64)>,
    ) -> Outcome {
        let (notify, mut table) = (needed(notify)? as usize, lock(&self.memory));
        let start = table.allocation_at(address).map(|(start, _)| start);
        let allocation = start.and_then(|start| table.allocations.get_mut(&start));
        let removed = allocation.map_or(0, |Allocation { notices, .. }| {
            (notices.extract_if(.., |it| (it.0 as usize, it.1) == (notify, address))).count()
        });
        require!(
            removed > 0,
            "that callback is not registered at {address:#x}"
        );
        Ok(())
    }

    /// The dma-buf is of the whole block, as with AMD's runtime.
    pub(crate) fn export_dmabuf(
        &self,
        (address, bytes): (u64, usize),
        mapping: u64,
        fd: Ptr<i32>,
        offset: Ptr<u64>,
    ) -> Outcome {
        fd.required().and(offset.required())?;
        require!(
            address != 0 && bytes > 0,
            "the address is null, or there are no bytes"
        );
        let table = lock(&self.memory);
        let found = table
            .allocation_at(address)
            .and_then(|(start, allocation)| {
                let span = allocation.bytes.next_multiple_of(self.kfd.page_size());
                (bytes <= span - (address - start) as usize)
                    .then_some((allocation.pool, allocation.block()?))
            });
        let Some((pool, block)) = found else {
            refuse!(
                Status::INVALID_ALLOCATION,
                "no allocation has {bytes} bytes at {address:#x}"
            );
        };
        let Some(object) = block.object().filter(|_| !self.is_system(pool)) else {
            refuse!(Status::INVALID_AGENT, "only a GPU's memory can be exported");
        };
        if mapping & u64::from(DmabufMapping::PCIE.0) != 0
            && self.owner_of(pool).node.has_large_bar() != Some(true)
        {
            refuse!(
                Status::NOT_SUPPORTED,
                "another device can reach VRAM only through a large BAR"
            );
        }
        let dmabuf = object.export_dmabuf().or_status(Status::OUT_OF_RESOURCES)?;
        offset
            .write(address - block.address())
            .and(fd.write(dmabuf.into_raw_fd()))
    }

    pub(crate) fn close_dmabuf(&self, fd: i32) -> Outcome {
        // SAFETY: the C caller gives up the descriptor.
        if unsafe { libc::close(fd) } != 0 {
            refuse!(
                Status::RESOURCE_FREE,
                "cannot close {fd}: {}",
                Errno::last()
            );
        }
        Ok(())
    }
}
