//! The process, its share of each GPU, and the calls that set them up.

use std::collections::BTreeMap;
use std::os::fd::RawFd;

use kfd_shader::TrapHandler;
use kfd_sys::kfd::{
    self, AcquireVm, CachePolicy, GetClockCounters, GetProcessAperturesNew, GetVersion,
    ProcessDeviceApertures, RuntimeEnable, RuntimeMode, SetMemoryPolicy, SetScratchBackingVa,
    SetTrapHandler, SetXnackMode,
};
use kfd_sys::{Errno, Plain};
use kfd_thunk::Hazard;
use kfd_thunk::topology::Node;

use super::dmabuf::Export;
use super::memory::Buffer;
use super::{Driver, PageTables, Queue, hang, svm};
use crate::host::{self, Arena, Caller, Memory};
use crate::kernel;
use crate::machine::{Card, Machine};
use crate::slots::Slots;
use crate::{Outcome, engine, ensure, files};

/// Far above any real descriptor, so that one of these reaches no real file by mistake.
const FIRST_FD: RawFd = 0x4000_0000;
const DOORBELLS_PER_PROCESS: u64 = 1024;

/// What a descriptor stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Open {
    Kfd,
    /// The render node of the GPU with this id.
    Render(u32),
}

#[derive(Debug)]
pub(crate) struct Process {
    /// The GPUs that are not hidden from it.
    pub(crate) devices: Vec<Device>,
    pub(crate) queues: Slots<Queue>,
    pub(crate) runtime_enabled: bool,
    pub(super) arena: Arena,
    pub(super) svm: svm::Ranges,
    pub(super) exports: Vec<Export>,
    /// The handle of the buffer that has become the event page.
    pub(super) event_page: Option<u64>,
    /// How much system memory is in GTT buffers, and how much in userptrs.
    pub(super) gtt_bytes: u64,
    pub(super) userptr_bytes: u64,
    pub(super) has_had_queue: bool,
    files: BTreeMap<RawFd, Open>,
    /// Numbers are not used again, so each names one open file for good.
    next_fd: RawFd,
}

/// What one GPU has of the process.
#[derive(Debug)]
pub(crate) struct Device {
    pub(crate) card: Card,
    pub(crate) tables: PageTables,
    pub(crate) doorbells: Memory,
    /// After a fault, no queue of the process runs here again.
    pub(super) evicted: bool,
    pub(super) node: Node,
    /// The open file that ACQUIRE_VM was given.
    pub(super) render_fd: Option<RawFd>,
    pub(super) buffers: Slots<Buffer>,
    /// The HDP flush registers.
    pub(crate) mmio: Memory,
    pub(super) vram_bytes: u64,
    pub(crate) trap_handler: Option<TrapHandler>,
}

impl Process {
    pub(super) fn new(machine: &Machine) -> Outcome<Self> {
        let mut arena = Arena::new()?;
        let device = |card: &Card| {
            let slice = DOORBELLS_PER_PROCESS * card.gpu.gfx.doorbell_bytes() as u64;
            Ok(Device {
                card: card.clone(),
                tables: PageTables::default(),
                doorbells: arena.allocate(slice.next_multiple_of(machine.page()))?,
                evicted: false,
                node: files::node_of(card),
                render_fd: None,
                buffers: Slots::default(),
                mmio: engine::watch_hdp(machine, arena.allocate(machine.page())?)?,
                vram_bytes: 0,
                trap_handler: None,
            })
        };
        let visible = machine.cards.iter().filter(|card| !card.gpu.hidden);
        Ok(Self {
            devices: visible.map(device).collect::<Outcome<_>>()?,
            queues: Slots::default(),
            runtime_enabled: false,
            arena,
            svm: svm::Ranges::default(),
            exports: Vec::new(),
            event_page: None,
            gtt_bytes: 0,
            userptr_bytes: 0,
            has_had_queue: false,
            files: BTreeMap::new(),
            next_fd: FIRST_FD,
        })
    }

