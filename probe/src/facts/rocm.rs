//! The installed ROCm runtime, and the thunk that it uses.
//!
//! The thunk is what sizes a queue. It is linked into the runtime or a library of its own, and
//! then it can be of another release: Debian pairs ROCr 6.1.2 with thunk 6.2.4.

use std::env;
use std::path::{Path, PathBuf};

use kfd_thunk::door::Files;
use memchr::memmem;
use object::{Object, ObjectSymbol};
use serde::{Deserialize, Serialize};

use super::{Look, file_name};
use crate::thunks::{Thunk, Version};

const RUNTIME: &str = "libhsa-runtime64.so.1";
const THUNK: &str = "libhsakmt.so.1";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rocm {
    /// The library that holds the thunk. `None` if the version was given, not found.
    pub library: Option<String>,
    pub thunk: Option<Version>,
    pub runtime: Option<Version>,
    /// The thunk takes a queue's sizes from sysfs, which its release does not.
    #[serde(default)]
    pub patched: bool,
}

impl Rocm {
    pub(crate) fn assumed(version: Version) -> Self {
        Self {
            library: None,
            thunk: Some(version),
            runtime: Some(version),
            patched: false,
        }
    }

    /// The runtime that a program started with these variables would most likely load.
    pub(crate) fn find(
        files: &dyn Files,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Option<Self> {
        let preferred: Vec<_> = (variable("LD_LIBRARY_PATH").iter())
            .flat_map(env::split_paths)
            .collect();
        let usual = usual_folders(files, variable("ROCM_PATH"));
        let runtime = Library::find(files, RUNTIME, &[&preferred[..], &usual].concat())?;
        let runtime_version = (runtime.labelled_version(files, "libhsa-runtime64-1"))
            .or_else(|| runtime.rocr_series());
        if !runtime.has_symbol("hsaKmtOpenKFD", |symbol| symbol.is_undefined()) {
            return Some(runtime.holds_thunk(runtime_version, runtime_version));
        }

        let beside = runtime.path.parent().map(Path::to_owned);
        let folders = [&preferred[..], beside.as_slice(), &usual].concat();
        let Some(thunk) = Library::find(files, THUNK, &folders) else {
            return Some(runtime.holds_thunk(None, runtime_version));
        };
        // Only up to 6.2 is the thunk a library of its own, and PC sampling came in 6.2.
        let samples = thunk.has_symbol("hsaKmtPcSamplingCreate", |symbol| !symbol.is_undefined());
        let version = thunk
            .labelled_version(files, "libhsakmt1")
            .or(match samples {
                true => Some(Version::series(6, 2)),
                false => runtime_version.filter(|version| version.series < (6, 2)),
            });
        Some(thunk.holds_thunk(version, runtime_version))
    }
}

fn usual_folders(files: &dyn Files, rocm_path: Option<String>) -> Vec<PathBuf> {
    let arch = (files.line("/proc/sys/kernel/arch")).unwrap_or_else(|| env::consts::ARCH.into());
    let multiarch = format!("/usr/lib/{arch}-linux-gnu");
    let system = [
        "/opt/rocm/lib",
        "/usr/local/lib",
        &multiarch,
        "/usr/lib64",
        "/usr/lib",
    ];
    let versioned = (files.names("/opt").into_iter().rev())
        .filter(|name| name.starts_with("rocm-"))
        .map(|name| Path::new("/opt").join(name).join("lib"));
    (rocm_path
        .map(|path| Path::new(&path).join("lib"))
        .into_iter())
    .chain(system.map(PathBuf::from))
    .chain(versioned)
    .collect()
}

struct Library {
    /// With links resolved, so that its name ends in its whole version.
    path: PathBuf,
    contents: Vec<u8>,
}

impl Library {
    fn find(files: &dyn Files, name: &str, folders: &[PathBuf]) -> Option<Self> {
        folders.iter().find_map(|folder| {
            let path = files.resolve(&folder.join(name)).ok()?;
            let contents = files.read(&path).ok()?;
            Some(Self { path, contents })
        })
    }

    fn holds_thunk(&self, thunk: Option<Version>, runtime: Option<Version>) -> Rocm {
        let library = Some(self.path.display().to_string());
        let computes_sizes = thunk
            .and_then(Thunk::of)
            .is_some_and(|thunk| !thunk.reads_sysfs);
        Rocm {
            library,
            thunk,
            runtime,
            patched: computes_sizes
                && memmem::find(&self.contents, b"\0ctl_stack_size\0").is_some(),
        }
    }

    fn has_symbol(&self, name: &str, such: impl Fn(&object::Symbol<'_, '_>) -> bool) -> bool {
        object::File::parse(&*self.contents).is_ok_and(|file| {
            (file.dynamic_symbols()).any(|symbol| symbol.name() == Ok(name) && such(&symbol))
        })
    }

