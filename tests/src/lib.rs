//! Runs the checks that need the lab or Debian's packages. The checks are in `tests/suites`.
//!
//! A suite is a function that returns [`Test`]s. A test runs commands, on the host or in a
//! [`Guest`], and judges what they printed:
//!
//! ```text
//! Test::in_guest("rocminfo_names_the_chip", Machine::default().rocm("trixie"), |guest| {
//!     guest.run("rocminfo")?.expect(0, "Name: +gfx1102")
//! })
//! ```
//!
//! Tests that ask for the same [`Machine`] share a boot. A test that fails prints each command
//! that it ran, with its output and the kernel's log.

mod boot;
pub mod fixture;
mod guest;
mod host;
mod machine;
mod output;
mod runner;
pub mod speed;
pub mod table;
mod test;
mod transcript;

pub use guest::Guest;
pub use host::{Run, cache, checkout, command, quote, test_folder, work};
pub use machine::{Kernel, Machine};
pub use output::{Output, captures};
pub use runner::main;
pub use test::{Test, inapplicable, skip};
#[doc(hidden)]
pub use xshell;
