//! What each ioctl's argument points to, and what its unions hold.

use kfd_thunk::sys::drm::{self, InfoQuery};
use kfd_thunk::sys::kfd::*;
use kfd_thunk::sys::{Described, Layout, Plain};

use super::record::{Call, Device};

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

    fn of<T: Described>() -> Self {
        Self::Struct(T::LAYOUT, size_of::<T>() as u32)
    }
}

impl Pointee {
    pub(crate) fn bytes_to_read(&self) -> usize {
        let size = self.element.size() as u64;
        let most = if size == 1 {
            MOST_OPAQUE_BYTES
        } else {
            MOST_BYTES
        };
        (self.count.min(most / size) * size) as usize
    }
}

pub(crate) fn of(call: &Call) -> Vec<Pointee> {
    use Element::{Byte, Event, Id, Struct, Text, Word};

    let mut found = Vec::new();
    let (Some(known), Some(ioctl)) = (call.known(), call.ioctl()) else {
        return found;
    };
    let (Some(sent), Some(latest)) = (&ioctl.sent, ioctl.latest()) else {
        return found;
    };
    // A union is read as a structure of its own.
    let (layout, start) = union(call).map_or((known.layout, 0), |(_, at, layout)| (layout, at));
    let field = |bytes: &[u8], name: &str| {
        let field = layout.fields.iter().find(|field| field.name == name);
        field
            .and_then(|field| field.integer(bytes.get(start..)?))
            .unwrap_or(0) as u64
    };
    // Where the driver writes a count back, it has filled no more than there was room for.
    let count = |name| field(&sent.0, name).min(field(latest, name));
    let mut add = |name, pointer, count, element| {
        let address = field(&sent.0, pointer);
        if count != 0 {
            found.push(Pointee {
                name,
                address,
                count,
                element,
            });
        }
    };
    let sized = |layout, size| Struct(layout, count(size).min(MOST_BYTES) as u32);

    // What the driver only writes means nothing unless it has succeeded.
    match (layout.name, call.succeeded()) {
        ("MapMemoryToGpu" | "UnmapMemoryFromGpu", _) => {
            add("device_ids", "device_ids_array_ptr", count("n_devices"), Id);
        }
        ("WaitEvents", _) => add("events", "events_ptr", count("num_events"), Event),
        ("SetCuMask", _) => add("cu_mask", "cu_mask_ptr", count("num_cu_mask") / 32, Word),
        ("DbgTrapSuspendQueues" | "DbgTrapResumeQueues", _) => {
            add("queue_ids", "queue_array_ptr", count("num_queues"), Word);
        }
        ("DbgAddressWatchDeprecated" | "DbgWaveControlDeprecated", _) => {
            add("content", "content_ptr", count("buf_size_in_bytes"), Byte);
        }
        ("CriuOp", _) => {
            add(
                "device_buckets",
                "devices",
                count("num_devices"),
                Element::of::<CriuDeviceBucket>(),
            );
            add(
                "bo_buckets",
                "bos",
                count("num_bos"),
                Element::of::<CriuBoBucket>(),
            );
        }
        ("GetProcessAperturesNew", true) => {
            let element = Element::of::<ProcessDeviceApertures>();
            add(
                "apertures",
                "kfd_process_device_apertures_ptr",
                count("num_of_nodes"),
                element,
            );
        }
        ("GetTileConfig", true) => {
            add(
                "tile_config",
                "tile_config_ptr",
                count("num_tile_configs"),
                Word,
            );
            add(
                "macro_tile_config",
                "macro_tile_config_ptr",
                count("num_macro_tile_configs"),
                Word,
            );
        }
        ("GetQueueWaveState", true) => {
            add(
                "header",
                "ctl_stack_address",
                1,
                Element::of::<ContextSaveAreaHeader>(),
            );
        }
        ("GetDmabufInfo", true) => add("metadata", "metadata_ptr", count("metadata_size"), Byte),
        ("DbgTrapEnable", true) => {
            add(
                "runtime_info",
                "rinfo_ptr",
                1,
                sized(RuntimeInfo::LAYOUT, "rinfo_size"),
            );
        }
        ("DbgTrapQueryExceptionInfo", true) => add("info", "info_ptr", count("info_size"), Byte),
        ("DbgTrapQueueSnapshot", true) => {
            let element = Struct(
                QueueSnapshotEntry::LAYOUT,
                field(&sent.0, "entry_size") as u32,
            );
            add("queues", "snapshot_buf_ptr", count("num_queues"), element);
        }
        ("DbgTrapDeviceSnapshot", true) => {
            let element = Struct(
                DbgDeviceInfoEntry::LAYOUT,
                field(&sent.0, "entry_size") as u32,
            );
            add("devices", "snapshot_buf_ptr", count("num_devices"), element);
        }
        ("Version", true) => add("driver", "name", count("name_len"), Text),
        ("AmdgpuInfo", true) => {
            let (count, element) = match drm::AmdgpuInfo::from_bytes(latest).query {
                InfoQuery::DEV_INFO => (1, sized(drm::DeviceInfo::LAYOUT, "return_size")),
                InfoQuery::MEMORY => (1, sized(drm::MemoryInfo::LAYOUT, "return_size")),
                _ => (count("return_size") / 4, Word),
            };
            add("answer", "return_pointer", count, element);
        }
        _ => {}
    }
    found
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
    let attributes = tail
        .chunks_exact(size_of::<SvmAttribute>())
        .map(SvmAttribute::from_bytes);
    attributes.take(Svm::from_bytes(argument).nattr as usize)
}
