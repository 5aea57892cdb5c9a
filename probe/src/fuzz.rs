//! What the targets in `fuzz/` call: each parser, with the diagnosis of what it read.
#![allow(missing_docs, reason = "only a fuzzer's build has this module")]

/// A log, or a saved trace.
pub fn explain(bytes: &[u8]) {
    _ = crate::cmd::explain::of_bytes(bytes);
}

/// It may be a plain tar, so a fuzzer need not get through gzip's checksum.
pub fn bundle(bytes: &[u8]) {
    _ = crate::cmd::report::diagnose(bytes);
}

pub fn journal(bytes: &[u8]) {
    _ = crate::collect::journal::unfinished_in(bytes);
}

/// A host's binary, an offload bundle or a code object.
pub fn isa(bytes: &[u8]) {
    _ = crate::collect::binary::scan::scan(bytes, &mut |bundle| {
        let kernels = bundle.objects.iter().flat_map(|object| &object.kernels);
        kernels.for_each(|kernel| _ = kernel.name());
    });
}
