//! The GPU code is committed, so that building and testing the project needs no LLVM. This shows that
//! it is what LLVM makes of its sources.

use harness::{Run, Test, cmd};

pub(crate) fn tests() -> Vec<Test> {
    let kernels = || cmd!("cross/kernels --check").succeed().map(drop);
    vec![Test::new("gpu_code::kernels_are_current", kernels)]
}
