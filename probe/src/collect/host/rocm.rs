//! The installed ROCm runtime, and the thunk that it uses.
//!
//! The thunk is what sizes a queue. It is linked into the runtime or a library of its own, and
//! then it can be of another release: Debian pairs ROCr 6.1.2 with thunk 6.2.4.

use std::ffi::CStr;
use std::path::Path;

use itertools::Itertools;
use kfd_thunk::door::Files;
use memchr::memmem;
use object::{Object, ObjectSymbol};

use super::FilesExt;
use crate::collect::loader::{Library, Loader};
use crate::model::{
    self, ALIGNMENT_ASSERTION, ChosenBy, Ours, RUNTIME, Rocm, Swap, THUNK, Version, file_name,
    is_thunk,
};

/// What `patches/*/*-no-svm-where-it-crashes.patch` has the thunk log.
const SVM_IS_OFF: &str = "SVM is off: this kernel cannot map it";

/// The runtime that a program started with these variables would most likely load.
pub(crate) fn find(files: &dyn Files, variable: impl Fn(&str) -> Option<String>) -> Option<Rocm> {
    let loader = Loader::new(files, |name| variable(name).map(Into::into));
    let (runtime, chosen_by) = installed(&loader).next()?;
    Some(chosen(files, &loader, &runtime, chosen_by))
}

/// Each ROCr in the order of the search, with what leads to it.
fn installed(loader: &Loader<'_>) -> impl Iterator<Item = (Library, ChosenBy)> {
    let folders = loader.rocm_folders(None, None).into_iter();
    let folders = folders.unique_by(|(folder, _)| loader.real_path(&folder.join(RUNTIME)));
    folders.filter_map(|(folder, by)| Some((loader.loadable(&folder.join(RUNTIME))?, by)))
}

/// This runtime, with the thunk that it would load, and the other runtimes that it wins over.
pub(crate) fn chosen(
    files: &dyn Files,
    loader: &Loader<'_>,
    runtime: &Library,
    chosen_by: ChosenBy,
) -> Rocm {
    let preloaded = loader.preloaded.iter().filter(|name| is_thunk(name));
    let thunk = (preloaded.chain([&THUNK.into()]))
        .find_map(|name| loader.rocm_library(name, runtime.path.parent(), None));
    let others = installed(loader).filter(|(other, _)| other.path != runtime.path);
    let describe = |(other, _): (Library, _)| model::Library {
        release: release_name(files, &other),
        path: other.path.display().to_string(),
    };
    Rocm {
        chosen_by: Some(chosen_by),
        others: others.map(describe).collect(),
        ..identify(files, runtime, thunk)
    }
}

/// A ROCr's release, or what its number shows where several releases share that.
pub(crate) fn release_name(files: &dyn Files, runtime: &Library) -> Option<String> {
    if let Some(version) = our_version(Ours::Runtime, &runtime.contents) {
        return Some(Ours::Runtime.release(&version));
    }
    match (runtime.rocr_release(files), &runtime.numbers()[..]) {
        (Some(release), _) => Some(release.to_string()),
        (None, &[1, number, ..]) => {
            Some(format!("{} or later", Version::earliest_of_rocr(number)?))
        }
        _ => None,
    }
}

/// The runtime in this file, with the thunk in that one unless it has its own.
pub(crate) fn at(files: &dyn Files, runtime: &Path, thunk: Option<&Path>) -> Option<Rocm> {
    let thunk = thunk.and_then(|path| Library::at(files, path));
    Some(identify(files, &Library::at(files, runtime)?, thunk))
}

/// The same, of files that have been read.
pub(crate) fn identify(files: &dyn Files, runtime: &Library, thunk: Option<Library>) -> Rocm {
    // Its folder and its package may still bear the release of the ROCr that it has replaced.
    if let Some(version) = our_version(Ours::Runtime, &runtime.contents) {
        return Rocm {
            library: Some(runtime.path.display().to_string()),
            our_runtime: Some(version),
            fit: Some(Swap::Made),
            ..Rocm::default()
        };
    }
    let release = runtime.rocr_release(files);
    let is_linked_in = !runtime.has_symbol("hsaKmtOpenKFD", |symbol| symbol.is_undefined());
    let fit = match (release, &runtime.numbers()[..]) {
        _ if is_linked_in => Swap::LinkedIn,
        // The releases that fit are known by their numbers, and this is none of those.
        (None, [1, (1..), ..]) => Swap::OtherRelease,
        _ => Swap::of(release, Some(THUNK)),
    };
    let thunk = thunk.as_ref().filter(|_| !is_linked_in);
    let ours = thunk.and_then(|thunk| our_version(Ours::Thunk, &thunk.contents));
    let version = match thunk {
        Some(thunk) if ours.is_none() => thunk.thunk_version(files, release),
        _ => release.filter(|_| is_linked_in),
    };
    let computes_sizes = version.is_some_and(|thunk| thunk.is_known() && !thunk.reads_sysfs());
    let holder = thunk.unwrap_or(runtime);
    Rocm {
        library: Some(holder.path.display().to_string()),
        thunk: version,
        runtime: release,
        patched: computes_sizes && holder.has_text("\0ctl_stack_size\0"),
        avoids_svm: holder.has_text(SVM_IS_OFF),
        ours,
        fit: Some(fit),
        asserts_alignment: Some(runtime.has_text(ALIGNMENT_ASSERTION)),
        ..Rocm::default()
    }
}

