//! libdrm's handle on a GPU.
//!
//! ROCr passes it to libdrm, to import and map buffers in the address space that KFD uses. libdrm
//! keeps one open file for each GPU, and that file is the address space. So it has to be libdrm's
//! file that the thunk acquires.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

type Handle = *mut c_void;

/// The handles that this process, or the one that it was forked from, has opened.
static OPENED: AtomicPtr<Opened> = AtomicPtr::new(ptr::null_mut());

/// A list that a fork cannot leave locked.
struct Opened {
    handle: Handle,
    earlier: *mut Self,
}

/// The functions of `libdrm_amdgpu`, which is never unloaded.
pub(crate) struct Libdrm {
    initialize: unsafe extern "C" fn(c_int, *mut u32, *mut u32, *mut Handle) -> c_int,
    deinitialize: unsafe extern "C" fn(Handle) -> c_int,
    marketing_name: unsafe extern "C" fn(Handle) -> *const c_char,
    /// Older versions lack it.
    get_fd: Option<unsafe extern "C" fn(Handle) -> c_int>,
}

#[derive(Debug)]
pub(crate) struct Device {
    /// An `amdgpu_device_handle`, which lasts as long as the process.
    pub handle: usize,
    pub product_name: Option<String>,
}

impl Libdrm {
    /// Loads it, and lets go of any handles from before: libdrm would give a forked child its
    /// parent's address space again.
    pub(crate) fn load() -> Result<Self, libloading::Error> {
        // Some builds of ROCr call it, but leave it to the thunk to load.
        let flags = RTLD_LAZY | RTLD_GLOBAL | libc::RTLD_NODELETE;
        // SAFETY: its initialisers are harmless, the types are those of `amdgpu.h`, and
        // RTLD_NODELETE keeps the functions in place.
        let this = unsafe {
            let library = Library::open(Some("libdrm_amdgpu.so.1"), flags)?;
            Self {
                initialize: *library.get(b"amdgpu_device_initialize\0")?,
                deinitialize: *library.get(b"amdgpu_device_deinitialize\0")?,
                marketing_name: *library.get(b"amdgpu_get_marketing_name\0")?,
                get_fd: library
                    .get(b"amdgpu_device_get_fd\0")
                    .ok()
                    .map(|symbol| *symbol),
            }
        };
        let mut next = OPENED.swap(ptr::null_mut(), Ordering::Acquire);
        while !next.is_null() {
            // SAFETY: `open` leaked the box, and its handle was for a connection that is gone.
            unsafe {
                let opened = Box::from_raw(next);
                (this.deinitialize)(opened.handle);
                next = opened.earlier;
            }
        }
        Ok(this)
    }

    /// Also returns a descriptor of the file that libdrm uses. Calls must not overlap.
    pub(crate) fn open(&self, render_minor: u32) -> Option<(Device, OwnedFd)> {
        let path = format!("/dev/dri/renderD{render_minor}");
        let file = File::options().read(true).write(true).open(path).ok()?;
        let (mut major, mut minor, mut handle) = (0, 0, ptr::null_mut());
        // SAFETY: the descriptor is open, and the pointers are to locals.
        let status =
            unsafe { (self.initialize)(file.as_raw_fd(), &mut major, &mut minor, &mut handle) };
        (status == 0).then_some(())?;
        let earlier = OPENED.load(Ordering::Acquire);
        OPENED.store(
            Box::into_raw(Box::new(Opened { handle, earlier })),
            Ordering::Release,
        );

        // libdrm has duplicated our descriptor, unless another library got there first.
        // SAFETY: the handle is live, and so are its descriptor and its name.
        let (render_node, name) = unsafe {
            let fd = self
                .get_fd
                .map(|get_fd| get_fd(handle))
                .filter(|&fd| fd >= 0);
            let fd = BorrowedFd::borrow_raw(fd.unwrap_or(file.as_raw_fd()));
            let name = (self.marketing_name)(handle);
            (
                fd.try_clone_to_owned().ok()?,
                (!name.is_null()).then(|| CStr::from_ptr(name)),
            )
        };
        let device = Device {
            handle: handle.expose_provenance(),
            product_name: name.map(|name| name.to_string_lossy().into_owned()),
        };
        Some((device, render_node))
    }
}
