//! What a trace means. Records go in one at a time, from a running program or from a file.

mod errno;
mod ledger;
mod queue;
pub(crate) mod work;

use std::collections::BTreeMap;

use kfd_thunk::sys::kfd::{AcquireVm, AllocMemoryOfGpu, CreateQueue, Svm, SvmOp};
use kfd_thunk::topology::{GpuId, Node, Properties};
use kfd_thunk::{Errno, KernelVersion};
use nix::sys::signal::Signal;
use serde::Serialize;

use super::check::{quotes, svm};
use crate::findings::remedies;
use crate::knowledge::context::{Context, Host};
use crate::model::facts::Gpu;
use crate::model::finding::{Finding, Id, Severity};
use crate::model::rocm::{Swap, Version};
use crate::model::trace::record::{Call, Device, Header, Outcome, Record, Runtime};
use crate::model::trace::space::{KINDS, Space};
use crate::model::{units, verdict};
use ledger::{Ledger, Weight};

/// What is said beside one call.
#[derive(Debug, Serialize)]
pub(crate) struct Reason {
    pub why: String,
    /// The queue rules that it may have broken: one, unless the arguments cannot decide.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<&'static str>,
}

pub(super) struct Explained {
    pub reason: Reason,
    pub weight: Weight,
    pub finding: Option<Finding>,
}

impl Explained {
    pub(super) fn new(weight: Weight, why: impl Into<String>, finding: Option<Finding>) -> Self {
        let reason = Reason {
            why: why.into(),
            rules: Vec::new(),
        };
        Self {
            reason,
            weight,
            finding,
        }
    }
}

/// The machine and the process in which a call was made.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub header: &'a Header,
    pub space: &'a Space,
    host: &'a Host,
    nodes: &'a [Node],
    lossy: bool,
}

impl<'a> Setting<'a> {
    pub(super) fn position(self, gpu_id: u32) -> Option<usize> {
        self.nodes
            .iter()
            .position(|node| node.gpu_id == Some(GpuId(gpu_id)))
    }

    pub(super) fn node(self, gpu_id: u32) -> Option<&'a Node> {
        self.nodes.get(self.position(gpu_id)?)
    }

    pub(super) fn context(self, gpu_id: Option<u32>) -> Context<'a> {
        Context::new(self.host, gpu_id.and_then(|id| self.position(id)))
    }

    pub(super) fn kernel(self) -> Option<KernelVersion> {
        KernelVersion::parse(self.header.kernel.as_deref()?)
    }

    pub(super) fn page(self) -> u64 {
        self.header.page_size as u64
    }

    /// Whether what the space lacks is really not there.
    pub(super) fn saw_everything(self) -> bool {
        !self.lossy && !self.space.incomplete
    }

    pub(super) fn thunk(self) -> Option<Version> {
        self.space.process.runtime.as_ref()?.release()
    }

    /// A program that has loaded no ROCm has no thunk to swap: it makes the calls itself.
    pub(super) fn swap(self) -> Swap {
        (self.space.process.runtime.as_ref()).map_or(Swap::LinkedIn, Runtime::swap)
    }
}

/// A call that sets SVM attributes.
#[derive(Clone, Copy)]
struct SvmUse {
    args: Svm,
    /// Its process had `HSA_USE_SVM=0`.
    despite_variable: bool,
}

pub(crate) struct Analysis {
    header: Header,
    host: Host,
    nodes: Vec<Node>,
    spaces: BTreeMap<i32, Space>,
    ledger: Ledger,
    /// With `--sync`, the call that each thread is in.
    begun: BTreeMap<i32, Call>,
    /// An old ROCr that ended, on large pages, before it had a queue.
    stillborn: Option<(Version, Swap)>,
    /// The first SVM range that the driver gave attributes to.
    first_svm: Option<SvmUse>,
    /// Calls are missing from the trace.
    lossy: bool,
    /// A process has got a GPU's address space, or memory or a queue in it.
    used_gpu: bool,
    /// The first process besides the program that used the driver and failed.
    failed_child: Option<(i32, Outcome)>,
    outcome: Option<Outcome>,
}

impl Analysis {
    pub(crate) fn new(header: Header) -> Self {
        let mut host = Host::default();
        host.platform.kernel.clone_from(&header.kernel);
        host.platform.page_size = Some(header.page_size);
        host.platform.in_container = header.in_container;
        host.driver.log_unreadable = (!header.kernel_log).then(|| "needs root".into());
        let mut nodes = Vec::new();
        for gpu in &header.gpus {
            let lines = gpu
                .properties
                .iter()
                .map(|(key, value)| format!("{key} {value}\n"));
            let mut node = Node::default();
            node.gpu_id = gpu.gpu_id.map(GpuId);
            node.properties = Properties::parse(&lines.collect::<String>());
            host.gpus.list.push(Gpu {
                node: gpu.node,
                gfx: node.gfx().map(|gfx| gfx.to_string()),
                address: node.pci_address().map(|address| address.to_string()),
                large_bar: gpu.large_bar,
                ..Gpu::default()
            });
            nodes.push(node);
        }
        Self {
            header,
            host,
            nodes,
            spaces: BTreeMap::new(),
            ledger: Ledger::default(),
            begun: BTreeMap::new(),
            stillborn: None,
            first_svm: None,
            lossy: false,
            used_gpu: false,
            failed_child: None,
            outcome: None,
        }
    }

