//! A library on a simulated machine, with the few steps that most tests share.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, ptr, thread};

use kfd_sim::{Audit, Board, Gpu, Ledger, Sim};
use kfd_sys::kfd::EventType;
use kfd_sys::{Plain, sdma};
use kfd_thunk::door::{Door, Files};

use crate::abi::*;
use crate::boundary::{Outcome, Ptr};
use crate::library::Library;
use crate::loans::lend;
use crate::queue::Setup;

pub(super) const KIB: u64 = 1 << 10;
pub(super) const HOST: MemFlags = MemFlags::HOST_ACCESS;
pub(super) const PINNED: MemFlags = HOST.union(MemFlags::NON_PAGED);
pub(super) const VRAM: MemFlags = MemFlags::NON_PAGED.union(MemFlags::COARSE_GRAIN);
pub(super) const NO_SVM: &[(&str, &str)] = &[("HSA_USE_SVM", "0")];
/// The node of the first GPU.
pub(super) const GPU: u32 = 1;
/// For what must happen. It only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

/// An arm64 machine with these GPUs.
pub(super) fn board(chips: &[&str], kernel: &str, page_kib: u64) -> Board {
    let mut board = Board::named("altra").unwrap();
    board.gpus = (chips
        .iter()
        .map(|chip| Gpu::of(chip.parse().unwrap()).unwrap()))
    .collect();
    board.kernel = kernel.to_owned();
    board.page_size = (page_kib * KIB) as usize;
    board
}

/// Runs the current test with no other beside it. All libraries in a process draw on the same
/// addresses.
pub(super) fn in_own_process(test: impl FnOnce()) {
    const INSIDE: &str = "KFD_TEST_CASE";
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact"]);
    let output = command.env(INSIDE, "").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && text.contains(" 1 passed;"),
        "{text}"
    );
}

fn from_c<T>(pointer: *mut T) -> Ptr<T> {
    // SAFETY: a test stands in for the C caller, and keeps the same promise.
    unsafe { Ptr::new(pointer) }
}

pub(super) fn ptr<T>(value: &mut T) -> Ptr<T> {
    from_c(value)
}

pub(super) fn array<T>(items: &mut [T]) -> Ptr<T> {
    from_c(items.as_mut_ptr())
}

pub(super) fn address_of(bytes: &mut [u8]) -> u64 {
    bytes.as_mut_ptr().expose_provenance() as u64
}

/// What a function writes through its last argument.
pub(super) fn output<T: Default>(call: impl FnOnce(Ptr<T>) -> Outcome) -> Outcome<T> {
    let mut value = T::default();
    call(ptr(&mut value)).map(|()| value)
}

/// Memory that the library has allocated, as the CPU sees it.
pub(super) fn at<T>(address: u64) -> Ptr<T> {
    from_c(ptr::with_exposed_provenance_mut(address as usize))
}

/// The status of a refusal, which must say why in these words.
#[track_caller]
pub(super) fn refusal<T>(outcome: Outcome<T>, words: &str) -> Status {
    let failure = outcome.err().expect("a refusal");
    let text = failure.reason.expect("a reason").text;
    assert!(text.contains(words), "{text}");
    failure.status
}

/// The status of a failure that must print nothing.
#[track_caller]
pub(super) fn silent<T>(outcome: Outcome<T>) -> Status {
    let failure = outcome.err().expect("a failure");
    assert!(failure.reason.is_none(), "{failure:?}");
    failure.status
}

pub(super) fn setup(ring: u64, ring_bytes: u64) -> Setup {
    Setup {
        percentage: 100,
        priority: 0,
        ring,
        ring_bytes,
    }
}

pub(super) struct Rig {
    library: Library,
    pub audit: Arc<Audit>,
}

impl Deref for Rig {
    type Target = Library;

    fn deref(&self) -> &Library {
        &self.library
    }
}

impl Rig {
    pub(super) fn closed(board: &Board, variables: &'static [(&str, &str)]) -> Self {
        Self::behind(Arc::new(Sim::new(board, &[]).unwrap()), variables)
    }

