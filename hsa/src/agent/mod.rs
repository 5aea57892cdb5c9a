//! Agents: the machine's NUMA nodes and its GPUs.

mod caches;
mod info;
mod isa;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use kfd_sys::sysfs::{Capability, LinkFlags};
use kfd_thunk::code::Target;
use kfd_thunk::topology::{Link, Node};
use kfd_thunk::{Clocks, Errno, Error, Gpu, Kfd};

use crate::abi::{Coherency, Status};
use crate::boundary::{Failure, LOG, Or, Outcome, Ptr, Visitor, lock, refuse, require, visit};
use crate::copy::Copiers;
use crate::handle::Tag;
use crate::monitor::Monitor;
use crate::queue::Scratch;
use crate::runtime::Runtime;
use crate::settings::Settings;

pub(crate) struct Agent {
    pub handle: u64,
    pub node: Node,
    /// `None` for a CPU.
    pub device: Option<Device>,
    product_name: OnceLock<String>,
}

/// What a GPU agent has.
pub(crate) struct Device {
    pub gpu: Gpu,
    /// What code must be built for. Only this follows `HSA_OVERRIDE_GFX_VERSION`.
    pub target: Target,
    pub copiers: Copiers,
    pub monitor: Monitor,
    /// The last time that its clock and the system's were read together.
    pub clocks: Mutex<Option<Clocks>>,
    pub scratch: Scratch,
    /// Only the Kaveri APU had two ways to be.
    is_coherent: AtomicBool,
}

impl Agent {
    /// A property of its node, as C sees it: cut to 32 bits, and 0 if the kernel has none.
    pub(crate) fn word(&self, key: &str) -> u32 {
        self.node.properties.get(key).unwrap_or(0) as u32
    }
}

impl Device {
    fn acquire(kfd: &Kfd, position: usize, settings: &Settings) -> Outcome<Self> {
        let acquired = match settings.force {
            true => kfd.acquire_despite_hazard(position),
            false => kfd.acquire(position),
        };
        let gpu = acquired.map_err(|error| {
            let remedy = "if this kernel has the fix all the same, set HSAKMT_FORCE=1";
            let remedy = matches!(error, Error::Hazard(_)).then_some(remedy);
            Failure::of(Status::OUT_OF_RESOURCES, &error, remedy)
        })?;
        let real = gpu.target().or_status(Status::OUT_OF_RESOURCES)?;
        let target = match settings.override_for(gpu.node()) {
            None => real,
            Some(gfx) if kfd_thunk::Gfx::known().any(|known| known == gfx) => {
                let sramecc = (gpu.node().capability()).contains(Capability::SRAM_EDCSUPPORTED);
                Target::of_gpu(gfx, sramecc, real.xnack == Some(true))
            }
            Some(gfx) => refuse!(
                Status::INVALID_ISA,
                "HSA_OVERRIDE_GFX_VERSION names {gfx}, which is no known chip"
            ),
        };
        Ok(Self {
            gpu,
            target,
            copiers: Copiers::default(),
            monitor: Monitor::default(),
            clocks: Mutex::default(),
            scratch: Scratch::default(),
            is_coherent: AtomicBool::new(false),
        })
    }

    /// Leaves it as `hsa_init` did.
    pub(crate) fn reset(&self) {
        self.copiers.clear();
        *lock(&self.clocks) = None;
        self.scratch.reset();
        self.is_coherent.store(false, Ordering::Relaxed);
    }
}

