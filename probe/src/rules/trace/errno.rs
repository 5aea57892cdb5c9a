//! Why a traced call other than CREATE_QUEUE was refused.

use kfd_thunk::Errno;
use kfd_thunk::sys::kfd::{AllocFlags, AllocMemoryOfGpu, MapMemoryToGpu, Svm, UpdateQueue};

use super::caller::Caller;
use super::ledger::{Weight, field};
use super::reason::Explained;
use crate::findings::Cause;
use crate::findings::access::{CannotOpen, Obstacle};
use crate::findings::inputs::InTrace;
use crate::findings::memory::Memory;
use crate::findings::pages::PartOfPage;
use crate::findings::pcie::SmallBar;
use crate::model::trace::{Call, Device, KINDS, Raw, kind_of};
use crate::model::{Finding, Severity, units};
use crate::rules::calls;

/// What the driver means by an errno, where nothing in the trace narrows it down.
#[rustfmt::skip]
const MEANINGS: &[(&str, Errno, &str)] = &[
    ("GET_PROCESS_APERTURES_NEW", Errno::EINVAL, "num_of_nodes is above the number of topology nodes"),
    ("ACQUIRE_VM", Errno::EBUSY, "the process has acquired this GPU through another open of the render node, as two runtimes in one process do"),
    ("ACQUIRE_VM", Errno::EINVAL, "drm_fd is not this GPU's render node, or another process has its VM"),
    ("RUNTIME_ENABLE", Errno::EEXIST, "the process already has a queue"),
    ("RUNTIME_ENABLE", Errno::EBUSY, "the runtime is already enabled"),
    ("ALLOC_MEMORY_OF_GPU", Errno::EADDRINUSE, "the range is already registered for SVM"),
    ("ALLOC_MEMORY_OF_GPU", Errno::EFAULT, "the userptr range is not all mapped in the process"),
    ("MAP_MEMORY_TO_GPU", Errno::EINVAL, "the address is out of range or overlaps a mapping, or a GPU cannot reach this peer's memory"),
    ("MAP_MEMORY_TO_GPU", Errno::ENOMEM, "the handle is unknown, or there is no memory for the buffer or its page tables"),
    ("UNMAP_MEMORY_FROM_GPU", Errno::EBUSY, "a queue still uses the buffer"),
    ("FREE_MEMORY_OF_GPU", Errno::EBUSY, "the buffer is still mapped on a GPU"),
    ("UPDATE_QUEUE", Errno::EFAULT, "the queue is unknown, or the ring is not one whole mapping"),
    ("CREATE_EVENT", Errno::EINVAL, "the event page was given before, or is too small, or its handle is unknown"),
    ("CREATE_EVENT", Errno::ENOMEM, "no event page was given, or there is no memory"),
    ("WAIT_EVENTS", Errno::EINVAL, "an event does not exist, or was destroyed during the wait"),
    ("WAIT_EVENTS", Errno::EIO, "an event was destroyed during the wait"),
    ("SVM", Errno::EFAULT, "the range is not all mapped in the process"),
    ("SVM", Errno::EADDRINUSE, "the range overlaps a buffer"),
    ("mmap", Errno::EACCES, "the buffer belongs to another open of the render node"),
    ("mmap", Errno::EPERM, "a userptr, or VRAM that the CPU may not access, cannot be mapped"),
    ("mmap", Errno::EINVAL, "the offset names nothing, or the length is wrong for it"),
];

/// Refusals with which a runtime finds out what the driver can do.
#[rustfmt::skip]
const PROBES: &[(&str, Errno, &str)] = &[
    ("SET_XNACK_MODE", Errno::EPERM, "this GPU or kernel cannot retry faults"),
    ("SVM", Errno::EPERM, "this kernel has no SVM"),
    ("ALLOC_QUEUE_GWS", Errno::ENODEV, "this GPU has no global wave sync"),
    ("CREATE_EVENT", Errno::ENOSPC, "the process has used all its signal events, so further signals are polled"),
];

