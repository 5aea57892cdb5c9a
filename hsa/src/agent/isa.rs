//! Instruction sets, and their wavefronts.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

use kfd_thunk::Gfx;
use kfd_thunk::code::{Processor, Target};

use crate::abi::{
    Dim3, FloatType, FlushMode, IsaInfo, Profile, RoundMethod, Status, WavefrontInfo,
};
use crate::boundary::{
    Answer, Outcome, Ptr, Visitor, lock, needed, refuse, require, unknown, visit,
};
use crate::handle::Tag;
use crate::runtime::Runtime;

pub(super) const GROUP_SIZE: u16 = 1024;
pub(super) const FBARRIERS: u32 = 32;
/// What ROCr 7 states. A packet has 32 bits for each.
pub(super) const GRID: Dim3 = Dim3 {
    x: i32::MAX.cast_unsigned(),
    y: u16::MAX as u32,
    z: u16::MAX as u32,
};

const TRIPLE: &str = "amdgcn-amd-amdhsa--";

/// A chip, or the first of a family.
fn chip_of(target: &Target) -> Option<Gfx> {
    Gfx::known().find(|&gfx| match target.processor {
        Processor::Chip(chip) => chip == gfx,
        Processor::Generic { family, .. } => gfx.family() == Some(family),
        _ => false,
    })
}

/// Whether a callback is in AMD's HIP or OpenCL. Those use only an agent's first ISA, and up to
/// ROCm 6.2 they pass over an agent that has a second.
fn wants_one_isa(callback: *const c_void) -> bool {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills the structure in if it succeeds. The name is then null, or a string that
    // lasts while the library is loaded, as one is whose function is about to be called.
    let file = unsafe {
        if libc::dladdr(callback, found.as_mut_ptr()) == 0
            || found.assume_init().dli_fname.is_null()
        {
            return false;
        }
        CStr::from_ptr(found.assume_init().dli_fname).to_string_lossy()
    };
    file.contains("libamdhip64") || file.contains("libamdocl")
}

impl Runtime {
    pub(super) fn isa_handle(&self, target: Target) -> u64 {
        let mut isas = lock(&self.isas);
        let index = (isas.iter().position(|&known| known == target)).unwrap_or_else(|| {
            isas.push(target);
            isas.len() - 1
        });
        Tag::Isa.handle(index as u64)
    }

    fn isa(&self, handle: u64) -> Outcome<Target> {
        let find = |index| lock(&self.isas).get(index as usize).copied();
        let Some(target) = Tag::Isa.number(handle).and_then(find) else {
            refuse!(Status::INVALID_ISA, "{handle:#x} is no ISA");
        };
        Ok(target)
    }

    pub(crate) fn isa_from_name(&self, name: Ptr<c_char>, result: Ptr<u64>) -> Outcome {
        let (name, result) = (name.read_text()?, result.required()?);
        let has_its_modes = |target: &Target| {
            let modes = chip_of(target).map(|gfx| Target::of_gpu(gfx, true, true));
            modes.is_some_and(|has| target.xnack <= has.xnack && target.sramecc <= has.sramecc)
        };
        let target = name.strip_prefix(TRIPLE).and_then(|id| id.parse().ok());
        let Some(target) = target.filter(has_its_modes) else {
            refuse!(
                Status::INVALID_ISA_NAME,
                "{name:?} is no ISA such as {TRIPLE}gfx1102"
            );
        };
        result.write(self.isa_handle(target))
    }

    /// The chip, and then its family.
    pub(crate) fn each_isa(&self, agent: u64, visitor: Visitor, data: u64) -> Outcome {
        let callback = needed(visitor)? as *const c_void;
        let own = self
            .agent(agent)?
            .device
            .as_ref()
            .map(|device| device.target);
        let family = own.filter(|_| !wants_one_isa(callback)).and_then(|own| {
            let mut family: Target = chip_of(&own)?.family()?.parse().ok()?;
            let has = Target::of_gpu(chip_of(&family)?, true, true);
            (family.sramecc, family.xnack) =
                (has.sramecc.and(own.sramecc), has.xnack.and(own.xnack));
            Some(family)
        });
        visit(
            own.into_iter().chain(family).map(|it| self.isa_handle(it)),
            visitor,
            data,
        )
    }

