/* Each supported function that gives a status, with zero for every argument. */
#include "observe.h"

#define F(name) { #name, hsa_##name }

static const struct {
	const char *name;
	void *function;
} functions[] = {
	F(status_string), F(system_get_info), F(extension_get_name), F(system_extension_supported),
	F(system_major_extension_supported), F(system_get_extension_table),
	F(system_get_major_extension_table), F(agent_get_info), F(iterate_agents),
	F(agent_get_exception_policies), F(cache_get_info), F(agent_iterate_caches),
	F(agent_extension_supported), F(agent_major_extension_supported), F(signal_create), F(signal_destroy),
	F(signal_group_create), F(signal_group_destroy), F(signal_group_wait_any_scacquire),
	F(signal_group_wait_any_relaxed), F(queue_create), F(soft_queue_create), F(queue_destroy),
	F(queue_inactivate), F(region_get_info), F(agent_iterate_regions), F(memory_allocate), F(memory_free),
	F(memory_copy), F(memory_assign_agent), F(memory_register), F(memory_deregister), F(isa_from_name),
	F(agent_iterate_isas), F(isa_get_info), F(isa_get_info_alt), F(isa_get_exception_policies),
	F(isa_get_round_method), F(wavefront_get_info), F(isa_iterate_wavefronts), F(isa_compatible),
	F(code_object_reader_create_from_file), F(code_object_reader_create_from_memory),
	F(code_object_reader_destroy), F(executable_create), F(executable_create_alt), F(executable_destroy),
	F(executable_load_agent_code_object), F(executable_freeze), F(executable_get_info),
	F(executable_global_variable_define), F(executable_agent_global_variable_define),
	F(executable_readonly_variable_define), F(executable_validate), F(executable_validate_alt),
	F(executable_get_symbol), F(executable_get_symbol_by_name), F(executable_symbol_get_info),
	F(executable_iterate_symbols), F(executable_iterate_agent_symbols),
	F(executable_iterate_program_symbols), F(amd_coherency_get_type), F(amd_coherency_set_type),
	F(amd_profiling_set_profiler_enabled), F(amd_profiling_async_copy_enable),
	F(amd_profiling_get_dispatch_time), F(amd_profiling_get_async_copy_time),
	F(amd_profiling_convert_tick_to_system_domain), F(amd_signal_create), F(amd_signal_value_pointer),
	F(amd_signal_async_handler), F(amd_async_function), F(amd_queue_cu_set_mask), F(amd_queue_cu_get_mask),
	F(amd_memory_pool_get_info), F(amd_agent_iterate_memory_pools), F(amd_memory_pool_allocate),
	F(amd_memory_pool_free), F(amd_memory_async_copy), F(amd_memory_async_copy_on_engine),
	F(amd_memory_copy_engine_status), F(amd_memory_get_preferred_copy_engine),
	F(amd_memory_async_copy_rect), F(amd_agent_memory_pool_get_info), F(amd_agents_allow_access),
	F(amd_memory_pool_can_migrate), F(amd_memory_migrate), F(amd_memory_lock), F(amd_memory_lock_to_pool),
	F(amd_memory_unlock), F(amd_memory_fill), F(amd_pointer_info), F(amd_pointer_info_set_userdata),
	F(amd_register_system_event_handler), F(amd_queue_set_priority), F(amd_register_deallocation_callback),
	F(amd_deregister_deallocation_callback), F(amd_svm_attributes_set), F(amd_svm_attributes_get),
	F(amd_svm_prefetch_async), F(amd_portable_export_dmabuf), F(amd_portable_export_dmabuf_v2),
	F(amd_portable_close_dmabuf), F(amd_vmem_address_reserve), F(amd_vmem_address_reserve_align),
	F(amd_vmem_address_free), F(amd_vmem_handle_create), F(amd_vmem_handle_release), F(amd_vmem_map),
	F(amd_vmem_unmap), F(amd_vmem_set_access), F(amd_vmem_get_access), F(amd_vmem_export_shareable_handle),
	F(amd_vmem_import_shareable_handle), F(amd_vmem_retain_alloc_handle),
	F(amd_vmem_get_alloc_properties_from_handle), F(amd_agent_set_async_scratch_limit),
	F(amd_queue_get_info), F(amd_enable_logging),
};

void try_every_call(void)
{
	/* All arguments are integers or pointers, and on arm64 a function ignores those it lacks. */
	typedef hsa_status_t any(long, long, long, long, long, long, long, long, long, long);

	for (size_t i = 0; i < COUNT(functions); i++) {
		any *function = functions[i].function;

		if (function && take_turn(functions[i].name)) {
			see_status(functions[i].name, function(0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
			end_turn(false);
		}
	}
}

GROUP(observe_zeros, "zeros")
{
	start();
	try_every_call();
}
