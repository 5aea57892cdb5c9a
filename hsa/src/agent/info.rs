//! `hsa_agent_get_info`.

use kfd_sys::drm::DeviceFlags;
use kfd_sys::sysfs::Capability;
use kfd_thunk::topology::Processor;

use super::isa::{FBARRIERS, GRID, GROUP_SIZE};
use super::{Agent, Device};
use crate::abi::{
    AgentInfo, ClockCounters, DeviceType, Dim3, Feature, HdpFlush, MachineModel, Profile,
    QueueType, Rounding,
};
use crate::boundary::{Answer, Outcome, unknown};
use crate::runtime::Runtime;
use crate::system::{VERSION, extension_mask};
use crate::{clock, queue, settings};

/// The bits of a firmware's version that AMD's runtime shows.
const MICROCODE_MASK: u32 = 0x3ff;
/// What AMD's runtime answers where the kernel does not say.
const USUAL_LINE_BYTES: u32 = 64;

impl Runtime {
    pub(super) fn name_of(&self, agent: &Agent) -> String {
        match &agent.device {
            Some(device) => device.target.processor.to_string(),
            None => self.product_name(agent).into(),
        }
    }

    fn product_name<'a>(&self, agent: &'a Agent) -> &'a str {
        agent.product_name.get_or_init(|| match &agent.device {
            // libdrm's name for a card that its list lacks.
            Some(device) => (device.gpu.product_name().ok().flatten())
                .unwrap_or_else(|| "AMD Radeon Graphics".into()),
            None => {
                let mut all = Processor::read_all(&*self.files).into_iter().flatten();
                let first = all.find(|cpu| cpu.id == agent.word("cpu_core_id_base"));
                first.and_then(|cpu| cpu.name).unwrap_or_default()
            }
        })
    }

    pub(crate) fn agent_info(&self, agent: u64, attribute: AgentInfo, answer: Answer) -> Outcome {
        answer.0.required()?;
        let agent = self.agent(agent)?;
        let (node, is_gpu) = (&agent.node, agent.device.is_some());
        let if_gpu = |value: u32| answer.is(value * u32::from(is_gpu));
        let word = |key| answer.is(agent.word(key));
        match attribute {
            AgentInfo::NAME => answer.name(&self.name_of(agent)),
            AgentInfo::PRODUCT_NAME => answer.name(self.product_name(agent)),
            AgentInfo::VENDOR_NAME => answer.name(if is_gpu { "AMD" } else { "CPU" }),
            AgentInfo::FEATURE => if_gpu(Feature::KERNEL_DISPATCH.0),
            AgentInfo::MACHINE_MODEL => answer.is(MachineModel::LARGE),
            AgentInfo::DEFAULT_FLOAT_ROUNDING_MODE
            | AgentInfo::BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => answer.is(Rounding::NEAR),
            AgentInfo::FAST_F16_OPERATION => answer.is(is_gpu),
            AgentInfo::WAVEFRONT_SIZE => word("wave_front_size"),
            AgentInfo::WORKGROUP_MAX_DIM => answer.is([GROUP_SIZE * u16::from(is_gpu); 3]),
            AgentInfo::WORKGROUP_MAX_SIZE => if_gpu(GROUP_SIZE.into()),
            AgentInfo::GRID_MAX_DIM => answer.is(if is_gpu { GRID } else { Dim3::default() }),
            AgentInfo::GRID_MAX_SIZE => if_gpu(u32::MAX),
            AgentInfo::FBARRIER_MAX_SIZE => if_gpu(FBARRIERS),
            AgentInfo::QUEUES_MAX => if_gpu(queue::MOST_QUEUES),
            AgentInfo::QUEUE_MIN_SIZE => if_gpu(queue::FEWEST_PACKETS),
            AgentInfo::QUEUE_MAX_SIZE => if_gpu(queue::MOST_PACKETS),
            AgentInfo::QUEUE_TYPE => answer.is(QueueType::MULTI),
            AgentInfo::NODE | AgentInfo::DRIVER_NODE_ID => answer.is(node.index),
            AgentInfo::CACHE_SIZE => {
                let caches = self.data_caches(agent)?;
                let first = |level| caches.iter().find(|cache| cache.level == level);
                answer.is([1, 2, 3, 4].map(|level| first(level).map_or(0, |cache| cache.bytes)))
            }
            AgentInfo::CACHELINE_SIZE => {
                let mut caches = self.data_caches(agent)?.into_iter();
                let stated = caches.find(|cache| cache.level == 2 && cache.line_bytes != 0);
                answer.is(stated.map_or(USUAL_LINE_BYTES, |cache| cache.line_bytes))
            }
            AgentInfo::EXTENSIONS => answer.is(extension_mask(is_gpu)),
            AgentInfo::VERSION_MAJOR => answer.is(VERSION[0]),
            AgentInfo::VERSION_MINOR => answer.is(VERSION[1]),
            AgentInfo::CHIP_ID => word("device_id"),
            AgentInfo::BDFID => word("location_id"),
            AgentInfo::DOMAIN => word("domain"),
            AgentInfo::MAX_ADDRESS_WATCH_POINTS => {
                answer.is(1u32 << node.capability().watch_points_log2())
            }
            AgentInfo::ASIC_REVISION => answer.is(node.capability().asic_revision()),
            AgentInfo::MAX_WAVES_PER_CU => answer
                .is((agent.word("simd_per_cu")).saturating_mul(agent.word("max_waves_per_simd"))),
            AgentInfo::NUM_SIMDS_PER_CU => word("simd_per_cu"),
            AgentInfo::NUM_SHADER_ENGINES => answer.is(node.shader_engines().unwrap_or(0)),
            AgentInfo::NUM_SHADER_ARRAYS_PER_SE => word("simd_arrays_per_engine"),
            AgentInfo::NUM_XCC => if_gpu(node.xccs()),
            AgentInfo::UCODE_VERSION => if_gpu(agent.word("fw_version") & MICROCODE_MASK),
            AgentInfo::SDMA_UCODE_VERSION => if_gpu(agent.word("sdma_fw_version") & MICROCODE_MASK),
            AgentInfo::NUM_SDMA_ENG => word("num_sdma_engines"),
            AgentInfo::NUM_SDMA_XGMI_ENG => word("num_sdma_xgmi_engines"),
            AgentInfo::DRIVER_UID => answer.is(node.gpu_id.map_or(0, |id| id.0)),
            AgentInfo::IOMMU_SUPPORT => {
                if_gpu(node.capability().contains(Capability::ATS_PRESENT).into())
            }
            AgentInfo::AQL_EXTENSIONS => answer.is([0u8; 8]),
            // HIP would read the register back after each write, which panics an Orion O6. Without
            // it, HIP keeps kernels' arguments in system memory.
            AgentInfo::HDP_FLUSH => answer.is(HdpFlush::default()),
            _ if (AgentInfo::IMAGE_2D_MAX_ELEMENTS..=AgentInfo::IMAGE_2DADEPTH_MAX_ELEMENTS)
                .contains(&attribute) =>
            {
                answer.is([0u32; 2])
            }
            AgentInfo::IMAGE_3D_MAX_ELEMENTS => answer.is([0u32; 3]),
            _ if (AgentInfo::IMAGE_1D_MAX_ELEMENTS..=AgentInfo::IMAGE_1DB_MAX_ELEMENTS)
                .contains(&attribute)
                || (AgentInfo::IMAGE_ARRAY_MAX_LAYERS..=AgentInfo::MAX_SAMPLER_HANDLERS)
                    .contains(&attribute) =>
            {
                answer.is(0u32)
            }
            _ => match &agent.device {
                Some(device) => self.gpu_info(agent, device, attribute, answer),
                None => cpu_info(agent, attribute, answer),
            },
        }
    }

    fn gpu_info(
        &self,
        agent: &Agent,
        device: &Device,
        attribute: AgentInfo,
        answer: Answer,
    ) -> Outcome {
        let (node, gpu) = (&agent.node, &device.gpu);
        let bank = |key| {
            answer.is(node
                .banks
                .first()
                .and_then(|bank| bank.properties.get(key))
                .unwrap_or(0) as u32)
        };
        match attribute {
            AgentInfo::DEVICE => answer.is(DeviceType::GPU),
            AgentInfo::PROFILE => answer.is(Profile::BASE),
            AgentInfo::ISA => answer.is(self.isa_handle(device.target)),
            AgentInfo::COMPUTE_UNIT_COUNT | AgentInfo::COOPERATIVE_COMPUTE_UNIT_COUNT => {
                answer.is(node.compute_units().unwrap_or(0))
            }
            AgentInfo::MAX_CLOCK_FREQUENCY => answer.is(agent.word("max_engine_clk_fcompute")),
            AgentInfo::MEMORY_WIDTH => bank("width"),
            AgentInfo::MEMORY_MAX_FREQUENCY => bank("mem_clk_max"),
            AgentInfo::COOPERATIVE_QUEUES => answer.is(agent.word("num_gws") != 0),
            AgentInfo::UUID => answer.text(&settings::uuid(node), settings::uuid(node).len() + 1),
            AgentInfo::SVM_DIRECT_HOST_ACCESS => answer.is(node
                .capability()
                .contains(Capability::FLAGS_COHERENTHOSTACCESS)),
            AgentInfo::MEMORY_AVAIL => answer.is(self.free_vram(agent, device)?),
            AgentInfo::TIMESTAMP_FREQUENCY => {
                answer.is(u64::from(gpu.device_info()?.gpu_counter_freq) * 1000)
            }
            AgentInfo::ASIC_FAMILY_ID => answer.is(gpu.device_info()?.family),
            AgentInfo::NEAREST_CPU => answer.is(self.nearest_cpu(agent).handle),
            AgentInfo::MEMORY_PROPERTIES => {
                // The header's AGENT_IS_APU is 1, and its users take that for the number of a bit.
                let is_apu = gpu.device_info()?.ids_flags.contains(DeviceFlags::FUSION);
                answer.is(u64::from(is_apu) << 1)
            }
            AgentInfo::SCRATCH_LIMIT_MAX => answer.is(device.most_scratch()),
            AgentInfo::SCRATCH_LIMIT_CURRENT => answer.is(device.scratch.limit()),
            AgentInfo::CLOCK_COUNTERS => {
                let clocks = gpu.clocks()?;
                answer.is(ClockCounters {
                    gpu: clocks.gpu,
                    cpu: clocks.monotonic_raw.as_nanos() as u64,
                    system: clocks.boot_time.as_nanos() as u64,
                    system_hertz: clock::HERTZ,
                })
            }
            _ => unknown(attribute),
        }
    }
}

