//! This library's side of [`kfd_boundary`]: its statuses, its log, and how it answers C.

#![allow(unsafe_code)]

use std::{fmt, iter, ptr, slice};

use kfd_boundary::{Log, Verbosity};
pub(crate) use kfd_boundary::{lock, refuse, require};
use kfd_thunk::{Errno, Error};

use crate::abi::Status;

pub(crate) type Failure = kfd_boundary::Failure<Status>;
pub(crate) type Outcome<T = ()> = kfd_boundary::Outcome<T, Status>;
pub(crate) type Ptr<T> = kfd_boundary::Ptr<T, Status>;

/// What an `iterate` function calls with each handle, and the caller's data.
pub(crate) type Visitor = Option<extern "C" fn(u64, u64) -> Status>;

pub(crate) const LOG: Log = Log {
    name: "libhsa-runtime64",
    // Also how `kfdprobe` tells this library from AMD's.
    identity: concat!("@(#)kfd-hsa ", env!("CARGO_PKG_VERSION"), "\0"),
    verbosity: || Verbosity::NewReasons,
    trace: |message| tracing::debug!(target: "hsa", "{message}"),
};

impl kfd_boundary::Status for Status {
    const SUCCESS: Self = Status::SUCCESS;
    const ERROR: Self = Status::ERROR;
    const INVALID_PARAMETER: Self = Status::INVALID_ARGUMENT;
    const NO_MEMORY: Self = Status::OUT_OF_RESOURCES;
    const NOT_SUPPORTED: Self = Status::NOT_SUPPORTED;
    const LOG: Log = LOG;
}

/// Gives an error of the thunk's a status.
pub(crate) trait Or<T> {
    #[track_caller]
    fn or_status(self, status: Status) -> Outcome<T>;

    /// `OUT_OF_RESOURCES`. Working programs try for more memory than there is, so that is silent.
    #[track_caller]
    fn or_exhausted(self) -> Outcome<T>;
}

impl<T> Or<T> for kfd_thunk::Result<T> {
    fn or_status(self, status: Status) -> Outcome<T> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(Failure::of(status, &error, None)),
        }
    }

    fn or_exhausted(self) -> Outcome<T> {
        let is_memory =
            |error: &Error| matches!(error, Error::Call { errno, .. } if *errno == Errno::ENOMEM);
        match self.as_ref().is_err_and(is_memory) {
            true => self
                .or_status(Status::OUT_OF_RESOURCES)
                .map_err(Failure::expected),
            false => self.or_status(Status::OUT_OF_RESOURCES),
        }
    }
}

/// A callback that the function cannot do without.
#[track_caller]
pub(crate) fn needed<F>(callback: Option<F>) -> Outcome<F> {
    let Some(callback) = callback else {
        refuse!(Status::INVALID_ARGUMENT, "the callback is null");
    };
    Ok(callback)
}

/// Calls back until that says anything but `SUCCESS`, which is then the function's status.
pub(crate) fn until_refused(statuses: impl IntoIterator<Item = Status>) -> Outcome {
    let stop = statuses
        .into_iter()
        .find(|&status| status != Status::SUCCESS);
    stop.map_or(Ok(()), |status| Err(Failure::answer(status)))
}

/// The same for a [`Visitor`]. No lock may be held, since it may call the library.
#[track_caller]
pub(crate) fn visit(
    handles: impl IntoIterator<Item = u64>,
    visitor: Visitor,
    data: u64,
) -> Outcome {
    let visitor = needed(visitor)?;
    until_refused(handles.into_iter().map(|handle| visitor(handle, data)))
}

/// Where a `get_info` function puts its answer, whose type depends on the attribute.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(crate) struct Answer(pub Ptr<u8>);

impl kfd_boundary::Argument for Answer {}

impl Answer {
    #[track_caller]
    pub(crate) fn is<T: Copy>(self, value: T) -> Outcome {
        self.0.cast().write(value)
    }

    /// Exactly so many bytes: as many of the text's as fit, and then zeros.
    #[track_caller]
    pub(crate) fn text(self, text: &str, bytes: usize) -> Outcome {
        (self.0).write_all(text.bytes().chain(iter::repeat(0)).take(bytes))
    }

    /// The header's `char[64]`.
    #[track_caller]
    pub(crate) fn name(self, text: &str) -> Outcome {
        self.text(&text[..text.floor_char_boundary(63)], 64)
    }
}

/// The failure of a `get_info` function that does not know the attribute. Clients find out in this
/// way what a runtime has, so it is silent.
#[track_caller]
pub(crate) fn unknown(attribute: impl fmt::Debug) -> Outcome {
    let reason = format!("the attribute {attribute:?} has no answer here");
    Err(Failure::refusal(Status::INVALID_ARGUMENT, reason).expected())
}

/// Memory by its address.
///
/// # Safety
///
/// It is good for every read and write that is made through the result.
pub(crate) unsafe fn at<T>(address: u64) -> Ptr<T> {
    // SAFETY: the caller has the same duty.
    unsafe { Ptr::new(ptr::with_exposed_provenance_mut(address as usize)) }
}

/// # Safety
///
/// The address is not 0, and so many bytes there can be read and do not change while this lives.
pub(crate) unsafe fn bytes_at<'a>(address: u64, bytes: usize) -> &'a [u8] {
    // SAFETY: the caller has the same duty.
    unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), bytes) }
}
