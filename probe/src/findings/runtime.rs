//! A runtime that failed, where nothing shows why.

use super::{Cause, Context, Finding, Id};
use crate::model::Version;

entries! {
    RuntimeFailed "runtime-failed" {
        "ROCm failed, and nothing shows why",
        "The runtime gave an error, crashed, hung or computed a wrong result, and no other finding \
         fits. Its statuses are vague: \"out of resources\" stands for most refusals by the driver. \
         In a check, the finding has the step, the libraries and the runtime's last words.",
        "For a log, run kfdprobe on the machine. If that gives the same, try another ROCm, and \
         report it with `kfdprobe report`."
    }
}

/// The check ran the runtime.
pub(crate) struct RunFailed<'a> {
    /// The whole of what happened, as in `ROCr crashed in hsa_init`.
    pub what: &'a str,
    /// Its libraries are from several folders.
    pub is_mixed: bool,
}

impl Cause for RunFailed<'_> {
    fn finding(self, cx: Context<'_>) -> Finding {
        let variable = cx.gfx_override().map(|(variable, _)| variable);
        let pages = cx.large_pages();
        Id::RuntimeFailed.error(format!("{}.", self.what))
            .inferred("No call to the driver, and nothing that it printed, shows why.")
            .inferred_all(variable.as_ref().map(|name| format!("{name} is set, which is a common cause.")))
            .inferred_all(self.is_mixed.then_some("Its libraries are from different folders, and may be of builds that do not match."))
            .inferred_all(pages.as_ref().map(|pages| format!("ROCm is seldom tested with {pages}.")))
            .remedies(variable.map(|name| cx.unset_override(&name)))
            .remedies(self.is_mixed.then_some(super::libraries::ONE_ROCM))
            .remedies(pages.map(|_| super::remedies::FOUR_K))
            .remedies(cx.other_rocm())
            .remedies(cx.try_as_root())
            .remedy("Run the check again with AMD_LOG_LEVEL=3 and HSAKMT_DEBUG_LEVEL=7, for more of the runtime's own account.")
            .remedy("If that does not help, report it with `sudo kfdprobe report`.")
    }
}

/// A log has the runtime's error.
pub(crate) enum RuntimeFailed<'a> {
    NoDevice,
    /// With its status.
    Error(Option<&'a str>),
}

impl Cause for RuntimeFailed<'_> {
    fn finding(self, cx: Context<'_>) -> Finding {
        let may_be_pages =
            cx.large_pages().is_some() && cx.thunk.is_none_or(Version::assumes_4k_pages);
        Id::RuntimeFailed
            .error(match self {
                Self::NoDevice => "The program found no GPU that it can use.".into(),
                Self::Error(Some(status)) => format!("The runtime gave {status}."),
                Self::Error(None) => "The runtime did not start.".into(),
            })
            .inferred("The input does not show why. The runtime says \"out of resources\" for most of the driver's refusals.")
            .inferred_all(may_be_pages.then_some("ROCr before 6.2 does not start with pages as large as this kernel's."))
            .remedy("Run `kfdprobe` on the machine, with the variables that the program gets.")
            .remedy("Or run `kfdprobe trace --failed -- PROGRAM`.")
    }
}
