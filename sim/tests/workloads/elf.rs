//! Just enough of a loader for the project's own kernels, which it trusts.

use std::fs;

use kfd_sys::Plain;
use kfd_sys::kfd::AllocFlags;

use crate::rig::{GTT, Rig, put};

const SHT_RELA: u32 = 4;
const SHT_NOBITS: u32 = 8;
const SHT_DYNSYM: u32 = 11;

fn at<T: Plain>(bytes: &[u8], offset: u64) -> T {
    T::from_bytes(&bytes[offset as usize..])
}

/// The gfx11 code objects in a file of the checkout: itself, or those that it bundles.
pub(crate) fn objects(path: &str) -> Vec<Vec<u8>> {
    let file = fs::read(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    if !file.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") {
        return vec![file];
    }
    let (mut objects, mut entry) = (Vec::new(), 32);
    for _ in 0..at::<u64>(&file, 24) {
        let [offset, size, id_length] = at::<[u64; 3]>(&file, entry).map(|word| word as usize);
        if String::from_utf8_lossy(&file[entry as usize + 24..][..id_length]).contains("gfx11") {
            objects.push(file[offset..][..size].to_vec());
        }
        entry += 24 + id_length as u64;
    }
    assert!(!objects.is_empty(), "{path} has nothing for gfx11");
    objects
}

/// Loads an object, and returns the address of a kernel's descriptor.
pub(crate) fn load(rig: &Rig, elf: &[u8], kernel: &str) -> u64 {
    let [descriptor] = load_symbols(rig, elf, [&format!("{kernel}.kd")]);
    descriptor
}

pub(crate) fn load_symbols<const N: usize>(rig: &Rig, elf: &[u8], wanted: [&str; N]) -> [u64; N] {
    let section = |index: u32| {
        let header = at::<u64>(elf, 0x28) + 64 * u64::from(index);
        let [address, offset, size] = at::<[u64; 3]>(elf, header + 16).map(|word| word as usize);
        let (kind, link): (u32, u32) = (at(elf, header + 4), at(elf, header + 40));
        let size = if kind == SHT_NOBITS { 0 } else { size };
        (kind, address, &elf[offset.min(elf.len())..][..size], link)
    };
    let mut image = vec![0; 32 << 10];
    let (mut symbols, mut names, mut relocations) = (&[][..], &[][..], &[][..]);
    for (kind, address, bytes, link) in (0..at::<u16>(elf, 0x3c).into()).map(section) {
        if address != 0 {
            image[address..][..bytes.len()].copy_from_slice(bytes);
        }
        match kind {
            SHT_DYNSYM => (symbols, names) = (bytes, section(link).2),
            SHT_RELA => relocations = bytes,
            _ => {}
        }
    }
    let base = rig.buffer(GTT | AllocFlags::EXECUTABLE, &image);
    // All are ABS64, or RELATIVE64 with the null symbol.
    for relocation in relocations.chunks(24) {
        let [place, info, addend] = at::<[u64; 3]>(relocation, 0);
        let symbol: u64 = at(symbols, 24 * (info >> 32) + 8);
        put(base + place, base + symbol + addend);
    }
    wanted.map(|name| {
        let name = format!("{name}\0");
        let symbol = (symbols.chunks(24))
            .find(|symbol| names[at::<u32>(symbol, 0) as usize..].starts_with(name.as_bytes()));
        base + at::<u64>(symbol.unwrap(), 8)
    })
}
