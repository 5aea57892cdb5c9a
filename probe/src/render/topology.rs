//! KFD's topology, as text and as JSON.

use std::collections::BTreeMap;

use itertools::Itertools;
use kfd_thunk::sys::sysfs::{CacheType, HeapType, LinkType};
use kfd_thunk::topology::{Bank, Cache, Link, Node, Topology};
use serde_json::{Map, Value, json};

use super::findings::{BOLD, PLAIN};
use super::page::Page;
use crate::model::units;

/// The number that `--gpu` takes.
fn gpu_number(topology: &Topology, node: &Node) -> Option<usize> {
    topology.gpus().position(|gpu| gpu.index == node.index)
}

fn caches<'a>(topology: &'a Topology, node: &Node) -> impl Iterator<Item = &'a Cache> {
    (topology.caches.iter()).filter(|cache| cache.node == node.index)
}

fn links<'a>(topology: &'a Topology, node: &Node) -> impl Iterator<Item = &'a Link> {
    topology.links.iter().filter(|link| link.from == node.index)
}

pub(crate) fn node_json(topology: &Topology, node: &Node) -> Value {
    let bank = |bank: &Bank| json!({"heap": heap_name(bank), "bytes": bank.bytes});
    let cache = |cache: &Cache| json!({"level": cache.level, "kind": cache_kind(cache), "bytes": cache.bytes});
    let link = |link: &Link| json!({"to": link.to, "kind": link_kind(link), "indirect": link.indirect, "atomics": link.has_atomics(), "weight": link.properties.get("weight")});
    // The two ids are serial numbers, which have no place in a bug report.
    let is_serial = |key: &str| matches!(key, "unique_id" | "hive_id");
    let properties = node.properties.iter().filter(|(key, _)| !is_serial(key));
    json!({
        "index": node.index,
        "kind": if node.is_gpu() { "gpu" } else { "cpu" },
        "gpu": gpu_number(topology, node),
        "hidden": node.hidden,
        "gfx": node.gfx().map(|gfx| gfx.to_string()),
        "name": node.name,
        "gpu_id": node.gpu_id.map(|id| id.0),
        "pci_address": node.pci_address().map(|address| address.to_string()),
        "render_minor": node.render_minor(),
        "cpu_cores": node.properties.get("cpu_cores_count"),
        "compute_units": node.compute_units(),
        "vram_bytes": node.vram_bytes(),
        "large_bar": node.has_large_bar(),
        "banks": node.banks.iter().map(bank).collect::<Value>(),
        "caches": caches(topology, node).map(cache).collect::<Value>(),
        "links": links(topology, node).map(link).collect::<Value>(),
        "properties": properties.map(|(key, value)| (key.to_owned(), value.into())).collect::<Map<_, _>>(),
    })
}

pub(crate) fn node_text(page: &mut Page, topology: &Topology, node: &Node) {
    let label = format!("node {}: ", node.index);
    page.item(BOLD, &label, &heading(topology, node));

    let bank = |bank: &Bank| format!("{} {}", units::bytes(bank.bytes), heap_name(bank));
    let gaps = (topology.gaps.iter().filter(|gap| gap.node == node.index))
        .map(|gap| format!("{} ({} of {} read)", gap.part, gap.found, gap.promised));
    for (label, items) in [
        ("  memory   ", node.banks.iter().map(bank).collect()),
        ("  caches   ", cache_groups(caches(topology, node))),
        ("  links    ", link_groups(links(topology, node))),
        ("  missing  ", gaps.collect()),
    ] {
        if !items.is_empty() {
            page.item(PLAIN, label, &items.join("; "));
        }
    }
}

fn heading(topology: &Topology, node: &Node) -> String {
    let parts = match gpu_number(topology, node) {
        None => {
            let cores = node.properties.get("cpu_cores_count");
            let cores = cores.map(|count| units::count(count as usize, "core"));
            vec![Some("CPU".to_owned()), cores]
        }
        Some(number) if node.hidden => return format!("GPU {number}, hidden by a device cgroup"),
        Some(number) => {
            let chip = match (node.gfx(), node.properties.get("gfx_target_version")) {
                (None, _) => "unknown chip".into(),
                (Some(gfx), None) => format!("{gfx} (by its device id)"),
                (Some(gfx), Some(_)) => gfx.to_string(),
            };
            vec![
                Some(format!("GPU {number}, {chip}")),
                node.compute_units().map(|n| units::count(n as usize, "CU")),
                node.pci_address().map(|address| format!("at {address}")),
                node.render_minor().map(|minor| format!("renderD{minor}")),
            ]
        }
    };
    parts.iter().flatten().join(", ")
}

fn cache_groups<'a>(caches: impl Iterator<Item = &'a Cache>) -> Vec<String> {
    let kinds = caches.map(|cache| (cache.level, cache_kind(cache), cache.bytes));
    let group = |(count, (level, kind, bytes))| {
        format!("L{level} {kind} {count} x {}", units::bytes(bytes))
    };
    kinds.sorted().dedup_with_count().map(group).collect()
}

fn link_groups<'a>(links: impl Iterator<Item = &'a Link>) -> Vec<String> {
    let mut targets: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for link in links {
        let key = (link.indirect, link_kind(link), link.has_atomics());
        targets.entry(key).or_default().push(link.to.to_string());
    }
    let group = |((indirect, kind, atomics), to): (_, Vec<String>)| {
        let indirect = if indirect { "indirect " } else { "" };
        let atomics = match atomics {
            Some(false) => " (no atomics)",
            _ => "",
        };
        format!("{indirect}{kind}{atomics} to node {}", to.join(", "))
    };
    targets.into_iter().map(group).collect()
}

fn heap_name(bank: &Bank) -> &'static str {
    match bank.heap {
        HeapType::SYSTEM => "system",
        HeapType::FB_PUBLIC => "visible-vram",
        HeapType::FB_PRIVATE => "private-vram",
        _ => "other",
    }
}

fn cache_kind(cache: &Cache) -> &'static str {
    let holds = |kind| cache.kind.contains(kind);
    match (holds(CacheType::DATA), holds(CacheType::INSTRUCTION)) {
        (true, false) => "data",
        (false, true) => "instruction",
        _ => "unified",
    }
}

fn link_kind(link: &Link) -> &'static str {
    match link.kind {
        LinkType::PCIEXPRESS => "pcie",
        LinkType::XGMI => "xgmi",
        _ => "other",
    }
}
