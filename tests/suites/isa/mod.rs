//! `kfdprobe isa` against LLVM's own tools.

#[path = "../../../probe/tests/common/bundles.rs"]
mod bundles;
mod formats;
pub(crate) mod llvm;
mod occupancy;

use std::fs;

use anyhow::{Context, Result};
use bundles::{kernels, objects};
use harness::{Test, fixture, skip};
use llvm::Llvm;

type Check = fn(&Llvm);

#[rustfmt::skip]
const CHECKS: [(&str, Check); 6] = [
    ("occupancy",          occupancy::resources_and_occupancy_are_the_compilers),
    ("processors",         occupancy::every_processor_of_the_compilers_is_named),
    ("hip_libraries",      formats::libraries_for_both_hosts_agree_with_the_bundler),
    ("compressed_bundles", formats::each_compressed_header_agrees_with_the_bundler),
    ("relocatable_code",   formats::code_that_is_yet_to_be_linked_gives_its_targets),
    ("overrides",          formats::no_override_is_called_safe_where_the_assembler_lacks_an_instruction),
];

pub(crate) fn tests() -> Vec<Test> {
    let mut tests = Vec::from(CHECKS.map(|(name, check)| {
        Test::new(format!("isa::{name}"), move || {
            Llvm::find().map(|llvm| check(&llvm))
        })
    }));
    tests.push(Test::new("isa::newer_chips", newer_chips).slow());
    for suite in ["trixie", "sid"] {
        let name = format!("isa::debians_libraries::{suite}");
        tests.push(Test::new(name, move || debians_libraries(suite)).slow());
    }
    tests
}

fn newer_chips() -> Result<()> {
    let llvm = Llvm::find()?;
    if !llvm.processors().iter().any(|name| name == "gfx1170") {
        return Err(skip("gfx1154 and later need KFD_LLVM to name LLVM 23"));
    }
    occupancy::so_are_those_of_newer_chips(&llvm);
    Ok(())
}

fn debians_libraries(suite: &str) -> Result<()> {
    let (llvm, mut total) = (Llvm::find()?, 0);
    // rocFFT has code objects and no kernels: it compiles them as it runs.
    for package in ["librocrand1", "librocfft0"] {
        let folder = fixture::debian_packages(package, suite, package)?;
        let library = fs::read_dir(folder.join(fixture::LIBRARIES))?
            .flatten()
            .find(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .with_context(|| format!("{package} has no library"))?;
        let json = llvm.assert_agrees_on_host_file(&library.path().to_string_lossy());
        let kernels = Vec::from_iter(objects(&json).iter().flat_map(kernels));
        assert!(kernels.iter().all(|kernel| kernel["occupancy"].is_u64()));
        total += kernels.len();
    }
    assert!(total > 0);
    Ok(())
}
