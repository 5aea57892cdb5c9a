//! The functions of `hsa_ven_amd_loader.h`, which a program gets in a table, and not as symbols.

use crate::abi::{LoadedInfo, LoaderTable, SegmentDescriptor, Status};
use crate::boundary::{Answer, Ptr, Visitor};
use crate::runtime::runtime;

macro_rules! table {
    ($runtime:ident; $($field:ident: $name:ident($($argument:ident: $type:ty),*) = $work:expr;)*) => {
        $(kfd_boundary::function!($name($($argument: $type),*) -> Status = runtime().and_then(|$runtime| $work));)*

        pub(crate) const LOADER: LoaderTable = LoaderTable { $($field: $name as *const (),)* };

        #[cfg(test)]
        pub(super) const SUPPORTED: &[(&str, &[usize])] =
            &[$((stringify!($name), &[$(size_of::<$type>()),*])),*];
    };
}

table! { r;
    host_address: hsa_ven_amd_loader_query_host_address(address: u64, result: Ptr<u64>) = r.host_address(address, result);
    segments: hsa_ven_amd_loader_query_segment_descriptors(array: Ptr<SegmentDescriptor>, count: Ptr<usize>)
        = r.segments(array, count);
    executable: hsa_ven_amd_loader_query_executable(address: u64, result: Ptr<u64>) = r.executable_at(address, result);
    each_loaded: hsa_ven_amd_loader_executable_iterate_loaded_code_objects(
        executable: u64, visitor: Option<extern "C" fn(u64, u64, u64) -> Status>, data: u64
    ) = r.each_loaded(executable, visitor, data);
    loaded_info: hsa_ven_amd_loader_loaded_code_object_get_info(loaded: u64, attribute: LoadedInfo, value: Answer)
        = r.loaded_info(loaded, attribute, value);
    reader: hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(
        fd: i32, offset: usize, bytes: usize, reader: Ptr<u64>
    ) = r.read_file(fd, Some((offset, bytes)), reader);
    each_executable: hsa_ven_amd_loader_iterate_executables(visitor: Visitor, data: u64) = r.each_executable(visitor, data);
}
