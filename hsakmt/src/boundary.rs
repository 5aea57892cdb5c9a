//! What every exported function does around its work.

use std::fmt::{self, Debug};
use std::panic::{self, AssertUnwindSafe};

use kfd_thunk::raw::{PerProcess, notice_fork};

use crate::abi::{MemFlags, QueueKind, Status};
use crate::failure::{Outcome, Reason};
use crate::library::Library;
use crate::log;
use crate::pointer::Ptr;

/// A forked child starts with a library that has not been opened.
static LIBRARY: PerProcess<Library> = PerProcess::new();

/// Runs the work, says why it failed, traces it, and turns a panic into a status.
pub(crate) fn call(
    function: &'static str,
    arguments: &[(&str, &dyn Argument)],
    work: impl FnOnce(&Library) -> Outcome,
) -> Status {
    let guarded = AssertUnwindSafe(|| {
        log::start();
        if function == "hsaKmtOpenKFD" {
            notice_fork();
        }
        let outcome = work(LIBRARY.get());
        conclude(function, arguments, outcome)
    });
    // The panic's own message has been printed by now.
    panic::catch_unwind(guarded).unwrap_or(Status::ERROR)
}

fn conclude(
    function: &'static str,
    arguments: &[(&str, &dyn Argument)],
    outcome: Outcome,
) -> Status {
    let arguments = Listed(arguments);
    let (status, reason) =
        outcome.map_or_else(|why| (why.status, why.reason), |()| (Status::SUCCESS, None));
    if let Some(Reason { text, rule }) = reason {
        match arguments.0 {
            [] => log::once(function, rule, format_args!("{function}: {text}")),
            _ => log::once(
                function,
                rule,
                format_args!("{function}: {text} [{arguments}]"),
            ),
        }
    }
    tracing::debug!(target: "hsakmt", "{function}({arguments}) = {status:?}");
    status
}

struct Listed<'a>(&'a [(&'a str, &'a dyn Argument)]);

impl fmt::Display for Listed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, value)) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}{}=", name.trim_start_matches('_'))?;
            value.show(f)?;
        }
        Ok(())
    }
}

/// How the trace shows an argument.
pub(crate) trait Argument: Debug {
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt(f)
    }
}

impl Argument for u64 {
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:#x}")
    }
}

impl Argument for MemFlags {
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_empty() {
            true => f.write_str("0"),
            false => bitflags::parser::to_writer(self, f),
        }
    }
}

impl Argument for u32 {}
impl Argument for i32 {}
impl Argument for i64 {}
impl Argument for bool {}
impl Argument for QueueKind {}
impl<T> Argument for Ptr<T> {}

/// Defines a C function, which calls `$work` with the process's [`Library`].
///
/// The symbol is a jump in assembly, because rustc would put a `no_mangle` function in its own
/// version script, and the linker would then not give it AMD's version.
macro_rules! export {
    ($name:ident($($argument:ident: $type:ty),*) = $work:expr) => {
        #[expect(non_snake_case)]
        extern "C" fn $name($($argument: $type),*) -> $crate::abi::Status {
            let arguments: &[(&str, &dyn $crate::boundary::Argument)] =
                &[$((stringify!($argument), &$argument)),*];
            $crate::boundary::call(stringify!($name), arguments, $work)
        }

        std::arch::global_asm!(
            concat!(".pushsection .text.", stringify!($name), ", \"ax\""),
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ", %function"),
            ".p2align 2",
            concat!(stringify!($name), ":"),
            $crate::boundary::jump!(),
            concat!(".size ", stringify!($name), ", . - ", stringify!($name)),
            ".popsection",
            sym $name,
        );
    };
}
pub(crate) use export;

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}
#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
compile_error!("libhsakmt.so.1 is built only for aarch64 and x86-64");
pub(crate) use jump;
