//! Installing `kernels/trap.s`, and reading the records that it leaves.
#![allow(unsafe_code)]

use std::mem;
use std::path::Path;

use kfd_sys::kfd::{ExceptionCode, SetTrapHandler};

use crate::code::Function;
use crate::door::Files;
use crate::driver::{lock, report_leak};
use crate::gpu::Shared;
use crate::memory::Allocation;
use crate::queue::DOORBELLS;
use crate::{Buffer, Gfx, Gpu, Memory, Result, TrapCause, barrier};

/// The code comes first. The GPU fetches some way past its end.
const RECORDS: usize = 4096;
const ADDRESS_BITS: u32 = 48;
const FAILED_ASSERT: u64 = 1 << 63;
const ID_ASSERT: u32 = 14;

/// The code, and a record for each doorbell.
pub(crate) struct TrapHandler(Allocation);

/// Which handler the driver has for a GPU.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Installed {
    #[default]
    Nothing,
    /// The library's, at this address.
    Ours(u64),
    /// Whatever [`Gpu::set_trap_handler`] gave it.
    Callers,
}

/// Where and why a wave stopped.
#[derive(Clone, Copy)]
pub(crate) struct Record(u64);

impl Record {
    pub(crate) fn address(self) -> u64 {
        self.0 & ((1 << ADDRESS_BITS) - 1)
    }

    pub(crate) fn exceptions(self) -> u64 {
        (self.0 & !FAILED_ASSERT) >> ADDRESS_BITS
    }

    pub(crate) fn cause(self) -> Option<TrapCause> {
        match self.0 & FAILED_ASSERT {
            0 => TrapCause::of(self.exceptions()),
            _ => Some(TrapCause::Assertion),
        }
    }

    /// The driver reports these itself, as a memory fault.
    pub(crate) fn is_page_fault(self) -> bool {
        self.exceptions() == ExceptionCode::QUEUE_WAVE_MEMORY_VIOLATION.mask()
    }
}

/// Before gfx9, a wave cannot ask for its doorbell.
fn code_for(gfx: Gfx) -> Option<&'static [u8]> {
    Some(match (gfx.major, gfx.minor) {
        (9, 0) => include_bytes!("../../kernels/trap-gfx900.bin"),
        (9, 4 | 5) => include_bytes!("../../kernels/trap-gfx942.bin"),
        (10, 1) => include_bytes!("../../kernels/trap-gfx1010.bin"),
        (10, 3) => include_bytes!("../../kernels/trap-gfx1030.bin"),
        (11, _) => include_bytes!("../../kernels/trap-gfx1100.bin"),
        (12, 0) => include_bytes!("../../kernels/trap-gfx1200.bin"),
        _ => return None,
    })
}

impl TrapHandler {
    #[inline]
    pub(crate) fn record(&self, doorbell: usize) -> Option<Record> {
        let word = self.0.window().ok()?.load(place_of(doorbell)).ok()?;
        barrier::observe();
        (word != 0).then_some(Record(word))
    }

    /// For a new queue, whose doorbell another may have had.
    pub(crate) fn erase(&self, doorbell: usize) -> Result<()> {
        self.0.window()?.store(place_of(doorbell), 0u64)
    }
}

fn place_of(doorbell: usize) -> usize {
    RECORDS + doorbell * size_of::<Record>()
}

impl Gpu {
    /// Does so once, unless the caller has set a handler.
    pub(crate) fn install_trap_handler(&self) -> Result<()> {
        self.driver().check_process()?;
        let mut installed = lock(&self.device().trap_handler);
        let is_wanted = *installed != Installed::Callers && self.0.trap_handler.get().is_none();
        let Some(code) = code_for(self.gfx()).filter(|_| is_wanted && self.has_first_handler())
        else {
            return Ok(());
        };
        let memory = Memory::CONTROL.label("trap handler");
        let memory = Allocation::new(self, memory, place_of(DOORBELLS))?;
        memory.window()?.write(0, code)?;
        let address = memory.address();
        // SAFETY: the memory stays until the driver has let go of it, and the code writes only to
        // its records.
        unsafe { self.0.tell_trap_handler(address, address + RECORDS as u64) }?;
        *installed = Installed::Ours(address);
        _ = self.0.trap_handler.set(TrapHandler(memory));
        Ok(())
    }

    /// Without context switching the driver has no handler of its own, and ours would be entered
    /// with nothing set up.
    fn has_first_handler(&self) -> bool {
        let parameter = self
            .driver()
            .door
            .read(Path::new("/sys/module/amdgpu/parameters/cwsr_enable"));
        !parameter.is_ok_and(|value| value.trim_ascii() == b"0")
    }

    /// Sets a breakpoint on the functions through which HIP reports a failed `assert`. They would
    /// stop at a hostcall anyway, but several calls below the place that a user wants to know.
    pub(crate) fn break_on_asserts(&self, image: &Buffer, functions: &[Function]) -> Result<()> {
        /// The top nine bits of an instruction of the format that has `s_waitcnt` and `s_trap`.
        const SOPP: u32 = 0b1_0111_1111;
        if !matches!(*lock(&self.device().trap_handler), Installed::Ours(_)) {
            return Ok(());
        }
        let opcode = if self.gfx().major >= 11 { 0x10 } else { 0x12 };
        let is_assert =
            |function: &&Function| matches!(&*function.name, "__assert_fail" | "__assertfail");
        for function in functions.iter().filter(is_assert) {
            // Every function starts with a wait, which this one can do without.
            let (start, window) = (function.offsets.start as usize, image.window()?);
            if window
                .load::<u32>(start)
                .is_ok_and(|first| first >> 23 == SOPP)
            {
                window.store(start, SOPP << 23 | opcode << 16 | ID_ASSERT)?;
            }
        }
        Ok(())
    }
}

impl Shared {
    /// Every queue holds the GPU, so by now no wave is left.
    pub(crate) fn remove_trap_handler(&mut self) {
        let Some(handler) = self.trap_handler.take() else {
            return;
        };
        if self.driver().check_process().is_err() {
            return;
        }
        let mut installed = lock(&self.device().trap_handler);
        if *installed == Installed::Ours(handler.0.address()) {
            // SAFETY: zeros name no memory.
            let removed = unsafe { self.tell_trap_handler(0, 0) };
            match removed {
                Ok(()) => *installed = Installed::Nothing,
                Err(_) => mem::forget(handler),
            }
            report_leak("the trap handler", removed);
        }
    }

    /// # Safety
    ///
    /// As for [`Gpu::set_trap_handler`].
    pub(crate) unsafe fn tell_trap_handler(&self, code: u64, data: u64) -> Result<()> {
        let args = SetTrapHandler {
            gpu_id: self.device().id.0,
            tba_addr: code,
            tma_addr: data,
            ..Default::default()
        };
        // SAFETY: the caller vouches for the addresses.
        unsafe { self.driver().call(args) }.map(drop)
    }
}