    fn open(&mut self, file: Open) -> Outcome<RawFd> {
        let fd = self.next_fd;
        self.next_fd = fd.checked_add(1).ok_or(Errno::EMFILE)?;
        self.files.insert(fd, file);
        Ok(fd)
    }

    /// The process outlives its descriptors, with everything in it.
    pub(crate) fn close(&mut self, fd: RawFd) {
        self.files.remove(&fd);
    }

    pub(super) fn file(&self, fd: RawFd) -> Outcome<Open> {
        self.files.get(&fd).copied().ok_or(Errno::EBADF)
    }

    /// Whether a number is any descriptor at all, simulated or real.
    pub(super) fn is_descriptor(&self, fd: RawFd) -> bool {
        self.file(fd).is_ok() || host::identify(fd).is_ok()
    }

    /// The place in `devices` of the GPU with this id.
    pub(super) fn find(&self, gpu_id: u32) -> Outcome<usize> {
        let found = self
            .devices
            .iter()
            .position(|device| device.card.gpu_id == gpu_id);
        found.ok_or(Errno::EINVAL)
    }

    /// As `find`, for a GPU that must have had ACQUIRE_VM. Calls differ in what they say if not.
    pub(super) fn bind(&self, gpu_id: u32, otherwise: Errno) -> Outcome<usize> {
        let index = self.find(gpu_id)?;
        ensure(self.devices[index].render_fd.is_some(), otherwise)?;
        Ok(index)
    }
}

impl Driver {
    pub(crate) fn open_kfd(&self) -> Outcome<RawFd> {
        if self.machine.cards.is_empty() && self.machine.has(kernel::OPEN_NEEDS_GPU) {
            self.log.error("no gpu node! Cannot create KFD process");
            return Err(Errno::EINVAL);
        }
        self.process().open(Open::Kfd)
    }

    pub(crate) fn open_render(&self, card: u8) -> Outcome<RawFd> {
        let card = &self.machine.cards[usize::from(card)];
        ensure(!card.gpu.hidden, Errno::EPERM)?;
        self.process().open(Open::Render(card.gpu_id))
    }

    pub(super) fn get_version(&self, args: &mut GetVersion) -> Outcome {
        args.major_version = kfd::MAJOR_VERSION;
        args.minor_version = self.machine.interface.minor;
        Ok(())
    }

    /// No simulated GPU retries a fault.
    pub(super) fn set_xnack_mode(&self, args: &mut SetXnackMode) -> Outcome {
        if args.xnack_enabled < 0 {
            args.xnack_enabled = 0;
            return Ok(());
        }
        ensure(
            self.process().queues.values().next().is_none(),
            Errno::EBUSY,
        )?;
        ensure(args.xnack_enabled == 0, Errno::EPERM)
    }

    /// An unknown GPU is no error: its clock reads zero.
    pub(super) fn get_clock_counters(&self, args: &mut GetClockCounters) -> Outcome {
        let gpu = self.process().find(args.gpu_id);
        args.gpu_clock_counter = gpu.map_or(0, |_| self.machine.gpu_clock());
        args.cpu_clock_counter = self.machine.uptime().as_nanos() as u64;
        args.system_clock_counter = args.cpu_clock_counter;
        args.system_clock_freq = 1_000_000_000;
        Ok(())
    }

    pub(super) fn get_apertures(
        &self,
        caller: Caller,
        args: &mut GetProcessAperturesNew,
    ) -> Outcome {
        let (process, room) = (self.process(), args.num_of_nodes as usize);
        if room == 0 {
            args.num_of_nodes = process.devices.len() as u32;
            return Ok(());
        }
        let checked = self.machine.has(kernel::APERTURE_COUNT_CHECKED);
        ensure(
            !checked || room <= 1 + self.machine.cards.len(),
            Errno::EINVAL,
        )?;
        let devices = process.devices.iter().take(room);
        args.num_of_nodes = devices.len() as u32;
        let bytes: Vec<u8> = devices
            .flat_map(|device| self.apertures(&device.card).as_bytes().to_vec())
            .collect();
        caller.write(args.kfd_process_device_apertures_ptr, &bytes)
    }

