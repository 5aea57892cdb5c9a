//! How large a compute queue's context-save area (CWSR) and EOP buffer must be.

use super::{RuleSet, Switch};
use crate::chips::{Chip, LARGE_LDS, TLB_ERRATUM};
use crate::topology::Node;
use crate::{GPU_PAGE_BYTES, Gfx};

/// The header, and one entry that ends the stack.
const STACK_OVERHEAD: u64 = 40 + 8;
/// The most that gfx10 hardware can address.
const GFX10_MAX_STACK: u64 = 0x7000;
const DEBUGGER_BYTES_PER_WAVE: u64 = 32;

/// The sizes that go with one compute queue, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSizes {
    /// CREATE_QUEUE's `ctl_stack_size`.
    pub control_stack: u32,
    /// CREATE_QUEUE's `ctx_save_restore_size`: one XCC's control stack and wave state.
    pub context_save: u32,
    /// Room for a debugger, for each XCC. It is allocated but not declared.
    pub debugger: u32,
    /// CREATE_QUEUE's `eop_buffer_size`.
    pub eop: u32,
}

impl QueueSizes {
    /// What the driver wants for this GPU: its own figures where sysfs has them, else the formula
    /// that `rules` imply. `None` if the node does not describe a GPU that can save its waves.
    pub fn of(node: &Node, page_size: usize, rules: RuleSet) -> Option<Self> {
        let gfx = node.gfx()?;
        let mut formula = Formula::new(gfx, page_size);
        formula.stack_in_gpu_pages = rules.is_on(Switch::StackInGpuPages);
        if gfx == Gfx::new(11, 5, 1) && rules.get(Switch::Gfx1151LargeRegisterFile) == Some(false) {
            formula.vgpr_bytes_per_cu = 0x4_0000;
        }
        let sizes = formula.apply(node)?;
        let exported = |key| node.properties.nonzero(key);
        Some(Self {
            control_stack: exported("ctl_stack_size").unwrap_or(sizes.control_stack),
            context_save: exported("cwsr_size").unwrap_or(sizes.context_save),
            ..sizes
        })
    }

    /// The size of the one buffer that holds every XCC's area.
    pub fn total(&self, xccs: u32, page_size: usize) -> u64 {
        let each = u64::from(self.context_save) + u64::from(self.debugger);
        round_up(each.saturating_mul(xccs.into()), page_size as u64)
    }
}

/// The calculation that the kernel and every thunk make, with the inputs that they disagree on.
///
/// ```
/// use kfd_thunk::rules::Formula;
/// use kfd_thunk::topology::{Node, Properties};
///
/// let mut rx7600 = Node::default();
/// rx7600.properties = Properties::parse("simd_count 64\nsimd_per_cu 2");
/// let size = |gfx: &str| Formula::new(gfx.parse().unwrap(), 4096).apply(&rx7600).unwrap();
/// assert_eq!(size("gfx1102").context_save, 0xaa4000);
/// assert_eq!(size("gfx1100").context_save, 0xea4000);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Formula {
    /// The chip that the GPU is taken for.
    pub gfx: Gfx,
    /// The CPU's page size.
    pub page_size: usize,
    /// The vector register file that it is taken to have.
    pub vgpr_bytes_per_cu: u32,
    /// Round the control stack to 4096 bytes, as Linux 7.0 does, and not to a CPU page.
    pub stack_in_gpu_pages: bool,
}

impl Formula {
    /// The formula of Linux 6.12, with this chip's real register file.
    pub fn new(gfx: Gfx, page_size: usize) -> Self {
        Self {
            gfx,
            page_size,
            vgpr_bytes_per_cu: gfx.vgpr_bytes_per_cu(),
            stack_in_gpu_pages: false,
        }
    }

    /// The sizes for a GPU of this node's shape. `None` before gfx801, which saves no waves, and
    /// when the shape is missing or absurd.
    pub fn apply(&self, node: &Node) -> Option<QueueSizes> {
        let (gfx, page) = (self.gfx, self.page_size as u64);
        if gfx < Gfx::new(8, 0, 1) {
            return None;
        }
        let gfx125 = (gfx.major, gfx.minor) == (12, 5);
        let cus = u64::from(node.compute_units()? / node.xccs());
        let (waves, stack_per_wave) = match gfx.major {
            ..=9 => {
                let engines = u64::from(node.shader_engines()? / node.xccs());
                ((40 * cus).min(512 * engines), 8)
            }
            _ if gfx125 => (64 * cus, 12),
            _ => (32 * cus, 12),
        };
        let lds = if gfx125 || Chip::of(gfx).has(LARGE_LDS) {
            u64::from(node.properties.nonzero("lds_size_in_kb")?) * 1024
        } else {
            0x1_0000
        };
        let (sgprs, registers) = if gfx125 {
            (0x8000, 0x8000)
        } else {
            (0x4000, 0x1000)
        };
        let state = cus.checked_mul(u64::from(self.vgpr_bytes_per_cu) + sgprs + lds + registers)?;

        let unit = if self.stack_in_gpu_pages {
            GPU_PAGE_BYTES
        } else {
            page
        };
        let mut stack = round_up(STACK_OVERHEAD + waves * stack_per_wave, unit);
        if gfx.major == 10 {
            stack = stack.min(GFX10_MAX_STACK);
        }
        let context_save = if self.stack_in_gpu_pages {
            round_up(stack.checked_add(state)?, page)
        } else {
            stack.checked_add(round_up(state, page))?
        };
        Some(QueueSizes {
            control_stack: stack.try_into().ok()?,
            context_save: context_save.try_into().ok()?,
            debugger: (round_up(waves * DEBUGGER_BYTES_PER_WAVE, 64).try_into()).ok()?,
            eop: if Chip::of(gfx).has(TLB_ERRATUM) {
                0x8000
            } else {
                0x1000
            },
        })
    }
}

/// Saturates, so that an absurd size stays absurd.
pub(super) fn round_up(value: u64, unit: u64) -> u64 {
    value.checked_next_multiple_of(unit).unwrap_or(u64::MAX)
}
