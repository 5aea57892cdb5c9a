//! A status other than success, with the reason for it.

use std::panic::Location;

use kfd_sys::Errno;
use kfd_thunk::Error;

use crate::Status;

/// What a function's work returns.
pub type Outcome<T, S> = Result<T, Failure<S>>;

/// A status other than success.
#[derive(Debug)]
pub struct Failure<S> {
    /// What C gets.
    pub status: S,
    /// `None` for an answer that working programs get too, such as a timeout.
    pub reason: Option<Reason>,
}

/// Why a call was refused.
#[derive(Debug)]
pub struct Reason {
    /// What the user reads.
    pub text: String,
    /// A function prints only its first reason for each rule.
    pub rule: Rule,
}

/// What makes two refusals the same, whatever their arguments: the check that failed, and, if the
/// driver made it, the errno and the queue rule.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    check: &'static Location<'static>,
    errno: Option<i32>,
    queue_rule: Option<kfd_thunk::rules::Rule>,
}

impl Rule {
    #[track_caller]
    pub(crate) fn here() -> Self {
        Self {
            check: Location::caller(),
            errno: None,
            queue_rule: None,
        }
    }
}

impl<S: Status> Failure<S> {
    /// A status that needs no explaining.
    pub fn answer(status: S) -> Self {
        let reason = None;
        Self { status, reason }
    }

    /// A status with its reason. [`refuse!`](crate::refuse) returns one.
    #[track_caller]
    pub fn refusal(status: S, text: String) -> Self {
        let reason = Some(Reason {
            text,
            rule: Rule::here(),
        });
        Self { status, reason }
    }

    /// A failure of the thunk's, with what its errno means here if that is known.
    #[track_caller]
    pub fn of(status: S, error: &Error, meaning: Option<&str>) -> Self {
        let rule = Rule {
            check: Location::caller(),
            errno: error.errno().map(|errno| errno.0),
            queue_rule: match error {
                Error::QueueRefused(refusal) => refusal.broken.first().map(|broken| broken.rule),
                _ => None,
            },
        };
        let text = meaning.map_or_else(
            || error.to_string(),
            |meaning| format!("{error}: {meaning}"),
        );
        let reason = Some(Reason { text, rule });
        Self { status, reason }
    }

    /// For a refusal that working programs provoke. Only the trace gets the reason.
    pub fn expected(self) -> Self {
        if let Some(Reason { text, .. }) = self.reason {
            (S::LOG.trace)(format_args!("{text}"));
        }
        Self::answer(self.status)
    }

    /// The same reason, for a function that answers it with another status.
    pub fn with_status(self, status: S) -> Self {
        Self { status, ..self }
    }
}

impl<S: Status> From<Error> for Failure<S> {
    #[track_caller]
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Unsupported(_) => S::NOT_SUPPORTED,
            _ => S::ERROR,
        };
        Self::of(status, &error, None)
    }
}

/// Turns an error of the thunk's into a failure that says more.
pub trait Explain<T> {
    /// Adds to an error what each of some errnos means for this call.
    #[track_caller]
    fn meaning<S: Status>(self, meanings: &[(Errno, &str)]) -> Outcome<T, S>;
}

impl<T> Explain<T> for kfd_thunk::Result<T> {
    fn meaning<S: Status>(self, meanings: &[(Errno, &str)]) -> Outcome<T, S> {
        let error = match self {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        Err(
            match meanings
                .iter()
                .find(|(errno, _)| error.errno() == Some(*errno))
            {
                Some((_, meaning)) => Failure::of(S::ERROR, &error, Some(meaning)),
                None => Failure::from(error),
            },
        )
    }
}

/// Returns a status, with a formatted reason.
#[macro_export]
macro_rules! refuse {
    ($status:expr, $($reason:tt)+) => {
        return Err($crate::Failure::refusal($status, format!($($reason)+)))
    };
}

/// Returns `INVALID_PARAMETER` unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::refuse!($crate::Status::INVALID_PARAMETER, $($reason)+);
        }
    };
}
