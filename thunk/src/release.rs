//! The kernel's version, and the calls that are known to crash some versions.

use std::fmt;
use std::path::Path;

use crate::door::{Files, cut, decimal};
use crate::{Gfx, fixes};

/// A Linux version. It only hints at the driver's behaviour, because distributions backport.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KernelVersion(pub u32, pub u32, pub u32);

impl KernelVersion {
    /// Reads the numbers at the start of a release such as `6.17.0-8-generic`.
    ///
    /// ```
    /// use kfd_thunk::KernelVersion;
    ///
    /// assert_eq!(KernelVersion::parse("6.12.47+rpt-rpi-2712"), Some(KernelVersion(6, 12, 47)));
    /// assert_eq!(KernelVersion::parse("7.0-rc1"), Some(KernelVersion(7, 0, 0)));
    /// ```
    pub fn parse(release: &str) -> Option<Self> {
        let (mut rest, _) = cut(release, |byte| byte != b'.' && !byte.is_ascii_digit());
        let mut next = || {
            let part;
            (part, rest) = cut(rest, |byte| byte == b'.');
            decimal(part)?.try_into().ok()
        };
        Some(Self(next()?, next()?, next().unwrap_or(0)))
    }

    /// The version of the kernel that these files belong to.
    pub fn read(files: &dyn Files) -> Option<Self> {
        Self::parse(&files.text(Path::new("/proc/sys/kernel/osrelease")).ok()?)
    }
}

impl fmt::Display for KernelVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// A change to the driver, by the kernels that have it. [`fixes`] has them all.
///
/// It displays as advice would name them: `Linux 6.12.64, 6.18.4, 6.19 or later`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelChange {
    mainline: (u32, u32),
    backports: &'static [KernelVersion],
}

impl KernelChange {
    /// One that came in the series `mainline`, and went into older ones at each of `backports`.
    pub const fn new(mainline: (u32, u32), backports: &'static [KernelVersion]) -> Self {
        Self {
            mainline,
            backports,
        }
    }

    /// The first series in which every kernel has it, such as `6.19`.
    pub fn series(self) -> String {
        format!("{}.{}", self.mainline.0, self.mainline.1)
    }

    /// Whether an unpatched kernel of this version has it.
    pub fn is_in(self, kernel: KernelVersion) -> bool {
        let series = |version: KernelVersion| (version.0, version.1);
        let is_backported = |&first| series(first) == series(kernel) && kernel >= first;
        series(kernel) >= self.mainline || self.backports.iter().any(is_backported)
    }
}

impl fmt::Display for KernelChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Linux ")?;
        for version in self.backports {
            write!(f, "{version}, ")?;
        }
        write!(f, "{} or later", self.series())
    }
}

/// A call that can oops this kernel, and that is therefore refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Hazard {
    /// ACQUIRE_VM puts two CPU pages of trap handler into an 8 KiB reservation. It begins with
    /// [`fixes::TRAP_AREA_OVERRUN`], and [`fixes::TRAP_AREA`] ends it.
    #[error(
        "with {} KiB pages, ACQUIRE_VM overruns the driver's 8 KiB trap area on {}, \
         which can oops the kernel",
        page_size / 1024,
        kernel_name(*kernel)
    )]
    TrapAreaOverrun {
        /// `None` if the version could not be read.
        kernel: Option<KernelVersion>,
        /// The CPU's page size in bytes.
        page_size: usize,
    },
    /// SVM takes the CPU's page numbers for the GPU's. A range is mapped somewhere else, and some
    /// lengths hit a `BUG_ON`. [`fixes::SVM_IN_GPU_PAGES`] ends it.
    #[error(
        "with {} KiB pages, SVM maps a range at the wrong address on {}, and can oops the kernel",
        page_size / 1024,
        kernel_name(*kernel)
    )]
    SvmInCpuPages {
        /// `None` if the version could not be read.
        kernel: Option<KernelVersion>,
        /// The CPU's page size in bytes.
        page_size: usize,
    },
}

fn kernel_name(kernel: Option<KernelVersion>) -> String {
    kernel.map_or("some kernels".into(), |version| format!("Linux {version}"))
}

impl Hazard {
    /// What acquiring this GPU would risk. An unknown kernel is not given the benefit of the doubt.
    pub fn of_acquiring(gfx: Gfx, page_size: usize, kernel: Option<KernelVersion>) -> Option<Self> {
        let is_sound = |k| !fixes::TRAP_AREA_OVERRUN.is_in(k) || fixes::TRAP_AREA.is_in(k);
        (page_size > 4096 && gfx.major >= 9 && !kernel.is_some_and(is_sound))
            .then_some(Self::TrapAreaOverrun { kernel, page_size })
    }

    /// What setting SVM attributes would risk. An unknown kernel counts as an old one.
    pub fn of_svm(page_size: usize, kernel: Option<KernelVersion>) -> Option<Self> {
        let sound = kernel.is_some_and(|kernel| fixes::SVM_IN_GPU_PAGES.is_in(kernel));
        (page_size > 4096 && !sound).then_some(Self::SvmInCpuPages { kernel, page_size })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trap_area_is_guarded_between_the_fault_and_its_fixes() {
        let guarded = |release, page_size| {
            Hazard::of_acquiring(Gfx::new(11, 0, 2), page_size, KernelVersion::parse(release))
                .is_some()
        };
        for release in ["6.9.0", "6.12.80", "6.17.13", "6.18.21", "6.19.11", "odd"] {
            assert!(
                guarded(release, 16384) && guarded(release, 65536),
                "{release}"
            );
            assert!(!guarded(release, 4096), "{release}");
        }
        for release in [
            "6.1.195", "6.8.0-31", "6.12.81", "6.18.22", "6.19.12", "7.0.0",
        ] {
            assert!(!guarded(release, 65536), "{release}");
        }
        assert_eq!(Hazard::of_acquiring(Gfx::new(8, 0, 3), 65536, None), None);
    }

    #[test]
    fn svm_is_guarded_with_large_pages_until_its_fix() {
        let guarded = |release, page| Hazard::of_svm(page, KernelVersion::parse(release)).is_some();
        for release in ["6.1.195", "6.12.122", "6.18.24", "6.19.14", "odd"] {
            assert!(guarded(release, 16384) && guarded(release, 65536));
            assert!(!guarded(release, 4096), "{release}");
        }
        assert!(!guarded("7.0.0", 65536));
    }
}
