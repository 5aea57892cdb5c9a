//! The checks themselves, in the driver's order.
//!
//! Each function is named after the one in `drivers/gpu/drm/amd/amdkfd` whose verdict it predicts.

use kfd_sys::kfd::{self, AllocFlags, CreateQueue, QueueType};

use super::sizes::round_up;
use super::{Context, Mapping, QueueSizes, Rule, RuleSet, Source, Switch, Violation, Wanted};
use crate::GPU_PAGE_BYTES;
use crate::topology::Node;

type Checked<T = ()> = Result<T, Violation>;

/// `rules` has no unknown switch, and takes the place of the context's.
pub(super) fn first_violation(
    args: &CreateQueue,
    context: &Context<'_>,
    rules: RuleSet,
) -> Option<Violation> {
    let driver = Driver {
        args,
        context,
        rules,
        page: context.page_size as u64,
    };
    driver.create_queue().err()
}

fn demand(rule: Rule, what: &'static str, sent: impl Into<u64>, wanted: Wanted) -> Checked {
    let sent = sent.into();
    if wanted.admits(sent) {
        return Ok(());
    }
    refuse(rule, what, sent, wanted)
}

fn refuse<T>(rule: Rule, what: &'static str, sent: impl Into<u64>, wanted: Wanted) -> Checked<T> {
    Err(Violation {
        rule,
        what,
        sent: sent.into(),
        wanted,
    })
}

/// A buffer of the queue: its rule, its argument, and how to speak of its mapping's length.
struct Part(Rule, &'static str, &'static str);

#[rustfmt::skip]
mod part {
    use super::{Part, Rule::*};

    pub(super) const WRITE_POINTER: Part =
        Part(WritePointerMapping, "write_pointer_address", "the length of the write pointer's mapping");
    pub(super) const READ_POINTER: Part =
        Part(ReadPointerMapping, "read_pointer_address", "the length of the read pointer's mapping");
    pub(super) const RING: Part =
        Part(RingMapping, "ring_base_address", "the length of the ring's mapping");
    pub(super) const EOP: Part =
        Part(EopMapping, "eop_buffer_address", "the length of the EOP buffer's mapping");
    pub(super) const CWSR: Part =
        Part(CwsrMapping, "ctx_save_restore_address", "the length of the context-save area's mapping");
}

struct Driver<'a> {
    args: &'a CreateQueue,
    context: &'a Context<'a>,
    rules: RuleSet,
    page: u64,
}

