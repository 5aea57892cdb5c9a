//! Who may open a device node of the running machine, and who is asking.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{getegid, geteuid, getgroups};

use crate::model::facts::Access;

impl Access {
    pub(crate) fn of(node: &Path) -> Option<Self> {
        let metadata = fs::metadata(node).ok()?;
        let mut groups = getgroups().unwrap_or_default();
        groups.push(getegid());
        Some(Self {
            mode: metadata.mode() & 0o777,
            group_id: metadata.gid(),
            group_name: group_name(metadata.gid()),
            user_id: geteuid().as_raw(),
            in_group: groups.iter().any(|group| group.as_raw() == metadata.gid()),
        })
    }
}

/// Not `getgrgid`, which in a static program loads libraries that may not match it.
fn group_name(id: u32) -> Option<String> {
    fs::read_to_string("/etc/group")
        .ok()?
        .lines()
        .find_map(|line| {
            let mut fields = line.split(':');
            let name = fields.next()?;
            (fields.nth(1)?.parse() == Ok(id)).then(|| name.to_owned())
        })
}
