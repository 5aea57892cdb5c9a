//! The running kernel. Calls go through libc, so that preloaded tools and emulators see them.

use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::ptr;

use kfd_sys::{Errno, Request};

use super::{Advice, Backing, Door, Files, MAX_FILE_BYTES};

const MAX_NUMA_NODES: usize = 1024;
const RESERVATION: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// The kernel that this process runs on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Linux;

impl Files for Linux {
    /// A stream, such as `/dev/kmsg`, is read as far as it goes without waiting.
    fn read(&self, path: &Path) -> Result<Vec<u8>, Errno> {
        let mut file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        let mut contents = Vec::new();
        // `/dev/kmsg` refuses a buffer that is too small for its next record.
        let mut chunk = [0; 16 << 10];
        while contents.len() as u64 <= MAX_FILE_BYTES {
            match file.read(&mut chunk) {
                Ok(0) => return Ok(contents),
                Ok(count) => contents.extend_from_slice(&chunk[..count]),
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock => return Ok(contents),
                    // EPIPE is `/dev/kmsg` saying that a record was overwritten.
                    ErrorKind::Interrupted | ErrorKind::BrokenPipe => {}
                    _ => return Err(error.into()),
                },
            }
        }
        Err(Errno(libc::EFBIG))
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        let mut names = Vec::new();
        for entry in fs::read_dir(path)? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        Ok(names)
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        Ok(fs::canonicalize(path)?)
    }
}

// SAFETY: each method is the system call that the trait describes.
unsafe impl Door for Linux {
    fn page_size(&self) -> usize {
        // SAFETY: `sysconf` has no preconditions, and this query cannot fail on Linux.
        unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
    }

    fn open(&self, path: &Path) -> Result<RawFd, Errno> {
        let file = File::options().read(true).write(true).open(path)?;
        Ok(file.into_raw_fd())
    }

    unsafe fn close(&self, fd: RawFd) {
        // SAFETY: the caller owns the descriptor.
        unsafe { libc::close(fd) };
    }

    unsafe fn ioctl(
        &self,
        fd: RawFd,
        request: Request,
        argument: *mut c_void,
    ) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        unsafe { kfd_sys::ioctl(fd, request, argument) }
    }

    fn reserve(&self, hint: usize, bytes: usize) -> Result<usize, Errno> {
        // SAFETY: without MAP_FIXED, mmap replaces nothing.
        let start =
            unsafe { libc::mmap(pointer(hint), bytes, libc::PROT_NONE, RESERVATION, -1, 0) };
        succeeded(start != libc::MAP_FAILED)?;
        Ok(start.expose_provenance())
    }

    unsafe fn map(&self, address: usize, bytes: usize, backing: Backing) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        unsafe { map_over(address, bytes, libc::PROT_READ | libc::PROT_WRITE, backing) }
    }

    unsafe fn map_inaccessible(
        &self,
        address: usize,
        bytes: usize,
        backing: Backing,
    ) -> Result<(), Errno> {
        // SAFETY: the caller has the same duty.
        unsafe { map_over(address, bytes, libc::PROT_NONE, backing) }
    }

    fn advise(&self, address: usize, bytes: usize, advice: Advice) -> Result<(), Errno> {
        let (policy, node) = match advice {
            Advice::PreferNode(node) => (libc::MPOL_PREFERRED, node as usize),
            Advice::RequireNode(node) => (libc::MPOL_BIND, node as usize),
            Advice::HugePages => {
                // SAFETY: the advice changes no contents.
                let status = unsafe { libc::madvise(pointer(address), bytes, libc::MADV_HUGEPAGE) };
                return succeeded(status == 0);
            }
        };
        let mut nodes = [0u64; MAX_NUMA_NODES / 64];
        *nodes.get_mut(node / 64).ok_or(Errno::EINVAL)? = 1 << (node % 64);
        let (policy, mask) = (policy | libc::MPOL_F_STATIC_NODES, nodes.as_ptr());
        // SAFETY: a policy changes no contents, and the kernel reads one bit fewer than it is told.
        let status = unsafe {
            let bits = MAX_NUMA_NODES + 1;
            libc::syscall(libc::SYS_mbind, address, bytes, policy, mask, bits, 0)
        };
        succeeded(status == 0)
    }

    unsafe fn release(&self, address: usize, bytes: usize) -> Result<(), Errno> {
        // SAFETY: the caller owns the range and is done with it.
        succeeded(unsafe { libc::munmap(pointer(address), bytes) } == 0)
    }
}

/// # Safety
///
/// As for [`Door::map`].
unsafe fn map_over(
    address: usize,
    bytes: usize,
    access: libc::c_int,
    backing: Backing,
) -> Result<(), Errno> {
    let (flags, fd, offset) = match backing {
        Backing::Anonymous if access == libc::PROT_NONE => (RESERVATION, -1, 0),
        Backing::Anonymous => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0),
        Backing::Device { fd, offset } => (libc::MAP_SHARED, fd, offset.cast_signed()),
    };
    let start = pointer(address);
    // SAFETY: MAP_FIXED replaces only the caller's own reservation.
    let mapped = unsafe { libc::mmap(start, bytes, access, flags | libc::MAP_FIXED, fd, offset) };
    succeeded(mapped != libc::MAP_FAILED).inspect_err(|_| reserve_again(start, bytes))?;
    mapped.expose_provenance();
    if flags == RESERVATION {
        return Ok(());
    }
    // Copy-on-write would stall the parent's queues, and a child would keep its buffers alive.
    // SAFETY: the advice changes nothing in this process.
    succeeded(unsafe { libc::madvise(mapped, bytes, libc::MADV_DONTFORK) } == 0)
}

/// A MAP_FIXED that fails may have unmapped what it was to replace. Whatever was put into that
/// hole would later be unmapped by the reservation's owner.
fn reserve_again(start: *mut c_void, bytes: usize) {
    let flags = RESERVATION | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: the first call replaces nothing, and the second takes only what the first made.
    unsafe {
        let made = libc::mmap(start, bytes, libc::PROT_NONE, flags, -1, 0);
        // An emulator may take the address for a hint.
        if made != start && made != libc::MAP_FAILED {
            libc::munmap(made, bytes);
        }
    }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::without_provenance_mut(address)
}

fn succeeded(success: bool) -> Result<(), Errno> {
    if success { Ok(()) } else { Err(Errno::last()) }
}
