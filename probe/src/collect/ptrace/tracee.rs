//! Looking into a traced thread: its memory, its descriptors and its runtime.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::IoSliceMut;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;

use itertools::Itertools;
use kfd_thunk::door::Linux;
use kfd_thunk::sys::Plain;
use nix::fcntl::{OFlag, open, readlinkat};
use nix::sys::stat::Mode;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::collect::caller;
use crate::collect::host::rocm;
use crate::collect::host::variables::of_rocm as rocm_variables;
use crate::model::trace::{Device, Process, Runtime};
use crate::model::{Rocm, is_runtime, is_thunk};

const DRM_MAJOR: u32 = 226;
/// How many descriptors the tracer spends on remembering the program's.
const MOST_LINKS: usize = 64;
/// Far longer than any path to a device node.
const MOST_PATH_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct Tracee(pub Pid);

pub(crate) struct Descriptors {
    /// The device number of `/dev/kfd`, under whatever name it is opened.
    kfd_number: Option<u64>,
    /// Each `/proc/TID/fd/FD` itself, which saves walking there for every call. Reading one gives
    /// whatever has that number by then.
    links: BTreeMap<(Pid, i32), OwnedFd>,
}

/// The last answer, since working it out reads whole libraries.
#[derive(Default)]
pub(crate) struct Runtimes(Option<(Vec<String>, Runtime)>);

impl Tracee {
    /// As many of the bytes as can be read.
    fn read_some(self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec {
            base: address as usize,
            len: length,
        }];
        let read = process_vm_readv(self.0, &mut [IoSliceMut::new(&mut bytes)], &remote);
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    pub(crate) fn read(self, address: u64, length: usize) -> Option<Vec<u8>> {
        Some(self.read_some(address, length)).filter(|bytes| bytes.len() == length)
    }

    /// Also reads GPU buffers, which have no pages to pin and are reached through their driver.
    pub(crate) fn peek<T: Plain>(self, address: u64) -> Option<T> {
        let bytes = self.read(address, size_of::<T>()).or_else(|| {
            let mut bytes = vec![0; size_of::<T>()];
            let memory = File::open(format!("/proc/{}/mem", self.0)).ok()?;
            memory.read_exact_at(&mut bytes, address).ok()?;
            Some(bytes)
        })?;
        Some(T::from_bytes(&bytes))
    }

    pub(crate) fn path(self, address: u64) -> Option<String> {
        let bytes = self.read_some(address, MOST_PATH_BYTES);
        let end = memchr::memchr(0, &bytes)?;
        Some(String::from_utf8_lossy(&bytes[..end]).into_owned())
    }

    pub(crate) fn process_id(self) -> i32 {
        let group = caller::status(self.0.as_raw(), "Tgid:").and_then(|id| id.parse().ok());
        group.unwrap_or(self.0.as_raw())
    }

    pub(crate) fn describe(self, pid: i32, runtimes: &mut Runtimes) -> Process {
        let file = |name| caller::proc_file(self.0.as_raw(), name);
        let mut environment = rocm_variables(caller::environment_of(self.0.as_raw()));
        environment.retain(|name, _| name.starts_with("HSA_"));
        Process {
            pid,
            program: file("comm").trim_end().to_owned(),
            environment,
            runtime: runtimes.of(rocm_libraries(&file("maps"))),
        }
    }
}

fn rocm_libraries(maps: &str) -> Vec<String> {
    let paths = maps.lines().filter_map(|line| line.get(line.find('/')?..));
    let libraries = paths.filter(|path| is_runtime(path) || is_thunk(path));
    libraries.dedup().map(str::to_owned).collect()
}

impl Descriptors {
    pub(crate) fn new() -> Self {
        let kfd_number = || {
            let text = fs::read_to_string("/sys/class/kfd/kfd/dev").ok()?;
            let (major, minor) = text.trim().split_once(':')?;
            Some(libc::makedev(major.parse().ok()?, minor.parse().ok()?))
        };
        Self {
            kfd_number: kfd_number(),
            links: BTreeMap::new(),
        }
    }

    /// What a descriptor is open on now.
    ///
    /// Asking the kernel each time costs far less than stopping at every close and dup, and is
    /// also right for a descriptor that was inherited or passed over a socket.
    pub(crate) fn device(&mut self, Tracee(tid): Tracee, fd: i32) -> Device {
        let path = || format!("/proc/{tid}/fd/{fd}");
        let read = |link: &OwnedFd| readlinkat(link, "").ok();
        let target = self.links.get(&(tid, fd)).and_then(read).or_else(|| {
            let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
            let link = open(path().as_str(), flags, Mode::empty()).ok()?;
            if self.links.len() == MOST_LINKS {
                self.links.clear();
            }
            let target = read(&link);
            self.links.insert((tid, fd), link);
            target
        });
        let by_number = || {
            let node = fs::metadata(path()).ok()?;
            node.file_type().is_char_device().then_some(())?;
            match node.rdev() {
                number if Some(number) == self.kfd_number => Some(Device::Kfd),
                number => (libc::major(number) == DRM_MAJOR).then_some(Device::Render),
            }
        };
        let by_name = target.and_then(|path| Device::named(path.to_str()?));
        by_name.or_else(by_number).unwrap_or(Device::Other)
    }
}

impl Runtimes {
    /// The versions of the libraries that are mapped, and never of others that are installed.
    fn of(&mut self, mapped: Vec<String>) -> Option<Runtime> {
        let first = mapped.first()?.clone();
        if let Some((_, runtime)) = self.0.as_ref().filter(|(known, _)| *known == mapped) {
            return Some(runtime.clone());
        }
        let thunk = mapped.iter().find(|path| is_thunk(path)).map(Path::new);
        let rocrs = mapped.iter().filter(|path| is_runtime(path));
        // A wheel's ROCr has another name, so it is mapped even where ours is preloaded and wins.
        let found = (rocrs.filter_map(|rocr| rocm::at(&Linux, rocr.as_ref(), thunk)))
            .min_by_key(|rocm| rocm.our_runtime.is_none());
        let runtime = Runtime {
            thunk: found.as_ref().and_then(Rocm::thunk_name),
            swap: found.as_ref().map(Rocm::swap),
            rocr: (found.as_ref()).and_then(|rocm| Some(rocm.runtime?.to_string())),
            library: found.and_then(|rocm| rocm.library).unwrap_or(first),
        };
        self.0 = Some((mapped, runtime.clone()));
        Some(runtime)
    }
}

#[test]
fn a_program_in_the_thunks_source_tree_is_not_the_thunk() {
    let maps = "\
        1000-2000 r-xp 00000000 fe:01 11   /src/libhsakmt/build/kfdtest
        3000-4000 r--p 00000000 fe:01 12   /usr/lib/libhsakmt.so.1.0.6
        4000-5000 r-xp 00001000 fe:01 12   /usr/lib/libhsakmt.so.1.0.6
        6000-7000 rw-p 00000000 00:00 0    [stack]";
    assert_eq!(rocm_libraries(maps), ["/usr/lib/libhsakmt.so.1.0.6"]);
}
