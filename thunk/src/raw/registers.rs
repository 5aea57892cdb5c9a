//! What the driver sets in, or reads from, a GPU's registers for this process.

use std::os::fd::{FromRawFd, OwnedFd};

use kfd_sys::kfd::{GetTileConfig, SetScratchBackingVa, SetXnackMode, SmiEvents};

use super::Addresses;
use crate::driver::{Since, lock, user_pointer};
use crate::error::ensure;
use crate::trap::Installed;
use crate::{Gpu, Kfd, Result};

/// The register holds an address in units of this.
const SCRATCH_UNIT: u64 = 1 << 16;
/// More than the 32 and 16 tiling modes that any chip has.
const TILE_MODES: usize = 64;

/// How a GPU lays out images.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TileConfig {
    /// The `GB_TILE_MODE` registers, which mean something only before gfx9.
    pub tile_modes: Vec<u32>,
    /// The `GB_MACROTILE_MODE` registers, likewise.
    pub macro_tile_modes: Vec<u32>,
    /// The `GB_ADDR_CONFIG` register.
    pub address_config: u32,
    /// The number of memory banks, as the memory controller encodes it.
    pub banks: u32,
    /// The number of ranks, likewise.
    pub ranks: u32,
}

impl Kfd {
    /// Whether shaders retry an access that faults, so that SVM pages can move on demand.
    pub fn xnack(&self) -> Result<bool> {
        self.exchange_xnack(-1)
    }

    /// Turns that on or off, before the first queue (SET_XNACK_MODE). `EPERM` means that some GPU,
    /// or the kernel's configuration, does not allow it.
    pub fn set_xnack(&self, enabled: bool) -> Result<()> {
        self.exchange_xnack(enabled.into()).map(drop)
    }

    fn exchange_xnack(&self, xnack_enabled: i32) -> Result<bool> {
        self.driver().require(Since::Svm, "SET_XNACK_MODE")?;
        // SAFETY: the call takes no pointer and releases nothing.
        Ok(unsafe { self.driver().call(SetXnackMode { xnack_enabled }) }?.xnack_enabled > 0)
    }
}

impl Gpu {
    /// Has this process's waves run `code` when they trap, with `data` at hand (SET_TRAP_HANDLER).
    /// Zeros take the handler away. From this call on, [`load`](Self::load) installs none of its own.
    ///
    /// # Safety
    ///
    /// Both stay mapped on this GPU while a wave can trap, and the code breaks none of Rust's rules.
    pub unsafe fn set_trap_handler(&self, code: u64, data: u64) -> Result<()> {
        self.driver().check_process()?;
        let mut installed = lock(&self.device().trap_handler);
        // SAFETY: the caller vouches for the addresses.
        unsafe { self.0.tell_trap_handler(code, data) }?;
        *installed = Installed::Callers;
        Ok(())
    }

    /// Names the addresses that scratch memory will be put at (SET_SCRATCH_BACKING_VA). Before
    /// gfx9, a queue's scratch is an offset from their start, which must be aligned to 64 KiB.
    /// There a [`Queue`](crate::Queue) can get no scratch from then on.
    ///
    /// # Safety
    ///
    /// No [`Queue`](crate::Queue) on this GPU has scratch: it counts from a start of its own.
    pub unsafe fn set_scratch_base(&self, addresses: &Addresses) -> Result<()> {
        ensure!(
            addresses.start().is_multiple_of(SCRATCH_UNIT),
            "scratch starts at a multiple of 64 KiB, and {addresses:?} does not"
        );
        let args = SetScratchBackingVa {
            gpu_id: self.id().0,
            va_addr: addresses.start() / SCRATCH_UNIT,
            ..Default::default()
        };
        self.driver().check_process()?;
        let mut is_callers = lock(&self.device().callers_scratch_base);
        // SAFETY: the caller vouches that nothing relies on the old start.
        unsafe { self.driver().call(args) }?;
        *is_callers = true;
        Ok(())
    }

    /// Reads the registers that describe tiling (GET_TILE_CONFIG).
    pub fn tile_config(&self) -> Result<TileConfig> {
        let (mut tile_modes, mut macro_tile_modes) = (vec![0; TILE_MODES], vec![0; TILE_MODES]);
        let args = GetTileConfig {
            gpu_id: self.id().0,
            tile_config_ptr: user_pointer(&mut tile_modes),
            macro_tile_config_ptr: user_pointer(&mut macro_tile_modes),
            num_tile_configs: TILE_MODES as u32,
            num_macro_tile_configs: TILE_MODES as u32,
            ..Default::default()
        };
        // SAFETY: each array is as long as the argument says.
        let config = unsafe { self.driver().call(args) }?;
        tile_modes.truncate(config.num_tile_configs as usize);
        macro_tile_modes.truncate(config.num_macro_tile_configs as usize);
        Ok(TileConfig {
            tile_modes,
            macro_tile_modes,
            address_config: config.gb_addr_config,
            banks: config.num_banks,
            ranks: config.num_ranks,
        })
    }

    /// Opens the stream of its faults, migrations and resets, as [`SmiEvents`] describes it.
    pub fn smi_events(&self) -> Result<OwnedFd> {
        let args = SmiEvents {
            gpuid: self.id().0,
            anon_fd: 0,
        };
        // SAFETY: the call takes no pointer, and returns a descriptor that nothing else owns.
        unsafe {
            Ok(OwnedFd::from_raw_fd(
                self.driver().call(args)?.anon_fd.cast_signed(),
            ))
        }
    }
}
