//! Why a traced call other than CREATE_QUEUE was refused.

use kfd_thunk::Errno;
use kfd_thunk::sys::kfd::{AllocFlags, AllocMemoryOfGpu, MapMemoryToGpu, Svm, UpdateQueue};

use super::ledger::Weight;
use super::{Explained, Setting};
use crate::findings::remedies::{self, DRIVER_DEBUG};
use crate::model::finding::{Finding, Id, Severity};
use crate::model::trace::record::{Call, Device, Raw};
use crate::model::trace::space::{KINDS, kind_of};
use crate::model::units;
use crate::rules::check::{access, failure};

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

/// An integer argument, by its name.
pub(super) fn field(call: &Call, name: &str) -> Option<u64> {
    let field = call
        .known()?
        .layout
        .fields
        .iter()
        .find(|field| field.name == name)?;
    Some(field.integer(&call.ioctl()?.sent.as_ref()?.0)? as u64)
}

/// For the calls on a live queue that wait for the GPU's scheduler.
fn scheduler_timeout(setting: Setting<'_>, call: &Call, errno: Errno) -> Option<Finding> {
    let id = field(call, "queue_id").filter(|_| call.name() != "GET_QUEUE_WAVE_STATE")? as u32;
    let gpu = setting.space.queues.get(&id).map(|queue| queue.gpu_id);
    failure::scheduler_timeout(setting.context(gpu), errno, true, &call.log)
}

