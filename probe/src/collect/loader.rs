//! The libraries that a program needs, found as the dynamic linker would, without running it.

use std::collections::{HashSet, VecDeque};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use kfd_thunk::door::{Files, Root};
use memmap2::Mmap;
use object::read::StringTable;
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};

use super::binary::scan::{Header, elf_header};

/// What a program or a library asks of the dynamic linker.
#[derive(Debug)]
pub(crate) struct Needs {
    libraries: Vec<OsString>,
    pub soname: Option<String>,
    cpu: Cpu,
    rpath: Option<String>,
    runpath: Option<String>,
}

impl Needs {
    /// `None` unless it is a dynamically linked ELF file.
    pub(crate) fn read(file: &[u8]) -> Option<Self> {
        let header = elf_header(file).ok()?;
        let segments = header.program_headers(LE, file).ok()?;
        let entries = (segments.iter()).find_map(|segment| segment.dynamic(LE, file).ok()?)?;
        let values = |tag| {
            (entries
                .iter()
                .take_while(|entry| entry.d_tag(LE) != elf::DT_NULL))
            .filter(move |entry| entry.d_tag(LE) == tag)
            .map(|entry| entry.d_val(LE))
        };
        let (address, size) = (
            values(elf::DT_STRTAB).next()?,
            values(elf::DT_STRSZ).next()?,
        );
        let table = (segments
            .iter()
            .filter(|segment| segment.p_type(LE) == elf::PT_LOAD))
        .find_map(|segment| segment.data_range(LE, file, address, size).ok()?)?;
        let table: StringTable<'_> = StringTable::new(table);
        let text = |offset: u64| table.get(offset.try_into().ok()?).ok();
        let path = |tag| Some(String::from_utf8_lossy(text(values(tag).next()?)?).into_owned());
        let names = (values(elf::DT_NEEDED).take(4096).filter_map(text))
            .filter(|name| name.len() < libc::PATH_MAX as usize);
        Some(Self {
            libraries: names.map(|name| OsStr::from_bytes(name).into()).collect(),
            soname: path(elf::DT_SONAME),
            cpu: Cpu(header.e_machine(LE)),
            rpath: path(elf::DT_RPATH),
            runpath: path(elf::DT_RUNPATH),
        })
    }

    /// As Rust names it.
    pub(crate) fn processor(&self) -> Option<&'static str> {
        match self.cpu.0 {
            elf::EM_AARCH64 => Some("aarch64"),
            elf::EM_PPC64 => Some("powerpc64"),
            elf::EM_RISCV => Some("riscv64"),
            elf::EM_X86_64 => Some("x86_64"),
            _ => None,
        }
    }
}

/// What a 64-bit ELF file is for. The linker passes over a library for another CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cpu(elf::Machine);

impl Cpu {
    /// As the kernel or Rust names it.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "aarch64" => Some(Self(elf::EM_AARCH64)),
            "ppc64le" | "powerpc64" => Some(Self(elf::EM_PPC64)),
            "riscv64" => Some(Self(elf::EM_RISCV)),
            "x86_64" => Some(Self(elf::EM_X86_64)),
            _ => None,
        }
    }

    fn of(file: &[u8]) -> Option<Self> {
        Some(Self(elf_header(file).ok()?.e_machine(LE)))
    }

    fn at(path: &Path) -> Option<Self> {
        let mut header = [0; size_of::<Header>()];
        path.is_file().then_some(())?;
        File::open(path).ok()?.read_exact(&mut header).ok()?;
        Self::of(&header)
    }

    /// Whether this is an ELF file for another CPU, or for 32 bits.
    pub(crate) fn passes_over(self, file: &[u8]) -> bool {
        file.starts_with(&elf::ELFMAG) && Self::of(file) != Some(self)
    }
}

/// What `$LIB` may be, which depends on the distribution.
fn lib_folders(cpu: Option<Cpu>) -> [&'static str; 3] {
    let multiarch = match cpu {
        Some(Cpu(elf::EM_AARCH64)) => "lib/aarch64-linux-gnu",
        Some(Cpu(elf::EM_PPC64)) => "lib/powerpc64le-linux-gnu",
        Some(Cpu(elf::EM_RISCV)) => "lib/riscv64-linux-gnu",
        _ => "lib/x86_64-linux-gnu",
    };
    [multiarch, "lib64", "lib"]
}

/// The folders of `ld.so.conf`, from which `ldconfig` makes the linker's cache.
#[derive(Default)]
pub(crate) struct Configured(Vec<PathBuf>);

