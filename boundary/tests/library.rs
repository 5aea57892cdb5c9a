//! A small C library on the boundary, called through its symbols.
#![allow(unsafe_code)]

use std::process::Command;
use std::sync::Mutex;
use std::{env, io, ptr};

use kfd_boundary::{Explain, Failure, Log, Verbosity, export, lock, require};
use kfd_sys::Errno;
use kfd_thunk::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
enum Status {
    Success,
    Error,
    Invalid,
    NoMemory,
    NotSupported,
}

impl kfd_boundary::Status for Status {
    const SUCCESS: Self = Self::Success;
    const ERROR: Self = Self::Error;
    const INVALID_PARAMETER: Self = Self::Invalid;
    const NO_MEMORY: Self = Self::NoMemory;
    const NOT_SUPPORTED: Self = Self::NotSupported;
    const LOG: Log = Log {
        name: "libsum",
        identity: "@(#)sum 1.0\0",
        verbosity: || Verbosity::NewReasons,
        trace: |message| tracing::debug!(target: "sum", "{message}"),
    };
}

type Ptr<T> = kfd_boundary::Ptr<T, Status>;
type Outcome<T = ()> = kfd_boundary::Outcome<T, Status>;

static CALLS: Mutex<u32> = Mutex::new(0);

fn add_up(items: Ptr<u32>, count: u64, sum: Ptr<u32>) -> Outcome {
    let mut calls = lock(&CALLS);
    *calls += 1;
    let items = items.read_all(count as usize)?;
    require!(items.len() < 3, "{count} items are too many");
    let total = items.into_iter().try_fold(0, u32::checked_add);
    sum.write(total.expect("this overflow panics on purpose"))
}

export!(sumAddUp(items: Ptr<u32>, count: u64, sum: Ptr<u32>) -> Status = add_up(items, count, sum));

/// Calls the function as C does.
fn sum(items: &[u32], count: u64, sum: *mut u32) -> Status {
    unsafe extern "C" {
        fn sumAddUp(items: *const u32, count: u64, sum: *mut u32) -> Status;
    }
    // SAFETY: each test's count is the slice's length, or too large to be read at all. Its result
    // is null or has room for the sum.
    unsafe { sumAddUp(items.as_ptr(), count, sum) }
}

#[test]
fn a_pointer_need_not_be_aligned_and_must_not_be_null() {
    let mut words = [0u32; 2];
    let unaligned = words.as_mut_ptr().wrapping_byte_add(1);
    assert_eq!(sum(&[1, 2], 2, unaligned), Status::Success);
    assert_eq!(words.map(u32::to_le), [0x300, 0]);
    assert_eq!(sum(&[1, 2], 2, ptr::null_mut()), Status::Invalid);
    assert_eq!(Ptr::<u32>::NULL.read_all(0).unwrap(), []);
    let field = Ptr::<u64>::NULL.field::<u32>(4);
    assert_eq!(field.read().unwrap_err().status, Status::Invalid);
}

#[test]
fn an_array_too_large_to_copy_is_refused() {
    assert_eq!(sum(&[1], u64::MAX, &mut 0), Status::NoMemory);
}

#[test]
fn a_panic_becomes_a_status_and_the_next_call_works() {
    assert_eq!(sum(&[u32::MAX, 1], 2, &mut 0), Status::Error);
    assert_eq!(sum(&[1, 1], 2, &mut 0), Status::Success);
}

#[test]
fn an_error_of_the_thunks_keeps_its_errno_and_gains_a_meaning() {
    let explained = |errno| {
        let result: kfd_thunk::Result<()> = Err(Error::Call {
            name: "SET_XNACK_MODE",
            errno,
        });
        let failure: Failure<Status> = result.meaning(&[(Errno::EBUSY, "in use")]).unwrap_err();
        (failure.status, failure.reason.unwrap().text)
    };
    let (status, text) = explained(Errno::EBUSY);
    assert_eq!(status, Status::Error);
    assert!(
        text.contains("EBUSY") && text.ends_with(": in use"),
        "{text}"
    );
    assert!(!explained(Errno::EIO).1.contains("in use"));
    let unsupported = Failure::<Status>::from(Error::Unsupported("no SVM".into()));
    assert_eq!(unsupported.status, Status::NotSupported);
    assert!(unsupported.expected().reason.is_none());
}

#[test]
fn each_check_explains_itself_once_and_the_trace_has_every_call() -> io::Result<()> {
    const NAME: &str = "each_check_explains_itself_once_and_the_trace_has_every_call";
    // The log is the process's standard error, so the calls are made in a process of their own.
    if env::var_os("MAKE_THE_CALLS").is_some() {
        for count in [3, 4, 0] {
            sum(&[0; 4], count, ptr::null_mut());
        }
        return Ok(());
    }
    let printed = |filter| {
        let mut child = Command::new(env::current_exe()?);
        child.env("MAKE_THE_CALLS", "1").env("RUST_LOG", filter);
        io::read_to_string(&*child.args(["--exact", NAME]).output()?.stderr)
    };
    let quiet = printed("")?;
    let reasons = quiet.lines().map(|line| line.split(" [items=0x").next());
    let wanted = [
        Some("libsum: sumAddUp: 3 items are too many"),
        Some("libsum: sumAddUp: a pointer that it needs is null"),
    ];
    assert!(reasons.eq(wanted), "{quiet}");
    let trace = printed("sum=debug")?;
    assert!(trace.contains("] sum: sum 1.0\n"), "{trace}");
    assert!(trace.contains("count=0x4, sum=0x0) = Invalid\n"), "{trace}");
    Ok(())
}
