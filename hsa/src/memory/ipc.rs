//! Sharing an allocation with another process, by a handle of 32 bytes.
//!
//! Mainline Linux shares memory only as a dma-buf, whose descriptor must go through a socket. So a
//! handle names an abstract socket of the exporter's, and holds the secret for which that answers.

#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kfd_sys::kfd::AllocFlags;

use super::{Allocation, Backing, Block, Pool, passing};
use crate::abi::{IpcHandle, Status};
use crate::boundary::{Failure, Or, Outcome, Ptr, lock, refuse, require};
use crate::runtime::Runtime;

/// How long either side waits for the other.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) type Secret = [u8; 16];

/// The thread that answers. It starts with the first handle.
#[derive(Default)]
pub(crate) struct Exports(Mutex<Option<Server>>);

struct Server {
    name: [u8; 8],
    is_over: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

fn socket(name: [u8; 8]) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("kfd-hsa-{:016x}", u64::from_le_bytes(name)))
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    // SAFETY: the array has that many bytes.
    match unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), N, 0) } == N as isize {
        true => Ok(bytes),
        false => Err(io::Error::last_os_error()),
    }
}

impl Exports {
    pub(crate) fn stop(&self) {
        if let Some(server) = lock(&self.0).take() {
            server.is_over.store(true, Ordering::SeqCst);
            if socket(server.name)
                .and_then(|it| UnixStream::connect_addr(&it))
                .is_ok()
            {
                _ = server.thread.join();
            }
        }
    }

    /// Returns the name of its socket.
    fn start(&self, runtime: &'static Runtime) -> io::Result<[u8; 8]> {
        let mut running = lock(&self.0);
        if let Some(server) = &*running {
            return Ok(server.name);
        }
        let (name, is_over) = (random()?, Arc::new(AtomicBool::new(false)));
        let (listener, flag) = (UnixListener::bind_addr(&socket(name)?)?, is_over.clone());
        let thread = thread::Builder::new()
            .name("hsa exports".into())
            .spawn(move || {
                for caller in listener
                    .incoming()
                    .take_while(|_| !flag.load(Ordering::SeqCst))
                {
                    match caller {
                        // A caller learns of any failure by getting no descriptor.
                        Ok(caller) => _ = runtime.answer(&caller),
                        Err(_) => thread::sleep(PATIENCE / 1000),
                    }
                }
            })?;
        Ok(running
            .insert(Server {
                name,
                is_over,
                thread,
            })
            .name)
    }
}

fn fetch(name: [u8; 8], secret: &Secret) -> io::Result<Option<OwnedFd>> {
    let mut exporter = UnixStream::connect_addr(&socket(name)?)?;
    exporter.set_read_timeout(Some(PATIENCE))?;
    exporter.write_all(secret)?;
    passing::receive(&exporter)
}

impl Runtime {
    fn answer(&self, mut caller: &UnixStream) -> io::Result<()> {
        let mut secret = Secret::default();
        caller.set_read_timeout(Some(PATIENCE / 10))?;
        caller.read_exact(&mut secret)?;
        let table = lock(&self.memory);
        let found = table
            .allocations
            .values()
            .find(|it| it.secret == Some(secret));
        let dmabuf = found.and_then(|it| it.block()?.object()?.export_dmabuf().ok());
        drop(table);
        dmabuf.map_or(Ok(()), |dmabuf| passing::send(caller, dmabuf.as_fd()))
    }

    /// As with a dma-buf, the other process gets all of the block that the allocation is in.
    pub(crate) fn create_ipc(
        &'static self,
        address: u64,
        bytes: usize,
        result: Ptr<IpcHandle>,
    ) -> Outcome {
        result.required()?;
        let failed = |error| {
            Failure::refusal(
                Status::OUT_OF_RESOURCES,
                format!("cannot serve the handle: {error}"),
            )
        };
        let (secret, mut table) = (random().map_err(failed)?, lock(&self.memory));
        let pages = |bytes: usize| bytes.div_ceil(self.kfd.page_size());
        let found = table
            .allocations
            .get_mut(&address)
            .filter(|it| pages(it.bytes) == pages(bytes));
        let Some((start, allocation)) = found.and_then(|it| Some((it.block()?.address(), it)))
        else {
            refuse!(
                Status::INVALID_ARGUMENT,
                "no allocation is exactly {bytes} bytes at {address:#x}"
            );
        };
        require!(
            !self.is_system(allocation.pool),
            "only a GPU's memory can be shared"
        );
        let secret = *allocation.secret.get_or_insert(secret);
        drop(table);
        let name = self.exports.start(self).map_err(failed)?;
        let bytes = [&name[..], &secret, &(address - start).to_le_bytes()].concat();
        result.cast().write_all(bytes)
    }

    /// With no agents, it is for every GPU that can reach it.
    pub(crate) fn attach(
        &self,
        handle: Ptr<IpcHandle>,
        bytes: usize,
        (count, agents): (u32, Ptr<u64>),
        result: Ptr<u64>,
    ) -> Outcome {
        result.required()?;
        let (name, secret, offset) = (
            handle.field(0).read()?,
            handle.field(8).read()?,
            handle.field::<usize>(24).read()?,
        );
        let agents = self.agents_in(agents, count)?;
        let dmabuf = match fetch(name, &secret) {
            Ok(Some(dmabuf)) => dmabuf,
            Ok(None) => refuse!(
                Status::INVALID_ARGUMENT,
                "the exporter has freed the memory"
            ),
            Err(error) => refuse!(
                Status::INVALID_ARGUMENT,
                "the exporter has ended, or is in another network namespace: {error}"
            ),
        };
        let info = self.kfd.describe_dmabuf(dmabuf.as_fd())?;
        require!(
            bytes > 0 && offset.saturating_add(bytes) <= info.bytes,
            "the memory does not have {bytes} bytes"
        );
        let Some((owner, device)) = self.devices().find(|(_, it)| it.gpu.id() == info.gpu) else {
            refuse!(
                Status::INVALID_AGENT,
                "the memory is of a GPU that this process does not use"
            );
        };
        let range = Arc::new(self.addresses(info.bytes, 1, info.flags).or_exhausted()?);
        let part = range.part(range.start(), info.bytes)?;
        let mut object = device
            .gpu
            .import_object(dmabuf.as_fd(), Some(part))
            .or_exhausted()?;
        if info.flags.contains(AllocFlags::PUBLIC) {
            object.share_with_cpu(Some(dmabuf.as_fd()))?;
        }
        let (block, pool) = (
            Block::Object(object.label("another process's memory")),
            Pool::coarse_of(owner.handle),
        );
        let reaching = self
            .devices()
            .map(|(agent, _)| agent)
            .filter(|it| count == 0 && self.link(it, owner).is_some());
        let gpus = agents
            .into_iter()
            .chain(reaching)
            .chain([owner])
            .filter_map(|it| it.node.gpu_id);
        block.map_on(&Vec::from_iter(gpus))?;
        let address = block.address() + offset as u64;
        let allocation = Allocation::new(bytes, pool, Backing::Attached(Arc::new(block)));
        lock(&self.memory).allocations.insert(address, allocation);
        result.write(address)
    }

    pub(crate) fn detach(&self, address: u64) -> Outcome {
        let mut table = lock(&self.memory);
        let backing = table.allocations.get(&address).map(|it| &it.backing);
        require!(
            matches!(backing, Some(Backing::Attached(_))),
            "nothing is attached at {address:#x}"
        );
        table.allocations.remove(&address);
        Ok(())
    }
}