/// The minor version that brought each call. Until Linux 6.17.8, a call that is unknown is EINVAL.
const SINCE: &[(&str, u32)] = &[
    ("SVM", 5),
    ("AVAILABLE_MEMORY", 9),
    ("EXPORT_DMABUF", 12),
    ("RUNTIME_ENABLE", 13),
    ("DBG_TRAP", 13),
    ("CREATE_PROCESS", 19),
    ("PROFILER", 23),
];

/// For the calls on a live queue that wait for the GPU's scheduler.
fn scheduler_timeout(caller: Caller<'_>, call: &Call, errno: Errno) -> Option<Finding> {
    let id = field(call, "queue_id").filter(|_| call.name() != "GET_QUEUE_WAVE_STATE")? as u32;
    let gpu = caller.space.queues.get(&id).map(|queue| queue.gpu_id);
    calls::scheduler_timeout(caller.context(gpu), errno, true, &call.log)
}

pub(super) fn refusal(caller: Caller<'_>, call: &Call, errno: Errno) -> Explained {
    let name = call.name();
    let look_up = |table: &[(&str, Errno, &'static str)]| {
        (table.iter()).find_map(|&(call, code, why)| (call == name && code == errno).then_some(why))
    };
    if let Raw::Open { .. } = call.raw {
        return open(caller, call, errno);
    }
    if let Some(explained) = page_size(caller, call, errno).or_else(|| memory(caller, call, errno))
    {
        return explained;
    }
    let unknown = call.ioctl().is_some() && (call.known().is_none() || errno == Errno::ENOTTY);
    let too_new = |&(call, since): &(&str, u32)| {
        call == name && (caller.space.minor_version).is_some_and(|minor| minor < since)
    };
    let probe = match call.device {
        Device::Render if call.ioctl().is_some() => {
            Some("the render node's refusals are not diagnosed")
        }
        _ if errno == Errno::EINVAL && SINCE.iter().any(too_new) => {
            Some("the driver's version is older than this call")
        }
        _ if unknown => Some("whatever is behind this descriptor does not have this call"),
        _ => look_up(PROBES),
    };
    if let Some(why) = probe {
        return Explained::expected(why);
    }

    let cause = evident(caller, call, errno).or_else(|| look_up(MEANINGS).map(String::from));
    let why = cause.clone().unwrap_or("no known rule explains it".into());
    let finding = scheduler_timeout(caller, call, errno).unwrap_or_else(|| {
        let cx = caller.context(None);
        match errno == Errno::EBUSY && name.contains("_MEMORY_") {
            true => Memory::InUse(&name).finding(cx),
            false => InTrace::Refused(&name, errno).finding(cx),
        }
        .inferred(match cause {
            Some(cause) => format!("From the arguments and the errno: {cause}."),
            None => "No known rule explains it.".into(),
        })
    });
    let weight = match &*name {
        "ACQUIRE_VM" => Weight::Vital,
        _ => Weight::Ordinary,
    };
    Explained::new(weight, why, finding.observed(failed(call, errno)))
}

fn failed(call: &Call, errno: Errno) -> String {
    let sent = call.ioctl().and_then(|ioctl| ioctl.sent.as_ref());
    match call.known().zip(sent) {
        Some((known, sent)) => format!("{} failed with {errno}.", known.layout.display(&sent.0)),
        None => format!("{} failed with {errno}.", call.name()),
    }
}

fn open(caller: Caller<'_>, call: &Call, errno: Errno) -> Explained {
    let Raw::Open { path, access } = &call.raw else {
        return Explained::expected("no known rule explains it");
    };
    if call.device == Device::Render {
        // Runtimes try every render node, and those of other GPUs are not theirs to have.
        let minor = (path.rsplit_once("renderD")).and_then(|(_, minor)| minor.parse().ok());
        let mut gpus = caller.header.gpus.iter();
        if !gpus.any(|gpu| gpu.properties.get("drm_render_minor") == minor.as_ref()) {
            return Explained::expected("it is the node of no GPU that KFD shows");
        }
    }
    let cx = caller.context(None);
    let finding = match errno {
        Errno::ENOENT if !caller.header.driver_present => {
            (CannotOpen(path, Obstacle::NoDriver).finding(cx)).fact("path", &**path)
        }
        Errno::ENOENT
        | Errno::EACCES
        | Errno::EPERM
        | Errno::EINVAL
        | Errno::EAGAIN
        | Errno::ENOMEM => calls::cannot_open(cx, path, errno, access.as_ref()),
        _ => InTrace::CannotOpen(path).finding(cx),
    };
    // A container that is given one GPU of several lacks the others' nodes on purpose.
    let spare =
        call.device == Device::Render && caller.header.gpus.len() > 1 && errno != Errno::EACCES;
    let weight = if spare {
        Weight::Expected
    } else {
        Weight::Vital
    };
    let why = finding.summary.clone();
    let finding = finding.observed(format!("Opening it failed with {errno}."));
    Explained::new(weight, why, finding)
}

/// What is refused only because pages are larger than 4K.
fn page_size(caller: Caller<'_>, call: &Call, errno: Errno) -> Option<Explained> {
    let cx = caller.context(None);
    let (pages, page) = (cx.large_pages()?, caller.page());
    let allocation = |kind| {
        call.sent::<AllocMemoryOfGpu>()
            .filter(|args| args.flags.contains(kind))
    };
    let maps = |kind| matches!(call.raw, Raw::Mmap { offset, .. } if call.device == Device::Kfd && offset >> 62 == kind);
    let misaligned = |args: Svm| !(args.start_addr | args.size).is_multiple_of(page);
    let small_ring = |args: UpdateQueue| (4096..page).contains(&args.ring_size.into());
    let starts_in_page = matches!(call.raw, Raw::Mmap { address, flags, .. }
        if flags & libc::MAP_FIXED != 0 && address.is_multiple_of(4096) && !address.is_multiple_of(page));
    let is_mmio = allocation(AllocFlags::MMIO_REMAP).is_some() || maps(0);
    let is_doorbells = allocation(AllocFlags::DOORBELL).is_some_and(|args| args.size == 8192);
    let (part, weight) = match errno {
        Errno::EINVAL if starts_in_page && call.device == Device::Render => {
            (PartOfPage::Scratch, Weight::Ordinary)
        }
        Errno::ENOMEM | Errno::EINVAL if is_mmio => (PartOfPage::Mmio, Weight::Expected),
        Errno::EINVAL if is_doorbells => (PartOfPage::Doorbells, Weight::Settled),
        Errno::EINVAL if call.sent().is_some_and(misaligned) => {
            (PartOfPage::SvmRange, Weight::Ordinary)
        }
        Errno::EFAULT if call.sent().is_some_and(small_ring) => {
            (PartOfPage::RingUpdate, Weight::Ordinary)
        }
        _ => return None,
    };
    let mut finding = part.finding(cx).observed(failed(call, errno));
    // The doorbells are a hazard however the program ends, and no reason for it to have failed.
    if weight == Weight::Settled {
        finding.severity = Severity::Warning;
    }
    let why = format!("with {pages}, {}", part.why());
    Some(Explained::new(weight, why, finding))
}

/// An allocation that is well formed, and that this machine cannot give.
fn memory(caller: Caller<'_>, call: &Call, errno: Errno) -> Option<Explained> {
    let args = (call.sent::<AllocMemoryOfGpu>()).filter(|args| args.size != 0)?;
    let kind = kind_of(args.flags)?;
    let (flag, name) = KINDS[kind];
    let cx = caller.context(Some(args.gpu_id));
    let is_public = args.flags.contains(AllocFlags::VRAM | AllocFlags::PUBLIC);
    let (why, finding) = match errno {
        Errno::ENOMEM if flag == AllocFlags::MMIO_REMAP => {
            return Some(Explained::expected("this GPU offers no MMIO page"));
        }
        Errno::ENOMEM if flag != AllocFlags::DOORBELL => {
            let held = units::bytes(caller.space.in_use[kind]);
            let asked = format!("{} more of {name} memory", units::bytes(args.size));
            let finding = (Memory::Exhausted(Some(name)).finding(cx))
                .observed(format!("The process held {held}, and asked for {asked}."))
                .fact("requested_bytes", args.size);
            (format!("a limit does not allow {asked}"), finding)
        }
        Errno::EINVAL if is_public && cx.gpu?.large_bar == Some(false) => {
            let why = "PUBLIC VRAM needs a BAR that covers all of VRAM";
            (why.into(), SmallBar::Refused.finding(cx))
        }
        _ => return None,
    };
    let finding = finding.observed(failed(call, errno));
    Some(Explained::new(Weight::Ordinary, why, finding))
}

/// A cause that the arguments or the earlier calls show.
fn evident(caller: Caller<'_>, call: &Call, errno: Errno) -> Option<String> {
    let (space, ioctl, name) = (caller.space, call.ioctl()?, call.name());
    let own = field(call, "gpu_id").map(|id| id as u32);
    let mut gpus = own.into_iter().chain(call.array("device_ids"));
    let handle = field(call, "handle")
        .filter(|_| !["ALLOC_MEMORY_OF_GPU", "IMPORT_DMABUF"].contains(&&*name));
    let buffer = handle.and_then(|handle| space.buffers.get(&handle));
    let sure = caller.saw_everything();
    Some(match errno {
        Errno::EBADF if !name.contains("DMABUF") => {
            "the descriptor was opened by another process: a child must open /dev/kfd again".into()
        }
        Errno::EFAULT if ioctl.sent.is_none() => {
            format!("the argument at {:#x} cannot be read", ioctl.address)
        }
        Errno::EFAULT => {
            let (name, _) = ioctl.pointed.iter().find(|(_, bytes)| bytes.is_none())?;
            format!("{name} cannot be read")
        }
        Errno::ESRCH | Errno::ENODEV if sure => {
            let gpu = gpus.find(|gpu| !space.acquired.contains(gpu))?;
            format!("GPU {gpu} has not had ACQUIRE_VM")
        }
        Errno::EPERM if handle.is_some() && handle == space.event_page => {
            "the event page can never be freed".into()
        }
        Errno::EBUSY if name == "UNMAP_MEMORY_FROM_GPU" => {
            format!("queue {} still uses the buffer", space.queue_in(buffer?)?)
        }
        Errno::EINVAL | Errno::ENOMEM if sure && handle.is_some() && buffer.is_none() => {
            match space.freed.iter().any(|old| Some(old.handle) == handle) {
                true => "the buffer has been freed".into(),
                false => "no buffer has this handle".into(),
            }
        }
        Errno::EINVAL => {
            let known = !caller.header.gpus.is_empty() && name != "GET_DMABUF_INFO";
            match gpus.find(|&gpu| known && caller.node(gpu).is_none()) {
                Some(gpu) => format!("this process can see no GPU with id {gpu}"),
                None => malformed(caller, call)?,
            }
        }
        _ => return None,
    })
}

fn malformed(caller: Caller<'_>, call: &Call) -> Option<String> {
    if let Some(args) = call.sent::<AllocMemoryOfGpu>() {
        let why = match kind_of(args.flags).map(|kind| KINDS[kind].0) {
            _ if args.size == 0 => "the size is 0",
            None => "the flags name no kind of memory",
            Some(AllocFlags::USERPTR) if args.mmap_offset == 0 => "the userptr is null",
            Some(AllocFlags::DOORBELL) => "the size is not that of a process's doorbells",
            Some(AllocFlags::MMIO_REMAP) if args.size != caller.page() => {
                "the size is not one page"
            }
            _ => return None,
        };
        return Some(why.into());
    }
    let args = call.sent::<MapMemoryToGpu>()?;
    let buffer = caller.space.buffers.get(&args.handle)?;
    if args.n_devices == 0 || args.n_success > args.n_devices {
        return Some("n_devices is 0, or less than n_success".into());
    }
    if buffer.address == 0 || !buffer.address.is_multiple_of(4096) {
        return Some(format!(
            "the buffer's address, {:#x}, is 0 or not 4K-aligned",
            buffer.address
        ));
    }
    let other = caller.space.buffers.values().find(|other| {
        other.handle != buffer.handle
            && (other.address < buffer.end() && buffer.address < other.end())
            && call
                .array("device_ids")
                .any(|gpu| other.mapped_on.contains(&gpu))
    })?;
    Some(format!(
        "the buffer overlaps the one that is mapped at {:#x}",
        other.address
    ))
}
