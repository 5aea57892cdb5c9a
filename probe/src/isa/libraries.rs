//! The libraries that a program needs, found as the dynamic linker would, without running it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use kfd_thunk::door::{Files, Root};
use object::LittleEndian as LE;
use object::elf;
use object::read::StringTable;
use object::read::elf::{Dyn, FileHeader, ProgramHeader};

use super::scan::{Header, elf_header};

/// `ld.so.conf` may include itself.
const MOST_INCLUDES: usize = 256;

/// What a program or a library asks of the dynamic linker.
#[derive(Debug, Default)]
pub(super) struct Needs {
    pub libraries: Vec<OsString>,
    machine: u16,
    rpath: Option<String>,
    runpath: Option<String>,
}

impl Needs {
    /// `None` unless it is a dynamically linked ELF file.
    pub(super) fn read(file: &[u8]) -> Option<Self> {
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
            machine: header.e_machine(LE).0,
            rpath: path(elf::DT_RPATH),
            runpath: path(elf::DT_RUNPATH),
        })
    }

    fn multiarch(&self) -> &'static str {
        match elf::Machine(self.machine) {
            elf::EM_AARCH64 => "aarch64-linux-gnu",
            elf::EM_PPC64 => "powerpc64le-linux-gnu",
            elf::EM_RISCV => "riscv64-linux-gnu",
            _ => "x86_64-linux-gnu",
        }
    }
}

/// A folder to search.
#[derive(Clone, Debug)]
pub(super) enum Folder {
    /// A path on this machine.
    Here(PathBuf),
    /// A path on the system that would run the program, which `--root` may stand for.
    System(PathBuf),
}

pub(super) struct Linker {
    root: PathBuf,
    library_path: Vec<Folder>,
    /// What `ldconfig` makes its cache from.
    configured: Vec<Folder>,
}

impl Linker {
    pub(super) fn new(root: &Path) -> Self {
        let library_path = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
        let library_path = library_path.iter().flat_map(env::split_paths);
        Self {
            root: root.to_owned(),
            library_path: library_path.map(Folder::Here).collect(),
            configured: Root::new(root).map_or(Vec::new(), |root| configured(&root)),
        }
    }

    /// The `DT_RPATH` folders for a file at `path`: its own, and then those of what loaded it.
    pub(super) fn rpath(needs: &Needs, path: &Path, inherited: &[Folder]) -> Vec<Folder> {
        let own = needs.rpath.as_ref().filter(|_| needs.runpath.is_none());
        [&expand(own, needs, path), inherited].concat()
    }

    /// Where the library `name` is, for the file at `path`.
    pub(super) fn find(
        &self,
        name: &OsStr,
        needs: &Needs,
        path: &Path,
        rpath: &[Folder],
    ) -> Option<PathBuf> {
        let suits = |path: &PathBuf| machine_of(path) == Some(needs.machine);
        if name.as_bytes().contains(&b'/') {
            let named = expand(Some(&name.to_string_lossy().into_owned()), needs, path);
            return self.locate(named.first()?, None).filter(suits);
        }
        let rpath = if needs.runpath.is_none() { rpath } else { &[] };
        let runpath = expand(needs.runpath.as_ref(), needs, path);
        let multiarch = needs.multiarch();
        let usual = [&format!("lib/{multiarch}"), "lib64", "lib"]
            .map(|lib| ["/", "/usr"].map(|prefix| Folder::System(Path::new(prefix).join(lib))));
        let folders = [
            rpath,
            &self.library_path,
            &runpath,
            &self.configured,
            usual.as_flattened(),
        ];
        (folders.into_iter().flatten())
            .filter_map(|folder| self.locate(folder, Some(name)))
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

/// The folders in a list such as `$ORIGIN/../lib:/opt/rocm/lib`.
fn expand(list: Option<&String>, needs: &Needs, path: &Path) -> Vec<Folder> {
    let origin = path.parent().filter(|folder| *folder != Path::new(""));
    let origin = origin.unwrap_or(Path::new("."));
    let lib = format!("lib/{}", needs.multiarch());
    let folder = |text: String| match text.strip_prefix("$ORIGIN") {
        Some(rest) => Folder::Here(
            [origin.as_os_str(), rest.as_ref()]
                .join(OsStr::new(""))
                .into(),
        ),
        None if text.starts_with('/') => Folder::System(text.into()),
        None => Folder::Here(text.into()),
    };
    (list.iter().flat_map(|list| list.split(':')))
        .map(|text| {
            text.replace("${ORIGIN}", "$ORIGIN")
                .replace("${LIB}", "$LIB")
        })
        // What `$LIB` is depends on the distribution.
        .flat_map(|text| match text.contains("$LIB") {
            true => [&lib, "lib64", "lib"]
                .map(|lib| text.replace("$LIB", lib))
                .to_vec(),
            false => vec![text],
        })
        .map(folder)
        .collect()
}

/// The linker passes over a library for another CPU.
fn machine_of(path: &Path) -> Option<u16> {
    let mut header = [0; size_of::<Header>()];
    path.is_file().then_some(())?;
    File::open(path).ok()?.read_exact(&mut header).ok()?;
    Some(elf_header(&header).ok()?.e_machine(LE).0)
}

fn configured(root: &Root) -> Vec<Folder> {
    let (mut folders, mut includes) = (Vec::new(), 0);
    // Lines that are still to be read, the next one last.
    let mut lines = vec!["include /etc/ld.so.conf".to_owned()];
    while let Some(line) = lines.pop() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.starts_with('/') {
            folders.push(Folder::System(line.into()));
        } else if let Some(pattern) = line.strip_prefix("include")
            && includes < MOST_INCLUDES
        {
            includes += 1;
            for file in matching(root, &Path::new("/etc").join(pattern.trim()))
                .iter()
                .rev()
            {
                let text = root.text(file).unwrap_or_default();
                lines.extend(text.lines().rev().map(String::from));
            }
        }
    }
    folders
}

/// The files that a path names, with at most one `*` in its last part.
fn matching(root: &Root, pattern: &Path) -> Vec<PathBuf> {
    let parts = pattern
        .file_name()
        .and_then(|name| name.to_str()?.split_once('*'));
    let (Some(folder), Some((start, end))) = (pattern.parent(), parts) else {
        return vec![pattern.to_owned()];
    };
    let mut names = root.list(folder).unwrap_or_default();
    names.retain(|name| name.starts_with(start) && name.ends_with(end));
    names.sort();
    names.iter().map(|name| folder.join(name)).collect()
}
