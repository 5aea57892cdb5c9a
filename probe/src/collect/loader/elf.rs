//! What the loader reads of an ELF file.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memmap2::Mmap;
use object::read::StringTable;
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};

type Header = elf::FileHeader64<LE>;

/// What a program or a library asks of the loader.
#[derive(Debug)]
pub(crate) struct Needs {
    pub libraries: Vec<OsString>,
    pub soname: Option<String>,
    pub cpu: Cpu,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
}

impl Needs {
    pub(super) fn at(path: &Path) -> Option<Self> {
        Self::read(&map(path).ok()?)
    }

    /// `None` unless it is a dynamically linked ELF file.
    pub(crate) fn read(file: &[u8]) -> Option<Self> {
        let header = header(file)?;
        let segments = header.program_headers(LE, file).ok()?;
        let entries = (segments.iter()).find_map(|segment| segment.dynamic(LE, file).ok()?)?;
        let entries = (entries.iter()).take_while(|entry| entry.d_tag(LE) != elf::DT_NULL);
        let values = |tag| {
            let tagged = entries.clone().filter(move |entry| entry.d_tag(LE) == tag);
            tagged.map(|entry| entry.d_val(LE))
        };
        let address = values(elf::DT_STRTAB).next()?;
        let size = values(elf::DT_STRSZ).next()?;
        let mut loaded = (segments.iter()).filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
        let table =
            loaded.find_map(|segment| segment.data_range(LE, file, address, size).ok()?)?;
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
}

/// What a 64-bit ELF file is for. The loader passes over a library for another CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cpu(elf::Machine);

/// Each CPU's name in Rust and in the kernel, and its folder of libraries on Debian.
#[rustfmt::skip]
const CPUS: [(Cpu, [&str; 2], &str); 4] = [
    (Cpu(elf::EM_X86_64),  ["x86_64", "x86_64"],     "lib/x86_64-linux-gnu"),
    (Cpu(elf::EM_AARCH64), ["aarch64", "aarch64"],   "lib/aarch64-linux-gnu"),
    (Cpu(elf::EM_PPC64),   ["powerpc64", "ppc64le"], "lib/powerpc64le-linux-gnu"),
    (Cpu(elf::EM_RISCV),   ["riscv64", "riscv64"],   "lib/riscv64-linux-gnu"),
];

impl Cpu {
    pub(super) fn named(name: &str) -> Option<Self> {
        let (cpu, ..) = CPUS.iter().find(|(_, names, _)| names.contains(&name))?;
        Some(*cpu)
    }

    /// As Rust names it.
    pub(crate) fn name(self) -> Option<&'static str> {
        let (_, [name, _], _) = CPUS.iter().find(|(cpu, ..)| *cpu == self)?;
        Some(name)
    }

    /// What `$LIB` may be, which depends on the distribution.
    pub(super) fn lib_folders(cpu: Option<Self>) -> [&'static str; 3] {
        let row = CPUS.iter().find(|(known, ..)| Some(*known) == cpu);
        let (.., multiarch) = row.unwrap_or(&CPUS[0]);
        [multiarch, "lib64", "lib"]
    }

    pub(super) fn at(path: &Path) -> Option<Self> {
        let mut start = [0; size_of::<Header>()];
        path.is_file().then_some(())?;
        File::open(path).ok()?.read_exact(&mut start).ok()?;
        Self::of(&start)
    }

    /// Whether this is an ELF file for another CPU, or for 32 bits.
    pub(super) fn passes_over(self, file: &[u8]) -> bool {
        file.starts_with(&elf::ELFMAG) && Self::of(file) != Some(self)
    }

    fn of(file: &[u8]) -> Option<Self> {
        Some(Self(header(file)?.e_machine(LE)))
    }
}

/// The loader that a program names.
pub(crate) fn interpreter(file: &[u8]) -> Option<OsString> {
    let segments = header(file)?.program_headers(LE, file).ok()?;
    let path = (segments.iter()).find_map(|segment| segment.interpreter(LE, file).ok()?)?;
    Some(OsStr::from_bytes(path).into())
}

pub(super) fn header(file: &[u8]) -> Option<&Header> {
    (Header::parse(file).ok()).filter(|header| header.is_little_endian())
}

/// Libraries run to gigabytes, of which only the tables and notes are ever touched.
#[expect(unsafe_code)]
pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    let file = File::open(path)?;
    // SAFETY: the map is only read, and `-o` cannot name a file that is read. As with a linker's
    // inputs, the user must not rewrite the file meanwhile.
    unsafe { Mmap::map(&file) }
}