impl Library {
    fn rocr_release(&self, files: &dyn Files) -> Option<Version> {
        (self.labelled_version(files, "libhsa-runtime64-1")).or_else(|| self.rocr_series())
    }

    /// The release of a `libhsakmt.so.1` under this ROCr.
    fn thunk_version(&self, files: &dyn Files, rocr: Option<Version>) -> Option<Version> {
        let samples = self.has_symbol("hsaKmtPcSamplingCreate", |symbol| !symbol.is_undefined());
        (self.labelled_version(files, "libhsakmt1")).or(Version::of_thunk(samples, rocr))
    }

    fn has_text(&self, text: &str) -> bool {
        memmem::find(&self.contents, text.as_bytes()).is_some()
    }

    fn has_symbol(&self, name: &str, such: impl Fn(&object::Symbol<'_, '_>) -> bool) -> bool {
        object::File::parse(&*self.contents).is_ok_and(|file| {
            (file.dynamic_symbols()).any(|symbol| symbol.name() == Ok(name) && such(&symbol))
        })
    }

    /// The numbers after `.so.`.
    fn numbers(&self) -> Vec<u32> {
        let name = file_name(&self.path).unwrap_or_default();
        let (_, numbers) = name.split_once(".so.").unwrap_or_default();
        Vec::from_iter(numbers.split('.').map_while(|number| number.parse().ok()))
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
        let headings = ["install", "hold"]
            .map(|wish| format!("Package: {package}\nStatus: {wish} ok installed\n"));
        let is_its = |entry: &&str| headings.iter().any(|heading| entry.starts_with(heading));
        let mut fields = status.split("\n\n").find(is_its)?.lines();
        let version = fields.find_map(|line| line.strip_prefix("Version: "))?;
        version.parse().ok()
    }

    /// The release that ROCr's own library version implies.
    fn rocr_series(&self) -> Option<Version> {
        let [1, number, ..] = self.numbers()[..] else {
            return None;
        };
        Version::of_rocr(number, self.has_text("HSA_OVERRIDE_GFX_VERSION_%d"))
    }
}

