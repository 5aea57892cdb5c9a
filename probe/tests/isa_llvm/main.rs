//! `kfdprobe isa` against LLVM's own tools. `cross/isa` installs them, and sets the variables
//! without which these tests are skipped.

#[path = "../common/bundles.rs"]
mod bundles;
#[path = "../common/command.rs"]
mod command;
#[path = "../common/mod.rs"]
mod common;

mod formats;
mod llvm;
mod occupancy;

use std::collections::BTreeSet;
use std::env;

use bundles::{kernels, objects};
use llvm::Llvm;

/// `KFD_ROCM_LIBRARIES` lists libraries that others built, with colons between them.
#[test]
fn real_libraries_read_as_llvm_reads_them() {
    let Some(libraries) = env::var_os("KFD_ROCM_LIBRARIES") else {
        return common::skip("Debian's ROCm libraries, which `cross/isa debian` fetches");
    };
    let llvm = Llvm::find("Debian's ROCm libraries").expect("KFD_LLVM is needed too");
    // rocFFT has code objects and no kernels: it compiles them as it runs.
    let mut total = 0;
    for library in env::split_paths(&libraries) {
        let json = llvm.assert_agrees_on_host_file(library.to_str().unwrap());
        let kernels: Vec<_> = objects(&json).iter().flat_map(kernels).collect();
        assert!(kernels.iter().all(|kernel| kernel["occupancy"].is_u64()));
        total += kernels.len();
        let names: BTreeSet<_> = kernels
            .iter()
            .map(|k| k["name"].as_str().unwrap())
            .collect();
        println!(
            "{}: {} code objects, {} kernels; {} of {} names stay mangled",
            library.display(),
            objects(&json).len(),
            kernels.len(),
            names.iter().filter(|name| name.starts_with("_Z")).count(),
            names.len(),
        );
    }
    assert!(total > 0);
}
