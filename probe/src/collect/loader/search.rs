//! Where the loader looks for a library, and in what order.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kfd_thunk::door::Files;
use memmap2::Mmap;

use super::config;
use super::elf::{Cpu, Needs, map};
use super::lists::{Place, entries, expand, preloads, rpath, substitute};
use crate::model::ChosenBy;

/// One system's loader, under one set of variables.
pub(crate) struct Loader<'a> {
    files: &'a dyn Files,
    /// Where those files are on this machine.
    root: &'a Path,
    configured: Vec<PathBuf>,
    /// `LD_LIBRARY_PATH`, whose folders depend on the program.
    library_path: OsString,
    rocm_path: Option<OsString>,
    /// The entries of `LD_PRELOAD`.
    pub preloaded: Vec<OsString>,
}

/// A library that is loaded before a program starts.
pub(crate) struct Needed {
    pub name: OsString,
    /// The first file to ask for it.
    pub by: PathBuf,
    /// `None` if it is nowhere to be found.
    pub path: Option<PathBuf>,
}

/// A library that has been read whole.
pub(crate) struct Library {
    /// With links resolved, so that its name ends in its whole version.
    pub path: PathBuf,
    pub contents: Vec<u8>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(files: &'a dyn Files, variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let preload = variable("LD_PRELOAD").unwrap_or_default();
        Self {
            files,
            root: Path::new("/"),
            configured: config::folders(files),
            library_path: variable("LD_LIBRARY_PATH").unwrap_or_default(),
            rocm_path: variable("ROCM_PATH"),
            preloaded: preloads(&preload).map(OsStr::to_owned).collect(),
        }
    }

    /// Under this process's variables, for a system whose `files` are in the folder `root`.
    pub(crate) fn at(files: &'a dyn Files, root: &'a Path) -> Self {
        Self {
            root,
            ..Self::new(files, |name| env::var_os(name))
        }
    }

    /// The loader's order. `chosen` has `DT_RPATH`, `LD_LIBRARY_PATH` and `DT_RUNPATH`, and after them
    /// come the folders of `ld.so.conf`, and those that are built into it.
    fn search_path(&self, chosen: [&[Place]; 3], cpu: Option<Cpu>) -> Vec<Place> {
        let mut folders = chosen.concat();
        folders.extend((self.configured.iter().cloned().chain(built_in(cpu))).map(Place::System));
        folders
    }

    /// What `program` starts with: the `preloaded` names, and then what is needed, breadth first
    /// and each name once.
    pub(crate) fn libraries(&self, program: &Path, preloaded: &[OsString]) -> Vec<Needed> {
        self.load(program, real(program), preloaded)
    }

    /// What `library` needs, when `program` opens it later.
    pub(crate) fn libraries_of(&self, library: &Path, program: &Path) -> Vec<Needed> {
        self.load(program, real(library), &[])
    }

    fn load(&self, program: &Path, file: PathBuf, preloaded: &[OsString]) -> Vec<Needed> {
        let library_path = self.library_path(Some(program));
        let mut queue = VecDeque::from([(file, Vec::new(), preloaded)]);
        let (mut libraries, mut loaded) = (Vec::new(), HashSet::new());
        while let Some((by, inherited, first)) = queue.pop_front() {
            let Some(needs) = Needs::at(&by) else {
                continue;
            };
            // A `DT_RPATH` also serves what the file loads in turn, unless that has a `DT_RUNPATH`.
            let rpath = [rpath(&needs, &by), inherited].concat();
            let (used_rpath, runpath) = match &needs.runpath {
                None => (&rpath[..], Vec::new()),
                Some(list) => (&[][..], expand(list, &needs, &by)),
            };
            let folders = self.search_path([used_rpath, &library_path, &runpath], Some(needs.cpu));
            let names = first.iter().chain(&needs.libraries);
            for name in names.filter(|&name| loaded.insert(name.clone())) {
                let path = if name.as_bytes().contains(&b'/') {
                    let named = expand(&name.to_string_lossy(), &needs, &by);
                    self.first_for(needs.cpu, named.into_iter().take(1))
                } else {
                    self.first_for(needs.cpu, folders.iter().map(|folder| folder.join(name)))
                };
                queue.extend(path.clone().map(|path| (path, rpath.clone(), &[][..])));
                let (name, by) = (name.clone(), by.clone());
                libraries.push(Needed { name, by, path });
            }
        }
        libraries
    }

    /// The file of this name that the program's `DT_RPATH` puts before `LD_LIBRARY_PATH`.
    pub(crate) fn in_rpath(&self, name: &OsStr, program: &Path) -> Option<PathBuf> {
        let program = fs::canonicalize(program).ok()?;
        let needs = Needs::at(&program)?;
        let folders = rpath(&needs, &program);
        self.first_for(needs.cpu, folders.iter().map(|folder| folder.join(name)))
    }

    /// The ROCm library that would most likely be loaded, where there is no file that asks for it.
    /// `beside` is the folder of the library that would, and `program` is the one that is running.
    pub(crate) fn rocm_library(
        &self,
        name: &OsStr,
        beside: Option<&Path>,
        program: Option<&Path>,
    ) -> Option<Library> {
        let mut folders = self.rocm_folders(beside, program).into_iter();
        // Joined to a folder, an absolute path stays as it is.
        folders.find_map(|(folder, _)| self.loadable(&folder.join(name)))
    }