/// The version of that library of ours, if this is its file.
pub(crate) fn our_version(which: Ours, file: &[u8]) -> Option<String> {
    let mark = format!("@(#){} ", which.package());
    let rest = &file[memmem::find(file, mark.as_bytes())? + mark.len()..];
    let version = CStr::from_bytes_until_nul(&rest[..rest.len().min(64)]).ok()?;
    Some(version.to_str().ok()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::host::fixture;

    /// The runtime that is installed as the first of these files.
    fn installed(files: &[(&str, &[u8])], library_path: &str) -> Option<Rocm> {
        let file = files[0].0;
        let link = format!("{}/{RUNTIME}", file.rsplit_once('/').unwrap().0);
        let (_folder, root) = fixture(files, &[(&link, file)]);
        let variable = |name: &str| (name == "LD_LIBRARY_PATH").then(|| library_path.to_owned());
        find(&root, variable)
    }

    /// The version of a runtime installed as `file`, when `others` exist too.
    fn version(file: &str, others: &[(&str, &[u8])], library_path: &str) -> Option<String> {
        let rocm = installed(&[&[(file, &b""[..])], others].concat(), library_path)?;
        Some(rocm.thunk.map_or("unknown".into(), |v| v.to_string()))
    }

    fn of_release(release: &str, contents: &[u8]) -> Rocm {
        let file = format!("/opt/rocm/lib/{RUNTIME}.15.{release}");
        installed(&[(&file, contents)], "").unwrap()
    }

    #[test]
    fn each_kind_of_installation_is_read() {
        let amd = "/opt/rocm-6.1.2/lib/libhsa-runtime64.so.1.13.60102";
        assert_eq!(version(amd, &[], "").unwrap(), "6.1.2");
        let built = "/opt/rocm/lib/libhsa-runtime64.so.1.18.0";
        let label = ("/opt/rocm/.info/version", &b"7.0.1-42\n"[..]);
        assert_eq!(version(built, &[label], "").unwrap(), "7.0.1");
        assert_eq!(version(built, &[], "").unwrap(), "unknown");

        let debian = "/usr/lib/aarch64-linux-gnu/libhsa-runtime64.so.1.15.0";
        let arch = ("/proc/sys/kernel/arch", &b"aarch64\n"[..]);
        for wish in ["install", "hold"] {
            let status = format!(
                "Package: bash\nStatus: install ok installed\nVersion: 5.2\n\n\
                 Package: libhsa-runtime64-1\nStatus: {wish} ok installed\nVersion: 6.4.3+dfsg-5\n"
            );
            let files = [arch, ("/var/lib/dpkg/status", status.as_bytes())];
            assert_eq!(version(debian, &files, "").unwrap(), "6.4.3");
        }
        assert_eq!(version(debian, &[arch], "").unwrap(), "6.4");
    }

    #[test]
    fn a_patched_thunk_is_not_taken_for_its_release() {
        let reads_sysfs = b"cwsr_size\0ctl_stack_size\0";
        assert!(of_release("60403", reads_sysfs).patched);
        assert!(!of_release("60403", b"simd_count\0").patched);
        assert!(!of_release("70200", reads_sysfs).patched);
    }

    #[test]
    fn our_runtime_has_no_release_of_amds_wherever_it_lies() {
        let ours = of_release("70204", b"@(#)kfd-hsa 9.8.7\0alignment <= 4096\0");
        assert_eq!(
            (ours.runtime, ours.thunk, ours.swap()),
            (None, None, Swap::Made)
        );
        assert_eq!(ours.thunk_name().unwrap(), "kfd-hsa 9.8.7");
        assert_eq!(
            of_release("70204", b"@(#)kfd-hsakmt 9.8.7\0").our_runtime,
            None
        );
    }

    #[test]
    fn the_svm_patch_is_told_from_the_others() {
        let message = b"SVM is off: this kernel cannot map it with large pages\n\0";
        assert!(of_release("60403", message).avoids_svm);
        assert!(!of_release("60403", b"cwsr_size\0ctl_stack_size\0").avoids_svm);
    }

    /// The start of an ELF file of this class, for this machine.
    fn elf(class: u8, machine: u8) -> [u8; 64] {
        let mut header = [0; 64];
        header[..7].copy_from_slice(&[0x7f, b'E', b'L', b'F', class, 1, 1]);
        header[18] = machine;
        header
    }

    /// Which of the folders has the runtime that is found on an aarch64 machine.
    fn found_in(libraries: &[(&str, [u8; 64])], variables: &[(&str, &str)]) -> String {
        let paths = Vec::from_iter(libraries.iter().map(|(at, _)| format!("{at}/{RUNTIME}")));
        let mut files: Vec<(&str, &[u8])> = vec![
            ("/proc/sys/kernel/arch", b"aarch64\n"),
            ("/etc/ld.so.conf", b"include ld.so.conf.d/*.conf last\n"),
            ("/etc/ld.so.conf.d/.off.conf", b"/hidden\n"),
            ("/etc/ld.so.conf.d/a.conf", b"/first # ROCm\ninclude more\n"),
            ("/etc/ld.so.conf.d/more", b"/second\n"),
            ("/etc/ld.so.conf.d/b.conf", b"/third\n"),
            ("/etc/last", b"/fourth\ninclude /etc/ld.so.conf\n"),
        ];
        files.extend((paths.iter().zip(libraries)).map(|(path, (_, file))| (&**path, &file[..])));
        let (_folder, root) = fixture(&files, &[]);
        let variable = |name: &str| Some(variables.iter().find(|set| set.0 == name)?.1.to_owned());
        let library = find(&root, variable).unwrap().library.unwrap();
        library.rsplit_once('/').unwrap().0.to_owned()
    }

    #[test]
    fn folders_are_searched_in_the_linkers_order() {
        let order = "/env /named/lib /first /second /third /fourth /usr/lib/aarch64-linux-gnu \
            /usr/lib64 /usr/lib /opt/rocm/lib /usr/local/lib /opt/rocm-6.4.3/lib /hidden";
        let libraries = Vec::from_iter(order.split(' ').map(|folder| (folder, elf(2, 183))));
        let variables = [
            ("LD_LIBRARY_PATH", "/nowhere;/env"),
            ("ROCM_PATH", "/named"),
        ];
        for first in 0..libraries.len() - 1 {
            let found = found_in(&libraries[first..], &variables);
            assert_eq!(found, libraries[first].0);
        }
    }

    #[test]
    fn a_runtime_for_another_cpu_is_passed_over() {
        let (x86_64, arm, aarch64) = (elf(2, 62), elf(1, 40), elf(2, 183));
        let libraries = [("/first", x86_64), ("/second", arm), ("/third", aarch64)];
        assert_eq!(found_in(&libraries, &[]), "/third");
    }

    #[test]
    fn a_private_copy_counts_only_on_the_library_path() {
        let private = "/srv/env/lib/libhsa-runtime64.so.1.14.0";
        let on_path = version(private, &[], "/nowhere:/srv/env/lib");
        assert_eq!(on_path.unwrap(), "6.2");
        assert_eq!(version(private, &[], ""), None);
    }
}
