//! The driver and its GPUs. The driver fixes them at the first open, so they outlast a close.

use std::sync::Arc;

use kfd_sys::Errno;
use kfd_sys::kfd::AllocFlags;
use kfd_sys::sysfs::Capability;
use kfd_thunk::door::Door;
use kfd_thunk::raw::{Object, Placement};
use kfd_thunk::topology::{GpuId, Node, Topology};
use kfd_thunk::{Error, GPU_PAGE_BYTES, Gpu, Kfd};

use crate::abi::Status;
use crate::boundary::{Failure, Outcome};
use crate::libdrm::{self, Libdrm};

/// `/dev/kfd` and the render nodes, open.
pub(crate) struct Connection {
    pub kfd: Kfd,
    /// The GPUs whose render node the process may have.
    usable: Vec<Usable>,
}

struct Usable {
    /// Its position among [`Kfd::gpus`].
    position: usize,
    id: Option<GpuId>,
    libdrm: Option<libdrm::Device>,
}

impl Connection {
    pub(crate) fn open(door: Arc<dyn Door>, with_libdrm: bool) -> Outcome<Self> {
        let kfd = Kfd::with_door(door).map_err(|error| {
            let status = match error {
                Error::Open { .. } => Status::KERNEL_IO_CHANNEL_NOT_OPENED,
                Error::Unsupported(_) => Status::DRIVER_MISMATCH,
                _ => Status::ERROR,
            };
            Failure::of(status, &error, None)
        })?;
        kfd.defer_runtime_mode()?;
        let report =
            |error: &_| tracing::warn!(target: "hsakmt", %error, "going on without libdrm");
        let libdrm = with_libdrm
            .then(|| Libdrm::load().inspect_err(report).ok())
            .flatten();

        let mut usable = Vec::new();
        for (position, node) in kfd.gpus().enumerate() {
            let opened = (libdrm.as_ref().zip(node.render_minor()))
                .and_then(|(libdrm, minor)| libdrm.open(minor));
            let (libdrm, render_node) = opened.unzip();
            let result = match render_node {
                Some(fd) => kfd.adopt_render_node(position, fd),
                None => kfd.open_render_node(position),
            };
            match result.as_ref().map_err(Error::errno) {
                // This is how a container hides a GPU.
                Err(Some(Errno::ENOENT | Errno::EPERM)) => continue,
                _ => result?,
            }
            let id = node.gpu_id;
            usable.push(Usable {
                position,
                id,
                libdrm,
            });
        }
        Ok(Self { kfd, usable })
    }

    pub(crate) fn libdrm(&self, gpu: &Gpu) -> Option<&libdrm::Device> {
        self.find(gpu.node())?.libdrm.as_ref()
    }

    fn find(&self, node: &Node) -> Option<&Usable> {
        self.usable.iter().find(|usable| usable.id == node.gpu_id)
    }
}

/// The nodes that the process can use, with their GPUs acquired. The C interface names a node by
/// its position here, which is not its number in sysfs if a GPU is hidden.
pub(crate) struct Machine {
    pub kfd: Kfd,
    pub topology: Topology,
    devices: Vec<Device>,
    /// Those of the devices.
    pub gpus: Vec<Gpu>,
}

pub(crate) struct Device {
    pub node: u32,
    pub gpu: Gpu,
    /// The nodes that can map its VRAM, itself first.
    pub peers: Vec<u32>,
    /// The registers that flush its HDP. The driver has none to give with pages above 4K.
    pub mmio: Option<Object>,
}

impl Machine {
    pub(crate) fn acquire(connection: &Connection, door: &dyn Door, force: bool) -> Outcome<Self> {
        let mut topology = Topology::read(door)?;
        (topology.nodes).retain(|node| !node.is_gpu() || connection.find(node).is_some());
        let kfd = connection.kfd.clone();
        let acquire = |usable: &Usable| match force {
            true => kfd.acquire_despite_hazard(usable.position),
            false => kfd.acquire(usable.position),
        };
        let mut gpus = Vec::new();
        for (number, node) in (0..).zip(&topology.nodes) {
            let gpu = connection
                .find(node)
                .map(acquire)
                .transpose()
                .map_err(|error| {
                    let remedy = "if this kernel has the fix all the same, set HSAKMT_FORCE=1";
                    let remedy = matches!(error, Error::Hazard(_)).then_some(remedy);
                    Failure::of(Status::ERROR, &error, remedy)
                })?;
            gpus.extend(gpu.map(|gpu| (number, gpu)));
        }
        let device = |(node, gpu): &(u32, Gpu)| Device::new(*node, gpu, &gpus, &topology);
        Ok(Self {
            devices: gpus.iter().map(device).collect(),
            gpus: gpus.into_iter().map(|(_, gpu)| gpu).collect(),
            kfd,
            topology,
        })
    }

    /// `None` for a CPU, and for a node that does not exist.
    pub(crate) fn device(&self, node: u32) -> Option<&Device> {
        self.devices().find(|device| device.node == node)
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter()
    }

    pub(crate) fn device_with_id(&self, id: GpuId) -> Option<&Device> {
        self.devices().find(|device| device.gpu.id() == id)
    }

    /// The C interface's number for a node of sysfs.
    pub(crate) fn node_at(&self, index: u32) -> Option<u32> {
        let position = self
            .topology
            .nodes
            .iter()
            .position(|node| node.index == index);
        position.map(|position| position as u32)
    }

    /// Whether the driver offers SVM that does not work with this page size.
    pub(crate) fn has_broken_svm(&self) -> bool {
        let offered = |gpu: &Gpu| {
            gpu.node()
                .capability()
                .contains(Capability::SVMAPI_SUPPORTED)
        };
        self.gpus.iter().any(|gpu| offered(gpu) && !gpu.has_svm())
    }
}

impl Device {
    fn new(node: u32, gpu: &Gpu, all: &[(u32, Gpu)], topology: &Topology) -> Self {
        let reaches = |other: &Gpu| {
            let ends = (other.node().index, gpu.node().index);
            topology
                .links
                .iter()
                .any(|link| (link.from, link.to) == ends)
        };
        let others = all.iter().filter(|(_, other)| reaches(other));
        let others = others.map(|(node, other)| (*node, other.id()));
        let (peers, ids): (_, Vec<_>) = [(node, gpu.id())].into_iter().chain(others).unzip();
        Self {
            node,
            gpu: gpu.clone(),
            mmio: map_mmio(gpu, &ids),
            peers,
        }
    }
}

fn map_mmio(gpu: &Gpu, peers: &[GpuId]) -> Option<Object> {
    let page = gpu.kfd().page_size();
    (page as u64 == GPU_PAGE_BYTES).then_some(())?;
    let mut placement = Placement::default();
    placement.coherent = true;
    let flags = AllocFlags::MMIO_REMAP | AllocFlags::WRITABLE | AllocFlags::COHERENT;
    let addresses = gpu.kfd().reserve(page, &placement).ok()?;
    let mut object = gpu.object(flags, page, Some(addresses)).ok()?;
    object.map_for_cpu().ok()?;
    object.map_on(peers).ok()?;
    Some(object.label("MMIO page"))
}
