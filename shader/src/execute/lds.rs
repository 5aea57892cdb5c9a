//! A work-group's local data share.

use crate::{Bus, LEFTOVER};

#[derive(Debug)]
pub(crate) struct Lds {
    bytes: Vec<u8>,
    /// The log has been told of an access past the end. Once is enough for a dispatch.
    pub(crate) is_overrun: bool,
}

impl Lds {
    /// The size is rounded up only as far as the compiler may widen a load.
    pub(crate) fn new(bytes: u32) -> Self {
        let words = bytes.next_multiple_of(16) as usize / 4;
        let bytes = LEFTOVER.to_le_bytes().repeat(words);
        Self {
            bytes,
            is_overrun: false,
        }
    }

    /// Past the end, the hardware reads zeros and drops writes.
    #[inline]
    pub(super) fn at(
        &mut self,
        offset: u32,
        length: usize,
        bus: &mut dyn Bus,
    ) -> Option<&mut [u8]> {
        let (start, size) = (offset as usize, self.bytes.len());
        let place = self.bytes.get_mut(start..start + length);
        if place.is_none() && !std::mem::replace(&mut self.is_overrun, true) {
            bus.remark(&format!(
                "LDS address {offset:#x} is past the dispatch's {size:#x} bytes"
            ));
        }
        place
    }
}
