//! Which ROCr and HIP a program would get on the running machine.

mod application;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

use kfd_thunk::door::Linux;

use super::caller::Environment;
use super::host::rocm;
use super::loader::{self, Library, Loader, Needed};
use crate::model::isa::UnmetVersion;
use crate::model::{ChosenBy, RUNTIME, Rocm, is_hip, is_runtime};
use application::Application;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

pub(crate) struct Choice {
    /// Each is a file, or a name that something needs and that was not found.
    pub rocr: Option<PathBuf>,
    pub hip: Option<PathBuf>,
    /// All that is loaded along with them.
    loaded: Vec<Needed>,
    chosen_by: ChosenBy,
    /// The files of `--program` that may have GPU code, or load it.
    pub entries: Vec<PathBuf>,
    /// With the program's own folders in its library path.
    pub environment: Environment,
    pub loader: Loader<'static>,
}

impl Choice {
    pub(crate) fn new(program: Option<&Path>, mut environment: Environment) -> Self {
        let home = environment.get("HOME").map(Path::new);
        let application = program.map(|path| Application::at(path, home));
        let Application { entries, folders } = application.unwrap_or_default();
        if !folders.is_empty() {
            let own = folders.iter().map(|folder| folder.display().to_string());
            let users = (environment.remove(LIBRARY_PATH)).filter(|list| !list.is_empty());
            let list = Vec::from_iter(own.chain(users)).join(":");
            environment.insert(LIBRARY_PATH.into(), list);
        }
        let loader = Loader::new(&Linux, |name| environment.get(name).map(OsString::from));
        let mut choice = Self {
            rocr: None,
            hip: None,
            loaded: Vec::new(),
            chosen_by: ChosenBy::Program,
            entries,
            environment,
            loader,
        };
        if !(choice.entries.clone().iter()).any(|entry| choice.follow(entry)) {
            choice.search();
        } else if choice.rocr.is_none() {
            // Its HIP is missing, which is for the `hip` stage to show.
            choice.take_first_rocr();
        }
        if choice.hip.is_some() {
            choice.rocr.get_or_insert(RUNTIME.into());
        }
        if let Some(name) = choice.loader.preloaded.iter().find(|name| is_runtime(name)) {
            // With no HIP to follow, the search has not come across it.
            let preloaded = choice.loader.rocm_library(name, None, None);
            if let Some(library) = preloaded.filter(|_| choice.hip.is_none()) {
                choice.rocr = Some(library.path);
            }
            choice.chosen_by = ChosenBy::Preload;
        }
        choice
    }

    /// Takes the ROCm that this file is, or needs, and says whether there is one.
    fn follow(&mut self, file: &Path) -> bool {
        let itself = Needed {
            name: file.into(),
            by: file.into(),
            path: Some(file.into()),
        };
        let needed = self.loader.libraries(file, &self.loader.preloaded);
        let all = Vec::from_iter(iter::once(itself).chain(needed));
        let rocr = all.iter().find(|needed| is_runtime(&needed.name));
        let hip = all.iter().find(|needed| is_hip(&needed.name));
        let target = |needed: &Needed| needed.path.clone().unwrap_or(needed.name.clone().into());
        (self.hip, self.rocr) = (hip.map(target), rocr.map(target));
        self.loaded = all;
        self.hip.is_some() || self.rocr.is_some()
    }

    /// With no program to go by, a HIP program is assumed, since nearly all are.
    fn search(&mut self) {
        let mut folders = self.loader.rocm_folders(None, None).into_iter();
        if let Some(hip) = folders.find_map(|(folder, _)| hip_in(&folder)) {
            self.follow(&hip);
            self.chosen_by = ChosenBy::Hip;
        }
        self.take_first_rocr();
    }

    /// Unless HIP has led to another.
    fn take_first_rocr(&mut self) {
        let of_hip = self.rocr_file().and_then(|path| path.canonicalize().ok());
        let mut folders = self.loader.rocm_folders(None, None).into_iter();
        let real = |folder: PathBuf| folder.join(RUNTIME).canonicalize().ok();
        let first = folders.find_map(|(folder, by)| {
            Some((real(folder).filter(|it| loader::is_candidate(it))?, by))
        });
        if let Some((path, chosen_by)) = first
            && of_hip.is_none_or(|of_hip| of_hip == path)
        {
            (self.rocr, self.chosen_by) = (Some(path), chosen_by);
        }
    }

    /// What to open, in order, to have `library` as the program has it. The program's `DT_RUNPATH`
    /// may have given it other files than `library` would find for itself.
    pub(crate) fn to_open(&self, library: &Path) -> Vec<PathBuf> {
        if self.entries.is_empty() {
            return vec![library.into()];
        }
        let both = [library].into_iter().chain(self.rocr_file());
        let own =
            Vec::from_iter(both.flat_map(|it| self.loader.libraries(it, &self.loader.preloaded)));
        let differs = |it: &&Needed| {
            own.iter()
                .any(|own| own.name == it.name && own.path != it.path)
        };
        // A process has room for only one C library.
        let is_libc = |it: &&Needed| {
            ["libc.so", "ld-"]
                .iter()
                .any(|name| it.name.as_bytes().starts_with(name.as_bytes()))
        };
        let first = self
            .loaded
            .iter()
            .rev()
            .filter(differs)
            .filter(|it| !is_libc(it));
        Vec::from_iter(
            first
                .filter_map(|it| it.path.clone())
                .chain([library.into()]),
        )
    }

    /// The versions of HIP's and ROCr's symbols that something needs, and that they do not have.
    pub(crate) fn unmet_versions(&self) -> Vec<UnmetVersion> {
        let mut unmet = Vec::new();
        for user in self.loaded.iter().filter_map(|it| it.path.as_deref()) {
            for (name, version) in loader::needed_versions(user).unwrap_or_default() {
                let provider = self.loaded.iter().find(|it| it.name == *name);
                let library = provider.and_then(|it| it.path.as_deref());
                if let Some(library) = library.filter(|_| is_hip(&name) || is_runtime(&name))
                    && loader::versions(library).is_some_and(|all| !all.contains(&version))
                {
                    let [user, library] = [user, library].map(|it| it.display().to_string());
                    unmet.push(UnmetVersion {
                        user,
                        library,
                        version,
                    });
                }
            }
        }
        unmet
    }

    /// Whether the program, or a back end of its, is what leads to the ROCm.
    pub(crate) fn is_the_programs(&self) -> bool {
        self.chosen_by == ChosenBy::Program
    }

    pub(crate) fn rocr_file(&self) -> Option<&Path> {
        (self.rocr.as_deref()).filter(|path| path.components().count() > 1)
    }

    pub(crate) fn rocm(&self) -> Option<Rocm> {
        let runtime = Library::at(&Linux, self.rocr_file()?)?;
        Some(rocm::chosen(&Linux, &self.loader, &runtime, self.chosen_by))
    }
}

/// The one that a program is linked against today, or else the newest.
fn hip_in(folder: &Path) -> Option<PathBuf> {
    let mut files = loader::matching(&Linux, folder, "libamdhip64.so*");
    files.retain(|file| loader::is_candidate(file));
    let rank = |file: &PathBuf| {
        let name = file.file_name()?.to_str()?;
        match name.split_once(".so")?.1.split('.').nth(1) {
            None => Some(u32::MAX),
            Some(major) => major.parse().ok(),
        }
    };
    let best = files.into_iter().max_by_key(rank)?;
    // An empty entry of `LD_LIBRARY_PATH` gives a bare name, which would be searched for.
    Some(env::current_dir().map_or(best.clone(), |here| here.join(best)))
}
