//! What KFD's topology leaves out about a CPU node: its processors' names, and their caches.

use std::path::{Path, PathBuf};

use kfd_sys::sysfs::CacheType;

use crate::Result;
use crate::door::{Files, Traced, unless_short};

/// More than any kernel can have. It keeps a damaged list from exhausting memory.
const MOST_PROCESSORS: u32 = 1 << 16;

/// One logical processor, from `/proc/cpuinfo`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Processor {
    /// Linux's number for it.
    pub number: u32,
    /// KFD's, as in `cpu_core_id_base`: the APIC id on x86, and elsewhere the same as `number`.
    pub id: u32,
    /// Its model. arm64 kernels give none.
    pub name: Option<String>,
}

impl Processor {
    /// Those that are online, or none if the file cannot be read.
    ///
    /// It fails only if the process runs out of descriptors or memory.
    pub fn read_all(files: &dyn Files) -> Result<Vec<Self>> {
        let text = unless_short(&Traced(files), |files| {
            files.text(Path::new("/proc/cpuinfo"))
        })?;
        let mut all: Vec<Self> = Vec::new();
        for (key, value) in text
            .iter()
            .flat_map(|text| text.lines())
            .filter_map(|l| l.split_once(':'))
        {
            match (key.trim(), value.trim().parse(), all.last_mut()) {
                ("processor", Ok(number), _) => all.push(Self {
                    number,
                    id: number,
                    name: None,
                }),
                ("apicid", Ok(id), Some(last)) => last.id = id,
                ("model name", _, Some(last)) => last.name = Some(value.trim().to_owned()),
                _ => {}
            }
        }
        Ok(all)
    }
}

/// One instance of a CPU's cache. What the firmware does not describe is 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CpuCache {
    /// 1 for L1.
    pub level: u32,
    /// What it holds.
    pub kind: CacheType,
    /// Its size.
    pub bytes: u64,
    /// The size of a line.
    pub line_bytes: u32,
    /// How many lines share a tag.
    pub lines_per_tag: u32,
    /// Its associativity.
    pub ways: u32,
    /// The [numbers](Processor::number) of the processors that share it, lowest first.
    pub processors: Vec<u32>,
}

impl CpuCache {
    /// The caches of a NUMA node's processors, each once. A CPU node's index is its NUMA node.
    ///
    /// A cache that spans nodes counts as its first processor's. What cannot be read is left out.
    /// It fails only if the process runs out of descriptors or memory.
    pub fn read_all(files: &dyn Files, numa_node: u32) -> Result<Vec<Self>> {
        unless_short(&Traced(files), |files| Self::scan(files, numa_node))
    }

    fn scan(files: &dyn Files, numa_node: u32) -> Vec<Self> {
        let mut cpus = numbered(
            files,
            format!("/sys/devices/system/node/node{numa_node}").into(),
            "cpu",
        );
        // A kernel without NUMA has no such folder.
        if cpus.is_empty() && numa_node == 0 {
            cpus = numbered(files, "/sys/devices/system/cpu".into(), "cpu");
        }
        let caches_of = |(cpu, folder): (u32, PathBuf)| {
            let indices = numbered(files, folder.join("cache"), "index").into_iter();
            indices.filter_map(move |(_, folder)| Self::read(files, &folder, cpu))
        };
        cpus.into_iter().flat_map(caches_of).collect()
    }

    /// `None` unless `cpu` is the first to share it.
    fn read(files: &dyn Files, folder: &Path, cpu: u32) -> Option<Self> {
        let text = |name| files.text(&folder.join(name)).unwrap_or_default();
        let number = |name| text(name).parse().unwrap_or(0);
        let processors = parse_list(&text("shared_cpu_list"))?;
        (processors.first() == Some(&cpu)).then_some(())?;
        let kibibytes: u32 = text("size").trim_end_matches('K').parse().unwrap_or(0);
        Some(Self {
            level: number("level"),
            kind: CacheType::CPU
                | match text("type").as_str() {
                    "Data" => CacheType::DATA,
                    "Instruction" => CacheType::INSTRUCTION,
                    "Unified" => CacheType::DATA | CacheType::INSTRUCTION,
                    _ => CacheType::empty(),
                },
            bytes: u64::from(kibibytes) << 10,
            line_bytes: number("coherency_line_size"),
            lines_per_tag: number("physical_line_partition"),
            ways: number("ways_of_associativity"),
            processors,
        })
    }
}

fn numbered(files: &dyn Files, folder: PathBuf, prefix: &str) -> Vec<(u32, PathBuf)> {
    super::numbered(files, &folder, prefix).unwrap_or_default()
}

/// Reads a list such as `0-3,8`.
fn parse_list(text: &str) -> Option<Vec<u32>> {
    let mut numbers = Vec::new();
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let last: u32 = last.parse().ok()?;
        (last < MOST_PROCESSORS).then_some(())?;
        numbers.extend(first.parse().ok()?..=last);
        (numbers.len() <= MOST_PROCESSORS as usize).then_some(())?;
    }
    Some(numbers)
}