pub(super) fn refusal(setting: Setting<'_>, call: &Call, errno: Errno) -> Explained {
    let name = call.name();
    let look_up = |table: &[(&str, Errno, &'static str)]| {
        table
            .iter()
            .find(|row| (row.0, row.1) == (&name, errno))
            .map(|row| row.2)
    };
    if let Raw::Open { .. } = call.raw {
        return open(setting, call, errno);
    }
    if let Some(explained) =
        page_size(setting, call, errno).or_else(|| memory(setting, call, errno))
    {
        return explained;
    }
    let unknown = call.ioctl().is_some() && (call.known().is_none() || errno == Errno::ENOTTY);
    let too_new = |&(call, since): &(&str, u32)| {
        call == name && (setting.space.minor_version).is_some_and(|minor| minor < since)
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
        return Explained::new(Weight::Expected, why, None);
    }

    let cause = evident(setting, call, errno).or_else(|| look_up(MEANINGS).map(String::from));
    let why = cause.clone().unwrap_or("no known rule explains it".into());
    let finding = scheduler_timeout(setting, call, errno).unwrap_or_else(|| {
        let in_use = errno == Errno::EBUSY && name.contains("_MEMORY_");
        let id = if in_use { Id::MemoryInUse } else { Id::CallRefused };
        Finding::error(id, format!("The driver refused {name} with {errno:?}."))
            .inferred(match cause {
                Some(cause) => format!("From the arguments and the errno: {cause}."),
                None => "No known rule explains it.".into(),
            })
            .remedies(in_use.then(|| "Destroy a queue before unmapping its buffers, and unmap a buffer before freeing it.".into()))
            .remedy(DRIVER_DEBUG)
    });
    let weight = if name == "ACQUIRE_VM" {
        Weight::Vital
    } else {
        Weight::Ordinary
    };
    Explained::new(weight, why, Some(finding.observed(failed(call, errno))))
}

fn failed(call: &Call, errno: Errno) -> String {
    match call
        .known()
        .zip(call.ioctl().and_then(|ioctl| ioctl.sent.as_ref()))
    {
        Some((known, sent)) => format!("{} failed with {errno}.", known.layout.display(&sent.0)),
        None => format!("{} failed with {errno}.", call.name()),
    }
}

fn open(setting: Setting<'_>, call: &Call, errno: Errno) -> Explained {
    let Raw::Open { path, access } = &call.raw else {
        return Explained::new(Weight::Expected, "no known rule explains it", None);
    };
    if call.device == Device::Render {
        // Runtimes try every render node, and those of other GPUs are not theirs to have.
        let minor = path
            .rsplit_once("renderD")
            .and_then(|(_, minor)| minor.parse().ok());
        let mut gpus = setting.header.gpus.iter();
        if !gpus.any(|gpu| gpu.properties.get("drm_render_minor") == minor.as_ref()) {
            return Explained::new(
                Weight::Expected,
                "it is the node of no GPU that KFD shows",
                None,
            );
        }
    }
    let finding = match errno {
        Errno::ENOENT if !setting.header.driver_present => Finding::error(
            Id::KfdDeviceMissing,
            format!("{path} does not exist, and sysfs shows no KFD either."),
        )
        .remedy(
            "Run `kfdprobe check`, which looks for the card, the module and the kernel's options.",
        )
        .fact("path", path.clone()),
        Errno::ENOENT
        | Errno::EACCES
        | Errno::EPERM
        | Errno::EINVAL
        | Errno::EAGAIN
        | Errno::ENOMEM => access::cannot_open(setting.context(None), path, errno, access.as_ref()),
        _ => Finding::error(Id::CallRefused, format!("{path} cannot be opened.")),
    };
    // A container that is given one GPU of several lacks the others' nodes on purpose.
    let spare =
        call.device == Device::Render && setting.header.gpus.len() > 1 && errno != Errno::EACCES;
    let weight = if spare {
        Weight::Expected
    } else {
        Weight::Vital
    };
    let why = finding.summary.clone();
    Explained::new(
        weight,
        why,
        Some(finding.observed(format!("Opening it failed with {errno}."))),
    )
}

/// What is refused only because pages are larger than 4K.
fn page_size(setting: Setting<'_>, call: &Call, errno: Errno) -> Option<Explained> {
    let (pages, page) = (setting.context(None).large_pages()?, setting.page());
    let allocation = |kind| {
        call.sent::<AllocMemoryOfGpu>()
            .filter(|args| args.flags.contains(kind))
    };
    let maps = |kind| matches!(call.raw, Raw::Mmap { offset, .. } if call.device == Device::Kfd && offset >> 62 == kind);
    let misaligned = |args: Svm| !(args.start_addr | args.size).is_multiple_of(page);
    let small_ring = |args: UpdateQueue| (4096..page).contains(&args.ring_size.into());
    let starts_in_page = matches!(call.raw, Raw::Mmap { address, flags, .. }
        if flags & libc::MAP_FIXED != 0 && address.is_multiple_of(4096) && !address.is_multiple_of(page));
    let (weight, why, sequel, remedies) = match errno {
        Errno::EINVAL if starts_in_page && call.device == Device::Render => (
            Weight::Ordinary,
            "a buffer cannot be mapped at an address inside a page",
            "It is probably scratch memory, which ROCr cuts from its pool in units of 4096 bytes. ROCr takes the failure for a lack of memory.",
            remedies::scratch(setting.swap()).collect(),
        ),
        Errno::ENOMEM | Errno::EINVAL
            if allocation(AllocFlags::MMIO_REMAP).is_some() || maps(0) =>
        {
            (
                Weight::Expected,
                "the driver offers no MMIO page",
                "Runtimes go on without the HDP flush register.",
                Vec::new(),
            )
        }
        Errno::EINVAL if allocation(AllocFlags::DOORBELL).is_some_and(|args| args.size == 8192) => {
            (
                Weight::Settled,
                "the doorbells take a whole page, not 8192 bytes",
                "A thunk before 6.2 then maps them for the CPU alone. Queues work until the GPU rings a doorbell itself, as in device-side enqueue, and that is a memory fault.",
                remedies::doorbells(setting.swap()).collect(),
            )
        }
        Errno::EINVAL if call.sent().is_some_and(misaligned) => (
            Weight::Ordinary,
            "this SVM range is not made of whole pages",
            "The runtime has probably rounded it to 4096 bytes.",
            remedies::SVM_RANGES.map(String::from).into(),
        ),
        Errno::EFAULT if call.sent().is_some_and(small_ring) => (
            Weight::Ordinary,
            "a ring that is smaller than a page cannot be updated",
            "The driver wants the ring's size to equal its mapping's.",
            vec![remedies::FOUR_K.into()],
        ),
        _ => return None,
    };
    // The doorbells are a hazard however the program ends, and no reason for it to have failed.
    let severity = match weight {
        Weight::Settled => Severity::Warning,
        _ => Severity::Error,
    };
    let summary = format!("With {pages}, {why}.");
    let finding = Finding::new(severity, Id::PageSizeMismatch, summary)
        .observed(failed(call, errno))
        .inferred(sequel)
        .remedies(remedies)
        .fact("page_size", page);
    Some(Explained::new(
        weight,
        format!("with {pages}, {why}"),
        Some(finding),
    ))
}

/// An allocation that is well formed, and that this machine cannot give.
fn memory(setting: Setting<'_>, call: &Call, errno: Errno) -> Option<Explained> {
    let args = call
        .sent::<AllocMemoryOfGpu>()
        .filter(|args| args.size != 0)?;
    let kind = kind_of(args.flags)?;
    let (flag, name) = KINDS[kind];
    let gpu = setting.context(Some(args.gpu_id)).gpu;
    let (why, finding) = match errno {
        Errno::ENOMEM if flag == AllocFlags::MMIO_REMAP => {
            return Some(Explained::new(
                Weight::Expected,
                "this GPU offers no MMIO page",
                None,
            ));
        }
        Errno::ENOMEM if flag != AllocFlags::DOORBELL => {
            let held = units::bytes(setting.space.in_use[kind]);
            let finding = Finding::error(
                Id::OutOfMemory,
                format!("The driver has no more {name} memory to give."),
            )
            .inferred("The limits are shared by all processes.")
            .remedy("Use less memory, or stop other programs that use the GPU.")
            .remedies((flag == AllocFlags::GTT).then(|| {
                "GTT is limited to half of RAM, unless ttm.pages_limit raises that.".into()
            }))
            .fact("requested_bytes", args.size);
            let asked = format!("{} more of {name} memory", units::bytes(args.size));
            let finding =
                finding.observed(format!("The process held {held}, and asked for {asked}."));
            (format!("a limit does not allow {asked}"), finding)
        }
        Errno::EINVAL
            if args.flags.contains(AllocFlags::VRAM | AllocFlags::PUBLIC)
                && gpu?.large_bar == Some(false) =>
        {
            let finding = Finding::error(
                Id::SmallBar,
                "The program wants VRAM that the CPU can reach, and the BAR is too small for that.",
            )
            .remedy("Turn on Resizable BAR and 64-bit decoding in the firmware.");
            (
                "PUBLIC VRAM needs a BAR that covers all of VRAM".into(),
                finding,
            )
        }
        _ => return None,
    };
    Some(Explained::new(
        Weight::Ordinary,
        why,
        Some(finding.observed(failed(call, errno))),
    ))
}

/// A cause that the arguments or the earlier calls show.
fn evident(setting: Setting<'_>, call: &Call, errno: Errno) -> Option<String> {
    let (space, ioctl, name) = (setting.space, call.ioctl()?, call.name());
    let mut gpus = field(call, "gpu_id")
        .map(|id| id as u32)
        .into_iter()
        .chain(call.array("device_ids"));
    let handle = field(call, "handle")
        .filter(|_| !["ALLOC_MEMORY_OF_GPU", "IMPORT_DMABUF"].contains(&&*name));
    let buffer = handle.and_then(|handle| space.buffers.get(&handle));
    let sure = setting.saw_everything();
    Some(match errno {
        Errno::EBADF if !name.contains("DMABUF") => {
            "the descriptor was opened by another process: a child must open /dev/kfd again".into()
        }
        Errno::EFAULT if ioctl.sent.is_none() => {
            format!("the argument at {:#x} cannot be read", ioctl.address)
        }
        Errno::EFAULT => format!(
            "{} cannot be read",
            ioctl.pointed.iter().find(|(_, bytes)| bytes.is_none())?.0
        ),
        Errno::ESRCH | Errno::ENODEV if sure => {
            format!(
                "GPU {} has not had ACQUIRE_VM",
                gpus.find(|gpu| !space.acquired.contains(gpu))?
            )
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
            let known = !setting.header.gpus.is_empty() && name != "GET_DMABUF_INFO";
            match gpus.find(|&gpu| known && setting.node(gpu).is_none()) {
                Some(gpu) => format!("this process can see no GPU with id {gpu}"),
                None => malformed(setting, call)?,
            }
        }
        _ => return None,
    })
}

fn malformed(setting: Setting<'_>, call: &Call) -> Option<String> {
    if let Some(args) = call.sent::<AllocMemoryOfGpu>() {
        let why = match kind_of(args.flags).map(|kind| KINDS[kind].0) {
            _ if args.size == 0 => "the size is 0",
            None => "the flags name no kind of memory",
            Some(AllocFlags::USERPTR) if args.mmap_offset == 0 => "the userptr is null",
            Some(AllocFlags::DOORBELL) => "the size is not that of a process's doorbells",
            Some(AllocFlags::MMIO_REMAP) if args.size != setting.page() => {
                "the size is not one page"
            }
            _ => return None,
        };
        return Some(why.into());
    }
    let args = call.sent::<MapMemoryToGpu>()?;
    let buffer = setting.space.buffers.get(&args.handle)?;
    if args.n_devices == 0 || args.n_success > args.n_devices {
        return Some("n_devices is 0, or less than n_success".into());
    }
    if buffer.address == 0 || !buffer.address.is_multiple_of(4096) {
        return Some(format!(
            "the buffer's address, {:#x}, is 0 or not 4K-aligned",
            buffer.address
        ));
    }
    let other = setting.space.buffers.values().find(|other| {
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
