//! Code that has been loaded onto a GPU.
#![allow(unsafe_code)]

mod kernel;
mod lifetime;

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use kfd_sys::Errno;
use kfd_sys::aql::pm4_invalidate_code_caches;
use kfd_sys::sysfs::Capability;
use memmap2::Mmap;

use crate::code::{CodeError, CodeObject, Global, Target};
use crate::printf::Printer;
use crate::trap::Symbols;
use crate::{Buffer, Error, Gpu, Memory, Result};
pub use kernel::Kernel;
pub(crate) use lifetime::Destructor;

/// A code object in a GPU's memory, from [`Gpu::load`]. Clones share it.
///
/// Its kernels, its globals and submitted work keep that memory alive. Its destructors run when the
/// last of them all is gone, and whichever call lets go of that waits for them.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Loaded>, Option<Arc<Destructor>>);

pub(crate) struct Loaded {
    pub image: Buffer,
    /// See [`Gpu::cache_commands`].
    pub invalidate: Buffer,
    /// It was the GPU's first module, or its second, and so on.
    pub serial: u64,
    pub gpu: Gpu,
    pub printer: Arc<Printer>,
    /// The most LDS that a group can have.
    pub most_lds: u32,
    target: Target,
    symbols: Arc<Symbols>,
    /// In order of name.
    globals: Vec<Global>,
}

impl Gpu {
    /// What code must be built for: the real chip, and the modes that it is in (SET_XNACK_MODE).
    pub fn target(&self) -> Result<Target> {
        let sramecc = (self.node().capability()).contains(Capability::SRAM_EDCSUPPORTED);
        let mut target = Target::of_gpu(self.gfx(), sramecc, false);
        if let Some(xnack) = &mut target.xnack {
            *xnack = match self.kfd().xnack() {
                Ok(enabled) => enabled,
                // A driver without SVM refuses the question, and never retries.
                Err(Error::Call { .. } | Error::Unsupported(_)) => false,
                Err(error) => return Err(error),
            };
        }
        Ok(target)
    }

    /// Loads a code object, or from an offload bundle the one that suits this GPU best.
    ///
    /// Code for another target is refused before anything is allocated. The image goes into system
    /// memory, which the GPU caches, so this needs no BAR. A compressed bundle needs the feature
    /// `compressed`.
    ///
    /// The module's constructors run before this returns, on a queue of their own. So, as with
    /// `dlopen`, load only code that you trust.
    ///
    /// ```
    /// # let gpu = kfd_sim::open("x86-desktop")?.acquire(0)?;
    /// let module = gpu.load(include_bytes!("../../examples/kernels/vector_add.hsaco"))?;
    /// assert_eq!(module.target().to_string(), "gfx1100");
    /// assert_eq!(module.kernel("vector_add")?.info().wave_size, 32);
    ///
    /// let refusal = gpu.load(include_bytes!("../../tests/kernels/ids-gfx803.co")).unwrap_err();
    /// assert_eq!(refusal.to_string(), "the GPU is gfx1100, and the code is for gfx803");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load(&self, code: &[u8]) -> Result<Module> {
        #[cfg(feature = "compressed")]
        if code.starts_with(crate::code::compressed::MAGIC) {
            return self.load(&crate::code::compressed::unpack(code)?.0);
        }
        let object = CodeObject::select(code, &self.target()?)?;
        self.install_trap_handler()?;
        let image = self.room_for(&object, Memory::CODE)?;
        // The driver has zeroed it, as it does all system memory.
        object.write_image(image.address(), |offset, piece| image.write(offset, piece))?;
        let functions = object.functions();
        self.break_on_asserts(&image, &functions)?;

        let invalidate = self.cache_commands()?;

