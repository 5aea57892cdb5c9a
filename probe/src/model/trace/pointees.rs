//! What each ioctl's argument points to, and what its unions hold.

use kfd_thunk::sys::drm::{self, InfoQuery};
use kfd_thunk::sys::kfd::*;
use kfd_thunk::sys::{Described, Layout, Plain};

use super::record::{Call, Device};
use Element::{Byte, Event, Id, Struct, Text, Word};

/// Enough for a wait on every event that a process can have.
const MOST_BYTES: u64 = 256 << 10;
/// Of data that has no structure, this much is shown.
const MOST_OPAQUE_BYTES: u64 = 256;

pub(crate) struct Pointee {
    pub name: &'static str,
    pub address: u64,
    pub count: u64,
    pub element: Element,
}

#[derive(Clone, Copy)]
pub(crate) enum Element {
    Id,
    Word,
    Byte,
    Text,
    Event,
    /// With the size that the caller gives it.
    Struct(Layout, u32),
}

impl Element {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Id | Self::Word => 4,
            Self::Byte | Self::Text => 1,
            Self::Event => size_of::<EventData>(),
            Self::Struct(_, size) => size.max(1) as usize,
        }
    }

    const fn of<T: Described>() -> Self {
        Self::Struct(T::LAYOUT, size_of::<T>() as u32)
    }
}

impl Pointee {
    pub(crate) fn bytes_to_read(&self) -> usize {
        let size = self.element.size() as u64;
        let most = match size {
            1 => MOST_OPAQUE_BYTES,
            _ => MOST_BYTES,
        };
        (self.count.min(most / size) * size) as usize
    }
}

/// An argument's type, the name of what it points to, the field with the address, the field with the
/// count or the size, and what is there.
type Pointer = (Name, Name, Name, Name, Element);
type Name = &'static str;

#[rustfmt::skip]
const INPUTS: &[Pointer] = &[
    ("MapMemoryToGpu",            "device_ids",     "device_ids_array_ptr", "n_devices",         Id),
    ("UnmapMemoryFromGpu",        "device_ids",     "device_ids_array_ptr", "n_devices",         Id),
    ("WaitEvents",                "events",         "events_ptr",           "num_events",        Event),
    ("SetCuMask",                 "cu_mask",        "cu_mask_ptr",          "num_cu_mask",       Word),
    ("DbgTrapSuspendQueues",      "queue_ids",      "queue_array_ptr",      "num_queues",        Word),
    ("DbgTrapResumeQueues",       "queue_ids",      "queue_array_ptr",      "num_queues",        Word),
    ("DbgAddressWatchDeprecated", "content",        "content_ptr",          "buf_size_in_bytes", Byte),
    ("DbgWaveControlDeprecated",  "content",        "content_ptr",          "buf_size_in_bytes", Byte),
    ("CriuOp",                    "device_buckets", "devices",              "num_devices",       Element::of::<CriuDeviceBucket>()),
    ("CriuOp",                    "bo_buckets",     "bos",                  "num_bos",           Element::of::<CriuBoBucket>()),
];

/// What the driver only writes means nothing unless it has succeeded.
#[rustfmt::skip]
const OUTPUTS: &[Pointer] = &[
    ("GetProcessAperturesNew",    "apertures", "kfd_process_device_apertures_ptr", "num_of_nodes", Element::of::<ProcessDeviceApertures>()),
    ("GetTileConfig",             "tile_config",       "tile_config_ptr",       "num_tile_configs",       Word),
    ("GetTileConfig",             "macro_tile_config", "macro_tile_config_ptr", "num_macro_tile_configs", Word),
    ("GetQueueWaveState",         "header",       "ctl_stack_address", "",              Element::of::<ContextSaveAreaHeader>()),
    ("GetDmabufInfo",             "metadata",     "metadata_ptr",      "metadata_size", Byte),
    ("DbgTrapEnable",             "runtime_info", "rinfo_ptr",         "rinfo_size",    Element::of::<RuntimeInfo>()),
    ("DbgTrapQueryExceptionInfo", "info",         "info_ptr",          "info_size",     Byte),
    ("DbgTrapQueueSnapshot",      "queues",       "snapshot_buf_ptr",  "num_queues",    Element::of::<QueueSnapshotEntry>()),
    ("DbgTrapDeviceSnapshot",     "devices",      "snapshot_buf_ptr",  "num_devices",   Element::of::<DbgDeviceInfoEntry>()),
    ("Version",                   "driver",       "name",              "name_len",      Text),
    ("AmdgpuInfo",                "answer",       "return_pointer",    "return_size",   Word),
];