    /// Returns why a call was refused, or the exception that it reports.
    pub(crate) fn take(&mut self, record: &Record) -> Option<Reason> {
        match record {
            Record::Call(call) => return self.call(call, None),
            Record::Process(process) => {
                self.spaces.entry(process.pid).or_default().process = process.clone();
            }
            Record::Begin(call) => _ = self.begun.insert(call.tid, call.clone()),
            Record::Snapshot(snapshot) => {
                if let Some(finding) = work::standstill(snapshot) {
                    self.ledger.keep(finding, Weight::Settled, None);
                }
            }
            Record::Gone(pid) => {
                let space = self.spaces.remove(pid).filter(|space| !space.had_queue);
                let rocr = (space.and_then(|space| space.process.runtime)).and_then(|runtime| {
                    Some((runtime.rocr.as_ref()?.parse().ok()?, runtime.swap()))
                });
                self.stillborn = rocr.or(self.stillborn);
            }
            Record::Failed { pid, outcome } => {
                _ = self.failed_child.get_or_insert((*pid, *outcome))
            }
            Record::Abridged(abridged) => self.lossy |= abridged,
            Record::End(outcome) => self.outcome = Some(*outcome),
        }
        None
    }

    pub(crate) fn lacks_calls(&self) -> bool {
        self.lossy
    }

    /// A line that held a call could not be read.
    pub(crate) fn lose_call(&mut self) {
        self.lossy = true;
    }

    /// The same for a call in a file, with what the tracer said of it.
    pub(crate) fn take_saved(&mut self, call: &Call, said: Option<&str>) {
        self.call(call, said.filter(|_| self.lossy));
    }

