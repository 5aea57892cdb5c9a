//! Sharing buffers by descriptor.
//!
//! A dma-buf is the reading end of a pipe. The driver knows it by its inode, and learns from the
//! other end when the last copy has been closed.

use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, IntoRawFd};

use kfd_sys::Errno;
use kfd_sys::kfd::{AllocFlags, ExportDmabuf, GetDmabufInfo, ImportDmabuf};

use super::memory::{Buffer, Kind};
use super::{Driver, Process};
use crate::{Outcome, ensure, host};

#[derive(Debug)]
pub(super) struct Export {
    pipe: PipeWriter,
    buffer: Buffer,
}

impl Process {
    pub(super) fn drop_closed_exports(&mut self) {
        self.exports
            .retain(|export| !host::reader_is_gone(export.pipe.as_fd()));
    }

    fn exported(&self, fd: u32) -> Outcome<&Buffer> {
        ensure(self.is_descriptor(fd.cast_signed()), Errno::EBADF)?;
        let identity = host::identify(fd.cast_signed()).or(Err(Errno::EINVAL))?;
        let mut exports = self.exports.iter();
        let export = exports.find(|export| host::identify(export.pipe.as_raw_fd()) == Ok(identity));
        Ok(&export.ok_or(Errno::EINVAL)?.buffer)
    }
}

/// The flag that says where a shared buffer lives. Nothing but VRAM and GTT can be imported.
fn domain(buffer: &Buffer) -> Outcome<AllocFlags> {
    match buffer.kind {
        Kind::Vram => Ok(AllocFlags::VRAM),
        Kind::Gtt => Ok(AllocFlags::GTT),
        _ => Err(Errno::EINVAL),
    }
}

impl Driver {
    /// The descriptor is closed on exec, whatever the flags say.
    pub(super) fn export_dmabuf(&self, args: &mut ExportDmabuf) -> Outcome {
        let mut process = self.process();
        process.drop_closed_exports();
        let buffer = process.buffer(args.handle, Errno::EINVAL)?.clone();
        ensure(buffer.kind != Kind::Userptr, Errno::EPERM)?;
        let (dmabuf, pipe) = io::pipe()?;
        process.exports.push(Export { pipe, buffer });
        args.dmabuf_fd = dmabuf.into_raw_fd().cast_unsigned();
        Ok(())
    }

    pub(super) fn get_dmabuf_info(&self, args: &mut GetDmabufInfo) -> Outcome {
        let process = self.process();
        let buffer = process.exported(args.dmabuf_fd)?;
        args.flags = domain(buffer)?;
        if buffer.kind == Kind::Vram {
            args.flags |= buffer.flags & AllocFlags::PUBLIC;
        }
        args.size = buffer.memory.bytes();
        args.gpu_id = process.devices[buffer.owner].card.gpu_id;
        args.metadata_size = 0;
        Ok(())
    }

    pub(super) fn import_dmabuf(&self, args: &mut ImportDmabuf) -> Outcome {
        let mut process = self.process();
        let index = process.bind(args.gpu_id, Errno::ENODEV)?;
        let original = process.exported(args.dmabuf_fd)?;
        let buffer = Buffer {
            flags: domain(original)? | AllocFlags::WRITABLE | AllocFlags::EXECUTABLE,
            address: args.va_addr,
            imported: true,
            mapped: 0,
            ..original.clone()
        };
        args.handle = process.devices[index].adopt(buffer);
        Ok(())
    }
}
