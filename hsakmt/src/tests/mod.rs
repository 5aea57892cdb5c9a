//! What the lab cannot show: several GPUs, chips before gfx11, and calls that fail. These tests
//! run on the simulator. `tests/suites/hsakmt` holds the library against AMD's on the real driver.
#![allow(unsafe_code)]

mod failures;
mod halfway;
mod headers;
mod machine;
mod memory;
mod queues;
mod rig;
mod topology;
