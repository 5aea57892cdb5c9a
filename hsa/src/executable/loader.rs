//! AMD's loader extension: where code has been loaded, and where it came from.

use super::{Loaded, Programs};
use crate::abi::{LoadedInfo, LoadedKind, SegmentDescriptor, Status, Storage};
use crate::boundary::{
    Answer, Outcome, Ptr, Visitor, lock, needed, refuse, require, unknown, until_refused, visit,
};
use crate::handle::Tag;
use crate::runtime::Runtime;

impl Programs {
    /// Each with its executable.
    fn all_loaded(&self) -> impl Iterator<Item = (u64, &Loaded)> {
        (self.executables.live.iter())
            .flat_map(|(&handle, it)| it.loaded.iter().map(move |loaded| (handle, loaded)))
    }

    /// The same for the one that holds an address, and the offset in it.
    fn loaded_at(&self, address: u64) -> Outcome<(u64, &Loaded, u64)> {
        let found = self.all_loaded().find_map(|(handle, loaded)| {
            let offset = address.wrapping_sub(loaded.code.image().address());
            (offset < loaded.code.image().len() as u64).then_some((handle, loaded, offset))
        });
        let Some(found) = found else {
            refuse!(
                Status::INVALID_ARGUMENT,
                "no code is loaded at {address:#x}"
            );
        };
        Ok(found)
    }
}

impl Loaded {
    /// What the file has of each segment, and then the zeros that follow.
    fn describe(&self, executable: u64) -> impl Iterator<Item = SegmentDescriptor> {
        let parts = self.segments.iter().flat_map(move |(offsets, file)| {
            let zeros = SegmentDescriptor {
                agent: self.agent,
                executable,
                storage: Storage::NONE,
                address: self.code.image().address() + offsets.start + file.len() as u64,
                bytes: offsets.end - offsets.start - file.len() as u64,
                ..Default::default()
            };
            let stored = SegmentDescriptor {
                storage: Storage::MEMORY,
                storage_address: self.reader.address,
                storage_bytes: self.reader.length,
                storage_offset: file.start,
                address: zeros.address - file.len() as u64,
                bytes: file.len() as u64,
                ..zeros
            };
            [stored, zeros]
        });
        parts.filter(|part| part.bytes > 0)
    }
}

impl Runtime {
    pub(crate) fn host_address(&self, address: u64, result: Ptr<u64>) -> Outcome {
        result.required()?;
        let programs = lock(&self.programs);
        let (_, loaded, offset) = programs.loaded_at(address)?;
        result.write(loaded.code.original().address() + offset)
    }

    pub(crate) fn executable_at(&self, address: u64, result: Ptr<u64>) -> Outcome {
        result
            .required()?
            .write(lock(&self.programs).loaded_at(address)?.0)
    }

    /// With no array, it only counts them.
    pub(crate) fn segments(&self, array: Ptr<SegmentDescriptor>, count: Ptr<usize>) -> Outcome {
        let (room, programs) = (count.read()?, lock(&self.programs));
        require!(
            (room > 0) == array.optional().is_some(),
            "the array and its length disagree"
        );
        let all = Vec::from_iter(
            programs
                .all_loaded()
                .flat_map(|(handle, loaded)| loaded.describe(handle)),
        );
        match room {
            0 => count.write(all.len()),
            _ if room == all.len() => array.write_all(all),
            _ => refuse!(
                Status::INCOMPATIBLE_ARGUMENTS,
                "there are {} segments, not {room}",
                all.len()
            ),
        }
    }

    pub(crate) fn each_executable(&self, visitor: Visitor, data: u64) -> Outcome {
        let handles = Vec::from_iter(lock(&self.programs).executables.live.keys().copied());
        visit(handles, visitor, data)
    }

    pub(crate) fn each_loaded(
        &self,
        handle: u64,
        visitor: Option<extern "C" fn(u64, u64, u64) -> Status>,
        data: u64,
    ) -> Outcome {
        let visitor = needed(visitor)?;
        let count = lock(&self.programs).executable(handle)?.loaded.len();
        until_refused(
            (0..count).map(|index| visitor(handle, Tag::Loaded.within(handle, index), data)),
        )
    }

    pub(crate) fn loaded_info(
        &self,
        handle: u64,
        attribute: LoadedInfo,
        answer: Answer,
    ) -> Outcome {
        answer.0.required()?;
        let programs = lock(&self.programs);
        let find = |(owner, index): (u64, usize)| {
            Some((
                owner,
                programs.executables.live.get(&owner)?.loaded.get(index)?,
            ))
        };
        let Some((executable, loaded)) = Tag::Loaded.split(handle, Tag::Executable).and_then(find)
        else {
            refuse!(
                Status::INVALID_CODE_OBJECT,
                "{handle:#x} is no loaded code object"
            );
        };
        let (image, reader) = (loaded.code.image(), &loaded.reader);
        match attribute {
            LoadedInfo::EXECUTABLE => answer.is(executable),
            LoadedInfo::KIND => answer.is(LoadedKind::AGENT),
            LoadedInfo::AGENT => answer.is(loaded.agent),
            // A file has been read into memory.
            LoadedInfo::CODE_OBJECT_STORAGE_TYPE => answer.is(Storage::MEMORY),
            LoadedInfo::CODE_OBJECT_STORAGE_MEMORY_BASE => answer.is(reader.address),
            LoadedInfo::CODE_OBJECT_STORAGE_MEMORY_SIZE => answer.is(reader.length),
            LoadedInfo::LOAD_DELTA | LoadedInfo::LOAD_BASE => answer.is(image.address()),
            LoadedInfo::LOAD_SIZE => answer.is(image.len()),
            LoadedInfo::URI_LENGTH => answer.is(reader.uri.len() as u32),
            LoadedInfo::URI => answer.text(&reader.uri, reader.uri.len()),
            _ => unknown(attribute),
        }
    }
}
