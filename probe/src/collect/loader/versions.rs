//! Symbol versions, such as `hip_6.2`. The loader starts no program that needs one in vain.

use std::path::Path;

use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

use super::elf::{header, map};

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Each library's name, with a version that this file must have of it.
pub(crate) fn needed_versions(path: &Path) -> Option<Vec<(String, String)>> {
    let file = &*map(path).ok()?;
    let sections = header(file)?.sections(LE, file).ok()?;
    let (mut libraries, link) = sections.gnu_verneed(LE, file).ok()??;
    let (strings, mut needed) = (sections.strings(LE, file, link).ok()?, Vec::new());
    while let Some((library, mut versions)) = libraries.next().ok()? {
        let name = text(library.file(LE, strings).ok()?);
        while let Some(version) = versions.next().ok()? {
            if !version.vna_flags.get(LE).contains(elf::VER_FLG_WEAK) {
                needed.push((name.clone(), text(version.name(LE, strings).ok()?)));
            }
        }
    }
    Some(needed)
}

/// `None` for a library without versions, which the loader takes for any.
pub(crate) fn versions(path: &Path) -> Option<Vec<String>> {
    let file = &*map(path).ok()?;
    let sections = header(file)?.sections(LE, file).ok()?;
    let (mut definitions, link) = sections.gnu_verdef(LE, file).ok()??;
    let (strings, mut all) = (sections.strings(LE, file, link).ok()?, Vec::new());
    while let Some((_, mut names)) = definitions.next().ok()? {
        all.push(text(names.next().ok()??.name(LE, strings).ok()?));
    }
    Some(all)
}
