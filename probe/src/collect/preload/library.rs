//! Finding a library of ours, and making sure that it is one.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use object::{Object, ObjectSegment};

use crate::collect::host::rocm::our_version;
use crate::collect::loader::{self, Needs};
use crate::model::{Fatal, Ours};

/// Where a library comes from.
struct Origin {
    /// What cargo calls its file.
    built: &'static str,
    /// Its folder in a package, from this program's.
    folder: &'static str,
    /// For `cross/build --only`.
    product: &'static str,
}

fn origin(which: Ours) -> Origin {
    match which {
        Ours::Thunk => Origin {
            built: "libhsakmt.so",
            folder: "../lib/kfdprobe",
            product: "library",
        },
        Ours::Runtime => Origin {
            built: "libhsa_runtime64.so",
            folder: "../lib/kfdprobe/hsa",
            product: "runtime",
        },
    }
}

/// The option of `run` that names its file.
pub(super) fn option(which: Ours) -> &'static str {
    match which {
        Ours::Thunk => "--library",
        Ours::Runtime => "--runtime-library",
    }
}

/// The path is absolute, since the program may change its folder and then start another.
pub(crate) fn find(which: Ours, named: Option<&Path>) -> Result<PathBuf, Fatal> {
    let found = named.map_or_else(|| beside_this_program(which), |path| Ok(path.to_owned()));
    let usable = found.and_then(|path| {
        let absolute = || path::absolute(&path).map_err(|error| error.to_string());
        (check(which, &path).and_then(|()| absolute()))
            .map_err(|why| format!("cannot use {}: {why}", path.display()))
    });
    usable.map_err(|why| {
        let Origin { built, product, .. } = origin(which);
        Fatal(format!(
            "{why}. The packages have it. In the repository, `cargo build --release -p {}` makes \
             target/release/{built}, and `cross/build --only {product}` one for a board. {} FILE \
             names one anywhere.",
            which.package(),
            option(which)
        ))
    })
}

/// As `cross/build`, as cargo, and as the packages leave it.
fn beside_this_program(which: Ours) -> Result<PathBuf, String> {
    let program =
        env::current_exe().map_err(|error| format!("cannot tell where kfdprobe is: {error}"))?;
    let (soname, Origin { built, folder, .. }) = (which.soname(), origin(which));
    let places =
        [soname, built, &format!("{folder}/{soname}")].map(|it| program.with_file_name(it));
    let found = places.into_iter().find(|path| path.exists());
    found.ok_or_else(|| {
        let program = program.display();
        format!("{soname} is neither beside {program} nor in {folder} from there")
    })
}

/// The loader only warns of a file that it cannot preload, and goes on with AMD's.
fn check(which: Ours, path: &Path) -> Result<(), String> {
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
    // The soname is what makes the loader take it for the library that is asked for.
    let soname = which.soname();
    match needs.soname.as_deref() == Some(soname) && our_version(which, &file).is_some() {
        true => Ok(()),
        false => Err(format!("it is not kfdprobe's {soname}")),
    }
}
