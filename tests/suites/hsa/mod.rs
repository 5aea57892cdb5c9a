//! Holds our `libhsa-runtime64.so.1` against AMD's, on the real driver.

pub(crate) mod setup;

pub(crate) fn tests() -> Vec<harness::Test> {
    Vec::new()
}
