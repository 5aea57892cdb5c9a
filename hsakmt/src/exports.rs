//! Every function that AMD's library of ROCm 6.2 exports, which includes those of 6.1.
#![allow(unsafe_code)]

use kfd_boundary::export;
use kfd_sys::kfd::SvmAttribute;

use crate::abi::*;
use crate::boundary::{Failure, Ptr, library};
use crate::queue::Setup;

/// Each function with its C arguments, and the method of `Library` that it calls.
macro_rules! supported {
    ($($name:ident($($argument:ident: $type:ty),*) = $method:ident($($value:expr),*);)*) => {
        $(export!($name($($argument: $type),*) -> Status
            = library(stringify!($name)).$method($($value),*));)*

        /// Each function, with the sizes of its arguments.
        #[cfg(test)]
        pub(crate) const SUPPORTED: &[(&str, &[usize])] =
            &[$((stringify!($name), &[$(size_of::<$type>()),*])),*];
    };
}

/// Functions that answer `NOT_SUPPORTED`, whatever their arguments.
macro_rules! unsupported {
    ($($reason:literal: $($name:ident),+;)*) => {
        $($(export!($name() -> Status
            = Err(Failure::refusal(Status::NOT_SUPPORTED, $reason.into())));)+)*

        #[cfg(test)]
        pub(crate) const UNSUPPORTED: &[&str] = &[$($(stringify!($name)),+),*];
    };
}

supported! {
    hsaKmtOpenKFD() = open();
    hsaKmtCloseKFD() = close();
    hsaKmtGetVersion(version: Ptr<VersionInfo>) = version(version);

    hsaKmtAcquireSystemProperties(system: Ptr<SystemProperties>) = acquire(system);
    hsaKmtReleaseSystemProperties() = release();
    hsaKmtGetNodeProperties(node: u32, properties: Ptr<NodeProperties>) = node_properties(node, properties);
    hsaKmtGetNodeMemoryProperties(node: u32, count: u32, banks: Ptr<MemoryProperties>) = banks(node, count, banks);
    hsaKmtGetNodeCacheProperties(node: u32, _processor: u32, count: u32, caches: Ptr<CacheProperties>)
        = caches(node, count, caches);
    hsaKmtGetNodeIoLinkProperties(node: u32, count: u32, links: Ptr<LinkProperties>) = links(node, count, links);

    hsaKmtGetClockCounters(node: u32, counters: Ptr<ClockCounters>) = clocks(node, counters);
    hsaKmtGetTileConfig(node: u32, config: Ptr<TileConfig>) = tile_config(node, config);
    hsaKmtGetAMDGPUDeviceHandle(node: u32, handle: Ptr<usize>) = libdrm_handle(node, handle);
    hsaKmtAvailableMemory(node: u32, bytes: Ptr<u64>) = available_memory(node, bytes);
    hsaKmtOpenSMI(node: u32, fd: Ptr<i32>) = open_smi(node, fd);
    hsaKmtSetTrapHandler(node: u32, code: u64, _code_bytes: u64, data: u64, _data_bytes: u64)
        = set_trap_handler(node, code, data);
    hsaKmtSetMemoryPolicy(node: u32, _default: u32, _alternate: u32, _address: u64, _bytes: u64)
        = set_memory_policy(node);
    hsaKmtSetXNACKMode(mode: i32) = set_xnack(mode);
    hsaKmtGetXNACKMode(mode: Ptr<i32>) = xnack(mode);
    hsaKmtCheckRuntimeDebugSupport() = check_runtime_mode();
    hsaKmtRuntimeEnable(r_debug: u64, save_ttmp: bool) = enable_runtime(r_debug, save_ttmp);
    hsaKmtRuntimeDisable() = disable_runtime();
    hsaKmtGetRuntimeCapabilities(mask: Ptr<u32>) = runtime_capabilities(mask);

    hsaKmtAllocMemory(node: u32, bytes: u64, flags: MemFlags, result: Ptr<u64>)
        = allocate(node, bytes, 0, flags, result);
    hsaKmtAllocMemoryAlign(node: u32, bytes: u64, alignment: u64, flags: MemFlags, result: Ptr<u64>)
        = allocate(node, bytes, alignment, flags, result);
    hsaKmtFreeMemory(address: u64, _bytes: u64) = free(address);
    hsaKmtRegisterMemory(address: u64, bytes: u64) = register(address, bytes);
    hsaKmtRegisterMemoryToNodes(address: u64, bytes: u64, count: u64, nodes: Ptr<u32>)
        = register_to_nodes(address, bytes, count, nodes);
    hsaKmtRegisterMemoryWithFlags(address: u64, bytes: u64, flags: MemFlags)
        = register_with_flags(address, bytes, flags);
    hsaKmtDeregisterMemory(address: u64) = deregister(address);
    hsaKmtMapMemoryToGPU(address: u64, bytes: u64, gpu_address: Ptr<u64>) = map(address, bytes, gpu_address);
    hsaKmtMapMemoryToGPUNodes(address: u64, bytes: u64, gpu_address: Ptr<u64>, _flags: u32, count: u64, nodes: Ptr<u32>)
        = map_to_nodes(address, bytes, gpu_address, count, nodes);
    hsaKmtUnmapMemoryToGPU(address: u64) = unmap(address);
    hsaKmtQueryPointerInfo(address: u64, info: Ptr<PointerInfo>) = pointer_info(address, info);
    hsaKmtSetMemoryUserData(address: u64, data: u64) = set_user_data(address, data);
    hsaKmtExportDMABufHandle(address: u64, bytes: u64, fd: Ptr<i32>, offset: Ptr<u64>)
        = export_dmabuf(address, bytes, fd, offset);
    hsaKmtRegisterGraphicsHandleToNodes(fd: u64, resource: Ptr<GraphicsResource>, count: u64, nodes: Ptr<u32>)
        = import_dmabuf(fd, resource, count, nodes);
    hsaKmtSVMSetAttr(address: u64, bytes: u64, count: u32, attributes: Ptr<SvmAttribute>)
        = set_svm_attributes(address, bytes, count, attributes);
    hsaKmtSVMGetAttr(address: u64, bytes: u64, count: u32, attributes: Ptr<SvmAttribute>)
        = svm_attributes(address, bytes, count, attributes);

    hsaKmtCreateQueue(
        node: u32, kind: QueueKind, percentage: u32, priority: i64, ring: u64, ring_bytes: u64,
        event: Ptr<Event>, resource: Ptr<QueueResource>
    ) = create_queue(node, kind, Setup { percentage, priority, ring, ring_bytes }, event, resource);
    hsaKmtUpdateQueue(queue: u64, percentage: u32, priority: i64, ring: u64, ring_bytes: u64, _event: Ptr<Event>)
        = update_queue(queue, Setup { percentage, priority, ring, ring_bytes });
    hsaKmtDestroyQueue(queue: u64) = destroy_queue(queue);
    hsaKmtSetQueueCUMask(queue: u64, bits: u32, mask: Ptr<u32>) = set_cu_mask(queue, bits, mask);
    hsaKmtGetQueueInfo(queue: u64, info: Ptr<QueueInfo>) = queue_info(queue, info);
    hsaKmtAllocQueueGWS(queue: u64, count: u32, first: Ptr<u32>) = allocate_gws(queue, count, first);

    hsaKmtCreateEvent(descriptor: Ptr<EventDescriptor>, manual_reset: bool, set: bool, event: Ptr<Ptr<Event>>)
        = create_event(descriptor, manual_reset, set, event);
    hsaKmtDestroyEvent(event: Ptr<Event>) = destroy_event(event);
    hsaKmtSetEvent(event: Ptr<Event>) = set_event(event);
    hsaKmtResetEvent(event: Ptr<Event>) = reset_event(event);
    hsaKmtQueryEventState(event: Ptr<Event>) = check_event(event);
    hsaKmtWaitOnEvent(event: Ptr<Event>, milliseconds: u32) = wait(&[event], true, milliseconds, Ptr::NULL);
    hsaKmtWaitOnEvent_Ext(event: Ptr<Event>, milliseconds: u32, age: Ptr<u64>)
        = wait(&[event], true, milliseconds, age);
    hsaKmtWaitOnMultipleEvents(events: Ptr<Ptr<Event>>, count: u32, all: bool, milliseconds: u32)
        = wait_on_array(events, count, all, milliseconds, Ptr::NULL);
    hsaKmtWaitOnMultipleEvents_Ext(events: Ptr<Ptr<Event>>, count: u32, all: bool, milliseconds: u32, ages: Ptr<u64>)
        = wait_on_array(events, count, all, milliseconds, ages);
}