impl Configured {
    pub(crate) fn read(files: &dyn Files) -> Self {
        enum Entry {
            Folder(PathBuf),
            Include(PathBuf),
        }
        let (mut folders, mut seen) = (Vec::new(), HashSet::new());
        // The next one is last.
        let mut left = vec![Entry::Include("/etc/ld.so.conf".into())];
        while let Some(entry) = left.pop() {
            let file = match entry {
                Entry::Folder(folder) => {
                    folders.push(folder);
                    continue;
                }
                // A file may include itself.
                Entry::Include(file)
                    if files.resolve(&file).is_ok_and(|real| seen.insert(real)) =>
                {
                    file
                }
                Entry::Include(_) => continue,
            };
            for line in files.text(&file).unwrap_or_default().lines().rev() {
                let line = line.split('#').next().unwrap_or_default().trim();
                let mut words = line.split_whitespace();
                if line.starts_with('/') {
                    left.push(Entry::Folder(line.into()));
                } else if words.next() == Some("include") {
                    let named = words.flat_map(|word| matching(files, &file.with_file_name(word)));
                    left.extend(named.rev().map(Entry::Include));
                }
            }
        }
        Self(folders)
    }

    /// Where the linker looks last: in these folders, and then in those that are built into it.
    pub(crate) fn search(&self, cpu: Option<Cpu>) -> impl Iterator<Item = PathBuf> {
        let built_in =
            lib_folders(cpu).map(|lib| ["/", "/usr"].map(|top| Path::new(top).join(lib)));
        (self.0.iter().cloned()).chain(built_in.into_iter().flatten())
    }
}

/// A library that is loaded before a program starts.
pub(crate) struct Needed {
    pub name: OsString,
    /// The first file to ask for it.
    pub by: PathBuf,
    /// `None` if it is nowhere to be found.
    pub path: Option<PathBuf>,
}

/// A folder to search.
#[derive(Clone, Debug)]
enum Folder {
    /// A path on this machine.
    Here(PathBuf),
    /// A path on the system that would run the program, which `--root` may stand for.
    System(PathBuf),
}

pub(crate) struct Linker {
    root: PathBuf,
    /// `LD_LIBRARY_PATH`, whose folders depend on the program.
    library_path: OsString,
    configured: Configured,
}

impl Linker {
    pub(crate) fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            library_path: env::var_os("LD_LIBRARY_PATH").unwrap_or_default(),
            configured: Root::new(root)
                .map(|root| Configured::read(&root))
                .unwrap_or_default(),
        }
    }

    /// The folders of `LD_LIBRARY_PATH`, where `$ORIGIN` is the program's whichever file is asking.
    /// For a script it is that of some other program, and is left as it is.
    pub(crate) fn library_path(&self, program: &Path) -> Vec<PathBuf> {
        let program = real(program);
        let needs = map(&program).ok().and_then(|file| Needs::read(&file));
        library_path(&self.library_path)
            .flat_map(|entry| match &needs {
                Some(needs) => substitute(entry.as_bytes(), needs, &program),
                None => vec![entry.into()],
            })
            .collect()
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
        let library_path = Vec::from_iter(self.library_path(program).into_iter().map(Folder::Here));
        let mut queue = VecDeque::from([(file, Vec::new(), preloaded)]);
        let (mut libraries, mut loaded) = (Vec::new(), HashSet::new());
        while let Some((by, inherited, first)) = queue.pop_front() {
            let Some(needs) = map(&by).ok().and_then(|file| Needs::read(&file)) else {
                continue;
            };
            let rpath = Self::rpath(&needs, &by, &inherited);
            let names = first.iter().chain(&needs.libraries);
            for name in names.filter(|&name| loaded.insert(name.clone())) {
                let path = self.find(name, &needs, &by, &rpath, &library_path);
                queue.extend(path.clone().map(|path| (path, rpath.clone(), &[][..])));
                let (name, by) = (name.clone(), by.clone());
                libraries.push(Needed { name, by, path });
            }
        }
        libraries
    }

    /// Where the library `name` is in the `DT_RPATH` of the program at `path`.
    pub(crate) fn in_rpath(&self, name: &OsStr, needs: &Needs, path: &Path) -> Option<PathBuf> {
        (Self::rpath(needs, path, &[]).iter())
            .filter_map(|folder| self.locate(folder, Some(name)))
            .find(|found| Cpu::at(found) == Some(needs.cpu))
    }

    /// The `DT_RPATH` folders for a file at `path`: its own, and then those of what loaded it.
    fn rpath(needs: &Needs, path: &Path, inherited: &[Folder]) -> Vec<Folder> {
        let own = needs.rpath.as_ref().filter(|_| needs.runpath.is_none());
        [&expand(own, needs, path), inherited].concat()
    }

    /// Where the library `name` is, for the file at `path`.
    fn find(
        &self,
        name: &OsStr,
        needs: &Needs,
        path: &Path,
        rpath: &[Folder],
        library_path: &[Folder],
    ) -> Option<PathBuf> {
        let suits = |path: &PathBuf| Cpu::at(path) == Some(needs.cpu);
        if name.as_bytes().contains(&b'/') {
            let named = expand(Some(&name.to_string_lossy().into_owned()), needs, path);
            return self.locate(named.first()?, None).filter(suits);
        }
        let rpath = if needs.runpath.is_none() { rpath } else { &[] };
        let runpath = expand(needs.runpath.as_ref(), needs, path);
        let system = self.configured.search(Some(needs.cpu)).map(Folder::System);
        ([rpath, library_path, &runpath]
            .into_iter()
            .flatten()
            .cloned())
        .chain(system)
        .filter_map(|folder| self.locate(&folder, Some(name)))
        .find(suits)
    }

    fn locate(&self, folder: &Folder, name: Option<&OsStr>) -> Option<PathBuf> {
        let join = |folder: &Path| name.map_or(folder.to_owned(), |name| folder.join(name));
        match folder {
            Folder::Here(folder) => Some(join(folder)),
            Folder::System(folder) => {
                let inside = Root::new(&self.root).ok()?.resolve(&join(folder)).ok()?;
                Some(self.root.join(inside.strip_prefix("/").unwrap_or(&inside)))
            }
        }
    }
}

