//! What could not be judged, where the user can do something about it.

pub(crate) const QUEUE_UNKNOWN: &str =
    "It is not known whether this ROCm gets its queue: `kfdprobe trace -- PROGRAM` shows that.";
pub(crate) const LOG_LOOKS_WRONG: &str = "The kernel's log has signs of failure, and no GPU could be tried: `kfdprobe explain` on that log shows them.";
pub(crate) const SKIMMED: &str = "The input is so long that most of it was searched only for known faults. Pass a part, such as one boot: journalctl -k -b.";
pub(crate) const LIBRARY_NOT_FOUND: &str = "A library that was not found may hold GPU code: put its folder in LD_LIBRARY_PATH, or leave libraries out with --no-deps.";
pub(crate) const CUT_OFF: &str = "The trace stops before the program ended.";

// These end a sentence, or a stage's line.
pub(crate) const BY_UUID: &str =
    "names a GPU by its UUID, so it is not known whether ROCm sees one. A number would tell.";
pub(crate) const HIDES_ALL: &str = "hides every GPU: unset it, or name one with --gfx.";
pub(crate) const ONLY_MENTIONED: &str =
    "which is no evidence of it. If it was printed, paste it on a line of its own.";
pub(crate) const NO_CALL_EXPLAINS: &str =
    "and no call to the driver accounts for that. Read its own errors, and the kernel's log.";
pub(crate) const DROPPED_BY_SUDO: &str =
    "sudo drops it; use sudo env HSA_OVERRIDE_GFX_VERSION=… kfdprobe";
pub(crate) const PATCHED: &str =
    "it is patched, so its version does not say what it sends; `kfdprobe trace` shows that";
pub(crate) const UNKNOWN_THUNK: &str = "what it sends is not known; --rocm VERSION assumes another";
