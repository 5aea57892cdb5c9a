//! Telling the caller what is at an address.

use super::table::Origin;
use crate::abi::{MemFlags, PointerInfo, PointerKind, Status};
use crate::boundary::{Failure, Outcome, Ptr, refuse};
use crate::library::{Library, System, lock};
use crate::loans::lend;

impl Library {
    pub(crate) fn pointer_info(&self, address: u64, info: Ptr<PointerInfo>) -> Outcome {
        let (system, info) = (self.system()?, info.required()?);
        let table = lock(&self.memory);
        let Some((start, region)) = table.lent_around(address).or_else(|| table.around(address))
        else {
            let mmio = mmio_info(&system, address);
            info.write(mmio.unwrap_or_default())?;
            // This is how HIP tells ordinary memory from the GPU's.
            return mmio.map(drop).ok_or(Failure::answer(Status::ERROR));
        };
        let (kind, cpu_address, offset) = match region.origin {
            Origin::Allocated { .. } => (PointerKind::ALLOCATED, start, 0),
            Origin::Reserved => (PointerKind::RESERVED_ADDR, 0, 0),
            Origin::Imported { .. } => (PointerKind::REGISTERED_GRAPHICS, 0, 0),
            Origin::Lent(cpu) => (
                PointerKind::REGISTERED_USER,
                cpu,
                cpu % system.kfd.page_size() as u64,
            ),
        };
        info.write(PointerInfo {
            kind,
            node: region.node,
            flags: region.flags,
            cpu_address,
            gpu_address: start + offset,
            bytes: region.bytes,
            registered_count: region.registered.len() as u32,
            mapped_count: region.mapped.len() as u32,
            registered: table.lend_nodes(&region.registered),
            mapped: table.lend_nodes(&region.mapped),
            user_data: region.user_data,
        })
    }

    pub(crate) fn set_user_data(&self, address: u64, data: u64) -> Outcome {
        let (page, mut table) = (self.kfd()?.page_size(), lock(&self.memory));
        let Some((_, region)) = table.find(address, 0, page) else {
            refuse!(
                Status::ERROR,
                "no allocation or userptr starts at {address:#x}"
            );
        };
        region.user_data = data;
        Ok(())
    }
}

/// The MMIO pages are the machine's, and so not in the table.
fn mmio_info(system: &System, address: u64) -> Option<PointerInfo> {
    system.devices().find_map(|device| {
        let (start, bytes) = device
            .mmio
            .as_ref()
            .map(|page| (page.address(), page.bytes() as u64))?;
        (start..start + bytes)
            .contains(&address)
            .then(|| PointerInfo {
                kind: PointerKind::ALLOCATED,
                node: device.node,
                flags: MemFlags::NON_PAGED | MemFlags::HOST_ACCESS,
                cpu_address: start,
                gpu_address: start,
                bytes,
                mapped_count: device.peers.len() as u32,
                mapped: lend(&device.peers),
                ..Default::default()
            })
    })
}
