//! What every exported function does around its work.

use std::fmt::{self, Debug};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Outcome, Ptr, Reason, Status};

/// Runs the work, says why it failed, traces it, and turns a panic into a status.
pub fn call<S: Status>(
    function: &'static str,
    arguments: &[(&str, &dyn Argument)],
    work: impl FnOnce() -> Outcome<(), S>,
) -> S {
    let guarded = AssertUnwindSafe(|| {
        S::LOG.start();
        conclude(function, Listed(arguments), work())
    });
    // The panic's own message has been printed by now.
    panic::catch_unwind(guarded).unwrap_or(S::ERROR)
}

/// Locks without regard to poison, so that one panic does not fail every later call.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn conclude<S: Status>(
    function: &'static str,
    arguments: Listed<'_>,
    outcome: Outcome<(), S>,
) -> S {
    let (status, reason) =
        outcome.map_or_else(|why| (why.status, why.reason), |()| (S::SUCCESS, None));
    if let Some(Reason { text, rule }) = reason {
        let message = match arguments.0 {
            [] => format_args!("{function}: {text}"),
            _ => format_args!("{function}: {text} [{arguments}]"),
        };
        S::LOG.once(function, rule, message);
    }
    (S::LOG.trace)(format_args!("{function}({arguments}) = {status:?}"));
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
pub trait Argument: Debug {
    /// Writes the value.
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt(f)
    }
}

impl Argument for u64 {
    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:#x}")
    }
}

impl Argument for u32 {}
impl Argument for i32 {}
impl Argument for i64 {}
impl Argument for bool {}
impl<T, S> Argument for Ptr<T, S> {}

/// Defines a C function, which evaluates `$work` inside [`call`].
///
/// The symbol is a jump in assembly, because rustc would put a `no_mangle` function in its own
/// version script, and the linker would then not give it AMD's version.
#[macro_export]
macro_rules! export {
    ($name:ident($($argument:ident: $type:ty),*) -> $status:ty = $work:expr) => {
        #[allow(non_snake_case)]
        extern "C" fn $name($($argument: $type),*) -> $status {
            let arguments: &[(&str, &dyn $crate::Argument)] =
                &[$((stringify!($argument), &$argument)),*];
            $crate::call(stringify!($name), arguments, || $work)
        }

        std::arch::global_asm!(
            concat!(".pushsection .text.", stringify!($name), ", \"ax\""),
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ", %function"),
            ".p2align 2",
            concat!(stringify!($name), ":"),
            $crate::jump!(),
            concat!(".size ", stringify!($name), ", . - ", stringify!($name)),
            ".popsection",
            sym $name,
        );
    };
}

#[cfg(target_arch = "aarch64")]
#[doc(hidden)]
#[macro_export]
macro_rules! jump {
    () => {
        "b {}"
    };
}
#[cfg(target_arch = "x86_64")]
#[doc(hidden)]
#[macro_export]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
compile_error!("the C libraries are built only for aarch64 and x86-64");
