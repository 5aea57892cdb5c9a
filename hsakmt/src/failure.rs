//! A status other than success, with the reason for it.

use std::panic::Location;

use kfd_thunk::Error;

use crate::abi::Status;

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub status: Status,
    /// `None` for an answer that working programs get too, such as a timeout.
    pub reason: Option<Reason>,
}

#[derive(Debug)]
pub(crate) struct Reason {
    pub text: String,
    pub rule: Rule,
}

/// What makes two refusals the same, whatever their arguments: the check that failed, and, if the
/// driver made it, the errno and the queue rule.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rule {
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

impl Failure {
    /// A status that needs no explaining.
    pub(crate) fn answer(status: Status) -> Self {
        let reason = None;
        Self { status, reason }
    }

    #[track_caller]
    pub(crate) fn refusal(status: Status, text: String) -> Self {
        let reason = Some(Reason {
            text,
            rule: Rule::here(),
        });
        Self { status, reason }
    }

    /// A failure of the thunk's, with what its errno means here if that is known.
    #[track_caller]
    pub(crate) fn of(status: Status, error: &Error, meaning: Option<&str>) -> Self {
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
    pub(crate) fn expected(self) -> Self {
        if let Some(Reason { text, .. }) = self.reason {
            tracing::debug!(target: "hsakmt", "{text}");
        }
        Self::answer(self.status)
    }

    pub(crate) fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }
}

impl From<Error> for Failure {
    #[track_caller]
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Unsupported(_) => Status::NOT_SUPPORTED,
            _ => Status::ERROR,
        };
        Self::of(status, &error, None)
    }
}

pub(crate) trait Explain<T> {
    /// Adds to an error what each of some errnos means for this call.
    #[track_caller]
    fn meaning(self, meanings: &[(kfd_sys::Errno, &str)]) -> Outcome<T>;
}

impl<T> Explain<T> for kfd_thunk::Result<T> {
    fn meaning(self, meanings: &[(kfd_sys::Errno, &str)]) -> Outcome<T> {
        let error = match self {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        Err(
            match meanings
                .iter()
                .find(|(errno, _)| error.errno() == Some(*errno))
            {
                Some((_, meaning)) => Failure::of(Status::ERROR, &error, Some(meaning)),
                None => Failure::from(error),
            },
        )
    }
}

/// Returns a status, with a formatted reason.
macro_rules! refuse {
    ($status:expr, $($reason:tt)+) => {
        return Err($crate::failure::Failure::refusal($status, format!($($reason)+)))
    };
}
pub(crate) use refuse;

/// Returns `INVALID_PARAMETER` unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::failure::refuse!($crate::abi::Status::INVALID_PARAMETER, $($reason)+);
        }
    };
}
pub(crate) use require;
