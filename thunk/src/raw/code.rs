//! Code in VRAM, for a runtime that writes its own dispatch packets.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Copier, Span};
use crate::code::{CodeObject, KernelInfo};
use crate::trap::Symbols;
use crate::{Buffer, Memory, Result};

/// The image of a code object. Dropping it frees the image, whatever may still run there.
pub struct Code {
    image: Buffer,
    original: Buffer,
    /// While it lives, traps and faults name its kernels.
    symbols: Arc<Symbols>,
}

impl Copier {
    /// Puts a code object into VRAM with this copier's kernels, installs the trap handler, and
    /// invalidates the instruction caches.
    ///
    /// Unlike [`Gpu::load`](crate::Gpu::load), it takes code for any target, changes no instruction,
    /// and runs no constructor.
    pub fn load(&self, object: &CodeObject<'_>) -> Result<Code> {
        let (queue, _) = self.kernels()?;
        let gpu = queue.gpu();
        gpu.install_trap_handler()?;
        let memory = Memory::VRAM.executable().dedicated().label("GPU code");
        let image = gpu.room_for(object, memory)?;
        // Whole pages copy fastest. The driver has zeroed them.
        let (start, bytes) = (image.address(), image.len());
        let pages = bytes.next_multiple_of(gpu.driver().page_size);
        let original = gpu.alloc(Memory::GTT.dedicated().label("copy of GPU code"), pages)?;
        object.write_image(start, |offset, piece| original.write(offset, piece))?;
        // SAFETY: both are whole pages from there on, and only this call knows of them. After a
        // failed wait the GPU has stopped the queue.
        unsafe { self.copy_now(Span::new(start, original.address(), pages)) }?;
        queue.invalidate_code_caches(Duration::MAX)?;

        let mut kernels = object.kernels().to_vec();
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
        let symbols = Arc::new(Symbols {
            addresses: start..start + bytes as u64,
            kernels,
            functions: object.functions(),
        });
        gpu.0.symbols.add(&symbols);
        Ok(Code {
            image,
            original: original.slice(0, bytes)?,
            symbols,
        })
    }
}

impl Code {
    /// The image. Its start stands for address 0 in the code object.
    pub fn image(&self) -> &Buffer {
        &self.image
    }

    /// The image as it was loaded, in memory that the CPU can read.
    pub fn original(&self) -> &Buffer {
        &self.original
    }

    /// Its kernels, in order of name.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.symbols.kernels
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code({:?})", self.image)
    }
}
