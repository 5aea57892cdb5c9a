//! One code object: an ELF shared object, with a descriptor and metadata for each kernel.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::Range;

use kfd_sys::Plain;
use kfd_sys::aql::{KernelCodeProperties, KernelDescriptor};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym};

use super::image::{Image, Value};
use super::{Bundle, CodeError, KernelInfo, Result, Target, damaged, metadata, require};

type Header = FileHeader64<LE>;

const ELFOSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;
const DESCRIPTOR_BYTES: u64 = size_of::<KernelDescriptor>() as u64;
/// The GPU drops the low bits of a kernel's first address.
const ENTRY_ALIGNMENT: u64 = 256;

/// A code object of version 4, 5 or 6.
#[derive(Clone)]
pub struct CodeObject<'a> {
    identity: Identity,
    image: Image<'a>,
    kernels: Vec<KernelInfo>,
    globals: Vec<Global>,
    file: &'a [u8],
    /// The metadata's `amdhsa.printf`.
    pub(crate) formats: Vec<&'a [u8]>,
}

/// A function's name, and where it is in the loaded image.
pub(crate) struct Function {
    pub name: String,
    pub offsets: Range<u64>,
}

/// A variable that a code object exports. It overlaps no instruction and no kernel's descriptor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Global {
    /// Its name, which for C++ may be mangled.
    pub name: String,
    /// Where it is in the loaded image.
    pub offset: u64,
    /// Its size.
    pub bytes: u64,
    /// Whether it is in a read-only segment, so that no kernel writes it.
    pub is_constant: bool,
}

/// What the ELF header alone says.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    pub target: Target,
    version: u8,
}

struct Symbol<'a> {
    name: &'a str,
    value: Value<'a>,
    bytes: u64,
    kind: elf::SymbolType,
}

impl<'a> CodeObject<'a> {
    /// Reads a code object. The bytes need not be aligned.
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let identity = identify(file)?;
        let header = Header::parse(file).map_err(unreadable)?;
        let segments = header.program_headers(LE, file).map_err(unreadable)?;
        let sections = header.sections(LE, file).map_err(unreadable)?;
        let symbols = read_symbols(file, &sections, elf::SHT_DYNSYM)?;

        let mut image = Image::new(file, segments)?;
        read_relocations(file, &sections, &symbols, &mut image)?;
        let mut formats = Vec::new();
        let kernels = read_kernels(file, segments, &symbols, &image, &mut formats)?;
        let globals = find_globals(&symbols, &kernels, &image);
        Ok(Self {
            identity,
            image,
            kernels,
            globals,
            file,
            formats,
        })
    }

    /// Reads a code object, or the best of a [`Bundle`], unless it would not run on `gpu`.
    pub fn select(file: &'a [u8], gpu: &Target) -> Result<Self> {
        if !file.starts_with(&elf::ELFMAG) {
            return Bundle::parse(file)?.select(gpu);
        }
        match identify(file)?.target {
            target if target.runs_on(gpu) => Self::parse(file),
            target => Err(CodeError::WrongTarget {
                gpu: *gpu,
                found: vec![target.to_string()],
            }),
        }
    }

    /// What it was built for.
    pub fn target(&self) -> Target {
        self.identity.target
    }

    /// Its code object version.
    pub fn version(&self) -> u8 {
        self.identity.version
    }

    /// Its kernels.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.kernels
    }

    /// The variables that it exports. OpenCL C hides them unless they are given a visibility.
    pub fn globals(&self) -> &[Global] {
        &self.globals
    }

    /// The functions that kernels call. They only improve a report, so a symbol table that has been
    /// stripped or damaged has none.
    pub(crate) fn functions(&self) -> Vec<Function> {
        let sections = Header::parse(self.file).and_then(|header| header.sections(LE, self.file));
        let symbols = (sections.map_err(unreadable))
            .and_then(|sections| read_symbols(self.file, &sections, elf::SHT_SYMTAB));
        let entries: BTreeSet<_> = self.kernels.iter().map(KernelInfo::entry_offset).collect();
        let function = |symbol: Symbol<'_>| match (symbol.kind, symbol.value) {
            (elf::STT_FUNC, Value::Relative(start)) if !entries.contains(&start) => {
                Some(Function {
                    name: symbol.name.to_owned(),
                    offsets: start..start.saturating_add(symbol.bytes),
                })
            }
            _ => None,
        };
        symbols.into_iter().flatten().filter_map(function).collect()
    }

    /// How much memory it takes when loaded: at most 4 GiB.
    pub fn image_bytes(&self) -> usize {
        self.image.bytes as usize
    }

    /// What the address of that memory must be a multiple of.
    pub fn image_alignment(&self) -> usize {
        self.image.alignment as usize
    }

    /// Supplies the addresses of symbols that it uses and does not define.
    pub fn define(&mut self, address_of: impl Fn(&str) -> Option<u64>) {
        self.image.define(address_of);
    }

    /// Where each segment is in the loaded image, and where its contents are in the file. The rest
    /// of a segment is zeros.
    pub fn segments(&self) -> impl Iterator<Item = (Range<u64>, Range<usize>)> {
        self.image.segments().map(|(offsets, contents)| {
            let start = contents.as_ptr().addr() - self.file.as_ptr().addr();
            (offsets, start..start + contents.len())
        })
    }

    /// Lays it out, relocated to run at `address`, in memory that starts as zeros. `write` is
    /// given each piece with its offset, and every piece is inside the image.
    pub fn write_image<E: From<CodeError>>(
        &self,
        address: u64,
        write: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.image.write(address, write)
    }
}

