//! The environment variables that AMD's library obeys.

use kfd_thunk::Gfx;

use crate::abi::Status;
use crate::boundary::{Outcome, refuse};

/// How to look a variable up.
pub(crate) type Environment = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    /// The chip that every GPU poses as. Nothing but the nodes' names and versions goes by it.
    pub gfx_override: Option<Gfx>,
    pub use_svm: bool,
    /// Paged host memory is the process's own pages, and not GTT.
    pub userptr_for_paged_memory: bool,
    pub disable_cache: bool,
    /// Memory is read when it is registered, so that a bad pointer crashes where it is passed.
    pub check_userptr: bool,
    /// VRAM is taken from host memory.
    pub zero_frame_buffer: bool,
    pub guard_pages: u32,
    /// A buffer is aligned to its size, up to a page shifted left by this.
    pub alignment_order: u32,
    /// A GPU is acquired although that is known to crash this version of the kernel.
    pub force: bool,
}

impl Settings {
    pub(crate) fn read(variable: &Environment) -> Outcome<Self> {
        let switch = |name, default| variable(name).map_or(default, |value| value != "0");
        let number = |name, default| {
            let value = variable(name).and_then(|value| value.trim().parse().ok());
            value.unwrap_or(default)
        };
        let gfx_override = variable("HSA_OVERRIDE_GFX_VERSION");
        Ok(Self {
            gfx_override: gfx_override.as_deref().map(parse_override).transpose()?,
            use_svm: switch("HSA_USE_SVM", true),
            userptr_for_paged_memory: switch("HSA_USERPTR_FOR_PAGED_MEM", true),
            disable_cache: switch("HSA_DISABLE_CACHE", false),
            check_userptr: switch("HSA_CHECK_USERPTR", false),
            zero_frame_buffer: number("HSA_ZFB", 0) != 0,
            guard_pages: number("HSA_SVM_GUARD_PAGES", 1),
            alignment_order: number("HSA_MAX_VA_ALIGN", 9),
            force: variable("HSAKMT_FORCE").is_some_and(|value| value == "1"),
        })
    }
}

fn parse_override(text: &str) -> Outcome<Gfx> {
    let Some(gfx) = Gfx::from_override(text) else {
        refuse!(
            Status::ERROR,
            "HSA_OVERRIDE_GFX_VERSION is {text:?}, and not a version such as 11.0.0"
        );
    };
    Ok(gfx)
}
