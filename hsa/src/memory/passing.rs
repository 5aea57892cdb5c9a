//! One descriptor through a Unix socket, which the standard library cannot send.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::{io, mem};

#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    fd: RawFd,
}

const RIGHTS_BYTES: usize = size_of::<libc::cmsghdr>() + size_of::<RawFd>();

/// Calls `transfer` with a message of one byte and `fd`. Returns the descriptor that it then has.
fn exchange(
    fd: RawFd,
    transfer: impl FnOnce(&mut libc::msghdr) -> isize,
) -> io::Result<Option<RawFd>> {
    // SAFETY: both are made of numbers and raw pointers.
    let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { mem::zeroed() };
    (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    (rights.header.cmsg_len, rights.fd) = (RIGHTS_BYTES as _, fd);
    let mut byte = 0u8;
    let mut data = libc::iovec {
        iov_base: (&raw mut byte).cast(),
        iov_len: 1,
    };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), RIGHTS_BYTES as _);
    if transfer(&mut message) < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(
        (message.msg_controllen > 0 && rights.header.cmsg_type == libc::SCM_RIGHTS)
            .then_some(rights.fd),
    )
}

pub(super) fn send(socket: &UnixStream, fd: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: each pointer in the message is good for its length.
    let transfer =
        |message: &mut _| unsafe { libc::sendmsg(socket.as_raw_fd(), message, libc::MSG_NOSIGNAL) };
    exchange(fd.as_raw_fd(), transfer).map(drop)
}

/// `None` if the other end sent none.
pub(super) fn receive(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    // SAFETY: each pointer in the message is good for its length.
    let transfer = |message: &mut _| unsafe {
        libc::recvmsg(socket.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC)
    };
    // SAFETY: the kernel has just made the descriptor, and nothing else owns it.
    Ok(exchange(-1, transfer)?
        .filter(|&fd| fd >= 0)
        .map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }))
}
