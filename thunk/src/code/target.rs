//! Target ids, and which code runs on which GPU: the rules of LLVM's AMDGPU user guide.

use std::fmt;
use std::str::FromStr;

use crate::Gfx;
use crate::chips::{Chip, FAMILIES, SRAMECC, XNACK};

/// What code is built for, or what a GPU is: `gfx1102`, `gfx90a:xnack-` or `gfx11-generic`.
///
/// ```
/// use kfd_thunk::code::Target;
///
/// let gpu: Target = "gfx906:sramecc+:xnack-".parse()?;
/// assert!("gfx9-generic".parse::<Target>()?.runs_on(&gpu));
/// assert!(!"gfx906:xnack+".parse::<Target>()?.runs_on(&gpu));
/// # Ok::<(), kfd_thunk::code::ParseTargetError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Target {
    /// The instruction set.
    pub processor: Processor,
    /// Whether on-chip memory has ECC. `None` in code that runs either way, and on a chip that
    /// has no such mode.
    pub sramecc: Option<bool>,
    /// Whether an access is retried after a page fault. `None` as for `sramecc`.
    pub xnack: Option<bool>,
}

/// A chip, or a family of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Processor {
    /// One chip.
    Chip(Gfx),
    /// What the chips of a family have in common.
    Generic {
        /// Its name, such as `gfx11-generic`.
        family: &'static str,
        /// The revision of the family's rules that the compiler followed, from 1.
        version: u8,
    },
    /// An `EF_AMDGPU_MACH` that is newer than this crate.
    Unknown(u8),
}

/// Code runs on a member from the version in which that chip joined. So far that is the first.
const FIRST_VERSION: u8 = 1;

impl Target {
    /// A GPU in these modes. A mode that the chip does not have is left out.
    pub fn of_gpu(gfx: Gfx, sramecc: bool, xnack: bool) -> Self {
        let chip = Chip::of(gfx);
        Self {
            processor: Processor::Chip(gfx),
            sramecc: chip.has(SRAMECC).then_some(sramecc),
            xnack: chip.has(XNACK).then_some(xnack),
        }
    }

    /// Decodes a code object's `e_flags`.
    pub(super) fn from_flags(flags: u32) -> Self {
        let [mach, features, _, version] = flags.to_le_bytes();
        let family = FAMILIES.iter().find(|family| family.0 == mach);
        // Two bits each: unsupported, any, off, on.
        let feature = |bits: u8| (bits & 2 != 0).then_some(bits & 1 != 0);
        Self {
            processor: match (Chip::with_mach(mach), family) {
                (Some(chip), _) => Processor::Chip(chip.gfx),
                (_, Some(&(_, family))) => Processor::Generic { family, version },
                _ => Processor::Unknown(mach),
            },
            sramecc: feature(features >> 2),
            xnack: feature(features),
        }
    }

    /// Whether code for this target runs on that GPU.
    pub fn runs_on(&self, gpu: &Self) -> bool {
        let Processor::Chip(chip) = gpu.processor else {
            return false;
        };
        let same_instructions = match self.processor {
            Processor::Chip(gfx) => gfx == chip,
            Processor::Generic { family, version } => {
                version >= FIRST_VERSION && chip.family() == Some(family)
            }
            Processor::Unknown(_) => false,
        };
        let agrees = |code: Option<bool>, gpu| code.is_none() || code == gpu;
        same_instructions && agrees(self.sramecc, gpu.sramecc) && agrees(self.xnack, gpu.xnack)
    }

    /// Of two targets that run on a GPU, the one for which this is greater suits it better.
    pub fn closeness(&self) -> impl Ord + use<> {
        let modes = self.sramecc.iter().chain(&self.xnack).count();
        match self.processor {
            Processor::Generic { version, .. } => (false, version, modes),
            _ => (true, 0, modes),
        }
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Chip(gfx) => write!(f, "{gfx}"),
            Self::Generic { family, version } if version == FIRST_VERSION => f.write_str(family),
            Self::Generic { family, version } => write!(f, "{family} (version {version})"),
            Self::Unknown(mach) => write!(f, "unknown processor {mach:#x}"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.processor)?;
        for (name, mode) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = mode {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

/// The text is no target id.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a target id such as gfx1102, gfx90a:xnack- or gfx11-generic")]
pub struct ParseTargetError(String);

impl FromStr for Target {
    type Err = ParseTargetError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let mut parts = text.split(':');
            let (name, version) = (parts.next()?, FIRST_VERSION);
            let mut target = Self {
                processor: match FAMILIES.iter().find(|family| family.1 == name) {
                    Some(&(_, family)) => Processor::Generic { family, version },
                    None => Processor::Chip(name.parse().ok()?),
                },
                sramecc: None,
                xnack: None,
            };
            for part in parts {
                let mode = match part.strip_suffix(['+', '-'])? {
                    "sramecc" => &mut target.sramecc,
                    "xnack" => &mut target.xnack,
                    _ => return None,
                };
                mode.replace(part.ends_with('+')).is_none().then_some(())?;
            }
            Some(target)
        };
        parse().ok_or_else(|| ParseTargetError(text.to_owned()))
    }
}