/// The entries of `LD_LIBRARY_PATH`.
pub(crate) fn library_path(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    entries(list.as_bytes(), b":;").map(OsStr::from_bytes)
}

/// The entries of `LD_PRELOAD`, which has no way to quote a space or a colon.
pub(crate) fn preloads(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    (list.as_bytes().split(|byte| b" :".contains(byte)))
        .filter(|entry| !entry.is_empty())
        .map(OsStr::from_bytes)
}

/// Libraries run to gigabytes, of which only the tables and notes are ever touched.
#[expect(unsafe_code)]
pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    let file = File::open(path)?;
    // SAFETY: the map is only read, and `-o` cannot name a file that is read. As with a linker's
    // inputs, the user must not rewrite the file meanwhile.
    unsafe { Mmap::map(&file) }
}

/// For a program, `$ORIGIN` is where it really is.
fn real(program: &Path) -> PathBuf {
    match program.is_symlink() {
        true => fs::canonicalize(program).unwrap_or_else(|_| program.to_owned()),
        false => program.to_owned(),
    }
}

/// An empty entry is the working directory, but an empty list is nothing.
fn entries<'a>(list: &'a [u8], separators: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    (list.split(|byte| separators.contains(byte))).filter(|_| !list.is_empty())
}

/// The folders in a file's own list, such as `$ORIGIN/../lib:/opt/rocm/lib`.
fn expand(list: Option<&String>, needs: &Needs, path: &Path) -> Vec<Folder> {
    let folders = |entry: &[u8]| {
        let folder = match entry.starts_with(b"/") && !has_origin(entry) {
            true => Folder::System,
            false => Folder::Here,
        };
        substitute(entry, needs, path).into_iter().map(folder)
    };
    (entries(list.map_or(&[], String::as_bytes), b":").flat_map(folders)).collect()
}

/// What an entry may stand for, with the `$ORIGIN` and the `$LIB` of the file at `path`.
fn substitute(entry: &[u8], needs: &Needs, path: &Path) -> Vec<PathBuf> {
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    let mut origin = folder.unwrap_or(Path::new(".")).to_owned();
    // The user's own spelling of the folder is good only as the first part of a path.
    let rest = after(entry, "ORIGIN").filter(|rest| matches!(rest, [] | [b'/', ..]));
    if has_origin(rest.unwrap_or(entry)) {
        origin = fs::canonicalize(&origin).unwrap_or(origin);
    }
    let with = |lib: &str| {
        let (mut done, mut left) = (Vec::new(), entry);
        while let Some(byte) = left.split_at_checked(1) {
            let (part, rest) = (after(left, "ORIGIN")
                .map(|rest| (origin.as_os_str().as_bytes(), rest)))
            .or_else(|| Some((lib.as_bytes(), after(left, "LIB")?)))
            .unwrap_or(byte);
            done.extend_from_slice(part);
            left = rest;
        }
        PathBuf::from(OsString::from_vec(done))
    };
    let mut paths = Vec::from(lib_folders(Some(needs.cpu)).map(with));
    paths.dedup();
    paths
}

fn has_origin(entry: &[u8]) -> bool {
    (0..entry.len()).any(|at| after(&entry[at..], "ORIGIN").is_some())
}

/// What follows a leading `${NAME}`, or a `$NAME` that is not the start of a longer name.
fn after<'a>(text: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let is_of_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    match text.strip_prefix(b"$")? {
        [b'{', braced @ ..] => braced.strip_prefix(name.as_bytes())?.strip_prefix(b"}"),
        bare => (bare.strip_prefix(name.as_bytes()))
            .filter(|rest| !rest.first().is_some_and(is_of_name)),
    }
}

/// The files that a path names, with at most one `*` in its last part.
fn matching(files: &dyn Files, pattern: &Path) -> Vec<PathBuf> {
    let parts = pattern
        .file_name()
        .and_then(|name| name.to_str()?.split_once('*'));
    let (Some(folder), Some((start, end))) = (pattern.parent(), parts) else {
        return vec![pattern.to_owned()];
    };
    let mut names = files.list(folder).unwrap_or_default();
    // As in a shell, `*` does not match a leading dot.
    names.retain(|name| !(start.is_empty() && name.starts_with('.')));
    names.retain(|name| (name.strip_prefix(start)).is_some_and(|rest| rest.ends_with(end)));
    names.sort();
    names.iter().map(|name| folder.join(name)).collect()
}
