//! The library's state, and its two brackets: open and close, and acquire and release.

use std::collections::BTreeMap;
use std::env;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) use kfd_boundary::lock;
use kfd_thunk::door::{Door, Linux};
use kfd_thunk::{Gpu, Kfd};

use crate::abi::{Status, SystemProperties, VersionInfo};
use crate::boundary::{Failure, Outcome, Ptr, refuse};
use crate::event::Created;
use crate::machine::{Connection, Device, Machine};
use crate::memory::Table;
use crate::queue::Queues;
use crate::settings::{Environment, Settings};
use crate::topology::Description;

/// As in AMD's library, memory, queues and events outlive a release and a close.
pub(crate) struct Library {
    pub queues: Mutex<Queues>,
    /// By the address of their `HsaEvent`.
    pub events: Mutex<BTreeMap<usize, Created>>,
    pub memory: Mutex<Table>,
    pub runtime_capabilities: AtomicU32,
    door: Arc<dyn Door>,
    with_libdrm: bool,
    environment: Environment,
    /// A forked child inherits the count, and may close as often before it opens for itself.
    opens: &'static AtomicUsize,
    connection: OnceLock<Connection>,
    acquired: AtomicBool,
    /// Its lock is also the right to change the three fields above.
    system: Mutex<Option<Arc<System>>>,
}

/// The machine, under the variables as they were when the topology was last acquired.
pub(crate) struct System {
    machine: Arc<Machine>,
    pub settings: Settings,
    /// Whether any memory in the aperture can be mapped without a record of it being kept.
    pub svm: bool,
    pub description: Description,
}

impl Deref for System {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl Default for Library {
    fn default() -> Self {
        static OPENS: AtomicUsize = AtomicUsize::new(0);
        let variable = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
        let mut library = Self::new(Arc::new(Linux), Box::new(variable), &OPENS);
        library.with_libdrm = true;
        library
    }
}

impl Library {
    pub(crate) fn new(
        door: Arc<dyn Door>,
        environment: Environment,
        opens: &'static AtomicUsize,
    ) -> Self {
        Self {
            queues: Mutex::default(),
            events: Mutex::default(),
            memory: Mutex::default(),
            runtime_capabilities: AtomicU32::new(0),
            door,
            with_libdrm: false,
            environment,
            opens,
            connection: OnceLock::new(),
            acquired: AtomicBool::new(false),
            system: Mutex::default(),
        }
    }

    pub(crate) fn open(&self) -> Outcome {
        let _changing = lock(&self.system);
        if self.connection.get().is_none() {
            self.opens.store(0, Ordering::Release);
            _ = (self.connection).set(Connection::open(self.door.clone(), self.with_libdrm)?);
        }
        match self.opens.fetch_add(1, Ordering::AcqRel) {
            0 => Ok(()),
            _ => Err(Failure::answer(Status::KERNEL_ALREADY_OPENED)),
        }
    }

    pub(crate) fn close(&self) -> Outcome {
        let _changing = lock(&self.system);
        if self.opens.load(Ordering::Acquire) == 0 {
            refuse!(
                Status::KERNEL_IO_CHANNEL_NOT_OPENED,
                "the library is not open"
            );
        }
        self.opens.fetch_sub(1, Ordering::AcqRel);
        Ok(())
    }

    pub(crate) fn version(&self, version: Ptr<VersionInfo>) -> Outcome {
        let (major, minor) = self.kfd()?.version();
        version.write(VersionInfo { major, minor })
    }

    pub(crate) fn acquire(&self, properties: Ptr<SystemProperties>) -> Outcome {
        self.connection()?;
        let properties = properties.required()?;
        properties.write(self.acquire_system()?.description.system)
    }

    pub(crate) fn acquire_system(&self) -> Outcome<Arc<System>> {
        let mut current = lock(&self.system);
        let system = match current
            .clone()
            .filter(|_| self.acquired.load(Ordering::Acquire))
        {
            Some(system) => system,
            None => self.survey(&mut current)?,
        };
        self.acquired.store(true, Ordering::Release);
        Ok(system)
    }

    pub(crate) fn release(&self) -> Outcome {
        let _changing = lock(&self.system);
        self.acquired.store(false, Ordering::Release);
        lock(&self.memory).retire_scratch();
        Ok(())
    }

    fn survey(&self, current: &mut Option<Arc<System>>) -> Outcome<Arc<System>> {
        let (connection, settings) = (self.connection()?, Settings::read(&self.environment)?);
        let machine = match current {
            Some(system) => system.machine.clone(),
            None => Arc::new(Machine::acquire(connection, &*self.door, settings.force)?),
        };
        let system = System {
            description: Description::of(&machine, connection, &settings, &*self.door)?,
            svm: settings.use_svm
                && !machine.gpus.is_empty()
                && machine.gpus.iter().all(Gpu::has_svm),
            machine,
            settings,
        };
        Ok(current.insert(Arc::new(system)).clone())
    }

    pub(crate) fn connection(&self) -> Outcome<&Connection> {
        let open = self.opens.load(Ordering::Acquire) > 0;
        let Some(connection) = self.connection.get().filter(|_| open) else {
            refuse!(
                Status::KERNEL_IO_CHANNEL_NOT_OPENED,
                "hsaKmtOpenKFD comes first, and again after the last close or a fork"
            );
        };
        Ok(connection)
    }

    pub(crate) fn kfd(&self) -> Outcome<&Kfd> {
        Ok(&self.connection()?.kfd)
    }

    /// For the functions that work whether or not the topology is acquired.
    pub(crate) fn system(&self) -> Outcome<Arc<System>> {
        self.connection()?;
        let mut current = lock(&self.system);
        current
            .clone()
            .map_or_else(|| self.survey(&mut current), Ok)
    }

    /// For those that take nodes, whose numbers mean something only while it is.
    pub(crate) fn system_with(&self, nodes: &[u32]) -> Outcome<Arc<System>> {
        self.connection()?;
        if !self.acquired.load(Ordering::Acquire) {
            refuse!(
                Status::INVALID_NODE_UNIT,
                "nodes have numbers only between hsaKmtAcquireSystemProperties and its release"
            );
        }
        let system = self.system()?;
        let count = system.description.system.nodes;
        if let Some(node) = nodes.iter().find(|&&node| node >= count) {
            refuse!(
                Status::INVALID_NODE_UNIT,
                "there is no node {node}: this process has {count}"
            );
        }
        Ok(system)
    }
}

impl System {
    /// The GPU at a node, for a function that answers `ERROR` to a CPU's.
    pub(crate) fn gpu_at(&self, node: u32) -> Outcome<&Device> {
        let Some(device) = self.device(node) else {
            refuse!(Status::ERROR, "node {node} is not a GPU");
        };
        Ok(device)
    }
}