    /// Where [`Self::rocm_library`] looks, each folder with what leads there.
    pub(crate) fn rocm_folders(
        &self,
        beside: Option<&Path>,
        program: Option<&Path>,
    ) -> Vec<(PathBuf, ChosenBy)> {
        // The ROCm that the program was built with stands for its `DT_RUNPATH`.
        let own = (self.rocm_path.as_ref()).map(|rocm| Path::new(rocm).join("lib"));
        let runpath = beside.map(Path::to_owned).into_iter().chain(own);
        let library_path = self.library_path(program).into_iter().map(Place::path);
        let likely_cpu = self.cpu().or(Cpu::named(env::consts::ARCH));
        let lists = [
            (ChosenBy::LibraryPath, library_path.collect()),
            (ChosenBy::RocmPath, runpath.collect()),
            (ChosenBy::LdSoConf, self.configured.clone()),
            (ChosenBy::System, built_in(likely_cpu).collect()),
            (ChosenBy::UsualFolder, self.usual_rocm_folders()),
        ];
        let labelled = |(by, list): (_, Vec<_>)| list.into_iter().map(move |folder| (folder, by));
        lists.into_iter().flat_map(labelled).collect()
    }

    /// The library at this path, unless it is for another CPU.
    pub(crate) fn loadable(&self, path: &Path) -> Option<Library> {
        let is_foreign = |it: &Library| self.cpu().is_some_and(|cpu| cpu.passes_over(&it.contents));
        Library::at(self.files, path).filter(|library| !is_foreign(library))
    }

    pub(crate) fn real_path(&self, path: &Path) -> Option<PathBuf> {
        self.files.resolve(path).ok()
    }

    fn cpu(&self) -> Option<Cpu> {
        Cpu::named(&self.files.text(Path::new("/proc/sys/kernel/arch")).ok()?)
    }

    /// The loader does not know these, so only a program that names one can start.
    fn usual_rocm_folders(&self) -> Vec<PathBuf> {
        let mut names = self.files.list(Path::new("/opt")).unwrap_or_default();
        names.retain(|name| name.starts_with("rocm-"));
        names.sort();
        let versioned = names.iter().rev().map(|name| format!("/opt/{name}/lib"));
        let usual = ["/opt/rocm/lib", "/usr/local/lib"].map(String::from);
        Vec::from_iter(usual.into_iter().chain(versioned).map(PathBuf::from))
    }

    /// The folders of `LD_LIBRARY_PATH`, where `$ORIGIN` is the program's whichever file is asking.
    /// For a script it is that of some other program, and is left as it is.
    fn library_path(&self, program: Option<&Path>) -> Vec<Place> {
        let program = program.map(real);
        let program = program.and_then(|path| Some((Needs::at(&path)?, path)));
        (entries(self.library_path.as_bytes(), b":;"))
            .flat_map(|entry| match &program {
                Some((needs, path)) => substitute(entry, needs, path),
                None => vec![OsStr::from_bytes(entry).into()],
            })
            .map(Place::Here)
            .collect()
    }

    /// The first of these that is a file for this CPU, by its path on this machine.
    fn first_for(&self, cpu: Cpu, files: impl Iterator<Item = Place>) -> Option<PathBuf> {
        let here = |file| match file {
            Place::Here(path) => Some(path),
            Place::System(path) => {
                let inside = self.files.resolve(&path).ok()?;
                Some(self.root.join(inside.strip_prefix("/").unwrap_or(&inside)))
            }
        };
        (files.filter_map(here)).find(|path| Cpu::at(path) == Some(cpu))
    }
}

impl Library {
    pub(crate) fn at(files: &dyn Files, path: &Path) -> Option<Self> {
        let path = files.resolve(path).ok()?;
        let contents = files.read(&path).ok()?;
        Some(Self { path, contents })
    }
}

fn built_in(cpu: Option<Cpu>) -> impl Iterator<Item = PathBuf> {
    (Cpu::lib_folders(cpu).into_iter())
        .flat_map(|lib| ["/", "/usr"].map(|top| Path::new(top).join(lib)))
}

/// The folders of a file's `DT_RPATH`, which also serve whatever that file loads.
pub(crate) fn rpath_of(file: &Path) -> Vec<PathBuf> {
    let file = real(file);
    let places = Needs::at(&file).map_or(Vec::new(), |needs| rpath(&needs, &file));
    places.into_iter().map(Place::path).collect()
}

/// Whether this is a library that the running machine could load.
pub(crate) fn is_native(file: &Path) -> bool {
    Cpu::at(file).is_some_and(|cpu| cpu.name() == Some(env::consts::ARCH))
}

/// Whether the running machine's loader would stop at this file. It does at a damaged one too.
pub(crate) fn is_candidate(file: &Path) -> bool {
    let is_foreign =
        |bytes: Mmap| Cpu::named(env::consts::ARCH).is_some_and(|cpu| cpu.passes_over(&bytes));
    file.is_file() && !map(file).is_ok_and(is_foreign)
}

/// For a program, `$ORIGIN` is where it really is.
fn real(program: &Path) -> PathBuf {
    match program.is_symlink() {
        true => fs::canonicalize(program).unwrap_or_else(|_| program.to_owned()),
        false => program.to_owned(),
    }
}
