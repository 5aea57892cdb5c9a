//! What the runtime as a whole is, and which extensions it has.

use std::ffi::{CStr, c_char};

use crate::abi::{Endianness, Extension, MachineModel, Status, SystemInfo};
use crate::boundary::{Answer, Failure, LOG, Outcome, Ptr, refuse, require, unknown};
use crate::runtime::Runtime;
use crate::{clock, exports};

/// The version of the HSA standard.
pub(crate) const VERSION: [u16; 2] = [1, 1];
/// The version of `hsa_ext_amd.h`.
pub(crate) const AMD_VERSION: [u16; 2] = [1, 15];
/// The first minor version of KFD's interface that exports a dma-buf.
const KFD_WITH_DMABUF: u32 = 12;

/// Each extension, with its newest minor version if this library has it. "Profiler" is only the
/// start and end times of dispatches and copies.
const EXTENSIONS: [(Extension, &CStr, Option<u16>); 8] = [
    (Extension::FINALIZER, c"HSA_EXTENSION_FINALIZER", None),
    (Extension::IMAGES, c"HSA_EXTENSION_IMAGES", None),
    (
        Extension::PERFORMANCE_COUNTERS,
        c"HSA_EXTENSION_PERFORMANCE_COUNTERS",
        None,
    ),
    (
        Extension::PROFILING_EVENTS,
        c"HSA_EXTENSION_PROFILING_EVENTS",
        None,
    ),
    (
        Extension::AMD_PROFILER,
        c"HSA_EXTENSION_AMD_PROFILER",
        Some(0),
    ),
    (Extension::AMD_LOADER, c"HSA_EXTENSION_AMD_LOADER", Some(3)),
    (
        Extension::AMD_AQLPROFILE,
        c"HSA_EXTENSION_AMD_AQLPROFILE",
        None,
    ),
    (
        Extension::AMD_PC_SAMPLING,
        c"HSA_EXTENSION_AMD_PC_SAMPLING",
        None,
    ),
];

fn find_extension(number: u16) -> Outcome<(&'static CStr, Option<u16>)> {
    let Some(&(_, name, minor)) = EXTENSIONS.iter().find(|it| it.0.0 == number.into()) else {
        refuse!(Status::INVALID_ARGUMENT, "there is no such extension");
    };
    Ok((name, minor))
}

/// The mask of extensions. Like AMD's, it leaves the loader out.
pub(crate) fn extension_mask(has_any: bool) -> [u8; 128] {
    let (mut mask, bit) = ([0; 128], Extension::AMD_PROFILER.0 as usize);
    mask[bit / 8] = u8::from(has_any) << (bit % 8);
    mask
}

impl Runtime {
    pub(crate) fn system_info(&self, attribute: SystemInfo, answer: Answer) -> Outcome {
        answer.0.required()?;
        let retries = || self.devices().map(|(_, it)| it.target.xnack == Some(true));
        match attribute {
            SystemInfo::VERSION_MAJOR => answer.is(VERSION[0]),
            SystemInfo::VERSION_MINOR => answer.is(VERSION[1]),
            SystemInfo::TIMESTAMP => answer.is(clock::now()),
            SystemInfo::TIMESTAMP_FREQUENCY => answer.is(clock::HERTZ),
            SystemInfo::SIGNAL_MAX_WAIT => answer.is(u64::MAX),
            SystemInfo::ENDIANNESS => answer.is(Endianness::LITTLE),
            SystemInfo::MACHINE_MODEL => answer.is(MachineModel::LARGE),
            SystemInfo::EXTENSIONS => answer.is(extension_mask(true)),
            SystemInfo::BUILD_VERSION => {
                answer.is(LOG.identity.trim_start_matches("@(#)").as_ptr())
            }
            SystemInfo::SVM_SUPPORTED => answer.is(self.shares_all_memory()),
            SystemInfo::SVM_ACCESSIBLE_BY_DEFAULT => {
                answer.is(self.shares_all_memory() && retries().all(|on| on))
            }
            SystemInfo::MWAITX_ENABLED => answer.is(false),
            SystemInfo::DMABUF_SUPPORTED | SystemInfo::VIRTUAL_MEM_API_SUPPORTED => {
                answer.is(self.kfd.version().1 >= KFD_WITH_DMABUF)
            }
            SystemInfo::XNACK_ENABLED => answer.is(retries().any(|on| on)),
            SystemInfo::EXT_VERSION_MAJOR => answer.is(AMD_VERSION[0]),
            SystemInfo::EXT_VERSION_MINOR => answer.is(AMD_VERSION[1]),
            _ => unknown(attribute),
        }
    }

