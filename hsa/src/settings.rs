//! The environment variables of AMD's runtime that this one obeys too.

use kfd_thunk::Gfx;
use kfd_thunk::topology::Node;

use crate::abi::Status;
use crate::boundary::{Outcome, refuse};

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    visible: Option<String>,
    /// The chip that a node poses as, or with no node every GPU. Only code goes by it.
    overrides: Vec<(Option<u32>, Gfx)>,
    pub sdma: bool,
    pub interrupts: bool,
    pub svm: bool,
    pub xnack: Option<bool>,
    /// Fine-grained VRAM is offered over PCIe too.
    pub fine_vram: bool,
    /// A GPU is acquired although that is known to crash this version of the kernel.
    pub force: bool,
}

impl Settings {
    pub(crate) fn read(variables: impl Iterator<Item = (String, String)>) -> Outcome<Self> {
        let mut this = Self {
            visible: None,
            overrides: Vec::new(),
            sdma: true,
            interrupts: true,
            svm: true,
            xnack: None,
            fine_vram: false,
            force: false,
        };
        for (name, value) in variables {
            match &*name {
                "ROCR_VISIBLE_DEVICES" => this.visible = Some(value),
                "HSA_ENABLE_SDMA" => this.sdma = value != "0",
                "HSA_ENABLE_INTERRUPT" => this.interrupts = value != "0",
                "HSA_USE_SVM" => this.svm = value != "0",
                "HSA_XNACK" if value == "0" || value == "1" => this.xnack = Some(value == "1"),
                "HSA_FORCE_FINE_GRAIN_PCIE" => this.fine_vram = value == "1",
                "HSAKMT_FORCE" => this.force = value == "1",
                OVERRIDE => this.overrides.push((None, parse_override(&name, &value)?)),
                _ => {
                    let node = name
                        .strip_prefix(OVERRIDE)
                        .and_then(|n| n.strip_prefix('_'));
                    if let Some(node) = node.and_then(|node| node.parse().ok()) {
                        this.overrides
                            .push((Some(node), parse_override(&name, &value)?));
                    }
                }
            }
        }
        Ok(this)
    }

    pub(crate) fn override_for(&self, node: &Node) -> Option<Gfx> {
        let find = |wanted| self.overrides.iter().find(|(node, _)| *node == wanted);
        find(Some(node.index)).or(find(None)).map(|&(_, gfx)| gfx)
    }

    /// The positions of the GPUs to use, in order. As in ROCr, the list ends at the first entry that
    /// names no GPU, or more than one, or one that it has named already. That entry is returned too.
    pub(crate) fn choose(&self, gpus: &[&Node]) -> (Vec<usize>, Option<&str>) {
        let Some(list) = &self.visible else {
            return ((0..gpus.len()).collect(), None);
        };
        let mut chosen = Vec::new();
        for entry in list.split_terminator(',').map(str::trim) {
            let is_named = |&position: &usize| {
                let (uuid, digits) = (uuid(gpus[position]), entry.get(4..).unwrap_or_default());
                let start = uuid.get(..entry.len()).filter(|_| uuid != NO_UUID);
                entry.parse() == Ok(position)
                    || !digits.is_empty() && start.is_some_and(|it| it.eq_ignore_ascii_case(entry))
            };
            match Vec::from_iter((0..gpus.len()).filter(is_named))[..] {
                [position] if !chosen.contains(&position) => chosen.push(position),
                _ => return (chosen, Some(entry)),
            }
        }
        (chosen, None)
    }
}

const NO_UUID: &str = "GPU-XX";

pub(crate) fn uuid(gpu: &Node) -> String {
    match gpu.properties.get("unique_id") {
        None | Some(0) => NO_UUID.into(),
        Some(id) => format!("GPU-{id:016x}"),
    }
}

fn parse_override(name: &str, value: &str) -> Outcome<Gfx> {
    let Some(gfx) = Gfx::from_override(value) else {
        refuse!(
            Status::OUT_OF_RESOURCES,
            "{name} is {value:?}, and not a version such as 11.0.0"
        );
    };
    Ok(gfx)
}