impl fmt::Debug for CodeObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (target, kernels) = (self.target(), self.kernels.len());
        write!(f, "CodeObject({target}, {kernels} kernels)")
    }
}

pub(super) fn identify(file: &[u8]) -> Result<Identity> {
    let header = match Header::parse(file) {
        Ok(header) if header.is_little_endian() && header.e_machine(LE) == elf::EM_AMDGPU => header,
        Err(error) if file.starts_with(&elf::ELFMAG) && file.len() < size_of::<Header>() => {
            return Err(unreadable(error));
        }
        _ => return Err(CodeError::Foreign),
    };
    let version = header.e_ident.abi_version.saturating_add(2);
    let trouble = if header.e_ident.os_abi.0 != ELFOSABI_AMDGPU_HSA {
        "is for Mesa or PAL, not for amdhsa".to_owned()
    } else if !(4..=6).contains(&version) {
        format!("has version {version}, and only 4 to 6 can be read")
    } else if header.e_type(LE) != elf::ET_DYN {
        "has not been linked".to_owned()
    } else {
        let target = Target::from_flags(header.e_flags(LE).0);
        return Ok(Identity { target, version });
    };
    Err(CodeError::Unsupported(format!("the code object {trouble}")))
}

fn unreadable(error: object::Error) -> CodeError {
    damaged!("{error}")
}

/// Tables may point at the same bytes again and again. This bounds the work that they can ask for.
struct Allowance(usize);

impl Allowance {
    /// A linker lets names share their tails, so together they can be longer than their table.
    fn of(file: &[u8]) -> Self {
        Self(file.len().saturating_mul(2))
    }

    fn spend(&mut self, bytes: usize, on: &str) -> Result<()> {
        require!(bytes <= self.0, "its {on} overlap");
        self.0 -= bytes;
        Ok(())
    }
}

fn read_symbols<'a>(
    file: &'a [u8],
    sections: &SectionTable<'a, Header>,
    kind: elf::SectionType,
) -> Result<Vec<Symbol<'a>>> {
    let table = (sections.symbols(LE, file, kind)).map_err(unreadable)?;
    let mut allowance = Allowance::of(file);
    let read = |symbol: &elf::Sym64<LE>| {
        let name = table.symbol_name(LE, symbol).map_err(unreadable)?;
        allowance.spend(name.len(), "names")?;
        let name = str::from_utf8(name).map_err(|_| damaged!("a symbol's name is not text"))?;
        Ok(Symbol {
            name,
            value: match symbol.st_shndx(LE) {
                elf::SHN_UNDEF if name.is_empty() || symbol.is_weak() => Value::Absolute(0),
                elf::SHN_UNDEF => Value::Undefined(name),
                elf::SHN_ABS => Value::Absolute(symbol.st_value(LE)),
                _ => Value::Relative(symbol.st_value(LE)),
            },
            bytes: symbol.st_size(LE),
            kind: symbol.st_type(),
        })
    };
    table.iter().map(read).collect()
}

fn read_relocations<'a>(
    file: &'a [u8],
    sections: &SectionTable<'a, Header>,
    symbols: &[Symbol<'a>],
    image: &mut Image<'a>,
) -> Result<()> {
    let mut allowance = Allowance::of(file);
    // Those in other sections are the linker's, kept for a debugger.
    for section in (sections.iter()).filter(|s| s.sh_flags(LE).contains(elf::SHF_ALLOC)) {
        if matches!(section.sh_type(LE), elf::SHT_REL | elf::SHT_RELR) {
            return Err(CodeError::Unsupported(
                "the code object has REL or RELR relocations, and only RELA can be read".into(),
            ));
        }
        let Some((entries, _)) = section.rela(LE, file).map_err(unreadable)? else {
            continue;
        };
        allowance.spend(size_of_val(entries), "relocations")?;
        for entry in entries {
            let (offset, kind) = (entry.r_offset(LE), entry.r_type(LE, false).0);
            let symbol = (symbols.get(entry.r_sym(LE, false) as usize))
                .ok_or_else(|| damaged!("the relocation at {offset:#x} names no symbol"))?;
            image.add_relocation(offset, kind, symbol.value, entry.r_addend(LE))?;
        }
    }
    Ok(())
}

