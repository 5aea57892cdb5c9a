//! Volatile accesses that may race.
//!
//! Safe code can have two threads, and the GPU, write one buffer at once. With `write_volatile`
//! that is a data race; with atomics it is one too, if their sizes differ. An instruction that the
//! compiler cannot see into has only the hardware's meaning: the result is some mix of the bytes.
#![allow(unsafe_code)]

/// An integer that the CPU moves with one plain load or store.
pub(crate) trait Word: Copy {
    /// # Safety
    ///
    /// `at` is aligned and mapped.
    unsafe fn load(at: *mut Self) -> Self;

    /// # Safety
    ///
    /// `at` is aligned and mapped, and no reference points there.
    unsafe fn store(at: *mut Self, value: Self);
}

/// Other processors than these two get the language's volatile accesses.
macro_rules! words {
    ($($type:ty: $aarch64_load:literal $aarch64_store:literal, $x86_load:literal $x86_store:literal;)+) => {$(
        impl Word for $type {
            #[inline(always)]
            unsafe fn load(at: *mut Self) -> Self {
                let value: u64;
                // SAFETY: the caller vouches for the address, and nothing else is touched.
                unsafe {
                    #[cfg(target_arch = "aarch64")]
                    std::arch::asm!($aarch64_load, v = lateout(reg) value, at = in(reg) at, options(nostack, preserves_flags));
                    #[cfg(target_arch = "x86_64")]
                    std::arch::asm!($x86_load, v = lateout(reg) value, at = in(reg) at, options(nostack, preserves_flags));
                    #[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
                    { value = at.read_volatile() as u64; }
                }
                value as Self
            }

            #[inline(always)]
            unsafe fn store(at: *mut Self, value: Self) {
                // SAFETY: the caller vouches for the address, and nothing else is touched.
                unsafe {
                    #[cfg(target_arch = "aarch64")]
                    std::arch::asm!($aarch64_store, v = in(reg) value as u64, at = in(reg) at, options(nostack, preserves_flags));
                    #[cfg(target_arch = "x86_64")]
                    std::arch::asm!($x86_store, v = in(reg) value as u64, at = in(reg) at, options(nostack, preserves_flags));
                    #[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
                    at.write_volatile(value);
                }
            }
        }
    )+};
}

words! {
    u8:  "ldrb {v:w}, [{at}]" "strb {v:w}, [{at}]", "movzx {v:e}, byte ptr [{at}]" "mov [{at}], {v:l}";
    u16: "ldrh {v:w}, [{at}]" "strh {v:w}, [{at}]", "movzx {v:e}, word ptr [{at}]" "mov [{at}], {v:x}";
    u32: "ldr {v:w}, [{at}]"  "str {v:w}, [{at}]",  "mov {v:e}, [{at}]"            "mov [{at}], {v:e}";
    u64: "ldr {v:x}, [{at}]"  "str {v:x}, [{at}]",  "mov {v:r}, [{at}]"            "mov [{at}], {v:r}";
    i64: "ldr {v:x}, [{at}]"  "str {v:x}, [{at}]",  "mov {v:r}, [{at}]"            "mov [{at}], {v:r}";
}