        let (mut kernels, mut globals) = (object.kernels().to_vec(), object.globals().to_vec());
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
        globals.sort_by(|a, b| a.name.cmp(&b.name));
        let symbols = Arc::new(Symbols {
            addresses: image.address()..image.address() + image.len() as u64,
            kernels,
            functions,
        });
        self.0.symbols.add(&symbols);
        let lds_kib = self.node().properties.nonzero("lds_size_in_kb");
        let loaded = Loaded {
            image,
            invalidate,
            // A queue that sees this count invalidates its caches after the image was written.
            serial: self.0.modules.fetch_add(1, Ordering::Release) + 1,
            gpu: self.clone(),
            printer: Printer::new(&object.formats),
            most_lds: lds_kib.unwrap_or(64).saturating_mul(1024),
            target: object.target(),
            symbols,
            globals,
        };
        Module(Arc::new(loaded), None).construct()
    }

    /// A buffer with the size and the alignment of its image. `memory` is dedicated.
    pub(crate) fn room_for(&self, object: &CodeObject<'_>, memory: Memory) -> Result<Buffer> {
        let (bytes, alignment) = (object.image_bytes(), object.image_alignment());
        let slack = alignment.saturating_sub(self.driver().page_size);
        let memory = self.alloc(memory, bytes + slack)?;
        let start = (memory.address() as usize).wrapping_neg() % alignment;
        memory.slice(start, bytes)
    }

    /// PM4 that invalidates the caches through which the GPU reads code.
    pub(crate) fn cache_commands(&self) -> Result<Buffer> {
        let commands = pm4_invalidate_code_caches(self.gfx().major.into());
        let memory = Memory::CONTROL.label("cache commands");
        let buffer = self.alloc(memory, size_of_val(commands))?;
        buffer.write(0, commands).map(|()| buffer)
    }

    /// [`load`](Self::load) from a file. It is mapped, so of a bundle little but this GPU's part
    /// is read.
    ///
    /// # Safety
    ///
    /// Nothing writes to the file or truncates it during the call. Where that cannot be known,
    /// pass what [`std::fs::read`] returns to [`load`](Self::load).
    pub unsafe fn load_file(&self, path: impl AsRef<Path>) -> Result<Module> {
        let path = path.as_ref();
        // SAFETY: the caller keeps the file as it is, and the mapping ends with this call.
        let mapped = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        self.load(&mapped.map_err(|error| Error::Read {
            path: path.to_owned(),
            errno: error.raw_os_error().map_or(Errno::EINVAL, Errno),
        })?)
    }
}

impl Module {
    /// What the code was built for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// Where its image is. The start stands for address 0 in the code object.
    pub fn addresses(&self) -> Range<u64> {
        self.0.symbols.addresses.clone()
    }

    /// Its kernels, in order of name.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = Kernel> {
        (self.0.symbols.kernels.iter()).map(|info| Kernel::new(self, info))
    }

    /// The kernel with this name, which for C++ is the mangled one.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let kernels = &self.0.symbols.kernels;
        match kernels.binary_search_by_key(&name, |kernel| &kernel.name) {
            Ok(index) => Ok(Kernel::new(self, &kernels[index])),
            Err(_) => Err(CodeError::NoSuchKernel(name.into()).into()),
        }
    }

    /// The memory of an exported variable. It is never code or a kernel's descriptor.
    ///
    /// The GPU caches it: a kernel sees what the CPU wrote before the launch was submitted, and the
    /// CPU sees what a kernel wrote once that has completed.
    ///
    /// ```
    /// # let gpu = kfd_sim::open("orion-o6")?.acquire(0)?;
    /// let module = gpu.load(include_bytes!("../../tests/kernels/globals.co"))?;
    /// let mut table = [0u32; 4];
    /// module.global("table")?.read(0, &mut table)?;
    /// assert_eq!(table, [10, 20, 30, 40]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn global(&self, name: &str) -> Result<Buffer> {
        let Loaded { globals, image, .. } = &*self.0;
        let Ok(index) = globals.binary_search_by_key(&name, |global| &global.name) else {
            return Err(CodeError::NoSuchGlobal(name.into()).into());
        };
        let Global { offset, bytes, .. } = globals[index];
        (image.with_destructor(self.1.clone())).slice(offset as usize, bytes as usize)
    }

    /// Sends what its kernels `printf` to this, and no longer to standard output.
    ///
    /// Up to 32 launches share a buffer, which the call that finds them all complete writes.
    pub fn print_to(&self, sink: impl Write + Send + 'static) -> Result<()> {
        self.0.gpu.driver().check_process()?;
        self.0.printer.redirect(Box::new(sink));
        Ok(())
    }

    pub(crate) fn is_newer_than(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| other.0.serial < self.0.serial)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Module({}, {:#x})",
            self.target(),
            self.0.image.address()
        )
    }
}
