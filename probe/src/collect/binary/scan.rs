//! Finding the GPU code in a file's bytes, one bundle at a time.

use kfd_thunk::code::{CodeError, compressed};
use memchr::memmem;
use object::LittleEndian as LE;
use object::archive::{MAGIC, THIN_MAGIC};
use object::elf::{self, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};

use super::code::{self, BITCODE_MAGIC};
use super::offloading;
use crate::model::isa::{Bundle, Object};

type Header = FileHeader64<LE>;

/// Also how the name of a section starts, in an object built with `-fgpu-rdc`.
const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const FAT_SECTION: &[u8] = b".hip_fatbin";
/// Host code calls this with its bundle. In bitcode, only such names can be seen.
const REGISTERS_BUNDLE: &[u8] = b"__hipRegisterFatBinary";

#[derive(Debug, thiserror::Error)]
pub(crate) enum ScanError {
    #[error(
        "it is no 64-bit little-endian ELF file, static library, offload bundle or AMDGPU code object"
    )]
    Foreign,
    #[error("the file is damaged: {0}")]
    Container(#[from] object::Error),
    #[error(transparent)]
    Code(#[from] CodeError),
    /// A code object by itself, in a form that the loader refuses.
    #[error("{0}")]
    Unloadable(String),
    #[error("its .hip_fatbin section has no contents: the GPU code is kept in some other file")]
    Hollow,
    #[error("it is a thin archive, which holds no code: name its members instead")]
    Thin,
    #[error("the GPU code is inside LLVM bitcode, as -flto leaves it: name what it is linked into")]
    Bitcode,
    #[error("in its member {0}, {1}")]
    Member(String, Box<ScanError>),
}

impl ScanError {
    /// Whether a sound file causes it, such as one that a compiler leaves on its way.
    pub(crate) fn is_other_kind(&self) -> bool {
        match self {
            Self::Member(_, error) => matches!(**error, Self::Bitcode),
            Self::Foreign | Self::Thin | Self::Unloadable(_) | Self::Bitcode => true,
            _ => false,
        }
    }
}

/// Hands each bundle in a file to `found`. Those before any damage are still handed over.
///
/// No input makes it panic. It holds one bundle at a time, and copies no code unless that is
/// compressed.
pub(crate) fn scan(file: &[u8], found: &mut dyn FnMut(Bundle)) -> Result<(), ScanError> {
    if !file.starts_with(&MAGIC) && !file.starts_with(&THIN_MAGIC) {
        return single(file, found);
    }
    let archive = ArchiveFile::parse(file)?;
    if archive.is_thin() {
        return Err(ScanError::Thin);
    }
    let mut first_error = None;
    for member in archive.members() {
        let member = member?;
        let name = || String::from_utf8_lossy(member.name()).into_owned();
        let scanned = single(member.data(file)?, &mut |bundle| {
            let member = Some(name());
            found(Bundle { member, ..bundle });
        });
        match scanned {
            Ok(()) | Err(ScanError::Foreign) => {}
            Err(error) => _ = first_error.get_or_insert(ScanError::Member(name(), error.into())),
        }
    }
    first_error.map_or(Ok(()), Err)
}

fn single(file: &[u8], found: &mut dyn FnMut(Bundle)) -> Result<(), ScanError> {
    if is_bundle(file) {
        return bundles(file, found);
    }
    if offloading::is_binary(file) {
        return offload_binaries(file, found);
    }
    if file.starts_with(BITCODE_MAGIC) && memmem::find(file, REGISTERS_BUNDLE).is_some() {
        return Err(ScanError::Bitcode);
    }
    let header = match file.strip_prefix(&elf::ELFMAG) {
        // The one class and byte order that ROCm runs on. A file that ends before them is damaged.
        Some([2, 1, ..] | [] | [2]) => Header::parse(file)?,
        _ => return Err(ScanError::Foreign),
    };
    if header.e_machine(LE) != elf::EM_AMDGPU {
        return host(header, file, found);
    }
    let object = code::read(file).map_err(|error| match error {
        CodeError::Unsupported(why) => ScanError::Unloadable(why),
        error => error.into(),
    })?;
    hand_over(vec![object], file.len(), found);
    Ok(())
}

fn host(header: &Header, file: &[u8], found: &mut dyn FnMut(Bundle)) -> Result<(), ScanError> {
    let sections = header.sections(LE, file)?;
    if sections.is_empty() {
        search(file, found);
        return Ok(());
    }
    let (mut unlinked, mut total) = (Vec::new(), 0);
    for section in sections.iter() {
        let name = sections.section_name(LE, section)?;
        let id = name.strip_prefix(BUNDLE_MAGIC);
        if id.is_none() && name != FAT_SECTION && name != offloading::SECTION {
            continue;
        }
        if name == FAT_SECTION && section.sh_type(LE) == elf::SHT_NOBITS {
            return Err(ScanError::Hollow);
        }
        let contents = section.data(LE, file)?;
        total += name.len() + contents.len();
        apart(total, file.len(), "its sections")?;
        match id {
            Some(id) => unlinked.extend(code::of_entry(&String::from_utf8_lossy(id), contents)),
            None if name == FAT_SECTION => bundles(contents, found)?,
            None => offload_binaries(contents, found)?,
        }
    }
    hand_over(unlinked, 0, found);
    Ok(())
}

/// For a program that was stripped of its section table. What only looks like a bundle is passed
/// over, since a runtime has the magic among its strings.
fn search(file: &[u8], found: &mut dyn FnMut(Bundle)) {
    let starts = |magic| memmem::find_iter(file, magic);
    let mut starts: Vec<_> = (starts(BUNDLE_MAGIC).chain(starts(compressed::MAGIC)))
        // Clang aligns each to a page.
        .filter(|start| start.is_multiple_of(4096))
        .collect();
    starts.sort_unstable();
    let mut end = 0;
    for start in starts {
        if start >= end
            && let Ok((objects, length)) = bundle(&file[start..])
        {
            end = start + length;
            hand_over(objects, length, found);
        }
    }
}

fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(BUNDLE_MAGIC) || bytes.starts_with(compressed::MAGIC)
}

