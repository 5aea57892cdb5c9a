//! What a case is, and how it is run on each side.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::ops::{Deref, DerefMut};
use std::panic::{self, AssertUnwindSafe};
use std::{fmt, fs, ptr};

use kfd_sim::{Fault, Sim};
use kfd_sys::Errno;
use kfd_sys::kfd::{AllocFlags, CreateQueue};
use kfd_thunk::door::{Door, Linux};
use kfd_thunk::rules::{self, Context, Rule};

use crate::common::{Client, GTT, Outcome};
use crate::setting::{ADDRESS_BITS, Setting};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Accepted,
    Failed(Errno),
    /// CREATE_QUEUE failed, and this rule alone explains it.
    Refused(Errno, Rule),
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Accepted => f.write_str("success"),
            Self::Failed(errno) => write!(f, "{errno:?}"),
            Self::Refused(errno, rule) => write!(f, "{errno:?} by {rule:?}"),
        }
    }
}

/// How a case's process starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// The devices are open, and no call has been made.
    Opened,
    Acquired,
    /// As `Acquired`, and MES will not answer.
    MesDead,
}

pub(crate) struct Case {
    pub(crate) row: Option<u8>,
    pub(crate) name: &'static str,
    pub(crate) start: Start,
    /// The answer is that of its first failure. Steps that only prepare must not fail.
    pub(crate) run: fn(&mut Subject<'_>) -> Outcome,
    /// `None` where the case cannot be put.
    pub(crate) expected: fn(&Setting) -> Option<Answer>,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.row.map_or(Ok(()), |row| write!(f, " (row {row})"))
    }
}

/// A client that asks the rules about each CREATE_QUEUE that fails.
pub(crate) struct Subject<'a> {
    client: Client<'a>,
    pub(crate) setting: Setting,
    acquired: bool,
    queues: u32,
    broken: Vec<Rule>,
}

impl<'a> Deref for Subject<'a> {
    type Target = Client<'a>;

    fn deref(&self) -> &Client<'a> {
        &self.client
    }
}

impl DerefMut for Subject<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.client
    }
}

impl Subject<'_> {
    pub(crate) fn create(&mut self, args: CreateQueue) -> Outcome<CreateQueue> {
        let outcome = self.call(args);
        match outcome {
            Ok(_) => self.queues += 1,
            Err(errno) => self.broken = self.explain(&args, errno),
        }
        outcome
    }

    /// A ring whose first packet is INVALID, so that the GPU waits whatever the write pointer says.
    pub(crate) fn empty_ring(&mut self, bytes: u32) -> u64 {
        let ring = self
            .shared(bytes.into(), GTT | AllocFlags::EXECUTABLE)
            .address;
        // SAFETY: the buffer is new and mapped there, and no reference points into it.
        unsafe { ptr::with_exposed_provenance_mut::<u16>(ring as usize).write_volatile(1) };
        ring
    }

    fn explain(&self, args: &CreateQueue, errno: Errno) -> Vec<Rule> {
        let here = self
            .mappings
            .iter()
            .filter(|(gpu_id, _)| *gpu_id == args.gpu_id);
        let mappings: Vec<_> = here.map(|&(_, mapping)| mapping).collect();
        let node = (args.gpu_id == self.gpu_id).then(|| self.node());
        let mut context = Context::new(node, &mappings, self.page as usize, self.setting.rules());
        (context.address_bits, context.vm_acquired, context.queues) =
            (ADDRESS_BITS, self.acquired, self.queues);
        rules::explain(args, &context, errno)
            .iter()
            .map(|violation| violation.rule)
            .collect()
    }
}

/// The answer in words, in which form it can also come from another process.
fn run(case: &Case, door: &dyn Door, &setting: &Setting) -> String {
    let attempt = || {
        let acquired = case.start != Start::Opened;
        let client = if acquired {
            Client::ready(door)
        } else {
            Client::open(door)
        };
        let mut subject = Subject {
            client,
            setting,
            acquired,
            queues: 0,
            broken: Vec::new(),
        };
        match ((case.run)(&mut subject), &subject.broken[..]) {
            (Ok(()), _) => Answer::Accepted.to_string(),
            (Err(errno), []) => Answer::Failed(errno).to_string(),
            (Err(errno), [rule]) => Answer::Refused(errno, *rule).to_string(),
            (Err(errno), rules) => format!("{errno:?} by one of {rules:?}"),
        }
    };
    panic::catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|panic| {
        format!(
            "a panic: {}",
            panic.downcast_ref::<String>().map_or("", String::as_str)
        )
    })
}

pub(crate) fn on_simulator(case: &Case, setting: &Setting) -> String {
    let faults = (case.start == Start::MesDead).then_some(Fault::MesTimeout);
    run(
        case,
        &Sim::new(&setting.board(), faults.as_slice()).unwrap(),
        setting,
    )
}

/// A KFD process ends only with its address space, so each case has a child of its own.
pub(crate) fn on_real_driver(case: &Case, setting: &Setting) -> String {
    let switch_mes = |state| {
        if case.start == Start::MesDead {
            fs::write("/sys/module/amdgpu/parameters/lab_mes_timeout", state).unwrap();
        }
    };
    switch_mes("1");
    let answer = in_child(|| run(case, &Linux, setting));
    switch_mes("0");
    answer
}

/// What a function returns in a forked child: nothing, if the child dies.
pub(crate) fn in_child(function: impl FnOnce() -> String) -> String {
    let (mut reader, mut writer) = io::pipe().unwrap();
    // SAFETY: the child takes no lock of another thread's but the allocator's, which libc resets.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "fork: {}", Errno::last());
    if child == 0 {
        let answer = panic::catch_unwind(AssertUnwindSafe(function));
        _ = writer.write_all(answer.unwrap_or_default().as_bytes());
        // SAFETY: it ends the child without running anything of the parent's.
        unsafe { libc::_exit(0) };
    }
    drop(writer);
    let mut answer = String::new();
    reader.read_to_string(&mut answer).unwrap();
    // SAFETY: a null status is allowed.
    unsafe { libc::waitpid(child, ptr::null_mut(), 0) };
    answer
}
