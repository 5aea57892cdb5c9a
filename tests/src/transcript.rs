//! What the test on this thread has run, kept to be shown if it fails.

use std::cell::RefCell;
use std::fmt::Display;

thread_local! {
    static NAME: RefCell<String> = RefCell::default();
    static TEXT: RefCell<String> = RefCell::default();
}

pub(crate) fn begin(name: &str) {
    NAME.set(name.into());
    TEXT.take();
}

/// Empty on a thread that runs no test.
pub(crate) fn test_name() -> String {
    NAME.with_borrow(String::clone)
}

pub(crate) fn record(entry: impl Display) {
    TEXT.with_borrow_mut(|text| *text += &entry.to_string());
}

pub(crate) fn text() -> String {
    TEXT.with_borrow(String::clone)
}