/// The linker lays the bundles of all source files end to end, with zeros between them.
fn bundles(section: &[u8], found: &mut dyn FnMut(Bundle)) -> Result<(), ScanError> {
    each_part(section, is_bundle, |rest| {
        let (objects, length) = bundle(rest)?;
        hand_over(objects, length, found);
        Ok(length)
    })
}

/// Reads the bundle with which `bytes` begins, and says how many of them it took.
fn bundle(bytes: &[u8]) -> Result<(Vec<Object>, usize), CodeError> {
    if !bytes.starts_with(compressed::MAGIC) {
        return plain_bundle(bytes);
    }
    let (unpacked, length) = compressed::unpack(bytes)?;
    Ok((plain_bundle(&unpacked)?.0, length))
}

fn plain_bundle(bytes: &[u8]) -> Result<(Vec<Object>, usize), CodeError> {
    let kfd_thunk::code::Bundle { entries, bytes, .. } = kfd_thunk::code::Bundle::parse(bytes)?;
    let total = entries.iter().map(|entry| entry.contents.len()).sum();
    apart(total, bytes, "a bundle's entries")?;
    let objects = (entries.iter()).filter_map(|entry| code::of_entry(entry.id, entry.contents));
    Ok((objects.collect(), bytes))
}

/// There is one for each target, so together they are like a bundle.
fn offload_binaries(section: &[u8], found: &mut dyn FnMut(Bundle)) -> Result<(), ScanError> {
    let mut objects = Vec::new();
    each_part(section, offloading::is_binary, |rest| {
        let (object, length) = offloading::read(rest)?;
        objects.extend(object);
        Ok(length)
    })?;
    hand_over(objects, section.len(), found);
    Ok(())
}

fn hand_over(objects: Vec<Object>, stored_bytes: usize, found: &mut dyn FnMut(Bundle)) {
    if !objects.is_empty() {
        found(Bundle {
            member: None,
            stored_bytes,
            objects,
        });
    }
}

/// Passes over the zeros before each part. `read` says how many bytes it took.
fn each_part(
    section: &[u8],
    is_part: fn(&[u8]) -> bool,
    mut read: impl FnMut(&[u8]) -> Result<usize, CodeError>,
) -> Result<(), ScanError> {
    let mut offset = 0;
    while let Some(padding) = section[offset..].iter().position(|&byte| byte != 0) {
        offset += padding;
        if !is_part(&section[offset..]) {
            let why = format!("what is at {offset:#x} in it is no bundle");
            return Err(CodeError::Damaged(why).into());
        }
        offset += read(&section[offset..])?;
    }
    Ok(())
}

/// Parts that share their bytes could ask for any amount of work.
fn apart(total: usize, room: usize, parts: &str) -> Result<(), CodeError> {
    match total <= room {
        true => Ok(()),
        false => Err(CodeError::Damaged(format!("{parts} overlap"))),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::collect::loader::Needs;

    const FILES: [&[u8]; 3] = [
        include_bytes!("../../../tests/kernels/libkernels.so"),
        include_bytes!("../../../tests/kernels/tile.hsaco"),
        include_bytes!("../../../tests/kernels/tile-spilling.hsaco"),
    ];

    /// Holds whatever is accepted to what the rest of the command relies on.
    fn read(file: &[u8]) -> Result<(), ScanError> {
        _ = Needs::read(file);
        scan(file, &mut |bundle| {
            assert!(bundle.stored_bytes <= file.len());
            for kernel in bundle.objects.iter().flat_map(|object| &object.kernels) {
                assert!(kernel.short_name().len() <= kernel.name().len());
                let occupancy = kernel.usage.occupancy;
                assert!(occupancy.is_none_or(|o| (1..=o.most).contains(&o.waves)));
            }
        })
    }

    #[test]
    fn every_truncation_is_refused() {
        for file in FILES {
            read(file).unwrap();
            assert!((0..file.len()).all(|length| read(&file[..length]).is_err()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(0x0069_7361),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn mutations_are_read_or_refused(
            file in 0..FILES.len(),
            edits in prop::collection::vec(
                (any::<Index>(), 0..3, 1..=8usize, select(vec![0u8, 1, 0x7f, 0x80, 0xff])),
                1..6,
            ),
        ) {
            let mut file = FILES[file].to_vec();
            for (place, region, length, byte) in edits {
                // The tables are at the two ends.
                let start = match region {
                    0 => place.index(512),
                    1 => file.len() - 1 - place.index(1024),
                    _ => place.index(file.len()),
                };
                file[start..].iter_mut().take(length).for_each(|old| *old = byte);
            }
            if let Err(error) = read(&file) {
                prop_assert!(!error.to_string().is_empty());
            }
        }
    }
}
