//! What is true of the process that asks, and so is in none of the machine's files.

use std::path::Path;

use kfd_thunk::door::Files;
use nix::unistd::{AccessFlags, access};

use super::FilesExt;
use crate::model::facts::{Access, DeviceNode};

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
