//! The files that are read, grouped as they are held against a GPU.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::code::Built;

/// What is held against a GPU as a whole.
#[derive(Debug)]
pub(crate) struct Unit {
    pub path: PathBuf,
    pub kind: Kind,
    /// What loads it, unless it was named or is in a folder that was.
    pub needed_by: Option<PathBuf>,
    pub files: Vec<Input>,
}

#[derive(Debug)]
pub(crate) enum Kind {
    /// Each of its bundles must have code for the GPU.
    File,
    /// A folder's code objects that are named after chips. A program picks those for its own.
    PerChip,
    Tensile {
        owner: Option<&'static Owner>,
        /// The variable that names this folder.
        variable: Option<&'static str>,
        targets: BTreeSet<Built>,
    },
}

#[derive(Debug)]
pub(crate) struct Input {
    pub path: PathBuf,
    pub bytes: u64,
    pub identity: Identity,
    /// It is an error if a file that was named is of some other kind.
    pub named: bool,
}

/// A device and an inode.
pub(crate) type Identity = (u64, u64);

#[derive(Debug, Default)]
pub(crate) struct Inputs {
    pub units: Vec<Unit>,
    /// Libraries that are needed, and are nowhere to be found.
    pub missing: BTreeSet<String>,
    /// Libraries whose Tensile folder is not beside them.
    pub without_folder: Vec<(PathBuf, &'static Owner)>,
    /// What cannot be read, and why.
    pub errors: Vec<(PathBuf, String)>,
}

impl Inputs {
    /// The files that are read only because another loads them.
    pub(crate) fn libraries(&self) -> HashSet<Identity> {
        let units = self.units.iter().filter(|unit| unit.needed_by.is_some());
        let files = units.flat_map(|unit| &unit.files);
        files.map(|file| file.identity).collect()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Input> {
        self.units.iter().flat_map(|unit| &unit.files)
    }
}

/// A library that loads its kernels from a Tensile folder.
#[derive(Debug, PartialEq)]
pub(crate) struct Owner {
    pub name: &'static str,
    /// As in `librocblas.so` and `rocblas/library`.
    pub stem: &'static str,
    /// It names the folder, if it is set.
    pub variable: &'static str,
    /// Frameworks link it for every chip, and call it only on those that it supports.
    pub optional: bool,
}

#[rustfmt::skip]
const OWNERS: &[Owner] = &[
    Owner { name: "rocBLAS",   stem: "rocblas",   variable: "ROCBLAS_TENSILE_LIBPATH",   optional: false },
    Owner { name: "hipBLASLt", stem: "hipblaslt", variable: "HIPBLASLT_TENSILE_LIBPATH", optional: true },
];

impl Owner {
    /// By a shared library's name, which in a Python wheel has a hash after the stem.
    pub(crate) fn of_library(path: &Path) -> Option<&'static Self> {
        let name = path.file_name()?.to_str()?.strip_prefix("lib")?;
        let (stem, _) = name.split_once(".so")?;
        let is_hash = |text: &str| text.bytes().all(|digit| digit.is_ascii_hexdigit());
        let stem =
            (stem.split_once('-').filter(|(_, hash)| is_hash(hash))).map_or(stem, |(stem, _)| stem);
        OWNERS.iter().find(|owner| owner.stem == stem)
    }

    pub(crate) fn of_folder(path: &Path) -> Option<&'static Self> {
        let owner = |part| OWNERS.iter().find(|owner| part == owner.stem);
        path.iter().rev().find_map(owner)
    }
}
