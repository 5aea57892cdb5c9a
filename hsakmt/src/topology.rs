//! The topology, in the C interface's structures.

use std::iter;
use std::ops::RangeInclusive;

use kfd_sys::drm::DeviceFlags;
use kfd_sys::sysfs::Capability;
use kfd_thunk::door::Files;
use kfd_thunk::topology::{Bank, Cache, CpuCache, Link, Node, Processor, Properties, Topology};

use crate::abi::{
    CacheProperties, Heap, LinkProperties, MICROCODE_MASK, MemoryProperties, NodeProperties,
    SystemProperties, engine_id,
};
use crate::boundary::{Outcome, Ptr, require};
use crate::library::Library;
use crate::machine::{Connection, Device, Machine};
use crate::settings::Settings;

const SGPR_BYTES_PER_CU: u32 = 0x4000;

pub(crate) struct Description {
    pub system: SystemProperties,
    nodes: Vec<NodeDescription>,
}

struct NodeDescription {
    properties: NodeProperties,
    banks: Vec<MemoryProperties>,
    caches: Vec<CacheProperties>,
    links: Vec<LinkProperties>,
}

impl Library {
    pub(crate) fn node_properties(&self, node: u32, properties: Ptr<NodeProperties>) -> Outcome {
        self.describe(node, properties, |node| properties.write(node.properties))
    }

    pub(crate) fn banks(&self, node: u32, count: u32, banks: Ptr<MemoryProperties>) -> Outcome {
        self.describe(node, banks, |node| {
            let padded =
                (node.banks.iter().copied()).chain(iter::repeat(MemoryProperties::default()));
            banks.write_all(padded.take(count as usize))
        })
    }

    pub(crate) fn caches(&self, node: u32, count: u32, caches: Ptr<CacheProperties>) -> Outcome {
        self.describe(node, caches, |node| {
            write_first(&node.caches, count, caches)
        })
    }

    pub(crate) fn links(&self, node: u32, count: u32, links: Ptr<LinkProperties>) -> Outcome {
        self.describe(node, links, |node| write_first(&node.links, count, links))
    }

    fn describe<T>(
        &self,
        node: u32,
        to: Ptr<T>,
        write: impl FnOnce(&NodeDescription) -> Outcome,
    ) -> Outcome {
        to.required()?;
        write(&self.system_with(&[node])?.description.nodes[node as usize])
    }
}

fn write_first<T: Copy>(items: &[T], count: u32, to: Ptr<T>) -> Outcome {
    require!(
        count as usize <= items.len(),
        "the node has {}, not {count}",
        items.len()
    );
    to.write_all(items[..count as usize].iter().copied())
}

impl Description {
    pub(crate) fn of(
        machine: &Machine,
        connection: &Connection,
        settings: &Settings,
        files: &dyn Files,
    ) -> Outcome<Self> {
        let (topology, processors) = (&machine.topology, Processor::read_all(files)?);
        let describe = |(number, node): (u32, &Node)| {
            let caches = topology
                .caches
                .iter()
                .filter(|cache| cache.node == node.index);
            let links = topology.links.iter().filter(|link| link.from == node.index);
            let mut description = NodeDescription {
                properties: node_properties(node),
                banks: node.banks.iter().map(bank).collect(),
                caches: caches.map(gpu_cache).collect(),
                links: links.filter_map(|each| link(each, machine)).collect(),
            };
            match machine.device(number) {
                Some(device) => description.add_gpu(device, connection, settings),
                None => description.add_cpu(node, &processors, files)?,
            }
            description.properties.memory_banks = description.banks.len() as u32;
            description.properties.caches = description.caches.len() as u32;
            description.properties.links = description.links.len() as u32;
            Ok(description)
        };
        let nodes = (0..)
            .zip(&topology.nodes)
            .map(describe)
            .collect::<Outcome<Vec<_>>>()?;
        let platform = Topology::platform(files)?;
        let platform = low_words(&platform);
        let system = SystemProperties {
            nodes: nodes.len() as u32,
            platform_oem: platform("platform_oem"),
            platform_id: platform("platform_id"),
            platform_revision: platform("platform_rev"),
        };
        Ok(Self { system, nodes })
    }
}