unsupported! {
    "this library has no debugger interface":
        hsaKmtDbgRegister, hsaKmtDbgUnregister, hsaKmtDbgWavefrontControl, hsaKmtDbgAddressWatch,
        hsaKmtDbgEnable, hsaKmtDbgDisable, hsaKmtDbgGetDeviceData, hsaKmtDbgGetQueueData,
        hsaKmtDebugTrapIoctl;
    "this library has no performance counters":
        hsaKmtPmcGetCounterProperties, hsaKmtPmcRegisterTrace, hsaKmtPmcUnregisterTrace,
        hsaKmtPmcAcquireTraceAccess, hsaKmtPmcReleaseTraceAccess, hsaKmtPmcStartTrace,
        hsaKmtPmcQueryTrace, hsaKmtPmcStopTrace, hsaKmtSPMAcquire, hsaKmtSPMRelease,
        hsaKmtSPMSetDestBuffer;
    "this library has no PC sampling":
        hsaKmtPcSamplingSupport, hsaKmtPcSamplingQueryCapabilities, hsaKmtPcSamplingCreate,
        hsaKmtPcSamplingDestroy, hsaKmtPcSamplingStart, hsaKmtPcSamplingStop;
    "mainline Linux has no ioctl for this; memory can be shared as a dma-buf":
        hsaKmtShareMemory, hsaKmtRegisterSharedHandle, hsaKmtRegisterSharedHandleToNodes;
    "AMD has withdrawn this function":
        hsaKmtProcessVMRead, hsaKmtProcessVMWrite, hsaKmtMapGraphicHandle, hsaKmtUnmapGraphicHandle;
    "this library is not built for AddressSanitizer":
        hsaKmtReplaceAsanHeaderPage, hsaKmtReturnAsanHeaderPage;
}
