//! Ordering between this CPU and a PCIe device.
//!
//! On aarch64, `std::sync::atomic::fence` is `dmb ish`, whose domain need not include a device.
//! These use the outer-shareable domain, as the kernel's `readl` and `writel` do. None of them
//! helps on a bus that does not snoop the CPU's caches.
#![allow(unsafe_code)]

/// Defines a barrier by its instruction on aarch64 and on x86-64, where an empty one still stops
/// the compiler. Other processors get a full fence.
macro_rules! barrier {
    ($(#[$doc:meta])* $visibility:vis $name:ident, $aarch64:literal, $x86_64:literal) => {
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name() {
            #[cfg(target_arch = "aarch64")]
            // SAFETY: a barrier changes no register and no memory.
            unsafe { std::arch::asm!($aarch64, options(nostack, preserves_flags)) };
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a barrier changes no register and no memory.
            unsafe { std::arch::asm!($x86_64, options(nostack, preserves_flags)) };
            #[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        }
    };
}

barrier! {
    /// The GPU sees earlier stores to system memory before later stores. Its partner is the
    /// GPU's read of a packet header, a write pointer or a signal.
    pub publish, "dmb oshst", ""
}

barrier! {
    /// Later accesses wait for an earlier load. Its partner is the release with which the GPU
    /// moved a read pointer or changed a signal.
    pub observe, "dmb oshld", ""
}

barrier! {
    /// Earlier write-combined stores to VRAM have left the CPU.
    pub(crate) drain, "dsb st", "sfence\n mfence"
}

/// Defines a store to a doorbell or another of the GPU's registers, which follows every earlier
/// store. It is never inlined, so that `cargo lab barriers` can find it in the disassembly.
macro_rules! register_store {
    ($name:ident, $type:ty, $aarch64:literal) => {
        /// # Safety
        ///
        /// `register` is aligned and mapped.
        #[inline(never)]
        pub(crate) unsafe fn $name(register: *mut $type, value: $type) {
            // One block, so that nothing comes between the two, and the store is a plain one.
            #[cfg(target_arch = "aarch64")]
            // SAFETY: the caller vouches for the address.
            unsafe {
                std::arch::asm!(
                    "dmb oshst",
                    $aarch64,
                    value = in(reg) value,
                    register = in(reg) register,
                    options(nostack, preserves_flags),
                );
            }
            #[cfg(not(target_arch = "aarch64"))]
            {
                publish();
                // SAFETY: the caller vouches for the address.
                unsafe { register.write_volatile(value) };
            }
        }
    };
}

register_store!(store_register64, u64, "str {value:x}, [{register}]");
register_store!(store_register32, u32, "str {value:w}, [{register}]");