/// Finds the CPUs, and acquires the GPUs that the process may have and the user wants.
pub(crate) fn discover(kfd: &Kfd, nodes: Vec<Node>, settings: &Settings) -> Outcome<Vec<Agent>> {
    let mut usable = Vec::new();
    for (position, node) in kfd.gpus().enumerate() {
        match kfd.open_render_node(position) {
            // This is how a container hides a GPU.
            Err(error) if matches!(error.errno(), Some(Errno::ENOENT | Errno::EPERM)) => continue,
            opened => opened.or_status(Status::OUT_OF_RESOURCES)?,
        }
        usable.push((position, node));
    }
    let (chosen, stray) = settings.choose(&Vec::from_iter(usable.iter().map(|&(_, node)| node)));
    if let Some(entry) = stray.filter(|&entry| entry != "-1") {
        let count = usable.len();
        LOG.remark(format_args!(
            "ROCR_VISIBLE_DEVICES is ignored from {entry:?} on, which names no further GPU of {count}"
        ));
    }
    if let Some(Err(error)) = settings.xnack.map(|on| kfd.set_xnack(on)) {
        LOG.remark(format_args!("HSA_XNACK has no effect: {error}"));
    }

    let cpus = nodes.into_iter().filter(|node| !node.is_gpu());
    let mut found = Vec::from_iter(cpus.map(|node| (node, None)));
    if found.is_empty() {
        refuse!(Status::OUT_OF_RESOURCES, "KFD's topology has no CPU node");
    }
    for (position, node) in chosen.into_iter().map(|index| usable[index]) {
        found.push((
            node.clone(),
            Some(Device::acquire(kfd, position, settings)?),
        ));
    }
    let agent = |(number, (node, device))| Agent {
        handle: Tag::Agent.handle(number),
        node,
        device,
        product_name: OnceLock::new(),
    };
    Ok((0..).zip(found).map(agent).collect())
}

impl Runtime {
    pub(crate) fn find_agent(&self, handle: u64) -> Option<&Agent> {
        self.agents.get(Tag::Agent.number(handle)? as usize)
    }

    #[track_caller]
    pub(crate) fn agent(&self, handle: u64) -> Outcome<&Agent> {
        let Some(agent) = self.find_agent(handle) else {
            refuse!(Status::INVALID_AGENT, "{handle:#x} is no agent");
        };
        Ok(agent)
    }

    #[track_caller]
    pub(crate) fn device(&self, handle: u64) -> Outcome<&Device> {
        let Some(device) = &self.agent(handle)?.device else {
            refuse!(Status::INVALID_AGENT, "the agent is not a GPU");
        };
        Ok(device)
    }

    /// The agents of an array from C.
    pub(crate) fn agents_in(&self, handles: Ptr<u64>, count: u32) -> Outcome<Vec<&Agent>> {
        let handles = handles.read_all(count as usize)?;
        handles
            .into_iter()
            .map(|handle| self.agent(handle))
            .collect()
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = (&Agent, &Device)> {
        (self.agents.iter()).filter_map(|agent| Some((agent, agent.device.as_ref()?)))
    }

    pub(crate) fn cpus(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(|agent| agent.device.is_none())
    }

    /// [`discover`] has made sure that there is one.
    pub(crate) fn first_cpu(&self) -> &Agent {
        &self.agents[0]
    }

    /// The path by which one agent reaches another's memory.
    pub(crate) fn link(&self, from: &Agent, to: &Agent) -> Option<&Link> {
        let ends = (from.node.index, to.node.index);
        let mut links = self
            .links
            .iter()
            .filter(|link| (link.from, link.to) == ends);
        links.find(|link| {
            !(link.flags).contains(LinkFlags::ENABLED | LinkFlags::NO_PEER_TO_PEER_DMA)
        })
    }

    pub(crate) fn nearest_cpu(&self, gpu: &Agent) -> &Agent {
        let weight = |cpu: &&Agent| self.link(gpu, cpu)?.properties.get("weight");
        let nearest = self
            .cpus()
            .min_by_key(|cpu| weight(cpu).unwrap_or(u64::MAX));
        nearest.unwrap_or(self.first_cpu())
    }

    pub(crate) fn each_agent(&self, visitor: Visitor, data: u64) -> Outcome {
        visit(self.agents.iter().map(|agent| agent.handle), visitor, data)
    }

    pub(crate) fn coherency(&self, agent: u64, result: Ptr<Coherency>) -> Outcome {
        self.agent(agent)?;
        result.required()?;
        result.write(
            match self.device(agent)?.is_coherent.load(Ordering::Relaxed) {
                true => Coherency::COHERENT,
                false => Coherency::NONCOHERENT,
            },
        )
    }

    pub(crate) fn set_coherency(&self, agent: u64, kind: Coherency) -> Outcome {
        self.agent(agent)?;
        require!(kind <= Coherency::NONCOHERENT, "there is no such type");
        let is_coherent = &self.device(agent)?.is_coherent;
        is_coherent.store(kind == Coherency::COHERENT, Ordering::Relaxed);
        Ok(())
    }
}
