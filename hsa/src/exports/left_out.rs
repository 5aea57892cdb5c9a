//! Functions that answer `NOT_SUPPORTED`, whatever their arguments.

use crate::abi::Status;
use crate::boundary::Failure;

macro_rules! left_out {
    ($($reason:literal: $($name:ident),+;)*) => {
        $($(kfd_boundary::export!($name() -> Status
            = Err(Failure::refusal(Status::NOT_SUPPORTED, $reason.into())));)+)*

        #[cfg(test)]
        pub(crate) const LEFT_OUT: &[&str] = &[$($(stringify!($name)),+),*];
    };
}

left_out! {
    "this runtime has no images or samplers":
        hsa_amd_image_create, hsa_amd_image_get_info_max_dim, hsa_ext_image_clear, hsa_ext_image_copy,
        hsa_ext_image_create, hsa_ext_image_create_with_layout, hsa_ext_image_data_get_info,
        hsa_ext_image_data_get_info_with_layout, hsa_ext_image_destroy, hsa_ext_image_export,
        hsa_ext_image_get_capability, hsa_ext_image_get_capability_with_layout, hsa_ext_image_import,
        hsa_ext_sampler_create, hsa_ext_sampler_create_v2, hsa_ext_sampler_destroy;
    "this runtime shares no memory with OpenGL or Vulkan":
        hsa_amd_interop_map_buffer, hsa_amd_interop_unmap_buffer;
    "this runtime shares no signal with another process":
        hsa_amd_ipc_signal_attach, hsa_amd_ipc_signal_create;
    "this runtime has no performance counters or PC sampling":
        hsa_amd_spm_acquire, hsa_amd_spm_release, hsa_amd_spm_set_dest_buffer, hsa_ven_amd_pcs_create,
        hsa_ven_amd_pcs_create_from_id, hsa_ven_amd_pcs_destroy, hsa_ven_amd_pcs_flush,
        hsa_ven_amd_pcs_iterate_configuration, hsa_ven_amd_pcs_start, hsa_ven_amd_pcs_stop;
    "mainline Linux has no ioctl that reads or writes a file from VRAM":
        hsa_amd_ais_file_read, hsa_amd_ais_file_write;
    "this runtime does not compile HSAIL":
        hsa_ext_program_add_module, hsa_ext_program_create, hsa_ext_program_destroy,
        hsa_ext_program_finalize, hsa_ext_program_get_info, hsa_ext_program_iterate_modules;
    "this runtime loads code only from a reader, and for one agent":
        hsa_code_object_deserialize, hsa_code_object_destroy, hsa_code_object_get_info,
        hsa_code_object_get_symbol, hsa_code_object_get_symbol_from_name, hsa_code_object_iterate_symbols,
        hsa_code_object_serialize, hsa_code_symbol_get_info, hsa_executable_load_code_object,
        hsa_executable_load_program_code_object;
}
