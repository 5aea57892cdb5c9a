//! The functions of `hsa_ext_amd.h` that return a status.

use crate::abi::*;
use crate::boundary::{Answer, Ptr, Visitor};

type Notify = Option<extern "C" fn(u64, u64)>;

supported! { r;
    hsa_amd_coherency_get_type(agent: u64, kind: Ptr<Coherency>) = r.coherency(agent, kind);
    hsa_amd_coherency_set_type(agent: u64, kind: Coherency) = r.set_coherency(agent, kind);
    hsa_amd_agent_set_async_scratch_limit(agent: u64, bytes: usize) = r.set_scratch_limit(agent, bytes);
    hsa_amd_register_system_event_handler(handler: Option<extern "C" fn(*const FaultEvent, u64) -> Status>, data: u64)
        = r.add_listener(handler, data);
    hsa_amd_enable_logging(flags: Ptr<[u8; 8]>, _file: u64) = r.enable_logging(flags);

    hsa_amd_profiling_set_profiler_enabled(queue: u64, enable: i32) = r.record_times(queue, enable);
    hsa_amd_profiling_async_copy_enable(enable: bool) = r.time_copies(enable);
    hsa_amd_profiling_get_dispatch_time(agent: u64, signal: u64, times: Ptr<Times>) = r.dispatch_time(agent, signal, times);
    hsa_amd_profiling_get_async_copy_time(signal: u64, times: Ptr<Times>) = r.copy_time(signal, times);
    hsa_amd_profiling_convert_tick_to_system_domain(agent: u64, tick: u64, result: Ptr<u64>)
        = r.convert_tick(agent, tick, result);

    hsa_amd_signal_create(value: i64, count: u32, consumers: Ptr<u64>, flags: u64, signal: Ptr<u64>)
        = r.create_signal(value, (count, consumers), flags, signal);
    hsa_amd_signal_value_pointer(signal: u64, address: Ptr<u64>) = r.value_pointer(signal, address);
    hsa_amd_signal_async_handler(
        signal: u64, condition: Condition, value: i64, handler: Option<extern "C" fn(i64, u64) -> bool>, data: u64
    ) = r.add_handler(signal, (condition, value), handler, data);
    hsa_amd_async_function(function: Option<extern "C" fn(u64)>, data: u64) = r.call_soon(function, data);

    hsa_amd_queue_cu_set_mask(queue: u64, bits: u32, mask: Ptr<u32>) = r.set_cu_mask(queue, bits, mask);
    hsa_amd_queue_cu_get_mask(queue: u64, bits: u32, mask: Ptr<u32>) = r.cu_mask(queue, bits, mask);
    hsa_amd_queue_set_priority(queue: u64, priority: Priority) = r.set_priority(queue, priority);
    hsa_amd_queue_get_info(queue: u64, attribute: QueueInfo, value: Answer) = r.queue_info(queue, attribute, value);

    hsa_amd_agent_iterate_memory_pools(agent: u64, visitor: Visitor, data: u64) = r.each_pool(agent, visitor, data);
    hsa_amd_memory_pool_get_info(pool: u64, attribute: PoolInfo, value: Answer) = r.pool_info(pool, attribute, value);
    hsa_amd_agent_memory_pool_get_info(agent: u64, pool: u64, attribute: AgentPoolInfo, value: Answer)
        = r.agent_pool_info(agent, pool, attribute, value);
    hsa_amd_memory_pool_allocate(pool: u64, bytes: usize, flags: u32, address: Ptr<u64>) = r.allocate(pool, bytes, flags, address);
    hsa_amd_memory_pool_free(address: u64) = r.free(address);
    hsa_amd_agents_allow_access(count: u32, agents: Ptr<u64>, flags: Ptr<u32>, address: u64)
        = r.allow_access((count, agents), flags, address);
    hsa_amd_memory_pool_can_migrate(from: u64, to: u64, result: Ptr<bool>) = r.can_migrate(from, to, result);
    hsa_amd_memory_migrate(address: u64, pool: u64, flags: u32) = r.migrate(address, pool, flags);
    hsa_amd_memory_lock(address: u64, bytes: usize, agents: Ptr<u64>, count: i32, alias: Ptr<u64>)
        = r.lock_memory((address, bytes), (count, agents), None, alias);
    hsa_amd_memory_lock_to_pool(address: u64, bytes: usize, agents: Ptr<u64>, count: i32, pool: u64, flags: u32, alias: Ptr<u64>)
        = r.lock_memory((address, bytes), (count, agents), Some((pool, flags)), alias);
    hsa_amd_memory_unlock(address: u64) = r.unlock_memory(address);
    hsa_amd_pointer_info(
        address: u64, info: Ptr<PointerInfo>, allocator: Option<extern "C" fn(usize) -> Ptr<u64>>,
        count: Ptr<u32>, agents: Ptr<Ptr<u64>>
    ) = r.pointer_info(address, info, allocator, (count, agents));
    hsa_amd_pointer_info_set_userdata(address: u64, data: u64) = r.set_user_data(address, data);
    hsa_amd_register_deallocation_callback(address: u64, callback: Notify, data: u64) = r.add_notice(address, callback, data);
    hsa_amd_deregister_deallocation_callback(address: u64, callback: Notify) = r.remove_notice(address, callback);
    hsa_amd_portable_export_dmabuf(address: u64, bytes: usize, fd: Ptr<i32>, offset: Ptr<u64>)
        = r.export_dmabuf((address, bytes), 0, fd, offset);
    hsa_amd_portable_export_dmabuf_v2(address: u64, bytes: usize, fd: Ptr<i32>, offset: Ptr<u64>, flags: u64)
        = r.export_dmabuf((address, bytes), flags, fd, offset);
    hsa_amd_portable_close_dmabuf(fd: i32) = r.close_dmabuf(fd);
    hsa_amd_ipc_memory_create(address: u64, bytes: usize, handle: Ptr<IpcHandle>) = r.create_ipc(address, bytes, handle);
    hsa_amd_ipc_memory_attach(handle: Ptr<IpcHandle>, bytes: usize, count: u32, agents: Ptr<u64>, address: Ptr<u64>)
        = r.attach(handle, bytes, (count, agents), address);
    hsa_amd_ipc_memory_detach(address: u64) = r.detach(address);

    hsa_amd_memory_fill(address: u64, word: u32, count: usize) = r.fill(address, word, count);
    hsa_amd_memory_async_copy(to: u64, writer: u64, from: u64, reader: u64, bytes: usize, count: u32, after: Ptr<u64>, done: u64)
        = r.copy_async([(to, writer), (from, reader)], bytes, (count, after), done, None);
    hsa_amd_memory_async_copy_on_engine(
        to: u64, writer: u64, from: u64, reader: u64, bytes: usize, count: u32, after: Ptr<u64>, done: u64,
        engine: u32, insists: bool
    ) = r.copy_async([(to, writer), (from, reader)], bytes, (count, after), done, Some((engine, insists)));
    hsa_amd_memory_async_copy_rect(
        to: Ptr<Pitched>, to_offset: Ptr<Dim3>, from: Ptr<Pitched>, from_offset: Ptr<Dim3>, range: Ptr<Dim3>,
        agent: u64, direction: Direction, count: u32, after: Ptr<u64>, done: u64
    ) = r.copy_rectangle([(to, to_offset), (from, from_offset)], range, (agent, direction), (count, after), done);
    hsa_amd_memory_copy_engine_status(to: u64, from: u64, mask: Ptr<u32>) = r.free_engines(to, from, mask);
    hsa_amd_memory_get_preferred_copy_engine(to: u64, from: u64, mask: Ptr<u32>) = r.preferred_engine(to, from, mask);

    hsa_amd_svm_attributes_set(address: u64, bytes: usize, pairs: Ptr<SvmPair>, count: usize)
        = r.set_svm_attributes(address, bytes, pairs, count);
    hsa_amd_svm_attributes_get(address: u64, bytes: usize, pairs: Ptr<SvmPair>, count: usize)
        = r.svm_attributes(address, bytes, pairs, count);
    hsa_amd_svm_prefetch_async(address: u64, bytes: usize, agent: u64, count: u32, after: Ptr<u64>, done: u64)
        = r.prefetch((address, bytes), agent, (count, after), done);

    hsa_amd_vmem_address_reserve(address: Ptr<u64>, bytes: usize, hint: u64, flags: u64) = r.reserve(address, bytes, hint, 0, flags);
    hsa_amd_vmem_address_reserve_align(address: Ptr<u64>, bytes: usize, hint: u64, alignment: u64, flags: u64)
        = r.reserve(address, bytes, hint, alignment, flags);
    hsa_amd_vmem_address_free(address: u64, bytes: usize) = r.unreserve(address, bytes);
    hsa_amd_vmem_handle_create(pool: u64, bytes: usize, kind: MemoryType, _flags: u64, handle: Ptr<u64>)
        = r.create_physical(pool, bytes, kind, handle);
    hsa_amd_vmem_handle_release(handle: u64) = r.release_physical(handle);
    hsa_amd_vmem_retain_alloc_handle(handle: Ptr<u64>, address: u64) = r.retain_physical(handle, address);
    hsa_amd_vmem_get_alloc_properties_from_handle(handle: u64, pool: Ptr<u64>, kind: Ptr<MemoryType>)
        = r.physical_properties(handle, pool, kind);
    hsa_amd_vmem_export_shareable_handle(fd: Ptr<i32>, handle: u64, _flags: u64) = r.export_physical(fd, handle);
    hsa_amd_vmem_import_shareable_handle(fd: i32, handle: Ptr<u64>) = r.import_physical(fd, handle);
    hsa_amd_vmem_map(address: u64, bytes: usize, offset: usize, handle: u64, _flags: u64)
        = r.map_physical((address, bytes), offset, handle);
    hsa_amd_vmem_unmap(address: u64, bytes: usize) = r.unmap_physical(address, bytes);
    hsa_amd_vmem_set_access(address: u64, bytes: usize, requests: Ptr<AccessRequest>, count: usize)
        = r.set_access((address, bytes), requests, count);
    hsa_amd_vmem_get_access(address: u64, permission: Ptr<Permission>, agent: u64) = r.get_access(address, permission, agent);
}