    /// `index` is that of a call convention, of which there is one.
    pub(crate) fn isa_info(
        &self,
        isa: u64,
        attribute: IsaInfo,
        index: u32,
        answer: Answer,
    ) -> Outcome {
        answer.0.required()?;
        if index != 0 {
            refuse!(Status::INVALID_INDEX, "an ISA has one call convention");
        }
        let name = format!("{TRIPLE}{}", self.isa(isa)?);
        match attribute {
            IsaInfo::NAME_LENGTH => answer.is(name.len() as u32 + 1),
            IsaInfo::NAME => answer.text(&name, name.len() + 1),
            // These three are from HSA 1.0, and are the same for every chip in AMD's runtime too.
            IsaInfo::CALL_CONVENTION_COUNT => answer.is(1u32),
            IsaInfo::CALL_CONVENTION_INFO_WAVEFRONT_SIZE => answer.is(64u32),
            IsaInfo::CALL_CONVENTION_INFO_WAVEFRONTS_PER_COMPUTE_UNIT => answer.is(40u32),
            // Each has a flag for every value of its enumeration: large, base and near are true.
            IsaInfo::MACHINE_MODELS => answer.is([false, true]),
            IsaInfo::PROFILES => answer.is([true, false]),
            IsaInfo::DEFAULT_FLOAT_ROUNDING_MODES
            | IsaInfo::BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => answer.is([false, false, true]),
            IsaInfo::FAST_F16_OPERATION => answer.is(true),
            IsaInfo::WORKGROUP_MAX_DIM => answer.is([GROUP_SIZE; 3]),
            IsaInfo::WORKGROUP_MAX_SIZE => answer.is(u32::from(GROUP_SIZE)),
            IsaInfo::GRID_MAX_DIM => answer.is(GRID),
            IsaInfo::GRID_MAX_SIZE => answer.is(u64::MAX),
            IsaInfo::FBARRIER_MAX_SIZE => answer.is(FBARRIERS),
            _ => unknown(attribute),
        }
    }

    /// No exception is detected, or breaks.
    fn exception_policies(&self, owner: Outcome, profile: Profile, mask: Ptr<u16>) -> Outcome {
        require!(profile <= Profile::FULL, "there is no such profile");
        mask.required()?;
        owner.and_then(|()| mask.write(0))
    }

    pub(crate) fn isa_policies(&self, isa: u64, profile: Profile, mask: Ptr<u16>) -> Outcome {
        self.exception_policies(self.isa(isa).map(drop), profile, mask)
    }

    pub(crate) fn agent_policies(&self, agent: u64, profile: Profile, mask: Ptr<u16>) -> Outcome {
        self.exception_policies(self.agent(agent).map(drop), profile, mask)
    }

    pub(crate) fn round_method(
        &self,
        isa: u64,
        kind: FloatType,
        mode: FlushMode,
        result: Ptr<RoundMethod>,
    ) -> Outcome {
        let kinds = [FloatType::TYPE_16, FloatType::TYPE_32, FloatType::TYPE_64];
        require!(kinds.contains(&kind), "there is no such type");
        require!(
            [FlushMode::FTZ, FlushMode::NON_FTZ].contains(&mode),
            "there is no such mode"
        );
        result.required()?;
        self.isa(isa)?;
        result.write(RoundMethod::SINGLE)
    }

    pub(crate) fn isa_compatible(&self, code: u64, agent: u64, result: Ptr<bool>) -> Outcome {
        result.required()?;
        result.write(self.isa(code)?.runs_on(&self.isa(agent)?))
    }

    /// A wavefront's handle holds its size.
    pub(crate) fn each_wavefront(&self, isa: u64, visitor: Visitor, data: u64) -> Outcome {
        needed(visitor)?;
        let is_narrow = chip_of(&self.isa(isa)?).is_none_or(|gfx| gfx.major >= 10);
        visit(
            [Tag::Wavefront.handle(if is_narrow { 32 } else { 64 })],
            visitor,
            data,
        )
    }

    pub(crate) fn wavefront_info(
        &self,
        handle: u64,
        attribute: WavefrontInfo,
        answer: Answer,
    ) -> Outcome {
        answer.0.required()?;
        match (Tag::Wavefront.number(handle), attribute) {
            (Some(lanes @ (32 | 64)), WavefrontInfo::SIZE) => answer.is(lanes as u32),
            (Some(32 | 64), _) => unknown(attribute),
            _ => refuse!(Status::INVALID_WAVEFRONT, "{handle:#x} is no wavefront"),
        }
    }
}
