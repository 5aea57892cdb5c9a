//! The warning against SVM on a kernel that gets it wrong with large pages.

use kfd_thunk::{Hazard, KernelVersion};

use crate::knowledge::context::Context;
use crate::model::finding::{Finding, Id, Severity};

/// Set to 0, it keeps AMD's thunk from using SVM on its own account.
pub(crate) const VARIABLE: &str = "HSA_USE_SVM";

/// `user` starts the summary, as in `The program uses`. The remedies are the caller's to add.
pub(crate) fn hazard(context: Context<'_>, user: &str) -> Option<Finding> {
    let (page_size, pages) = (context.host.platform.page_size?, context.large_pages()?);
    let hazard = Hazard::of_svm(page_size, Some(KernelVersion::parse(context.kernel()?)?))?;
    let summary = format!("{user} SVM, which this kernel is likely to get wrong with {pages}.");
    let finding = Finding::new(Severity::Warning, Id::PageSizeMismatch, summary)
        .inferred(format!("Unless 7.0's fix has been backported: {hazard}."));
    Some(finding.fact("page_size", page_size))
}
