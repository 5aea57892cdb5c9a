//! What each status means.

use crate::abi::Status;
use crate::boundary::{Outcome, Ptr, refuse};

/// Programs search the text for the status's C name, so that comes first, as in AMD's.
macro_rules! meanings {
    ($($prefix:literal { $($name:ident: $text:literal,)* })*) => {
        /// It ends with a NUL.
        pub(crate) fn meaning(status: Status) -> Option<&'static str> {
            match status {
                $($(Status::$name => Some(concat!($prefix, stringify!($name), ": ", $text, ".\0")),)*)*
                _ => None,
            }
        }
    };
}

meanings! {
    "HSA_STATUS_" {
        SUCCESS: "The call succeeded",
        INFO_BREAK: "The program ended the iteration early",
        ERROR: "The call failed",
        CU_MASK_REDUCED: "The queue got fewer compute units than were asked for",
    }
    "HSA_STATUS_ERROR_" {
        INVALID_ARGUMENT: "An argument is not valid",
        INVALID_QUEUE_CREATION: "The agent cannot make such a queue",
        INVALID_ALLOCATION: "The memory, or the request for it, is not valid",
        INVALID_AGENT: "The agent is not valid",
        INVALID_REGION: "The memory region is not valid",
        INVALID_SIGNAL: "The signal is not valid",
        INVALID_QUEUE: "The queue is not valid",
        OUT_OF_RESOURCES: "The runtime could not get memory or another resource that it needs",
        INVALID_PACKET_FORMAT: "An AQL packet is malformed",
        RESOURCE_FREE: "A resource could not be released",
        NOT_INITIALIZED: "The runtime has not been started with hsa_init",
        REFCOUNT_OVERFLOW: "An object has too many references",
        INCOMPATIBLE_ARGUMENTS: "The arguments do not suit each other",
        INVALID_INDEX: "The index is out of range",
        INVALID_ISA: "The instruction set is not valid",
        INVALID_ISA_NAME: "No instruction set has that name",
        INVALID_CODE_OBJECT: "The code object is not valid",
        INVALID_EXECUTABLE: "The executable is not valid",
        FROZEN_EXECUTABLE: "The executable has been frozen",
        INVALID_SYMBOL_NAME: "No symbol has that name",
        VARIABLE_ALREADY_DEFINED: "The variable has a definition already",
        VARIABLE_UNDEFINED: "A variable has no definition",
        EXCEPTION: "A kernel trapped",
        INVALID_CODE_SYMBOL: "The code object's symbol is not valid",
        INVALID_EXECUTABLE_SYMBOL: "The executable's symbol is not valid",
        INVALID_FILE: "The file descriptor is not valid",
        INVALID_CODE_OBJECT_READER: "The code object reader is not valid",
        INVALID_CACHE: "The cache is not valid",
        INVALID_WAVEFRONT: "The wavefront is not valid",
        INVALID_SIGNAL_GROUP: "The signal group is not valid",
        INVALID_RUNTIME_STATE: "The runtime is not in a state that allows this",
        FATAL: "A queue had an error that may need the process to end",
        INVALID_MEMORY_POOL: "The memory pool is not valid",
        MEMORY_APERTURE_VIOLATION: "The GPU used an address outside every aperture",
        ILLEGAL_INSTRUCTION: "The GPU met an instruction that it does not have",
        MEMORY_FAULT: "The GPU touched memory that it may not",
        OUT_OF_REGISTERS: "The kernel needs more registers than the GPU has",
        RESOURCE_BUSY: "The resource is in use",
        NOT_SUPPORTED: "This runtime does not do that",
    }
}

pub(crate) fn status_string(status: Status, result: Ptr<*const u8>) -> Outcome {
    result.required()?;
    let Some(text) = meaning(status) else {
        refuse!(Status::INVALID_ARGUMENT, "there is no such status");
    };
    result.write(text.as_ptr())
}