impl NodeDescription {
    fn add_gpu(&mut self, device: &Device, connection: &Connection, settings: &Settings) {
        let (gpu, properties) = (&device.gpu, &mut self.properties);
        let gfx = settings.gfx_override.unwrap_or(gpu.gfx());
        properties.engine_id = engine_id(gfx, properties.engine_id);
        let chip = format!("GFX{:02x}{:02x}{:02x}", gfx.major, gfx.minor, gfx.stepping);
        properties.chip_name = terminated(chip.bytes());
        let product = connection
            .libdrm(gpu)
            .and_then(|drm| drm.product_name.as_deref());
        properties.product_name = terminated(product.unwrap_or_default().encode_utf16());
        properties.shader_engines = gpu.node().shader_engines().unwrap_or(0);
        properties.xccs = gpu.node().xccs();
        properties.vgpr_bytes_per_cu = gpu.gfx().vgpr_bytes_per_cu();
        properties.sgpr_bytes_per_cu = SGPR_BYTES_PER_CU;
        if let Ok(info) = gpu.device_info() {
            properties.family = info.family;
            properties.integrated = info.ids_flags.contains(DeviceFlags::FUSION).into();
        }
        if !(settings.use_svm && gpu.has_svm()) {
            properties.capability &= !Capability::SVMAPI_SUPPORTED.bits();
        }

        let span = |range: RangeInclusive<u64>| {
            (
                *range.start(),
                range.end().wrapping_sub(*range.start()).wrapping_add(1),
            )
        };
        let lds = (
            *gpu.lds_aperture().start(),
            u64::from(properties.lds_kib) << 10,
        );
        let mmio = (device.mmio.iter())
            .map(|page| (Heap::MMIO_REMAP, (page.address(), page.bytes() as u64)));
        let apertures = [
            (Heap::GPU_LDS, lds),
            (Heap::GPU_SCRATCH, span(gpu.scratch_aperture())),
            (Heap::DEVICE_SVM, span(gpu.kfd().aperture())),
        ];
        for (heap, (base, bytes)) in apertures.into_iter().chain(mmio) {
            self.banks.push(MemoryProperties {
                heap,
                bytes,
                base,
                ..Default::default()
            });
        }
    }

    fn add_cpu(&mut self, node: &Node, processors: &[Processor], files: &dyn Files) -> Outcome {
        let first = processors
            .iter()
            .find(|cpu| cpu.id == self.properties.first_cpu_core);
        if let Some(name) = first
            .and_then(|cpu| cpu.name.as_ref())
            .filter(|_| self.properties.cpu_cores > 0)
        {
            self.properties.chip_name = terminated(name.bytes());
            self.properties.product_name = terminated(name.encode_utf16());
        }
        if self.caches.is_empty() {
            let caches = CpuCache::read_all(files, node.index)?;
            (self.caches).extend(caches.iter().map(|cache| cpu_cache(cache, processors)));
        }
        Ok(())
    }
}

