//! What `--program` stands for. Python, ollama and llama.cpp do not link ROCm: each opens a library
//! that does.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use kfd_thunk::door::Linux;

use crate::collect::loader::{self, Needs};
use crate::model::{file_name, is_hip, is_runtime};

/// The libraries that hold a framework's kernels.
const BACK_ENDS: [&str; 2] = ["libtorch_hip.so", "libggml-hip.so"];

// Where each keeps its libraries, below a prefix such as /usr/local.
const OF_OLLAMA: [&str; 2] = ["lib/ollama/rocm*", "lib/ollama"];
const OF_GGML: [&str; 4] = ["", "bin", "lib", "lib/*/ggml/backends*"];
// The same, below a folder of Python packages. PyTorch itself loads AMD's wheels of ROCm first.
const OF_PACKAGES: [&str; 2] = ["*/lib", "*.libs"];
const OF_ROCM_WHEELS: &str = "_rocm_sdk_*/lib";

#[derive(Default)]
pub(super) struct Application {
    /// Its back ends, or else the ROCm that it brings, and then the program itself.
    pub entries: Vec<PathBuf>,
    /// What it has the loader search before `LD_LIBRARY_PATH`.
    pub folders: Vec<PathBuf>,
}

impl Application {
    /// `path` is absolute: a program, or the folder that one is installed in.
    pub(super) fn at(path: &Path, home: Option<&Path>) -> Self {
        let program = (!path.is_dir()).then(|| interpreter(path).unwrap_or(path.into()));
        // A virtual environment's Python is a link to the system's, so only others are followed.
        let real = program
            .as_ref()
            .map(|it| it.canonicalize().unwrap_or(it.clone()));
        let is =
            |start| program.is_none() || program.iter().chain(&real).any(|it| is_named(it, start));
        let beside = real.as_deref().and_then(Path::parent).unwrap_or(path);
        let prefixes = [Some(beside), beside.parent().filter(|_| program.is_some())];
        let installed = |patterns: &[&str]| below(prefixes.into_iter().flatten(), patterns);

        let (mut searched, mut folders) = (Vec::new(), Vec::new());
        if is("python") {
            let packages = packages(path, program.as_deref(), home);
            searched.extend(below(&packages, &OF_PACKAGES));
            folders.extend(below(&packages, &[OF_ROCM_WHEELS]));
        }
        if is("ollama") {
            searched.extend(installed(&OF_OLLAMA));
            folders.extend(installed(&OF_OLLAMA));
        }
        if program.as_deref().is_none_or(needs_ggml) {
            searched.extend(installed(&OF_GGML));
        }

        let mut libraries = below(&searched, &["lib*"]);
        libraries.retain(|file| loader::is_native(file));
        let first = |such: &dyn Fn(&PathBuf) -> bool| libraries.iter().find(|it| such(it)).cloned();
        let back_ends = BACK_ENDS.map(|name| first(&|file| is_named(file, name)));
        let mut entries = Vec::from_iter(back_ends.into_iter().flatten());
        if entries.is_empty() {
            entries.extend(first(&|file| is_hip(file)).or_else(|| first(&|file| is_runtime(file))));
        }
        entries.extend(program.filter(|file| loader::is_native(file) || entries.is_empty()));
        folders.splice(
            ..0,
            entries.iter().flat_map(|entry| loader::rpath_of(entry)),
        );
        folders.retain(|folder| folder.is_dir());
        Self { entries, folders }
    }
}

fn is_named(path: &Path, start: &str) -> bool {
    file_name(path).is_some_and(|name| name.starts_with(start))
}

fn below(bases: impl IntoIterator<Item: AsRef<Path>>, patterns: &[&str]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for base in bases {
        paths.extend((patterns.iter()).flat_map(|it| loader::matching(&Linux, base.as_ref(), it)));
    }
    paths
}

/// The Python that a script names, as those in an environment's `bin` do.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let text = loader::map(script).ok()?;
    let line = text.strip_prefix(b"#!")?.trim_ascii_start();
    let word = line.split(u8::is_ascii_whitespace).next()?;
    Some(PathBuf::from(OsStr::from_bytes(word))).filter(|path| is_named(path, "python"))
}

fn needs_ggml(program: &Path) -> bool {
    let needs = loader::map(program)
        .ok()
        .and_then(|file| Needs::read(&file));
    let is_ggml = |name: &Path| is_named(name, "libggml") || is_named(name, "libllama");
    needs.is_some_and(|needs| needs.libraries.iter().any(|name| is_ggml(name.as_ref())))
}

/// The folders of packages of this Python, or of the environment at `path`, in Python's order.
fn packages(path: &Path, python: Option<&Path>, home: Option<&Path>) -> Vec<PathBuf> {
    let prefix = python.and_then(|it| it.ancestors().nth(2)).unwrap_or(path);
    let mut prefixes = Vec::new();
    if python.is_some() && !prefix.join("pyvenv.cfg").exists() {
        prefixes.extend(home.map(|home| home.join(".local")));
        prefixes.push(prefix.join("local"));
    }
    prefixes.push(prefix.into());
    let real = python.and_then(|it| file_name(&it.canonicalize().ok()?));
    let version = real.filter(|name| name.contains('.'));
    let own = format!(
        "lib*/{}/*-packages",
        version.as_deref().unwrap_or("python*")
    );
    let mut folders = below(&prefixes, &[&own, "lib/python3/dist-packages"]);
    folders.extend(python.is_none().then(|| path.into()));
    folders
}