    /// The numbers after `.so.`.
    fn numbers(&self) -> Vec<u32> {
        let name = file_name(&self.path).unwrap_or_default();
        let numbers = name.split_once(".so.").map_or("", |(_, numbers)| numbers);
        numbers
            .split('.')
            .map_while(|number| number.parse().ok())
            .collect()
    }

    /// The release that its name, its installation or its Debian package states.
    fn labelled_version(&self, files: &dyn Files, package: &str) -> Option<Version> {
        // AMD's builds end in the release: 60102 is 6.1.2.
        if let [_, _, release @ (10_000..)] = self.numbers()[..] {
            return Some(Version {
                series: (release / 10_000, release / 100 % 100),
                patch: Some(release % 100),
            });
        }
        let prefix = self.path.parent()?.parent()?;
        if let Some(text) = files.line(prefix.join(".info/version")) {
            return text.parse().ok();
        }
        (prefix == Path::new("/usr/lib")).then_some(())?;
        let status = files.line("/var/lib/dpkg/status")?;
        let heading = format!("Package: {package}\nStatus: install ok installed\n");
        let entry = status
            .split("\n\n")
            .find(|entry| entry.starts_with(&heading))?;
        let version = entry
            .lines()
            .find_map(|line| line.strip_prefix("Version: "))?;
        version.parse().ok()
    }

    /// The release that ROCr's own library version implies.
    fn rocr_series(&self) -> Option<Version> {
        // 6.2 and 6.3 share a number, but only 6.3 can override one node's version.
        let per_node = || memmem::find(&self.contents, b"HSA_OVERRIDE_GFX_VERSION_%d").is_some();
        match self.numbers()[..] {
            [1, 13, ..] => Some(Version::series(6, 1)),
            [1, 14, ..] => Some(Version::series(6, if per_node() { 3 } else { 2 })),
            [1, 15, ..] => Some(Version::series(6, 4)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The version of a runtime installed as `file`, when `others` exist too.
    fn version(file: &str, others: &[(&str, &[u8])], library_path: &str) -> Option<String> {
        let link = format!("{}/{RUNTIME}", file.rsplit_once('/').unwrap().0);
        let files = [others, &[(file, b"")]].concat();
        let (_folder, root) = crate::facts::fixture(&files, &[(&link, file)]);
        let variable = |name: &str| (name == "LD_LIBRARY_PATH").then(|| library_path.to_owned());
        Some(
            Rocm::find(&root, variable)?
                .thunk
                .map_or("unknown".into(), |v| v.to_string()),
        )
    }

    #[test]
    fn each_kind_of_installation_is_read() {
        let amd = "/opt/rocm-6.1.2/lib/libhsa-runtime64.so.1.13.60102";
        assert_eq!(version(amd, &[], "").unwrap(), "6.1.2");
        let built = "/opt/rocm/lib/libhsa-runtime64.so.1.18.0";
        assert_eq!(
            version(built, &[("/opt/rocm/.info/version", b"7.0.1-42\n")], "").unwrap(),
            "7.0.1"
        );
        assert_eq!(version(built, &[], "").unwrap(), "unknown");

        let debian = "/usr/lib/aarch64-linux-gnu/libhsa-runtime64.so.1.15.0";
        let arch = ("/proc/sys/kernel/arch", &b"aarch64\n"[..]);
        let status = b"Package: bash\nStatus: install ok installed\nVersion: 5.2\n\n\
            Package: libhsa-runtime64-1\nStatus: install ok installed\nVersion: 6.4.3+dfsg-5\n";
        assert_eq!(
            version(debian, &[arch, ("/var/lib/dpkg/status", status)], "").unwrap(),
            "6.4.3"
        );
        assert_eq!(version(debian, &[arch], "").unwrap(), "6.4");
    }

    #[test]
    fn a_patched_thunk_is_not_taken_for_its_release() {
        let is_patched = |release: &str, contents: &[u8]| {
            let file = format!("/opt/rocm/lib/{RUNTIME}.15.{release}");
            let link = format!("/opt/rocm/lib/{RUNTIME}");
            let (_folder, root) = crate::facts::fixture(&[(&file, contents)], &[(&link, &file)]);
            Rocm::find(&root, |_| None).unwrap().patched
        };
        let reads_sysfs = b"cwsr_size\0ctl_stack_size\0";
        assert!(is_patched("60403", reads_sysfs));
        assert!(!is_patched("60403", b"simd_count\0"));
        assert!(!is_patched("70200", reads_sysfs));
    }

    #[test]
    fn a_private_copy_counts_only_on_the_library_path() {
        let private = "/srv/env/lib/libhsa-runtime64.so.1.14.0";
        assert_eq!(
            version(private, &[], "/nowhere:/srv/env/lib").unwrap(),
            "6.2"
        );
        assert_eq!(version(private, &[], ""), None);
    }
}
