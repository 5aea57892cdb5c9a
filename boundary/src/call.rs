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

/// [`call`], for a function that has no status to return. A failure prints its reason, and the
/// function returns what `otherwise` does.
pub fn call_for_value<S: Status, T>(
    function: &'static str,
    arguments: &[(&str, &dyn Argument)],
    work: impl FnOnce() -> Outcome<T, S>,
    otherwise: impl FnOnce() -> T,
) -> T {
    let mut value = None;
    call(function, arguments, || {
        work().map(|made| value = Some(made))
    });
    value.unwrap_or_else(otherwise)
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

impl Argument for usize {}
impl Argument for u16 {}
impl Argument for u32 {}
impl Argument for i32 {}
impl Argument for i64 {}
impl Argument for bool {}
impl<T, S> Argument for Ptr<T, S> {}
/// A callback.
impl<F: Debug> Argument for Option<F> {}

/// Defines a C function, which evaluates `$work` inside [`call`]. One that ends with
/// `, else $otherwise` returns a value, through [`call_for_value`].
#[macro_export]
macro_rules! function {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $work:expr $(, else $otherwise:expr)?) => {
        #[allow(non_snake_case)]
        extern "C" fn $name($($argument: $type),*) -> $result {
            let arguments: &[(&str, &dyn $crate::Argument)] =
                &[$((stringify!($argument), &$argument)),*];
            $crate::function!(@call stringify!($name), arguments, $work $(, $otherwise)?)
        }
    };
    (@call $name:expr, $arguments:ident, $work:expr) => {
        $crate::call($name, $arguments, || $work)
    };
    (@call $name:expr, $arguments:ident, $work:expr, $otherwise:expr) => {
        $crate::call_for_value($name, $arguments, || $work, || $otherwise)
    };
}

/// Defines a [`function!`], and exports it.
///
/// The symbol is a jump in assembly, because rustc would put a `no_mangle` function in its own
/// version script, and the linker would then not give it AMD's version.
#[macro_export]
macro_rules! export {
    ($name:ident $($rest:tt)+) => {
        $crate::function!($name $($rest)+);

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
