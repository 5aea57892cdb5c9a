//! What the simulated GPU does with packets, when it is well and when it is not.

mod aql;
#[path = "../common/mod.rs"]
mod common;
mod faults;
mod rig;
mod sdma;
