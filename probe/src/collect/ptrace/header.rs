//! What a trace says of the machine.

use std::ffi::OsString;
use std::path::Path;
use std::ptr;

use kfd_thunk::door::{Door, Linux};
use kfd_thunk::topology::{Node, Topology};

use crate::collect::host::platform;
use crate::model::trace::{GpuNode, Header, SCHEMA};

pub(crate) fn read(command: &[OsString], kernel_log: bool) -> Header {
    let platform = platform::read(&Linux, None);
    let gpu = |node: &Node| GpuNode {
        node: node.index,
        gpu_id: node.gpu_id.map(|id| id.0),
        large_bar: node.has_large_bar(),
        properties: (node.properties.iter())
            .map(|(key, value)| (key.to_owned(), value))
            .collect(),
    };
    let nodes = Topology::read_nodes(&Linux).unwrap_or_default();
    let words = command.iter();
    Header {
        schema: SCHEMA,
        kfdprobe: env!("CARGO_PKG_VERSION").into(),
        command: words.map(|word| word.display().to_string()).collect(),
        // The stack is at the top of user space.
        address_bits: usize::BITS - ptr::from_ref(&platform).addr().leading_zeros(),
        arch: platform.arch,
        kernel: platform.kernel,
        page_size: Linux.page_size(),
        in_container: platform.in_container,
        driver_present: Path::new("/sys/class/kfd").exists(),
        kernel_log,
        gpus: Vec::from_iter(nodes.iter().filter(|node| node.is_gpu()).map(gpu)),
    }
}