    fn apertures(&self, card: &Card) -> ProcessDeviceApertures {
        const SPAN: u64 = 1 << 32;
        let (lds_base, scratch_base) = match card.gpu.gfx.major {
            9.. => (1 << 48, 2 << 48),
            _ => (1 << 61, (1 << 61) + SPAN),
        };
        ProcessDeviceApertures {
            lds_base,
            lds_limit: lds_base + SPAN - 1,
            scratch_base,
            scratch_limit: scratch_base + SPAN - 1,
            gpuvm_base: match self.machine.has(kernel::APERTURE_FROM_64K) {
                true => 0x1_0000,
                false => 4 * self.machine.page(),
            },
            gpuvm_limit: card.gpu.address_space_end().min(1 << 47) - 1,
            gpu_id: card.gpu_id,
            pad: 0,
        }
    }

    pub(super) fn acquire_vm(&self, args: &mut AcquireVm) -> Outcome {
        let (mut process, fd) = (self.process(), args.drm_fd.cast_signed());
        ensure(process.is_descriptor(fd), Errno::EINVAL)?;
        let index = process.find(args.gpu_id)?;
        if let Some(acquired) = process.devices[index].render_fd {
            return ensure(fd == acquired, Errno::EBUSY);
        }
        ensure(
            process.file(fd) == Ok(Open::Render(args.gpu_id)),
            Errno::EINVAL,
        )?;
        let (machine, gfx) = (&self.machine, process.devices[index].card.gpu.gfx);
        if Hazard::of_acquiring(gfx, machine.board.page_size, Some(machine.version)).is_some() {
            self.log.trap_area_overrun();
            hang(process);
        }
        process.devices[index].render_fd = Some(fd);
        Ok(())
    }

    pub(super) fn set_memory_policy(&self, args: &mut SetMemoryPolicy) -> Outcome {
        let known = |policy| matches!(policy, CachePolicy::COHERENT | CachePolicy::NONCOHERENT);
        ensure(
            known(args.default_policy) && known(args.alternate_policy),
            Errno::EINVAL,
        )?;
        let process = self.process();
        let device = &process.devices[process.bind(args.gpu_id, Errno::ESRCH)?];

        // Only gfx8 has the alternate aperture: whole units of 64 KiB, in user space.
        let (base, size) = (args.alternate_aperture_base, args.alternate_aperture_size);
        let fits = base.checked_add(size).is_some_and(|end| end <= 1 << 47);
        let good = size == 0 || fits && (base | size).is_multiple_of(0x1_0000);
        ensure(good || device.card.gpu.gfx.major >= 9, Errno::EINVAL)
    }

    /// The driver stores the address unchecked, and only shaders would use it.
    pub(super) fn set_scratch_backing_va(&self, args: &mut SetScratchBackingVa) -> Outcome {
        self.process().bind(args.gpu_id, Errno::ENODEV).map(drop)
    }

    /// Likewise.
    pub(super) fn set_trap_handler(&self, args: &mut SetTrapHandler) -> Outcome {
        let mut process = self.process();
        let index = process.bind(args.gpu_id, Errno::ESRCH)?;
        let (code, data) = (args.tba_addr, args.tma_addr);
        process.devices[index].trap_handler = (code != 0).then_some(TrapHandler { code, data });
        Ok(())
    }

    pub(super) fn runtime_enable(&self, args: &mut RuntimeEnable) -> Outcome {
        let (mut process, enable) = (self.process(), args.mode_mask.contains(RuntimeMode::ENABLE));
        if enable {
            ensure(!process.runtime_enabled, Errno::EBUSY)?;
            ensure(process.queues.values().next().is_none(), Errno::EEXIST)?;
        }
        process.runtime_enabled = enable;
        Ok(())
    }
}