/// What comes straight from sysfs.
fn node_properties(node: &Node) -> NodeProperties {
    let (word, wide) = (low_words(&node.properties), |key| {
        node.properties.get(key).unwrap_or(0)
    });
    NodeProperties {
        cpu_cores: word("cpu_cores_count"),
        simds: word("simd_count"),
        first_cpu_core: word("cpu_core_id_base"),
        first_simd: word("simd_id_base"),
        capability: word("capability"),
        waves_per_simd: word("max_waves_per_simd"),
        lds_kib: word("lds_size_in_kb"),
        gds_kib: word("gds_size_in_kb"),
        wave_size: word("wave_front_size"),
        arrays_per_engine: word("simd_arrays_per_engine"),
        cus_per_array: word("cu_per_simd_array"),
        simds_per_cu: word("simd_per_cu"),
        scratch_slots_per_cu: word("max_slots_scratch_cu"),
        engine_id: word("fw_version") & MICROCODE_MASK,
        vendor_id: word("vendor_id") as u16,
        device_id: word("device_id") as u16,
        location_id: word("location_id"),
        local_memory_bytes: wide("local_mem_size"),
        gpu_mhz: word("max_engine_clk_fcompute"),
        cpu_mhz: word("max_engine_clk_ccompute"),
        render_minor: word("drm_render_minor"),
        sdma_microcode: word("sdma_fw_version") & MICROCODE_MASK,
        debug_properties: wide("debug_prop"),
        hive_id: wide("hive_id"),
        sdma_engines: word("num_sdma_engines"),
        sdma_xgmi_engines: word("num_sdma_xgmi_engines"),
        sdma_queues_per_engine: word("num_sdma_queues_per_engine") as u8,
        compute_queues: word("num_cp_queues") as u8,
        gws: word("num_gws") as u8,
        domain: word("domain"),
        unique_id: wide("unique_id"),
        gpu_id: node.gpu_id.map_or(0, |id| id.0),
        ..Default::default()
    }
}

fn bank(bank: &Bank) -> MemoryProperties {
    let word = low_words(&bank.properties);
    MemoryProperties {
        heap: Heap(bank.heap.0),
        bytes: bank.bytes,
        flags: word("flags"),
        width: word("width"),
        mhz: word("mem_clk_max"),
        base: 0,
    }
}

fn gpu_cache(cache: &Cache) -> CacheProperties {
    let word = low_words(&cache.properties);
    CacheProperties {
        first_processor: word("processor_id_low"),
        level: cache.level,
        size: word("size"),
        line_bytes: word("cache_line_size"),
        lines_per_tag: word("cache_lines_per_tag"),
        ways: word("association"),
        latency: word("latency"),
        kind: cache.kind.bits(),
        siblings: std::array::from_fn(|index| (cache.siblings.get(index) == Some(&true)).into()),
    }
}

fn cpu_cache(cache: &CpuCache, processors: &[Processor]) -> CacheProperties {
    let sharers = processors
        .iter()
        .filter(|cpu| cache.processors.contains(&cpu.number));
    let ids: Vec<_> = sharers.map(|cpu| cpu.id).collect();
    CacheProperties {
        first_processor: ids.first().copied().unwrap_or(0),
        level: cache.level,
        size: cache.bytes.try_into().unwrap_or(u32::MAX),
        line_bytes: cache.line_bytes,
        lines_per_tag: cache.lines_per_tag,
        ways: cache.ways,
        latency: 0,
        kind: cache.kind.bits(),
        siblings: std::array::from_fn(|id| ids.contains(&(id as u32)).into()),
    }
}

/// `None` if it leads to a hidden GPU.
fn link(link: &Link, machine: &Machine) -> Option<LinkProperties> {
    let word = low_words(&link.properties);
    Some(LinkProperties {
        kind: link.kind.0,
        major: word("version_major"),
        minor: word("version_minor"),
        from: machine.node_at(link.from)?,
        to: machine.node_at(link.to)?,
        weight: word("weight"),
        least_latency: word("min_latency"),
        most_latency: word("max_latency"),
        least_bandwidth: word("min_bandwidth"),
        most_bandwidth: word("max_bandwidth"),
        transfer_bytes: word("recommended_transfer_size"),
        flags: link.flags.bits(),
    })
}

/// Looks keys up as C sees them: cut to 32 bits, and 0 if the kernel has none.
fn low_words(properties: &Properties) -> impl Fn(&str) -> u32 {
    |key| properties.get(key).unwrap_or(0) as u32
}

/// As much of a text as fits in front of a terminating zero.
fn terminated<T: Copy + Default, const N: usize>(text: impl Iterator<Item = T>) -> [T; N] {
    let mut units = text.take(N - 1).fuse();
    std::array::from_fn(|_| units.next().unwrap_or_default())
}