/// Code that was linked from several objects has a note from each.
fn read_kernels<'a>(
    file: &'a [u8],
    segments: &[elf::ProgramHeader64<LE>],
    symbols: &[Symbol<'_>],
    image: &Image<'_>,
    formats: &mut Vec<&'a [u8]>,
) -> Result<Vec<KernelInfo>> {
    let (mut objects, mut functions) = (HashMap::new(), HashMap::new());
    for symbol in symbols {
        match (symbol.kind, symbol.value) {
            (elf::STT_OBJECT, Value::Relative(offset)) => _ = objects.insert(symbol.name, offset),
            (elf::STT_FUNC, Value::Relative(offset)) => _ = functions.insert(offset, symbol.bytes),
            _ => {}
        }
    }

    let (mut kernels, mut allowance) = (Vec::new(), Allowance::of(file));
    for segment in segments {
        let Some(notes) = segment.notes(LE, file).map_err(unreadable)? else {
            continue;
        };
        allowance.spend(segment.p_filesz(LE) as usize, "notes")?;
        for note in notes {
            let note = note.map_err(unreadable)?;
            if note.name() != b"AMDGPU" || note.n_type(LE).0 != NT_AMDGPU_METADATA {
                continue;
            }
            metadata::read(note.desc(), formats, |found| {
                let (mut kernel, symbol) = (found.kernel, found.symbol);
                kernel.descriptor_offset = match objects.get(symbol) {
                    Some(&offset) => offset,
                    // HIP describes each file's constructor, which only `amdgcn.device.init` calls.
                    None if found.is_implicit => return Ok(()),
                    None => return Err(damaged!("the kernel descriptor {symbol:?} is missing")),
                };
                read_descriptor(&mut kernel, image)?;
                kernel.code_bytes = functions.get(&kernel.entry_offset()).copied().unwrap_or(0);
                kernels.push(kernel);
                Ok(())
            })?;
        }
    }
    Ok(kernels)
}

/// Fills in what a kernel's descriptor says.
fn read_descriptor(kernel: &mut KernelInfo, image: &Image<'_>) -> Result<()> {
    let (name, offset) = (&kernel.name, kernel.descriptor_offset);
    let descriptor = (image.contents(offset, DESCRIPTOR_BYTES))
        .filter(|_| offset.is_multiple_of(DESCRIPTOR_BYTES))
        .map(KernelDescriptor::from_bytes)
        .ok_or_else(|| damaged!("kernel {name:?} cannot have its descriptor at {offset:#x}"))?;
    kernel.descriptor = descriptor;
    let entry = kernel.entry_offset();
    require!(
        entry.is_multiple_of(ENTRY_ALIGNMENT) && image.is_code(entry, 4) == Some(true),
        "kernel {name:?} cannot start at {entry:#x}"
    );
    let has = |property| descriptor.kernel_code_properties.contains(property);
    let bytes = kernel.argument_bytes.max(descriptor.kernarg_size);
    require!(
        u64::from(bytes) <= super::metadata::MOST_ARGUMENT_BYTES,
        "kernel {name:?} has {bytes} bytes of arguments"
    );
    kernel.argument_bytes = bytes;
    kernel.lds_bytes = descriptor.group_segment_fixed_size;
    kernel.scratch_bytes = descriptor.private_segment_fixed_size;
    kernel.dynamic_stack |= has(KernelCodeProperties::USES_DYNAMIC_STACK);
    kernel.wave_size = match has(KernelCodeProperties::ENABLE_WAVEFRONT_SIZE32) {
        true => 32,
        false => 64,
    };
    Ok(())
}

fn find_globals(symbols: &[Symbol<'_>], kernels: &[KernelInfo], image: &Image<'_>) -> Vec<Global> {
    let descriptors: BTreeSet<_> = kernels.iter().map(|k| k.descriptor_offset).collect();
    let global = |&Symbol {
                      name,
                      value,
                      bytes,
                      kind,
                  }: &Symbol<'_>| {
        let (elf::STT_OBJECT, Value::Relative(offset)) = (kind, value) else {
            return None;
        };
        if image.is_code(offset, bytes)? {
            return None;
        }
        let mut overlapping =
            descriptors.range(offset.saturating_sub(DESCRIPTOR_BYTES - 1)..offset + bytes);
        overlapping.next().is_none().then(|| Global {
            name: name.to_owned(),
            offset,
            bytes,
            is_constant: !image.is_writable(offset, bytes),
        })
    };
    symbols.iter().filter_map(global).collect()
}