    pub(crate) fn extension_name(&self, extension: u16, name: Ptr<*const c_char>) -> Outcome {
        name.write(c"HSA_EXTENSION_INVALID".as_ptr())?;
        name.write(find_extension(extension)?.0.as_ptr())
    }

    /// The newest minor version of an extension, for the system or for one agent.
    fn newest(&self, extension: u16, agent: Option<u64>, major: u16) -> Outcome<Option<u16>> {
        let (_, minor) = find_extension(extension)?;
        let agent = agent.map(|agent| self.agent(agent)).transpose()?;
        Ok(minor.filter(|_| major <= 1 && agent.is_none_or(|agent| agent.device.is_some())))
    }

    pub(crate) fn has_extension(
        &self,
        (extension, agent): (u16, Option<u64>),
        [major, minor]: [u16; 2],
        result: Ptr<bool>,
    ) -> Outcome {
        result.write(false)?;
        result.write(self.newest(extension, agent, major)? >= Some(minor))
    }

    pub(crate) fn has_major_extension(
        &self,
        (extension, agent): (u16, Option<u64>),
        major: u16,
        minor: Ptr<u16>,
        result: Ptr<bool>,
    ) -> Outcome {
        minor.required()?;
        result.write(false)?;
        let newest = self.newest(extension, agent, major)?;
        newest.map_or(Ok(()), |newest| minor.write(newest).and(result.write(true)))
    }

    pub(crate) fn extension_table_of(
        &self,
        extension: u16,
        major: u16,
        minor: u16,
        table: Ptr<usize>,
    ) -> Outcome {
        let Some(functions) = [3, 5, 6, 7].get(usize::from(minor)) else {
            refuse!(
                Status::INVALID_ARGUMENT,
                "no extension here has that version"
            );
        };
        self.extension_table(extension, major, functions * size_of::<usize>(), table)
            .map_err(|failure| failure.with_status(Status::INVALID_ARGUMENT))
    }

    pub(crate) fn extension_table(
        &self,
        extension: u16,
        major: u16,
        bytes: usize,
        table: Ptr<usize>,
    ) -> Outcome {
        table.required()?;
        require!(bytes > 0, "the table has no room");
        if Extension(extension.into()) != Extension::AMD_LOADER || major != 1 {
            // HIP asks for the tables that it can do without, too.
            let reason = "only version 1 of the loader extension has a table here";
            return Err(Failure::refusal(Status::ERROR, reason.into()).expected());
        }
        let ours = exports::LOADER;
        let functions = [
            ours.host_address,
            ours.segments,
            ours.executable,
            ours.each_loaded,
            ours.loaded_info,
            ours.reader,
            ours.each_executable,
        ];
        (table.cast()).write_all(functions.into_iter().take(bytes / size_of::<usize>()))
    }

    /// HIP asks for a log of the runtime's packets at its highest log levels.
    pub(crate) fn enable_logging(&self, flags: Ptr<[u8; 8]>) -> Outcome {
        if flags.read()? != [0; 8] {
            refuse!(
                Status::NOT_SUPPORTED,
                "this runtime logs with RUST_LOG=debug"
            );
        }
        Ok(())
    }
}
