//! The functions of `hsa.h` that return a status.

use std::ffi::c_char;

use crate::abi::*;
use crate::boundary::{Answer, Ptr, Visitor};

type Text = Ptr<c_char>;
type SymbolVisitor = Option<extern "C" fn(u64, u64, u64) -> Status>;

supported! { r;
    hsa_system_get_info(attribute: SystemInfo, value: Answer) = r.system_info(attribute, value);
    hsa_extension_get_name(extension: u16, name: Ptr<*const c_char>) = r.extension_name(extension, name);
    hsa_system_extension_supported(extension: u16, major: u16, minor: u16, result: Ptr<bool>)
        = r.has_extension((extension, None), [major, minor], result);
    hsa_system_major_extension_supported(extension: u16, major: u16, minor: Ptr<u16>, result: Ptr<bool>)
        = r.has_major_extension((extension, None), major, minor, result);
    hsa_system_get_extension_table(extension: u16, major: u16, minor: u16, table: Ptr<usize>)
        = r.extension_table_of(extension, major, minor, table);
    hsa_system_get_major_extension_table(extension: u16, major: u16, bytes: usize, table: Ptr<usize>)
        = r.extension_table(extension, major, bytes, table);

    hsa_iterate_agents(visitor: Visitor, data: u64) = r.each_agent(visitor, data);
    hsa_agent_get_info(agent: u64, attribute: AgentInfo, value: Answer) = r.agent_info(agent, attribute, value);
    hsa_agent_get_exception_policies(agent: u64, profile: Profile, mask: Ptr<u16>) = r.agent_policies(agent, profile, mask);
    hsa_agent_extension_supported(extension: u16, agent: u64, major: u16, minor: u16, result: Ptr<bool>)
        = r.has_extension((extension, Some(agent)), [major, minor], result);
    hsa_agent_major_extension_supported(extension: u16, agent: u64, major: u16, minor: Ptr<u16>, result: Ptr<bool>)
        = r.has_major_extension((extension, Some(agent)), major, minor, result);
    hsa_agent_iterate_caches(agent: u64, visitor: Visitor, data: u64) = r.each_cache(agent, visitor, data);
    hsa_cache_get_info(cache: u64, attribute: CacheInfo, value: Answer) = r.cache_info(cache, attribute, value);

    hsa_agent_iterate_isas(agent: u64, visitor: Visitor, data: u64) = r.each_isa(agent, visitor, data);
    hsa_isa_from_name(name: Text, isa: Ptr<u64>) = r.isa_from_name(name, isa);
    hsa_isa_get_info(isa: u64, attribute: IsaInfo, index: u32, value: Answer) = r.isa_info(isa, attribute, index, value);
    hsa_isa_get_info_alt(isa: u64, attribute: IsaInfo, value: Answer) = r.isa_info(isa, attribute, 0, value);
    hsa_isa_get_exception_policies(isa: u64, profile: Profile, mask: Ptr<u16>) = r.isa_policies(isa, profile, mask);
    hsa_isa_get_round_method(isa: u64, kind: FloatType, mode: FlushMode, method: Ptr<RoundMethod>)
        = r.round_method(isa, kind, mode, method);
    hsa_isa_compatible(code: u64, agent: u64, result: Ptr<bool>) = r.isa_compatible(code, agent, result);
    hsa_isa_iterate_wavefronts(isa: u64, visitor: Visitor, data: u64) = r.each_wavefront(isa, visitor, data);
    hsa_wavefront_get_info(wavefront: u64, attribute: WavefrontInfo, value: Answer)
        = r.wavefront_info(wavefront, attribute, value);

    hsa_signal_create(value: i64, count: u32, consumers: Ptr<u64>, signal: Ptr<u64>)
        = r.create_signal(value, (count, consumers), 0, signal);
    hsa_signal_destroy(signal: u64) = r.destroy_signal(signal);
    hsa_signal_group_create(count: u32, signals: Ptr<u64>, agents: u32, consumers: Ptr<u64>, group: Ptr<u64>)
        = r.create_group((count, signals), (agents, consumers), group);
    hsa_signal_group_destroy(group: u64) = r.destroy_group(group);
    hsa_signal_group_wait_any_scacquire(
        group: u64, conditions: Ptr<Condition>, values: Ptr<i64>, state: WaitState, signal: Ptr<u64>, value: Ptr<i64>
    ) = r.wait_for_group(group, (conditions, values), state, (signal, value));
    hsa_signal_group_wait_any_relaxed(
        group: u64, conditions: Ptr<Condition>, values: Ptr<i64>, state: WaitState, signal: Ptr<u64>, value: Ptr<i64>
    ) = r.wait_for_group(group, (conditions, values), state, (signal, value));

    hsa_queue_create(
        agent: u64, packets: u32, kind: QueueType, callback: Option<extern "C" fn(Status, u64, u64)>, data: u64,
        scratch: u32, _lds: u32, queue: Ptr<u64>
    ) = r.create_queue(agent, (packets, kind), (callback, data), scratch, queue);
    hsa_soft_queue_create(region: u64, packets: u32, kind: QueueType, features: u32, doorbell: u64, queue: Ptr<u64>)
        = r.create_soft_queue(region, (packets, kind, features), doorbell, queue);
    hsa_queue_destroy(queue: u64) = r.destroy_queue(queue);
    hsa_queue_inactivate(queue: u64) = r.inactivate_queue(queue);

    hsa_agent_iterate_regions(agent: u64, visitor: Visitor, data: u64) = r.each_region(agent, visitor, data);
    hsa_region_get_info(region: u64, attribute: RegionInfo, value: Answer) = r.region_info(region, attribute, value);
    hsa_memory_allocate(region: u64, bytes: usize, address: Ptr<u64>) = r.allocate_in_region(region, bytes, address);
    hsa_memory_free(address: u64) = r.free(address);
    hsa_memory_copy(to: u64, from: u64, bytes: usize) = r.copy(to, from, bytes);
    hsa_memory_assign_agent(address: u64, agent: u64, permission: Permission) = r.assign_agent(address, agent, permission);
    hsa_memory_register(address: u64, bytes: usize) = r.register(address, bytes);
    hsa_memory_deregister(_address: u64, _bytes: usize) = r.register(0, 0);

    hsa_code_object_reader_create_from_file(fd: i32, reader: Ptr<u64>) = r.read_file(fd, None, reader);
    hsa_code_object_reader_create_from_memory(address: u64, bytes: usize, reader: Ptr<u64>)
        = r.read_memory(address, bytes, reader);
    hsa_code_object_reader_destroy(reader: u64) = r.destroy_reader(reader);
    hsa_executable_create(profile: Profile, state: ExecutableState, _options: Text, executable: Ptr<u64>)
        = r.create_executable(profile, Rounding::DEFAULT, state, executable);
    hsa_executable_create_alt(profile: Profile, rounding: Rounding, _options: Text, executable: Ptr<u64>)
        = r.create_executable(profile, rounding, ExecutableState::UNFROZEN, executable);
    hsa_executable_destroy(executable: u64) = r.destroy_executable(executable);
    hsa_executable_load_agent_code_object(executable: u64, agent: u64, reader: u64, _options: Text, loaded: Ptr<u64>)
        = r.load(executable, agent, reader, loaded);
    hsa_executable_freeze(executable: u64, _options: Text) = r.freeze(executable);
    hsa_executable_validate(executable: u64, result: Ptr<u32>) = r.validate(executable, result);
    hsa_executable_validate_alt(executable: u64, _options: Text, result: Ptr<u32>) = r.validate(executable, result);
    hsa_executable_get_info(executable: u64, attribute: ExecutableInfo, value: Answer)
        = r.executable_info(executable, attribute, value);
    hsa_executable_global_variable_define(executable: u64, name: Text, address: u64)
        = r.define(executable, None, name, address, false);
    hsa_executable_agent_global_variable_define(executable: u64, agent: u64, name: Text, address: u64)
        = r.define(executable, Some(agent), name, address, false);
    hsa_executable_readonly_variable_define(executable: u64, agent: u64, name: Text, address: u64)
        = r.define(executable, Some(agent), name, address, true);
    hsa_executable_get_symbol(executable: u64, module: Text, name: Text, agent: u64, _convention: i32, symbol: Ptr<u64>)
        = r.symbol_in_module(executable, (module, name), agent, symbol);
    hsa_executable_get_symbol_by_name(executable: u64, name: Text, agent: Ptr<u64>, symbol: Ptr<u64>)
        = r.symbol_by_name(executable, name, agent.optional().map(Ptr::read).transpose()?, symbol);
    hsa_executable_symbol_get_info(symbol: u64, attribute: SymbolInfo, value: Answer) = r.symbol_info(symbol, attribute, value);
    hsa_executable_iterate_symbols(executable: u64, visitor: SymbolVisitor, data: u64)
        = r.each_symbol(executable, false, visitor, data);
    hsa_executable_iterate_program_symbols(executable: u64, visitor: SymbolVisitor, data: u64)
        = r.each_symbol(executable, true, visitor, data);
    hsa_executable_iterate_agent_symbols(
        executable: u64, agent: u64, visitor: Option<extern "C" fn(u64, u64, u64, u64) -> Status>, data: u64
    ) = r.each_symbol_of(executable, agent, visitor, data);
}
