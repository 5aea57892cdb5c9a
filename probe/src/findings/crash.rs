//! A kernel crash that is not down to the CPU's access or to the trap handler's area.

use super::{Cause, Context, Finding, Id};
use crate::knowledge::kernels;

entries! {
    KernelOops "kernel-oops" {
        "The kernel crashed, and nothing shows why",
        "No rule explains the oops. It is a fault only if amdgpu is in its call trace. The kernel's state is in doubt \
         from then on.",
        "Reboot, try a current kernel, and report the oops to the driver's maintainers."
    }
}

pub(crate) enum Oops<'a> {
    /// A `BUG_ON` while an SVM range was mapped, on a kernel that may lack the fix for large pages.
    MappingSvm,
    /// `place` is ` in FUNCTION`, or empty.
    Unexplained { place: &'a str, in_driver: bool },
}

impl Cause for Oops<'_> {
    fn finding(self, cx: Context<'_>) -> Finding {
        let crashed = "KFD crashed the kernel as it mapped an SVM range";
        let fault = format!(
            "Linux before {} takes the CPU's page numbers for the GPU's, and some lengths of range then hit a BUG_ON.",
            kernels::SVM_IN_GPU_PAGES.series()
        );
        match (self, cx.large_pages()) {
            (Self::MappingSvm, Some(pages)) => Id::PageSizeMismatch.error(format!("{crashed}, likely because of its {pages}."))
                .inferred(fault)
                .svm_remedies(true),
            (Self::MappingSvm, None) => Id::KernelOops.error(format!("{crashed}."))
                .inferred(format!("The input does not give the page size. If it is above 4K, the likely cause is that {fault}"))
                .remedy("Run getconf PAGESIZE. If it says 4096, report the whole oops to the kernel's maintainers; the rest is for larger pages.")
                .svm_remedies(true),
            (Self::Unexplained { place, in_driver }, _) => match in_driver {
                true => Id::KernelOops.error(format!("The kernel crashed{place}, with amdgpu on the stack.")),
                false => Id::KernelOops.warning(format!("The kernel crashed{place}.")),
            }
            .remedy("Reboot, and try a current kernel. If it happens again, report the whole oops to the kernel's maintainers."),
        }
    }
}