impl Driver<'_> {
    fn has(&self, switch: Switch) -> bool {
        self.rules.is_on(switch)
    }

    fn create_queue(&self) -> Checked {
        let args = self.args;
        self.set_queue_properties_from_user()?;
        let Some(node) = self.context.node else {
            let wanted = Wanted::That("a GPU that this process can see");
            return refuse(Rule::GpuId, "gpu_id", args.gpu_id, wanted);
        };
        if !self.context.vm_acquired {
            let wanted = Wanted::That("a GPU that has had ACQUIRE_VM");
            return refuse(Rule::VmAcquired, "gpu_id", args.gpu_id, wanted);
        }
        if args.queue_type == QueueType::SDMA_BY_ENG_ID {
            let count = |key| node.properties.get(key).unwrap_or(0);
            let engines = count("num_sdma_engines").saturating_add(count("num_sdma_xgmi_engines"));
            let wanted = Wanted::AtMost(engines.saturating_sub(1));
            demand(
                Rule::SdmaEngine,
                "sdma_engine_id",
                args.sdma_engine_id,
                wanted,
            )?;
        }

        let mes = node.gfx().is_some_and(|gfx| gfx.has_mes());
        if self.has(Switch::BuffersChecked) {
            self.acquire_buffers(node)?;
        } else if mes {
            self.lookup_write_pointer()?;
            self.map_write_pointer_to_gart()?;
        }

        let partitionable = node.gfx().is_some_and(|g| g.major == 9 && g.minor >= 4);
        let most = Wanted::AtMost(if partitionable { 255 } else { 127 });
        let count = u64::from(self.context.queues) + 1;
        demand(Rule::QueueCount, "the number of queues", count, most)?;
        if mes {
            self.map_write_pointer_to_gart()?;
        }
        Ok(())
    }

    fn set_queue_properties_from_user(&self) -> Checked {
        let args = self.args;
        let percentage = match self.has(Switch::PercentageInLowByte) {
            true => args.queue_percentage & 0xff,
            false => args.queue_percentage,
        };
        let most = Wanted::AtMost(kfd::MAX_QUEUE_PERCENTAGE.into());
        demand(Rule::Percentage, "queue_percentage", percentage, most)?;
        let most = Wanted::AtMost(kfd::MAX_QUEUE_PRIORITY.into());
        demand(Rule::Priority, "queue_priority", args.queue_priority, most)?;
        self.access_ok(&part::RING, args.ring_base_address, 8)?;

        let power_of_two = |rule, what, size: u32| match size.count_ones() {
            0 | 1 => Ok(()),
            _ => refuse(rule, what, size, Wanted::That("a power of two")),
        };
        power_of_two(Rule::RingSize, "ring_size", args.ring_size)?;
        if self.has(Switch::MetadataRing) {
            let size = args.metadata_ring_size;
            power_of_two(Rule::MetadataRingSize, "metadata_ring_size", size)?;
        }

        self.access_ok(&part::READ_POINTER, args.read_pointer_address, 4)?;
        self.access_ok(&part::WRITE_POINTER, args.write_pointer_address, 4)?;
        self.access_ok(&part::EOP, args.eop_buffer_address, 4)?;
        self.access_ok(&part::CWSR, args.ctx_save_restore_address, 4)?;

        let last = match self.has(Switch::SdmaByEngine) {
            true => QueueType::SDMA_BY_ENG_ID,
            false => QueueType::SDMA_XGMI,
        };
        let known = Wanted::AtMost(last.0.into());
        demand(Rule::QueueType, "queue_type", args.queue_type.0, known)
    }

    fn access_ok(&self, part: &Part, address: u64, bytes: u64) -> Checked {
        let end = 1u64 << self.context.address_bits.clamp(32, 63);
        demand(
            Rule::UserAddress,
            part.1,
            address,
            Wanted::AtMost(end - bytes),
        )
    }

    fn acquire_buffers(&self, node: &Node) -> Checked {
        let args = self.args;
        self.buffer_get(&part::WRITE_POINTER, args.write_pointer_address, self.page)?;
        self.buffer_get(&part::READ_POINTER, args.read_pointer_address, self.page)?;
        self.buffer_get(&part::RING, args.ring_base_address, self.ring_bytes(node))?;
        if args.queue_type != QueueType::COMPUTE && args.queue_type != QueueType::COMPUTE_AQL {
            return Ok(());
        }

        let sizes = QueueSizes::of(node, self.context.page_size, self.rules).unwrap_or_default();
        let at_least_if = |switch, size: u32| match self.has(switch) {
            true => Wanted::AtLeast(size.into()),
            false => Wanted::Exactly(size.into()),
        };
        if args.eop_buffer_address != 0 {
            // The driver keeps only the low half of this argument.
            let mut bytes = args.eop_buffer_size & u64::from(u32::MAX);
            let wanted = at_least_if(Switch::LargerEopAllowed, sizes.eop);
            demand(Rule::EopSize, "eop_buffer_size", bytes, wanted)?;
            if self.has(Switch::LargerEopAllowed) {
                bytes = round_up(bytes, self.page);
            }
            self.buffer_get(&part::EOP, args.eop_buffer_address, bytes)?;
        }

        let wanted = Wanted::Exactly(sizes.control_stack.into());
        demand(
            Rule::ControlStackSize,
            "ctl_stack_size",
            args.ctl_stack_size,
            wanted,
        )?;
        let context_save = args.ctx_save_restore_size;
        let wanted = at_least_if(Switch::LargerCwsrAllowed, sizes.context_save);
        demand(
            Rule::CwsrSize,
            "ctx_save_restore_size",
            context_save,
            wanted,
        )?;

        let sent = QueueSizes {
            context_save,
            ..sizes
        };
        let address = args.ctx_save_restore_address;
        let total = sent.total(node.xccs(), self.context.page_size);
        match self.buffer_get(&part::CWSR, address, total) {
            Err(_) if self.buffer_svm_get(address, total) => Ok(()),
            verdict => verdict,
        }
    }

    /// The length that the ring's mapping must have.
    fn ring_bytes(&self, node: &Node) -> u64 {
        let aql = self.args.queue_type == QueueType::COMPUTE_AQL;
        let legacy = node.gfx().is_some_and(|gfx| matches!(gfx.major, 7 | 8));
        let mut bytes = u64::from(self.args.ring_size);
        if self.has(Switch::SmallRingRaised) {
            bytes = bytes.max(kfd::MIN_QUEUE_RING_SIZE.into());
        }
        if aql && legacy && self.has(Switch::LegacyRingHalved) {
            bytes /= 2;
        } else if aql && self.has(Switch::MetadataRing) {
            bytes += u64::from(self.args.metadata_ring_size);
        }
        if self.has(Switch::RingRoundedToPage) {
            bytes = round_up(bytes, self.page);
        }
        bytes
    }

    fn lookup(&self, part: &Part, address: u64) -> Checked<&Mapping> {
        let mut buffers = (self.context.mappings.iter())
            .filter(|mapping| matches!(mapping.source, Source::Buffer { .. }));
        match buffers.find(|mapping| contains(mapping, address)) {
            Some(mapping) => Ok(mapping),
            None => {
                let wanted = Wanted::That("an address that is mapped on this GPU");
                refuse(part.0, part.1, address, wanted)
            }
        }
    }

    /// The address must be in the first GPU page of a mapping that is `bytes` long. The driver
    /// compares whole GPU pages, so it does not test a length below one.
    fn buffer_get(&self, part: &Part, address: u64, bytes: u64) -> Checked {
        let mapping = self.lookup(part, address)?;
        if address - mapping.address >= GPU_PAGE_BYTES {
            let wanted = Wanted::That("an address in the first 4 KiB of its mapping");
            return refuse(part.0, part.1, address, wanted);
        }
        match bytes - bytes % GPU_PAGE_BYTES {
            0 => Ok(()),
            length => demand(part.0, part.2, mapping.bytes, Wanted::Exactly(length)),
        }
    }

    /// Whether the driver takes always-mapped SVM ranges to cover the area. It credits each range
    /// with its whole length, even one that starts before the area does.
    fn buffer_svm_get(&self, mut address: u64, mut bytes: u64) -> bool {
        while bytes != 0 {
            let mut ranges = self.context.mappings.iter();
            let covers = |m: &&Mapping| m.source == Source::AlwaysMappedSvm && contains(m, address);
            let Some(range) = ranges.find(covers) else {
                return false;
            };
            bytes = bytes.saturating_sub(range.bytes);
            address = address.wrapping_add(range.bytes);
        }
        true
    }

    /// The one buffer that kernels before 6.12 look at, and only for MES.
    fn lookup_write_pointer(&self) -> Checked {
        let Part(rule, argument, length) = part::WRITE_POINTER;
        let address = self.args.write_pointer_address;
        if self.page > GPU_PAGE_BYTES {
            // They look a CPU page's number up among GPU pages.
            let wanted = Wanted::That("4 KiB CPU pages, without which it cannot find the buffer");
            return refuse(rule, argument, address, wanted);
        }
        let mapping = self.lookup(&part::WRITE_POINTER, address)?;
        demand(rule, length, mapping.bytes, Wanted::AtMost(self.page))
    }

    /// MES polls the write pointer through the kernel's own address space.
    fn map_write_pointer_to_gart(&self) -> Checked {
        let (address, gpu_id) = (self.args.write_pointer_address, self.args.gpu_id);
        let mapping = self.lookup(&part::WRITE_POINTER, address)?;
        let Source::Buffer { owner, flags } = mapping.source else {
            return Ok(());
        };
        if self.has(Switch::BuffersChecked) {
            let what = "the GPU that the write pointer's buffer was allocated on";
            demand(
                Rule::WritePointerDevice,
                what,
                owner.0,
                Wanted::Exactly(gpu_id.into()),
            )?;
        }
        if flags.contains(AllocFlags::USERPTR) {
            let wanted = Wanted::That("an address in GTT memory, not in a userptr");
            return refuse(
                Rule::WritePointerMemory,
                part::WRITE_POINTER.1,
                address,
                wanted,
            );
        }
        Ok(())
    }
}

fn contains(mapping: &Mapping, address: u64) -> bool {
    address
        .checked_sub(mapping.address)
        .is_some_and(|offset| offset < mapping.bytes)
}