pub(crate) fn of(call: &Call) -> Vec<Pointee> {
    let (Some(known), Some(ioctl)) = (call.known(), call.ioctl()) else {
        return Vec::new();
    };
    let (Some(sent), Some(latest)) = (&ioctl.sent, ioctl.latest()) else {
        return Vec::new();
    };
    // A union is read as a structure of its own.
    let (layout, start) = union(call).map_or((known.layout, 0), |(_, at, layout)| (layout, at));
    let field = |bytes: &[u8], name: &str| {
        let field = layout.fields.iter().find(|field| field.name == name);
        let value = field.and_then(|field| field.integer(bytes.get(start..)?));
        value.unwrap_or(0) as u64
    };
    let pointee = |&(_, name, pointer, counter, element): &Pointer| {
        // Where the driver writes a count back, it has filled no more than there was room for.
        let count = field(&sent.0, counter).min(field(latest, counter));
        let one_sized = |layout| (1, Struct(layout, count.min(MOST_BYTES) as u32));
        let (count, element) = match (name, element) {
            ("cu_mask", _) => (count / 32, element),
            ("header", _) => (1, element),
            ("runtime_info", Struct(layout, _)) => one_sized(layout),
            ("queues" | "devices", Struct(layout, _)) => {
                (count, Struct(layout, field(&sent.0, "entry_size") as u32))
            }
            ("answer", _) => match drm::AmdgpuInfo::from_bytes(latest).query {
                InfoQuery::DEV_INFO => one_sized(drm::DeviceInfo::LAYOUT),
                InfoQuery::MEMORY => one_sized(drm::MemoryInfo::LAYOUT),
                _ => (count / 4, element),
            },
            _ => (count, element),
        };
        let address = field(&sent.0, pointer);
        (count != 0).then_some(Pointee {
            name,
            address,
            count,
            element,
        })
    };
    let outputs = if call.succeeded() { OUTPUTS } else { &[] };
    let rows = (INPUTS.iter().chain(outputs)).filter(|row| row.0 == layout.name);
    rows.filter_map(pointee).collect()
}

/// The field that is a union, its offset, and the member that the operation selects.
pub(crate) fn union(call: &Call) -> Option<(&'static str, usize, Layout)> {
    let known = call.known().filter(|_| call.device != Device::Render)?;
    let bytes = &call.ioctl()?.sent.as_ref()?.0;
    let member = match known.name {
        "DBG_TRAP" => match DbgTrap::from_bytes(bytes).op {
            DbgTrapOp::ENABLE => DbgTrapEnable::LAYOUT,
            DbgTrapOp::SEND_RUNTIME_EVENT => DbgTrapSendRuntimeEvent::LAYOUT,
            DbgTrapOp::SET_EXCEPTIONS_ENABLED => DbgTrapSetExceptionsEnabled::LAYOUT,
            DbgTrapOp::SET_WAVE_LAUNCH_OVERRIDE => DbgTrapSetWaveLaunchOverride::LAYOUT,
            DbgTrapOp::SET_WAVE_LAUNCH_MODE => DbgTrapSetWaveLaunchMode::LAYOUT,
            DbgTrapOp::SUSPEND_QUEUES => DbgTrapSuspendQueues::LAYOUT,
            DbgTrapOp::RESUME_QUEUES => DbgTrapResumeQueues::LAYOUT,
            DbgTrapOp::SET_NODE_ADDRESS_WATCH => DbgTrapSetNodeAddressWatch::LAYOUT,
            DbgTrapOp::CLEAR_NODE_ADDRESS_WATCH => DbgTrapClearNodeAddressWatch::LAYOUT,
            DbgTrapOp::SET_FLAGS => DbgTrapSetFlags::LAYOUT,
            DbgTrapOp::QUERY_DEBUG_EVENT => DbgTrapQueryDebugEvent::LAYOUT,
            DbgTrapOp::QUERY_EXCEPTION_INFO => DbgTrapQueryExceptionInfo::LAYOUT,
            DbgTrapOp::GET_QUEUE_SNAPSHOT => DbgTrapQueueSnapshot::LAYOUT,
            DbgTrapOp::GET_DEVICE_SNAPSHOT => DbgTrapDeviceSnapshot::LAYOUT,
            _ => return None,
        },
        "PROFILER" => match Profiler::from_bytes(bytes).op {
            ProfilerOp::PMC => PmcSettings::LAYOUT,
            ProfilerOp::PTL_CONTROL => PtlControl::LAYOUT,
            _ => return None,
        },
        _ => return None,
    };
    let field = known.layout.fields.last()?;
    Some((field.name, field.offset, member))
}

/// The attributes that follow an SVM call's argument.
pub(crate) fn svm_attributes(argument: &[u8]) -> impl Iterator<Item = SvmAttribute> {
    let tail = argument.get(size_of::<Svm>()..).unwrap_or_default();
    let count = Svm::from_bytes(argument).nattr as usize;
    let attributes = tail.chunks_exact(size_of::<SvmAttribute>());
    attributes.map(SvmAttribute::from_bytes).take(count)
}