    /// A closed library on any machine.
    pub(super) fn behind(door: Arc<dyn Door>, variables: &'static [(&str, &str)]) -> Self {
        let audit = Arc::new(Audit::new(door));
        let variable =
            |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1.to_owned());
        let library = Library::new(audit.clone(), Box::new(variable), Box::leak(Box::default()));
        Self { library, audit }
    }

    pub(super) fn new(board: &Board, variables: &'static [(&str, &str)]) -> Self {
        let rig = Self::closed(board, variables);
        rig.start().unwrap();
        rig
    }

    pub(super) fn start(&self) -> Outcome<SystemProperties> {
        self.open()?;
        output(|properties| self.acquire(properties))
    }

    /// What is live, apart from what the process keeps for good.
    pub(super) fn live(&self) -> Ledger {
        self.audit.ledger().leaks()
    }

    pub(super) fn alloc(&self, node: u32, bytes: u64, flags: MemFlags) -> Outcome<u64> {
        output(|address| self.allocate(node, bytes, 0, flags, address))
    }

    pub(super) fn mapped(&self, node: u32, bytes: u64, flags: MemFlags) -> Outcome<u64> {
        let address = self.alloc(node, bytes, flags)?;
        self.map(address, bytes, Ptr::NULL).map(|()| address)
    }

    pub(super) fn map_on(&self, address: u64, bytes: u64, nodes: &[u32]) -> Outcome<u64> {
        output(|result| self.map_to_nodes(address, bytes, result, nodes.len() as u64, lend(nodes)))
    }

    pub(super) fn discard(&self, address: u64) -> Outcome {
        self.unmap(address)?;
        self.free(address)
    }

    pub(super) fn info(&self, address: u64) -> Outcome<PointerInfo> {
        output(|info| self.pointer_info(address, info))
    }

    pub(super) fn nodes_with(&self, address: u64) -> Vec<u32> {
        let info = self.info(address).unwrap();
        info.mapped.read_all(info.mapped_count as usize).unwrap()
    }

    pub(super) fn event(&self, kind: EventType) -> Outcome<Ptr<Event>> {
        let (mut descriptor, mut event) = (
            EventDescriptor {
                kind,
                ..Default::default()
            },
            Ptr::NULL,
        );
        self.create_event(ptr(&mut descriptor), false, false, ptr(&mut event))?;
        Ok(event)
    }

    /// Copies between two GPU addresses, and waits for the interrupt.
    pub(super) fn copy(&self, node: u32, to: u64, from: u64, bytes: u32) -> Outcome {
        let (queue, ring, done) = self.start_copy(node, to, from, bytes)?;
        self.wait(&[done], true, PATIENCE.as_millis() as u32, Ptr::NULL)?;
        self.destroy_queue(queue)?;
        self.destroy_event(done)?;
        self.discard(ring)
    }

    /// Returns the SDMA queue that it makes for the copy, its ring, and the event that ends it.
    pub(super) fn start_copy(
        &self,
        node: u32,
        to: u64,
        from: u64,
        bytes: u32,
    ) -> Outcome<(u64, u64, Ptr<Event>)> {
        let (ring, done) = (
            self.mapped(0, 64 * KIB, HOST)?,
            self.event(EventType::SIGNAL)?,
        );
        let queue = output(|made| {
            self.create_queue(
                node,
                QueueKind::SDMA,
                setup(ring, 64 * KIB),
                Ptr::NULL,
                made,
            )
        })?;
        let major = self.system()?.gpu_at(node)?.gpu.gfx().major.into();
        let Event { id, mailbox, .. } = done.read()?;
        let packets = [
            sdma::Copy::new(major, to, from, bytes).as_bytes(),
            sdma::Fence::new(major, mailbox, id).as_bytes(),
            sdma::Trap::new(id).as_bytes(),
        ]
        .concat();
        let end = packets.len();
        at(ring).write_all(packets)?;
        for register in [queue.write_pointer, queue.doorbell] {
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
            // SAFETY: both are the queue's, aligned, and as wide as its GPU has them.
            unsafe {
                match major {
                    ..9 => ptr::with_exposed_provenance_mut::<u32>(register as usize)
                        .write_volatile(end as u32),
                    _ => ptr::with_exposed_provenance_mut::<u64>(register as usize)
                        .write_volatile(end as u64),
                }
            }
        }
        Ok((queue.id, ring, done))
    }

    /// Drops the library, and checks that nothing leaked or was released out of order.
    #[track_caller]
    pub(super) fn finish(self) {
        drop(self.library);
        assert_eq!(self.audit.ledger().leaks(), Ledger::default());
        let log = self.audit.text(Path::new("/dev/kmsg")).unwrap();
        // The simulator lacks AMDGPU_INFO, without which a node has no family.
        let objects = |line: &&str| line.contains("kfd-sim:") && !line.ends_with("DRM calls");
        assert_eq!(log.lines().find(objects), None);
    }
}
