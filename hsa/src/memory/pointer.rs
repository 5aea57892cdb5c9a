//! What is at an address.

use std::mem::offset_of;

use kfd_thunk::topology::GpuId;

use super::{Backing, Table, holding};
use crate::abi::{PointerInfo, PointerType, Status};
use crate::boundary::{Outcome, Ptr, lock, refuse, require};
use crate::runtime::Runtime;

/// Who can copy to and from some bytes.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// This agent's GPU.
    Gpu(u64),
    /// The CPU, at this address. `is_ours` if the bytes are allocated or locked.
    Cpu { address: u64, is_ours: bool },
}

impl Runtime {
    /// What pointer info says, and the GPUs that have it.
    fn look_up(&self, table: &Table, address: u64) -> Outcome<(PointerInfo, Vec<GpuId>)> {
        let entry = |kind, start, bytes: usize| PointerInfo {
            kind,
            agent_address: start,
            host_address: start,
            bytes: bytes as u64,
            registered: true,
            ..Default::default()
        };
        if let Some((start, allocation)) = table.allocation_at(address) {
            let gpus = match allocation.block() {
                Some(block) => block.mapped_on()?,
                None => Vec::from_iter(self.owner_of(allocation.pool).node.gpu_id),
            };
            let kind = match allocation.backing {
                Backing::Attached(_) => PointerType::IPC,
                _ => PointerType::HSA,
            };
            let info = PointerInfo {
                user_data: allocation.user_data,
                owner: allocation.pool.agent,
                grain: allocation.pool.pointer_grain(allocation.wishes),
                ..entry(kind, start, allocation.bytes)
            };
            return Ok((info, gpus));
        }
        let locks = (table.locks.iter()).filter(|it| it.offset_of(address).is_some());
        if let Some(locked) = locks.max_by_key(|it| it.bytes) {
            let info = PointerInfo {
                agent_address: locked.alias,
                user_data: locked.user_data,
                owner: locked.pool.agent,
                grain: locked.pool.pointer_grain(0),
                ..entry(PointerType::LOCKED, locked.host, locked.bytes)
            };
            return Ok((info, locked.gpus.clone()));
        }
        if let Some((start, mapping)) = table.mapping_at(address) {
            let info = PointerInfo {
                owner: mapping.pool().agent,
                grain: mapping.pool().pointer_grain(0),
                ..entry(PointerType::HSA_VMEM, start, mapping.bytes())
            };
            return Ok((info, mapping.mapped_on()?));
        }
        let reserved = holding(&table.reservations, address, |range| range.bytes());
        let info =
            reserved.map(|(start, range)| entry(PointerType::RESERVED_ADDR, start, range.bytes()));
        let unknown = PointerInfo {
            kind: PointerType::UNKNOWN,
            ..Default::default()
        };
        Ok((info.unwrap_or(unknown), Vec::new()))
    }

    pub(crate) fn pointer_info(
        &self,
        address: u64,
        result: Ptr<PointerInfo>,
        allocator: Option<extern "C" fn(usize) -> Ptr<u64>>,
        (count, agents): (Ptr<u32>, Ptr<Ptr<u64>>),
    ) -> Outcome {
        require!(address != 0, "the address is null");
        let room = result.field::<u32>(offset_of!(PointerInfo, size)).read()? as usize;
        require!(room > 0, "the structure's size is not set");
        let (info, gpus) = self.look_up(&lock(&self.memory), address)?;
        let room = room.min(size_of::<PointerInfo>());
        let fields = [
            room as u64 | u64::from(info.kind.0) << 32,
            info.agent_address,
            info.host_address,
            info.bytes,
            info.user_data,
            info.owner,
            u64::from(info.grain) | u64::from(info.registered) << 32,
        ];
        (result.cast()).write_all(fields.into_iter().flat_map(u64::to_le_bytes).take(room))?;

        let (Some(allocator), Some(count), Some(agents)) =
            (allocator, count.optional(), agents.optional())
        else {
            return Ok(());
        };
        let having = self
            .devices()
            .filter(|(_, device)| gpus.contains(&device.gpu.id()));
        let handles = Vec::from_iter(having.map(|(agent, _)| agent.handle));
        let array = if handles.is_empty() {
            Ptr::NULL
        } else {
            allocator(size_of_val(&handles[..]))
        };
        if array.optional().is_none() && !handles.is_empty() {
            refuse!(Status::OUT_OF_RESOURCES, "the allocator gave no memory");
        }
        count.write(handles.len() as u32)?;
        array.write_all(handles).and(agents.write(array))
    }

    pub(crate) fn set_user_data(&self, address: u64, data: u64) -> Outcome {
        let mut table = lock(&self.memory);
        let start = table.allocation_at(address).map(|(start, _)| start);
        let Table {
            allocations, locks, ..
        } = &mut *table;
        let locked = locks.iter_mut().rfind(|it| it.offset_of(address).is_some());
        let allocated = start.and_then(|start| Some(&mut allocations.get_mut(&start)?.user_data));
        let Some(place) = allocated.or(locked.map(|it| &mut it.user_data)) else {
            refuse!(
                Status::INVALID_ARGUMENT,
                "nothing is allocated or locked at {address:#x}"
            );
        };
        *place = data;
        Ok(())
    }

    /// It fails for bytes that start in memory of ours, and run past the pages that it has.
    pub(crate) fn place_of(&self, address: u64, bytes: usize) -> Outcome<Place> {
        let table = lock(&self.memory);
        let (info, _) = self.look_up(&table, address)?;
        let offset = address.wrapping_sub(info.agent_address);
        let (room, address) = match info.kind {
            PointerType::HSA | PointerType::IPC => (
                self.pages_around(info.agent_address, info.bytes as usize)?
                    .end
                    - address,
                address,
            ),
            PointerType::HSA_VMEM => (
                table
                    .mapped_from(address)
                    .map(|(_, it)| it.bytes() as u64)
                    .sum::<u64>()
                    - offset,
                address,
            ),
            PointerType::LOCKED
                if offset < info.bytes && info.host_address != info.agent_address =>
            {
                (info.bytes - offset, info.host_address + offset)
            }
            kind => {
                let is_ours = kind == PointerType::LOCKED
                    && bytes as u64 <= info.host_address + info.bytes - address;
                return Ok(Place::Cpu { address, is_ours });
            }
        };
        if bytes as u64 > room {
            refuse!(
                Status::INVALID_ALLOCATION,
                "the memory at {address:#x} ends after {room} bytes, not {bytes}"
            );
        }
        let on_gpu = self
            .find_agent(info.owner)
            .is_some_and(|owner| owner.device.is_some());
        Ok(match on_gpu {
            true => Place::Gpu(info.owner),
            false => Place::Cpu {
                address,
                is_ours: true,
            },
        })
    }
}
