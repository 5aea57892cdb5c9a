//! Clang's offload bundles: a table, and then code for each of several targets.

use std::fmt;

use super::{CodeError, CodeObject, Result, Target, damaged, elf, part, require};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED_MAGIC: &[u8] = b"CCOB";
/// An entry's offset, its length, and the length of its id.
const ENTRY_BYTES: usize = 3 * size_of::<u64>();

/// An uncompressed offload bundle, as `hipcc --genco` writes it.
///
/// ```
/// use kfd_thunk::code::Bundle;
///
/// let bundle = Bundle::parse(include_bytes!("../../examples/kernels/vector_add.hsaco"))?;
/// assert_eq!(bundle.entries[1].id, "hipv4-amdgcn-amd-amdhsa--gfx803");
/// # Ok::<(), kfd_thunk::code::CodeError>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bundle<'a> {
    /// What it holds. There is usually an empty entry for the host.
    pub entries: Vec<BundleEntry<'a>>,
    /// Its length. In a library, another bundle may follow it.
    pub bytes: usize,
}

/// One file in a [`Bundle`].
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct BundleEntry<'a> {
    /// The language, triple and target id, such as `hipv4-amdgcn-amd-amdhsa--gfx1102`.
    pub id: &'a str,
    /// Its contents.
    pub contents: &'a [u8],
}

impl<'a> Bundle<'a> {
    /// Reads the bundle with which `bytes` begins.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if bytes.starts_with(COMPRESSED_MAGIC) {
            return Err(CodeError::Unsupported(
                "the offload bundle is compressed: unpacking it takes kfd-thunk's `compressed` \
                 feature"
                    .into(),
            ));
        }
        let mut table = bytes.strip_prefix(MAGIC).ok_or(CodeError::Foreign)?;
        let count = word(&mut table)?;
        require!(
            count <= (table.len() / ENTRY_BYTES) as u64,
            "a bundle of {} bytes cannot have {count} entries",
            bytes.len()
        );
        let (mut entries, mut end) = (Vec::new(), 0);
        for _ in 0..count {
            let (offset, length) = (word(&mut table)?, word(&mut table)?);
            let id_length = word(&mut table)? as usize;
            let id = table.split_off(..id_length).ok_or_else(cut_short)?;
            let id = str::from_utf8(id).map_err(|_| damaged!("a bundle's id is not text"))?;
            let contents = part(bytes, offset, length)
                .ok_or_else(|| damaged!("the bundle's entry {id:?} runs past its end"))?;
            end = end.max(offset as usize + contents.len());
            entries.push(BundleEntry { id, contents });
        }
        let bytes = end.max(bytes.len() - table.len());
        Ok(Self { entries, bytes })
    }

    /// The code that suits a GPU best: its own chip's before generic code, and then that which
    /// names more of its modes.
    pub fn select(&self, gpu: &Target) -> Result<CodeObject<'a>> {
        // A code object's own header is believed over its id, which lacks the generic version.
        let code = (self.entries.iter())
            .filter(|entry| !entry.id.starts_with("host-"))
            .map(|entry| (entry, elf::identify(entry.contents)));
        let best = (code.clone().rev())
            .filter_map(|(entry, identity)| Some((entry, identity.ok()?.target)))
            .filter(|(_, target)| target.runs_on(gpu))
            .max_by_key(|(_, target)| target.closeness());
        if let Some((entry, _)) = best {
            return CodeObject::parse(entry.contents);
        }

        let mut found = Vec::new();
        for (entry, identity) in code {
            let named = entry
                .id
                .split_once("--")
                .map(|(_, id)| id.parse::<Target>());
            found.push(match (identity, named) {
                (Ok(identity), _) => identity.target.to_string(),
                // This one was meant for the GPU, so what is wrong with it is the better answer.
                (Err(error), Some(Ok(target))) if target.runs_on(gpu) => return Err(error),
                (Err(_), _) => entry.id.to_owned(),
            });
        }
        Err(CodeError::WrongTarget { gpu: *gpu, found })
    }
}

impl fmt::Debug for BundleEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BundleEntry({}, {} bytes)", self.id, self.contents.len())
    }
}

fn word(table: &mut &[u8]) -> Result<u64> {
    let (word, rest) = table.split_first_chunk().ok_or_else(cut_short)?;
    *table = rest;
    Ok(u64::from_le_bytes(*word))
}

fn cut_short() -> CodeError {
    damaged!("the bundle's table is cut short")
}
