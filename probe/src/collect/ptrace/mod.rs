//! Running a program under `ptrace`, and recording its calls to the GPU driver.

pub(crate) mod capture;
pub(crate) mod engine;
mod filter;
pub(crate) mod header;
pub(crate) mod launch;
mod queues;
mod relay;
pub(crate) mod signals;
mod stop;
mod tracee;
