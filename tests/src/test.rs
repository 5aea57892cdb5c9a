//! A test, and the ways in which it can end.

use std::fmt;

use anyhow::{Error, Result};

use crate::{Guest, Machine};

/// One check or benchmark. It fails by returning an error, or by a panic.
pub struct Test {
    /// Such as `probe::6.12-4k::the_orion_o6_case`.
    pub(crate) name: String,
    pub(crate) suite: Suite,
    pub(crate) body: Body,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Suite {
    Ci,
    Slow,
    Bench,
}

type GuestBody = dyn FnOnce(&mut Guest) -> Result<()> + Send;

pub(crate) enum Body {
    Host(Box<dyn FnOnce() -> Result<()> + Send>),
    Guest(Machine, Box<GuestBody>),
}

impl Test {
    /// A test that runs on the host, or boots guests of its own.
    pub fn new(
        name: impl Into<String>,
        body: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Self {
        let (name, suite, body) = (name.into(), Suite::Ci, Body::Host(Box::new(body)));
        Self { name, suite, body }
    }

    /// A test that shares a boot with the others on an equal machine. It is in the slow suite if
    /// CI does not build the machine's kernel.
    pub fn in_guest(
        name: impl Into<String>,
        machine: Machine,
        body: impl FnOnce(&mut Guest) -> Result<()> + Send + 'static,
    ) -> Self {
        let is_slow = !machine.is_built_in_ci();
        let (name, suite, body) = (name.into(), Suite::Ci, Body::Guest(machine, Box::new(body)));
        Self { name, suite, body }.slow_if(is_slow)
    }

    /// Moves it to the slow suite.
    pub fn slow(self) -> Self {
        self.slow_if(true)
    }

    /// Moves it to the slow suite if the condition holds.
    pub fn slow_if(mut self, is_slow: bool) -> Self {
        if is_slow {
            self.suite = Suite::Slow;
        }
        self
    }

    /// Makes it a benchmark, which has the host to itself and prints its own figures.
    pub fn bench(mut self) -> Self {
        self.suite = Suite::Bench;
        self
    }

    pub(crate) fn machine(&self) -> Option<&Machine> {
        match &self.body {
            Body::Host(_) => None,
            Body::Guest(machine, _) => Some(machine),
        }
    }
}

impl fmt::Debug for Test {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Why a test did not run.
#[derive(Clone, Debug)]
pub(crate) enum NotRun {
    Skipped(String),
    Inapplicable(String),
}

impl fmt::Display for NotRun {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Skipped(why) => write!(f, "skipped: {why}"),
            Self::Inapplicable(why) => write!(f, "inapplicable: {why}"),
        }
    }
}

/// Ends a test that lacks something, such as a download. `KFD_REQUIRE_ALL=1` makes it a failure.
pub fn skip(why: impl Into<String>) -> Error {
    Error::msg(NotRun::Skipped(why.into()))
}

/// Ends a test that can never run on its machine. It shows as ignored, with the reason.
pub fn inapplicable(why: impl Into<String>) -> Error {
    Error::msg(NotRun::Inapplicable(why.into()))
}
