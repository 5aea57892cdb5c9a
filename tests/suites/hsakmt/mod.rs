//! Holds our `libhsakmt.so.1` against AMD's, on the real driver.

mod hip;
mod kfdtest;
mod observe;
mod runtime;
mod setup;
mod speed;

pub(crate) fn tests() -> Vec<harness::Test> {
    let checks = [runtime::tests(), hip::tests(), observe::tests()];
    let others = [kfdtest::tests(), speed::tests()];
    checks.into_iter().chain(others).flatten().collect()
}