fn cpu_info(agent: &Agent, attribute: AgentInfo, answer: Answer) -> Outcome {
    match attribute {
        AgentInfo::DEVICE => answer.is(DeviceType::CPU),
        AgentInfo::PROFILE => answer.is(Profile::FULL),
        AgentInfo::COMPUTE_UNIT_COUNT => answer.is(agent.word("cpu_cores_count")),
        AgentInfo::MAX_CLOCK_FREQUENCY => answer.is(agent.word("max_engine_clk_ccompute")),
        AgentInfo::UUID => answer.is(*b"CPU-XX\0"),
        AgentInfo::SVM_DIRECT_HOST_ACCESS => answer.is(true),
        AgentInfo::TIMESTAMP_FREQUENCY => answer.is(clock::HERTZ),
        AgentInfo::ASIC_FAMILY_ID => answer.is(0u32),
        AgentInfo::CLOCK_COUNTERS => answer.is(ClockCounters::default()),
        AgentInfo::ISA
        | AgentInfo::NEAREST_CPU
        | AgentInfo::MEMORY_PROPERTIES
        | AgentInfo::SCRATCH_LIMIT_MAX
        | AgentInfo::SCRATCH_LIMIT_CURRENT => answer.is(0u64),
        _ => unknown(attribute),
    }
}
