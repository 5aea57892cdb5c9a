//! Finding our library, and making sure that it is one.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use object::{Object, ObjectSegment};

use crate::collect::host::rocm::our_version;
use crate::collect::loader::{self, Needs};
use crate::model::{Fatal, THUNK};

/// From this program's folder: as `cross/build`, as cargo, and as the packages leave it.
const PLACES: [&str; 3] = [THUNK, "libhsakmt.so", "../lib/kfdprobe/libhsakmt.so.1"];

const GET_IT: &str = "The packages have it. In the repository, `cargo build --release -p \
    kfd-hsakmt` makes target/release/libhsakmt.so, and `cross/build --only library` one for a \
    board. --library FILE names one anywhere.";

/// The path is absolute, since the program may change its folder and then start another.
pub(crate) fn find(named: Option<&Path>) -> Result<PathBuf, Fatal> {
    let path = named.map_or_else(beside_this_program, |path| Ok(path.to_owned()))?;
    let unusable = |why| Fatal(format!("cannot use {}: {why}. {GET_IT}", path.display()));
    check(&path).map_err(unusable)?;
    path::absolute(&path).map_err(|error| unusable(error.to_string()))
}

fn beside_this_program() -> Result<PathBuf, Fatal> {
    let program = env::current_exe()
        .map_err(|error| Fatal(format!("cannot tell where kfdprobe is: {error}. {GET_IT}")))?;
    let places = PLACES.map(|place| program.with_file_name(place));
    let found = places.into_iter().find(|path| path.exists());
    found.ok_or_else(|| {
        let program = program.display();
        Fatal(format!(
            "{THUNK} is neither beside {program} nor in ../lib/kfdprobe from there. {GET_IT}"
        ))
    })
}

/// The loader only warns of a file that it cannot preload, and goes on with AMD's.
fn check(path: &Path) -> Result<(), String> {
    let kind = fs::metadata(path).map_err(|error| error.to_string())?;
    kind.is_file().then_some(()).ok_or("it is not a file")?;
    let file = loader::map(path).map_err(|error| error.to_string())?;
    let is_whole = object::File::parse(&*file)
        .is_ok_and(|elf| elf.segments().all(|segment| segment.data().is_ok()));
    let needs = (Needs::read(&file).filter(|_| is_whole))
        .ok_or("it is not a 64-bit shared library, or not all of one")?;
    let here = env::consts::ARCH;
    let cpu = needs.cpu.name().unwrap_or("another processor");
    if cpu != here {
        return Err(format!("it is for {cpu}, and this machine is {here}"));
    }
    // The soname is what makes the loader take it for the library that ROCr asks for.
    match needs.soname.as_deref() == Some(THUNK) && our_version(&file).is_some() {
        true => Ok(()),
        false => Err(format!("it is not kfdprobe's {THUNK}")),
    }
}
