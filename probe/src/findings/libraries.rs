//! ROCm's libraries, where the loader cannot put them together.

use super::{Cause, Context, Finding, Id};

entries! {
    LibraryMissing "library-missing" {
        "A library that ROCm needs cannot be loaded",
        "The loader does not find it, or the user may not read it. HIP loads libamd_comgr only as it \
         starts, and without it says only that there is no device.",
        "Install the package that has it, or put its folder in LD_LIBRARY_PATH."
    }
    LibraryMismatch "library-mismatch" {
        "ROCm's libraries are from builds that do not match",
        "One needs a symbol, or a version of one, that the library which the loader found does not \
         have. That happens when two ROCms are installed, or a program brings part of its own.",
        "Take all of them from one ROCm."
    }
}

pub(super) const ONE_ROCM: &str = "Take all of ROCm's libraries from one installation: put its \
    folder first in LD_LIBRARY_PATH, or remove the other.";

/// What the loader complained of.
#[derive(Debug, PartialEq)]
pub(crate) enum Unloadable<'a> {
    Missing(&'a str),
    Forbidden(&'a str),
    Symbol(&'a str),
    /// The library that lacks a version, and that version.
    Version(&'a str, &'a str),
}

impl Cause for Unloadable<'_> {
    fn finding(self, cx: Context<'_>) -> Finding {
        let is_systems = |version: &str| {
            ["GLIBC", "CXXABI", "GCC_"]
                .iter()
                .any(|it| version.starts_with(it))
        };
        match self {
            Self::Missing(name) => Id::LibraryMissing.error(format!("ROCm needs {name}, which the loader does not find."))
                .remedy(format!("Install the package that has it: `apt-file search {}` or `dnf provides` names that.", shell_safe(name)))
                .remedy("If it is installed, put its folder in LD_LIBRARY_PATH, or in /etc/ld.so.conf.d and run `sudo ldconfig`.")
                .fact("library", name),
            Self::Forbidden(name) => Id::LibraryMissing.error(format!("ROCm needs {name}, which this user may not read."))
                .remedy("Let the user read that file, and enter each folder above it.")
                .fact("library", name),
            Self::Symbol(symbol) => Id::LibraryMismatch.error(format!("None of the libraries that were loaded has {symbol}."))
                .inferred("They are from builds that do not match, or one is not what its name says.")
                .remedy(ONE_ROCM)
                .remedies(cx.other_rocm())
                .fact("symbol", symbol),
            Self::Version(library, version) => Id::LibraryMismatch.error(format!("{library} is too old for what loads it: it lacks {version}."))
                .remedy(match is_systems(version) {
                    true => "Use a ROCm that is built for this release of the distribution. If that file is a program's own copy, as conda has, update or remove it.",
                    false => "Use the ROCm that it was built for, or build it again for this one.",
                })
                .remedies((!is_systems(version)).then_some(ONE_ROCM))
                .fact("library", library)
                .fact("symbol", version),
        }
    }
}

/// A library's name comes from a file, and the command is there to be pasted.
fn shell_safe(name: &str) -> String {
    name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"._+-/".contains(c),
        "_",
    )
}
