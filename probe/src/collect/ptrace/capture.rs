//! Deciding whether a system call is the GPU's, and copying out what it carries.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::Instant;

use kfd_thunk::sys::{Request, kfd};

use super::filter;
use super::tracee::{Descriptors, Tracee};
use crate::collect::host;
use crate::collect::log::kmsg::Follower;
use crate::collect::log::subject;
use crate::model::trace::{Bytes, Call, Device, Ioctl, Raw, pointees};

/// How many of the kernel's lines are kept for the calls that are under way.
const MOST_LOG_LINES: usize = 1024;
/// How many of them one call's record takes.
const MOST_LINES_OF_A_CALL: usize = 32;

/// In a burst of calls, the log's end is looked for only this often.
const LOG_GRAIN_NS: u64 = 1_000_000;
/// `_IOC_READ`: the driver copies the argument back.
const COPIED_BACK: u32 = 1 << 31;

pub(crate) struct Capture {
    started: Instant,
    descriptors: Descriptors,
    follower: Option<Follower>,
    log: VecDeque<String>,
    lines_seen: u64,
    log_read_ns: u64,
}

impl Capture {
    pub(crate) fn new() -> Self {
        Self {
            started: Instant::now(),
            descriptors: Descriptors::new(),
            follower: Follower::of_this_kernel(),
            log: VecDeque::new(),
            lines_seen: 0,
            log_read_ns: 0,
        }
    }

    pub(crate) fn reads_log(&self) -> bool {
        self.follower.is_some()
    }

    pub(crate) fn now(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    /// The call that a thread is about to make, unless it has nothing to do with a GPU.
    pub(crate) fn begin(
        &mut self,
        tracee: Tracee,
        number: i64,
        arguments: [u64; 6],
    ) -> Option<Call> {
        let (device, fd, raw) = match (number, arguments) {
            (libc::SYS_ioctl, [fd, request, address, ..]) => {
                let request = Request(request as u32);
                let device = self.descriptors.device(tracee, fd as i32);
                // The console's requests have KFD's letter too, but state no size.
                let like_kfd = request.kind() == kfd::IOCTL_KIND
                    && request.size() != 0
                    && kfd::call(request.number()).is_some();
                (device != Device::Other || like_kfd).then_some(())?;
                let ioctl = Ioctl {
                    request: request.0,
                    address,
                    sent: tracee.read(address, request.size()).map(Bytes),
                    returned: None,
                    pointed: BTreeMap::new(),
                };
                (device, Some(fd as i32), Raw::Ioctl(ioctl))
            }
            (libc::SYS_mmap, [address, length, protection, flags, fd, offset]) => {
                let device = self.descriptors.device(tracee, fd as i32);
                (device != Device::Other).then_some(())?;
                let (protection, flags) = (protection as i32, flags as i32);
                let raw = Raw::Mmap {
                    address,
                    length,
                    protection,
                    flags,
                    offset,
                };
                (device, Some(fd as i32), raw)
            }
            (_, [first, second, ..]) => {
                let address = match number {
                    libc::SYS_openat => second,
                    _ if Some(number) == filter::OPEN => first,
                    // The program has a filter of its own.
                    _ => return None,
                };
                let path = tracee.path(address)?;
                let device = Device::named(&path)?;
                (device, None, Raw::Open { path, access: None })
            }
        };
        Some(Call {
            pid: tracee.0.as_raw(),
            tid: tracee.0.as_raw(),
            errno: None,
            result: None,
            time_ns: self.now(),
            duration_ns: None,
            device,
            fd,
            log: Vec::new(),
            raw,
        })
    }

    pub(crate) fn finish(&self, tracee: Tracee, call: &mut Call, result: i64) {
        call.duration_ns = Some(self.now().saturating_sub(call.time_ns));
        let failed = (-4095..0).contains(&result);
        call.errno = Some(if failed { result as i32 } else { 0 });
        call.result = (!failed).then_some(result as u64);
        let unchanged = result == -i64::from(libc::ENOTTY)
            || (call.known()).is_some_and(|known| known.request.0 & COPIED_BACK == 0);
        match &mut call.raw {
            Raw::Ioctl(_) if unchanged => Self::follow_pointers(tracee, call),
            Raw::Ioctl(ioctl) => {
                let returned = tracee.read(ioctl.address, Request(ioctl.request).size());
                let is_changed = |now: &Bytes| Some(now) != ioctl.sent.as_ref();
                ioctl.returned = returned.map(Bytes).filter(is_changed);
                Self::follow_pointers(tracee, call);
            }
            Raw::Open { path, access } if result == -i64::from(libc::EACCES) => {
                *access = host::access::of(Path::new(path));
            }
            _ => {}
        }
    }

    pub(crate) fn follow_pointers(tracee: Tracee, call: &mut Call) {
        let pointees = pointees::of(call);
        if let Raw::Ioctl(ioctl) = &mut call.raw {
            for pointee in pointees {
                let bytes = tracee.read(pointee.address, pointee.bytes_to_read());
                ioctl.pointed.insert(pointee.name.into(), bytes.map(Bytes));
            }
        }
    }

    /// The end of the kernel log.
    pub(crate) fn mark_log(&mut self) -> u64 {
        match self.now() - self.log_read_ns {
            ..LOG_GRAIN_NS => self.lines_seen,
            _ => self.read_log(),
        }
    }

    fn read_log(&mut self) -> u64 {
        self.log_read_ns = self.now();
        for line in self.follower.iter_mut().flat_map(Follower::new_lines) {
            if self.log.len() == MOST_LOG_LINES {
                self.log.pop_front();
            }
            self.log.push_back(line);
            self.lines_seen += 1;
        }
        self.lines_seen
    }

    pub(crate) fn log_since(&mut self, mark: u64) -> Vec<String> {
        let new = (self.read_log() - mark) as usize;
        let log = self.log.make_contiguous();
        abridged(&log[log.len().saturating_sub(new)..])
    }
}

/// Of too many lines, the last that can bear on the GPU.
fn abridged(lines: &[String]) -> Vec<String> {
    if lines.len() <= MOST_LINES_OF_A_CALL {
        return lines.to_vec();
    }
    let lines = subject::bearing_on_gpu(lines);
    let earlier = lines.len().saturating_sub(MOST_LINES_OF_A_CALL);
    lines.into_iter().skip(earlier).cloned().collect()
}

#[test]
fn chatter_does_not_push_the_drivers_line_out_of_a_call() {
    let mut lines = vec!["amdgpu: MES failed to respond".to_owned()];
    lines.resize(MOST_LINES_OF_A_CALL, "usb 1-1: USB disconnect".into());
    assert_eq!(abridged(&lines), lines);
    lines.push("random: crng init done".into());
    assert_eq!(abridged(&lines), lines[..1]);

    let storm: Vec<_> = (0..100).map(|n| format!("amdgpu: fault {n}")).collect();
    assert_eq!(abridged(&storm), storm[100 - MOST_LINES_OF_A_CALL..]);
}
