//! What is true of the process that asks, and so is in none of the machine's files.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use kfd_thunk::door::Files;
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::{Access, Look, Rocm};

/// The variables that ROCm's runtimes read start with one of these.
const PREFIXES: [&str; 5] = ["HSA_", "HIP_", "ROCR_", "GPU_", "CUDA_VISIBLE_DEVICES"];
/// Other programs use the same prefixes, and the output gets pasted in public.
const SECRETS: [&str; 5] = ["TOKEN", "SECRET", "PASSW", "_KEY", "CREDENTIAL"];

/// A bundle stores this as it is: add fields, and rename none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Process {
    /// `None` where only a copy of the files was read.
    pub page_size: Option<usize>,
    pub variables: BTreeMap<String, String>,
    /// The runtime that it would load.
    pub rocm: Option<Rocm>,
    /// `/dev/kfd` and the render nodes. Only a running machine has them.
    pub nodes: Vec<DeviceNode>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeviceNode {
    pub path: String,
    pub access: Access,
    /// The errno that opening it would give, for want of permission. Positive.
    pub refusal: Option<i32>,
}

impl Process {
    pub(crate) fn variables() -> BTreeMap<String, String> {
        let wanted = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            let name = name.into_string().ok()?;
            let value = match SECRETS.iter().any(|secret| name.contains(secret)) {
                true => "<hidden>".into(),
                false => value.to_string_lossy().into_owned(),
            };
            (PREFIXES.iter().any(|prefix| name.starts_with(prefix))).then_some((name, value))
        };
        env::vars_os().filter_map(wanted).collect()
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }
}

impl DeviceNode {
    /// Opens none. `access` consults modes, ACLs and the device cgroup, just as `open` does.
    pub(crate) fn of_this_machine() -> Vec<Self> {
        let files: &dyn Files = &kfd_thunk::door::Linux;
        let render = (files.names("/dev/dri").into_iter())
            .filter(|name| name.starts_with("renderD"))
            .map(|name| format!("/dev/dri/{name}"));
        let node = |path: String| {
            let allowed = access(&*path, AccessFlags::R_OK | AccessFlags::W_OK);
            Some(Self {
                access: Access::of(Path::new(&path))?,
                refusal: allowed.err().map(|errno| errno as i32),
                path,
            })
        };
        let paths = ["/dev/kfd".to_owned()].into_iter().chain(render);
        paths.filter_map(node).collect()
    }
}
