//! Sharing memory with other processes and drivers, as dma-bufs.
#![allow(unsafe_code)]

use std::os::fd::{BorrowedFd, IntoRawFd, RawFd};

use kfd_sys::Errno;
use kfd_sys::kfd::AllocFlags;

use super::table::{Backing, Origin, Region};
use crate::abi::{GraphicsResource, MemFlags, Status};
use crate::boundary::{Explain, Outcome, Ptr, refuse, require};
use crate::library::{Library, lock};
use crate::loans::lend;

/// Enough for an image of any layout.
const IMAGE_ALIGNMENT: u64 = 256 << 10;

impl Library {
    pub(crate) fn export_dmabuf(
        &self,
        address: u64,
        bytes: u64,
        fd: Ptr<i32>,
        offset: Ptr<u64>,
    ) -> Outcome {
        self.connection()?;
        let table = lock(&self.memory);
        let Some((start, region)) = table.around(address) else {
            refuse!(
                Status::INVALID_PARAMETER,
                "nothing is allocated at {address:#x}"
            );
        };
        require!(
            bytes <= region.bytes.saturating_sub(address - start),
            "{bytes:#x} bytes at {address:#x} overrun their allocation"
        );
        let Some(object) = region.object() else {
            refuse!(Status::ERROR, "the driver has no memory at {address:#x}");
        };
        let dmabuf = (object.export_dmabuf()).meaning(&[(
            Errno::EPERM,
            "paged host memory cannot be exported; allocate it NonPaged",
        )])?;
        let fd = fd.required()?;
        offset.write(address - start)?;
        fd.write(dmabuf.into_raw_fd())
    }

    /// With no list of nodes, the memory gets no address.
    pub(crate) fn import_dmabuf(
        &self,
        fd: u64,
        resource: Ptr<GraphicsResource>,
        count: u64,
        nodes: Ptr<u32>,
    ) -> Outcome {
        let (system, nodes) = match (count, nodes.optional()) {
            (0, None) => (self.system()?, Vec::new()),
            _ => self.node_list(count, nodes)?,
        };
        let Ok(fd) = RawFd::try_from(fd) else {
            refuse!(Status::ERROR, "{fd:#x} is not a file descriptor");
        };
        // SAFETY: it is not negative, and the C caller keeps it open. If it is not open, the driver says so.
        let dmabuf = unsafe { BorrowedFd::borrow_raw(fd) };
        let info = (system.kfd.describe_dmabuf(dmabuf))
            .meaning(&[(Errno::EINVAL, "the descriptor is not a dma-buf of amdgpu's")])?;
        let Some(device) = system.device_with_id(info.gpu) else {
            refuse!(
                Status::ERROR,
                "the dma-buf is on GPU {}, which is hidden",
                info.gpu
            );
        };
        let (resource, bytes) = (resource.required()?, info.bytes as u64);
        let reserve =
            || (system.kfd).reserve(info.bytes, &system.placement(bytes, IMAGE_ALIGNMENT, false));
        let addresses = (!nodes.is_empty()).then(reserve).transpose()?;
        let object = device
            .gpu
            .import_object(dmabuf, addresses)?
            .label("imported dma-buf");

        let mut flags = MemFlags::COARSE_GRAIN;
        flags.set(
            MemFlags::READ_ONLY,
            !info.flags.contains(AllocFlags::WRITABLE),
        );
        flags.set(
            MemFlags::HOST_ACCESS,
            info.flags.contains(AllocFlags::PUBLIC),
        );
        // AMD's library lends a pointer even to no metadata.
        let (kept, metadata_bytes) = (
            [&info.metadata[..], &[0]].concat(),
            info.metadata.len() as u32,
        );
        let (address, metadata) = (object.address(), lend(&kept));
        let origin = Origin::Imported { _metadata: kept };
        let region = Region::new(Backing::Object(object), origin, device.node, flags, bytes);
        let address = lock(&self.memory).insert(
            address,
            Region {
                registered: nodes,
                ..region
            },
        );
        resource.write(GraphicsResource {
            address,
            bytes,
            metadata,
            metadata_bytes,
            node: device.node,
        })
    }
}