    fn call(&mut self, call: &Call, said: Option<&str>) -> Option<Reason> {
        self.begun.remove(&call.tid);
        (call.device != Device::Other).then_some(())?;
        self.spaces.entry(call.pid).or_default();
        let setting = self.setting(call.pid)?;
        let explained = match call.refusal() {
            Some(errno) => Some(refusal(setting, call, errno)),
            None => work::exception(setting, call),
        };
        let page = self.header.page_size as u64;
        self.spaces.get_mut(&call.pid)?.apply(call, page);
        if call.succeeded() {
            self.ledger.succeeded(call);
            self.used_gpu |= call.sent::<AcquireVm>().is_some()
                || call.sent::<AllocMemoryOfGpu>().is_some()
                || call.sent::<CreateQueue>().is_some();
            self.first_svm = self.first_svm.or_else(|| self.svm_use(call));
        }

        let Explained {
            reason,
            weight,
            finding,
        } = explained?;
        if let Some(mut finding) = finding {
            let said = said.filter(|&said| said != reason.why);
            (finding.inference)
                .extend(said.map(|said| format!("The tracer, which saw every call, said: {said}")));
            if weight != Weight::Expected {
                quotes::of_call(&mut finding, Context::new(&self.host, None), &call.log);
            }
            let finding = finding
                .fact("call", call.name())
                .fact("errno", call.errno.filter(|&errno| errno != 0))
                .fact("pid", call.pid);
            self.ledger.keep(finding, weight, Some(call));
        }
        Some(reason)
    }

    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    fn setting(&self, pid: i32) -> Option<Setting<'_>> {
        Some(Setting {
            header: &self.header,
            space: self.spaces.get(&pid)?,
            host: &self.host,
            nodes: &self.nodes,
            lossy: self.lossy,
        })
    }

    pub(crate) fn space(&self, pid: i32) -> Option<&Space> {
        self.spaces.get(&pid)
    }

    pub(crate) fn reports_exception(&self, call: &Call) -> bool {
        (self.setting(call.pid)).is_some_and(|setting| work::exception(setting, call).is_some())
    }

    /// Every queue that exists, with its process.
    pub(crate) fn queues(&self) -> impl Iterator<Item = (i32, &CreateQueue)> {
        (self.spaces.iter())
            .flat_map(|(&pid, space)| space.queues.values().map(move |queue| (pid, queue)))
    }

    /// Over all processes, in the order of [`KINDS`].
    pub(crate) fn memory_in_use(&self) -> [u64; KINDS.len()] {
        let total = |kind: usize| {
            self.spaces
                .values()
                .map(|s| s.in_use[kind])
                .fold(0, u64::saturating_add)
        };
        std::array::from_fn(total)
    }

    /// Errors first, and otherwise in the order in which they happened.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let mut findings = self.ledger.judge(self.outcome, self.lossy);
        if !findings.iter().any(Finding::is_error) {
            findings.extend(self.old_runtime());
        }
        findings.extend(self.hazardous_svm());
        findings.extend(self.cut_off());
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    /// What keeps the trace from being healthy, if these findings have no error.
    pub(crate) fn doubts(&self, findings: &[Finding]) -> Vec<String> {
        const NEXT: &str = "and no call to the driver accounts for that. Read its own errors, and the kernel's log.";
        let doubt = match (self.outcome, self.failed_child) {
            (None, _) => return vec!["The trace stops before the program ended.".into()],
            (Some(outcome), _) if outcome.is_failure() => {
                Some(format!("The program {outcome}, {NEXT}"))
            }
            (_, Some((pid, outcome))) => Some(format!("Process {pid} {outcome}, {NEXT}")),
            (Some(Outcome::Exited(0)), _) if self.lossy => {
                Some("Calls are missing from the trace.".into())
            }
            (Some(Outcome::Exited(0)), _) => {
                (!self.used_gpu).then(|| "The program did not use a GPU through KFD.".into())
            }
            _ => Some("The program was stopped before it had finished.".into()),
        };
        doubt.into_iter().chain(verdict::warned(findings)).collect()
    }

    /// Its thunk turns down its 4096-byte requests, so the driver never hears of them.
    fn old_runtime(&self) -> Option<Finding> {
        let (rocr, swap) =
            (self.stillborn).filter(|&(rocr, swap)| rocr.series < (6, 2) && swap != Swap::Made)?;
        let pages = Context::new(&self.host, None).large_pages()?;
        let crashed = |how: &Outcome| how.is_by(Signal::SIGABRT) || how.is_by(Signal::SIGSEGV);
        let outcome = self.outcome.filter(crashed)?;
        let summary = format!("ROCr {rocr} assumes 4K pages, and this kernel has {pages}.");
        let finding = Finding::error(Id::PageSizeMismatch, summary)
            .observed(format!("The program {outcome} before it had a queue, and no refused call accounts for that."))
            .inferred("Before 6.2, ROCr allocates in units of 4096 bytes. Its thunk rejects those without asking the driver, and hsa_init aborts. This goes by the runtime's version.")
            .remedies(remedies::fixed_page(swap));
        Some(finding.fact("page_size", self.header.page_size))
    }

    /// The driver accepts the call, if it survives it.
    fn hazardous_svm(&self) -> Option<Finding> {
        let begun = || self.begun.values().find_map(|call| self.svm_use(call));
        let SvmUse {
            args,
            despite_variable,
        } = self.first_svm.or_else(begun)?;
        let (bytes, address) = (args.size, args.start_addr);
        let mut finding = svm::hazard(Context::new(&self.host, None), "The program uses")?
            .observed(format!(
                "It set attributes of {bytes:#x} bytes at {address:#x}."
            ));
        if despite_variable {
            finding = finding.inferred("HSA_USE_SVM is 0, so the program asked for this itself.");
        }
        let cures = remedies::SVM_MAPPING
            .into_iter()
            .skip(despite_variable.into());
        Some(finding.remedies(cures.map(String::from)))
    }

    fn svm_use(&self, call: &Call) -> Option<SvmUse> {
        let args = call
            .sent::<Svm>()
            .filter(|args| args.op == SvmOp::SET_ATTR)?;
        let variable =
            (self.space(call.pid)).and_then(|space| space.process.environment.get(svm::VARIABLE));
        let despite_variable = variable.is_some_and(|value| value == "0");
        Some(SvmUse {
            args,
            despite_variable,
        })
    }

    fn cut_off(&self) -> Option<Finding> {
        self.outcome.is_none().then_some(())?;
        let finding = Finding::new(
            Severity::Warning,
            Id::TraceCutOff,
            "The trace stops before the program ended.",
        );
        let open = |call: &Call| {
            format!(
                "Thread {} had begun {}, and no result follows.",
                call.tid,
                call.name()
            )
        };
        let last = self.begun.values().max_by_key(|call| call.time_ns);
        let finding = match last {
            Some(_) => finding.observed_all(self.begun.values().map(open)).inferred(format!(
                "If the machine locked, suspect the {} under way, or work that was already on a queue: submitting takes no call.",
                units::count(self.begun.len(), "call")
            )),
            None => finding.remedy("If the machine locked, trace again with --sync, so that the last call reaches the disk."),
        };
        Some(finding.fact("call", last.map(Call::name)))
    }
}

fn refusal(setting: Setting<'_>, call: &Call, errno: Errno) -> Explained {
    match call.sent::<CreateQueue>() {
        Some(args) => queue::refusal(setting, call, &args, errno),
        None => errno::refusal(setting, call, errno),
    }
}
