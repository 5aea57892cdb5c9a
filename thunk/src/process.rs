//! The KFD process: what the driver keeps once for each address space.
#![allow(unsafe_code)]

use std::fmt;
use std::os::fd::{IntoRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use kfd_sys::Errno;
use kfd_sys::kfd::{
    AcquireVm, CachePolicy, GetProcessAperturesNew, ProcessDeviceApertures, RuntimeEnable,
    RuntimeMode, SetMemoryPolicy,
};
use kfd_sys::sysfs::Capability;

use crate::door::{Door, Linux};
use crate::driver::{Driver, Since, lock, user_pointer};
use crate::error::ensure;
use crate::event::EventPage;
use crate::fork::PerProcess;
use crate::gpu::{Gpu, Shared};
use crate::memory::AddressSpace;
use crate::queue::Queues;
use crate::rules::RuleSet;
use crate::topology::{GpuId, Node, Topology};
use crate::{Error, Gfx, Hazard, KernelVersion, Result};

/// This process's connection to the driver. Clones share it.
///
/// The driver allows one KFD process per address space and ends it only at exit or exec, so the
/// descriptors and the event page are never given back. After a `fork`, every inherited object
/// fails with [`Error::Forked`] and drops without effect, and [`Kfd::open`] starts afresh.
#[derive(Clone)]
pub struct Kfd(pub(crate) Arc<Process>);

pub(crate) struct Process {
    pub space: Arc<AddressSpace>,
    pub kernel: Option<KernelVersion>,
    pub devices: Vec<Device>,
    pub event_page: EventPage,
    pub queues: Queues,
    runtime_enabled: Mutex<bool>,
}

/// What the process keeps for good about one GPU.
pub(crate) struct Device {
    pub node: Node,
    pub id: GpuId,
    pub gfx: Gfx,
    pub apertures: ProcessDeviceApertures,
    /// A memory fault or a reset. The driver never runs this process's queues here again.
    pub fault: OnceLock<Error>,
    vm: Mutex<Vm>,
}

#[derive(Default)]
struct Vm {
    /// The GPU's address space belongs to this open file, and only it can map the GPU's buffers.
    render_node: Option<RawFd>,
    acquired: bool,
    in_use: Weak<Shared>,
}

impl Kfd {
    /// Opens `/dev/kfd`, or joins the connection that this process already has.
    ///
    /// It needs read and write access to the device, which is usually the `render` group's.
    pub fn open() -> Result<Self> {
        static OPEN: PerProcess<Mutex<Option<Kfd>>> = PerProcess::new();
        let mut open = lock(OPEN.get());
        if let Some(kfd) = &*open {
            return Ok(kfd.clone());
        }
        Ok(open.insert(Self::with_door(Arc::new(Linux))?).clone())
    }

    /// Connects through another door: the simulator, or a wrapper around [`Linux`].
    ///
    /// Do this once for each driver, and clone the result. A second connection cannot acquire a
    /// GPU that the first has.
    pub fn with_door(door: Arc<dyn Door>) -> Result<Self> {
        let driver = Driver::open(door)?;
        let devices = match find_devices(&driver) {
            Ok(devices) => devices,
            Err(error) => return Err(driver.abandon(error)),
        };
        Ok(Self(Arc::new(Process {
            kernel: KernelVersion::read(&driver.door),
            space: AddressSpace::new(driver, devices.iter().map(|device| &device.apertures)),
            devices,
            event_page: EventPage::default(),
            queues: Queues::default(),
            runtime_enabled: Mutex::new(false),
        })))
    }

    /// The major and minor version of the driver's ioctl interface.
    pub fn version(&self) -> (u32, u32) {
        (kfd_sys::kfd::MAJOR_VERSION, self.driver().minor_version)
    }

    /// The CPU's page size.
    pub fn page_size(&self) -> usize {
        self.driver().page_size
    }

    /// The queue rules that the kernel's version suggests.
    pub fn rules(&self) -> RuleSet {
        self.0.kernel.map(RuleSet::of_kernel).unwrap_or_default()
    }

    /// The GPUs that this process can use. The other methods take a position in this list, which
    /// the driver fixes at the first open.
    pub fn gpus(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.0.devices.iter().map(|device| &device.node)
    }

    /// Opens a GPU's render node, if it is not open yet. [`acquire`](Self::acquire) does this too.
    pub fn open_render_node(&self, gpu: usize) -> Result<()> {
        let device = self.device(gpu)?;
        self.render_node(device, &mut lock(&device.vm)).map(drop)
    }

    /// Has the GPU use a render node that the caller opened, so that the two share one address
    /// space. Pass a duplicate: the descriptor is kept for good.
    pub fn adopt_render_node(&self, gpu: usize, render_node: OwnedFd) -> Result<()> {
        let mut vm = lock(&self.device(gpu)?.vm);
        ensure!(
            vm.render_node.is_none(),
            "GPU {gpu} has its render node already"
        );
        vm.render_node = Some(render_node.into_raw_fd());
        Ok(())
    }

    /// Takes a GPU into use (ACQUIRE_VM, SET_MEMORY_POLICY and RUNTIME_ENABLE).
    ///
    /// Where that is known to crash the kernel, it fails with [`Error::Hazard`] instead.
    pub fn acquire(&self, gpu: usize) -> Result<Gpu> {
        let device = self.device(gpu)?;
        let survived = lock(&device.vm).acquired;
        match Hazard::of_acquiring(device.gfx, self.page_size(), self.0.kernel) {
            Some(hazard) if !survived => Err(Error::Hazard(hazard)),
            _ => self.acquire_despite_hazard(gpu),
        }
    }

    /// [`acquire`](Self::acquire), for a kernel that has the fix although its version says not.
    pub fn acquire_despite_hazard(&self, gpu: usize) -> Result<Gpu> {
        let device = self.device(gpu)?;
        let mut vm = lock(&device.vm);
        if let Some(shared) = vm.in_use.upgrade() {
            return Ok(Gpu(shared));
        }
        let render_node = self.render_node(device, &mut vm)?;
        if !vm.acquired {
            self.acquire_vm(device, render_node)?;
            vm.acquired = true;
        }
        self.enable_runtime()?;
        let gpu = Gpu::new(self.clone(), gpu, render_node)?;
        vm.in_use = Arc::downgrade(&gpu.0);
        Ok(gpu)
    }

    pub(crate) fn driver(&self) -> &Driver {
        &self.0.space.driver
    }

    fn device(&self, index: usize) -> Result<&Device> {
        self.driver().check_process()?;
        let count = self.0.devices.len();
        (self.0.devices.get(index)).ok_or(Error::NoSuchGpu { index, count })
    }

    fn render_node(&self, device: &Device, vm: &mut Vm) -> Result<RawFd> {
        if let Some(fd) = vm.render_node {
            return Ok(fd);
        }
        let minor = device.node.render_minor().ok_or_else(|| {
            Error::Unsupported(format!("node {} has no render node", device.node.index))
        })?;
        let fd = (self.driver().door).open(Path::new(&format!("/dev/dri/renderD{minor}")))?;
        Ok(*vm.render_node.insert(fd))
    }

    fn acquire_vm(&self, device: &Device, render_node: RawFd) -> Result<()> {
        let acquire = AcquireVm {
            drm_fd: render_node.cast_unsigned(),
            gpu_id: device.id.0,
        };
        // Nothing else sets the LDS and scratch bases on gfx10 and later, and leaving this out
        // gives no error. The alternate range stays empty.
        let policy = SetMemoryPolicy {
            gpu_id: device.id.0,
            default_policy: CachePolicy::NONCOHERENT,
            alternate_policy: CachePolicy::COHERENT,
            ..Default::default()
        };
        // SAFETY: neither call takes a pointer or releases anything.
        unsafe {
            self.driver().call(acquire)?;
            self.driver().call(policy)?;
        }
        Ok(())
    }

    /// Without this, queue exceptions never reach the process. It must precede the first queue.
    fn enable_runtime(&self) -> Result<()> {
        let mut enabled = lock(&self.0.runtime_enabled);
        let able =
            |node: &Node| (node.capability()).contains(Capability::TRAP_DEBUG_FIRMWARE_SUPPORTED);
        if *enabled || !self.driver().has(Since::RuntimeEnable) || !self.gpus().all(able) {
            return Ok(());
        }
        let args = RuntimeEnable {
            mode_mask: RuntimeMode::ENABLE,
            ..Default::default()
        };
        // SAFETY: the one address, which is only for a debugger, is null.
        let result = unsafe { self.driver().call(args) };
        match result {
            // Another library in this process got there first.
            Err(error) if !matches!(error.errno(), Some(Errno::EBUSY | Errno::EEXIST)) => {
                Err(error)
            }
            _ => {
                *enabled = true;
                Ok(())
            }
        }
    }
}

/// The GPUs that have both a node and an aperture.
fn find_devices(driver: &Driver) -> Result<Vec<Device>> {
    let nodes = Topology::read_nodes(&driver.door)?;
    // Newer drivers refuse an array with more entries than there are nodes.
    let mut apertures = vec![ProcessDeviceApertures::default(); nodes.len()];
    let args = GetProcessAperturesNew {
        num_of_nodes: apertures.len() as u32,
        kfd_process_device_apertures_ptr: user_pointer(&mut apertures),
        ..Default::default()
    };
    // SAFETY: the array has as many entries as the argument says.
    let filled = unsafe { driver.call(args) }?.num_of_nodes;
    apertures.truncate(filled as usize);

    let device = |node: Node| {
        let id = node.gpu_id?;
        Some(Device {
            id,
            gfx: node.gfx()?,
            apertures: *apertures.iter().find(|entry| entry.gpu_id == id.0)?,
            node,
            fault: OnceLock::new(),
            vm: Mutex::default(),
        })
    };
    Ok(nodes.into_iter().filter_map(device).collect())
}

impl fmt::Debug for Kfd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kfd")
            .field("version", &self.version())
            .field("gpus", &self.gpus().len())
            .finish_non_exhaustive()
    }
}
