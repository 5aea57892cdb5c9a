//! The hidden arguments through which a kernel reaches its language's runtime.
//!
//! A compiler declares every one that it cannot prove unused, so a kernel is not refused for them.
//! It is given ones that stop it at their first use, in a way that says which it was.
//!
//! For a hostcall, AMD's device library fills in a packet, pushes it on a stack, rings a signal and
//! then spins. Here the signal is at [`NOWHERE`], so the wave traps before it can spin, and the
//! packet says what it wanted. The heap is empty, so `malloc` makes a hostcall too.

use std::sync::OnceLock;

use crate::code::{Argument, ArgumentKind, Hidden, KernelInfo};
use crate::{Buffer, Gpu, Memory, Result, TrapCause};

/// In no aperture of any GPU.
pub(crate) const NOWHERE: u64 = 0xdead << 48;

/// The heap's bookkeeping comes after the stacks, and has the room that HIP gives it.
const HEAP: usize = 256;
const HEAP_BYTES: usize = 128 << 10;

// The one packet: a header, and eight words for each of 64 lanes.
const ACTIVE_LANES: usize = 8;
const SERVICE: usize = 16;
const PAYLOAD: usize = 64;
const LANE_BYTES: usize = 64;

const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;
/// The first argument of a message that is printed.
const TO_STDERR: u64 = 1;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Service {
    Printf,
    Hostcall,
    Heap,
    /// A grid barrier or device enqueue.
    Lacking,
}

impl Service {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "hidden_printf_buffer" => Self::Printf,
            "hidden_hostcall_buffer" => Self::Hostcall,
            "hidden_heap_v1" => Self::Heap,
            "hidden_multigrid_sync_arg" | "hidden_default_queue" | "hidden_completion_action" => {
                Self::Lacking
            }
            _ => return None,
        })
    }
}

/// The services for which a kernel is given [`NOWHERE`], if there is reason to think that it used one
/// in this function.
pub(crate) fn lacking(kernel: &KernelInfo, function: &str) -> Vec<String> {
    let lacking = |argument: &Argument| match &argument.kind {
        ArgumentKind::Hidden(Hidden::Service(name)) => {
            (Service::named(name) == Some(Service::Lacking)).then(|| name.clone())
        }
        _ => None,
    };
    let mut names = Vec::from_iter(kernel.arguments.iter().filter_map(lacking));
    // Code that declares all three is unoptimised, so the device library's functions are not inlined.
    let is_library = function.starts_with("__ockl_") || function.starts_with("__enqueue_");
    if names.len() == 3 && !is_library {
        names.clear();
    }
    names
}

/// A queue's hostcall buffer and heap, which are made when a kernel first declares one.
#[derive(Default)]
pub(crate) struct Services(OnceLock<Buffers>);

struct Buffers {
    /// What the waves use atomics on.
    shared: Buffer,
    /// What the CPU must see while they are halted.
    packet: Buffer,
}

impl Services {
    pub(crate) fn hostcall_buffer(&self, gpu: &Gpu) -> Result<u64> {
        if let Some(buffers) = self.0.get() {
            return Ok(buffers.shared.address());
        }
        let packet = Memory::CONTROL.dedicated().label("hostcall packet");
        let packet = gpu.alloc(packet, PAYLOAD + 64 * LANE_BYTES)?;
        let shared = gpu.alloc(Memory::CACHED.label("device heap"), HEAP + HEAP_BYTES)?;
        // After these come the two stacks and a mask of indices. As zeros, they always give packet 0.
        let (headers, payloads, signal) =
            (packet.address(), packet.address() + PAYLOAD as u64, NOWHERE);
        shared.write(0, &[headers, payloads, signal])?;
        Ok(self
            .0
            .get_or_init(|| Buffers { shared, packet })
            .shared
            .address())
    }

    pub(crate) fn heap(&self, gpu: &Gpu) -> Result<u64> {
        Ok(self.hostcall_buffer(gpu)? + HEAP as u64)
    }

    /// What a kernel has asked the host for.
    pub(crate) fn request(&self) -> Option<TrapCause> {
        let packet = self.0.get()?.packet.window().ok()?;
        let lane = packet.load::<u64>(ACTIVE_LANES).ok()?.trailing_zeros() as usize;
        let first_argument = packet.load(PAYLOAD + lane * LANE_BYTES + 8).ok()?;
        Some(match (packet.load(SERVICE).ok()?, first_argument) {
            (0, _) => return None,
            (PRINTF, TO_STDERR) => TrapCause::Assertion,
            (PRINTF, _) => TrapCause::HostPrintf,
            (DEVICE_MEMORY, _) => TrapCause::Malloc,
            (service, _) => TrapCause::Hostcall(service),
        })
    }
}
