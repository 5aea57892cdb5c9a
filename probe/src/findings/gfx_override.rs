//! `HSA_OVERRIDE_GFX_VERSION`, where it cannot work.

use kfd_thunk::Gfx;

use super::remedies::UNTRIED;
use super::{Cause, Context, Finding, Id};
use crate::knowledge::chips::{Override, Safety};

entries! {
    GfxOverrideMismatch "gfx-override-mismatch" {
        "HSA_OVERRIDE_GFX_VERSION names no target that this GPU can stand in for",
        "A GPU cannot run the code of another generation. And the thunk wants three decimal numbers: \
         with anything else, even an empty value, it finds no GPU at all.",
        "Unset the variable and build for the real chip, or name a chip of the same generation, as \
         MAJOR.MINOR.STEPPING: gfx90a is 9.0.10.",
        example: "HSA_OVERRIDE_GFX_VERSION=10.3.0 kfdprobe --sim x86-desktop"
    }
}

/// The variable, which may be one node's own, and what is wrong with it.
pub(crate) struct BadOverride<'a>(pub &'a str, pub Flaw<'a>);

pub(crate) enum Flaw<'a> {
    NoVersion,
    /// It is set, and nothing has gone wrong yet.
    Doubtful(&'a Override),
    /// The same, for a ROCm that is known to obey it.
    Hopeless(&'a Override),
    /// The GPU has failed while it posed as this chip, for this reason.
    HasFailed(Gfx, &'a str),
    UnknownChip(Gfx),
}

impl BadOverride<'_> {
    /// For a value that was read from the environment. A log's own line is quoted instead.
    pub(crate) fn set_to(self, value: &str, cx: Context<'_>) -> Finding {
        (self.finding(cx)).observed(format!("Its value is {value:?}."))
    }
}

impl Cause for BadOverride<'_> {
    fn finding(self, cx: Context<'_>) -> Finding {
        let (Self(variable, flaw), id) = (self, Id::GfxOverrideMismatch);
        let unset = cx.unset_override(variable);
        let poses = |judged: &Override| {
            let (real, other) = (cx.gfx.unwrap_or("GPU"), judged.posing_as);
            let outlook = match judged.safety {
                Safety::Impossible => "whose code it cannot run",
                _ => "which may not work",
            };
            format!("{variable} has this {real} pose as {other}, {outlook}.")
        };
        match flaw {
            Flaw::NoVersion => id
                .error(format!(
                    "{variable} is not a version, so ROCm will find no GPU."
                ))
                .inferred("The thunk wants three decimal numbers, and gives up on anything else.")
                .remedy(unset)
                .remedy("Or write it as MAJOR.MINOR.STEPPING: gfx1100 is 11.0.0."),
            Flaw::Doubtful(judged) => id
                .warning(poses(judged))
                .inferred(&judged.why)
                .remedy(unset),
            Flaw::Hopeless(judged) => id
                .error(poses(judged))
                .inferred(format!(
                    "{} ROCm would load the other chip's kernels: expect faults or hangs.",
                    judged.why
                ))
                .caution(UNTRIED)
                .remedy(unset),
            Flaw::HasFailed(other, why) => id
                .error(format!(
                    "The GPU likely failed because {variable} has it pose as {other}."
                ))
                .inferred(why)
                .remedy(unset),
            Flaw::UnknownChip(other) => id
                .error(format!(
                    "The runtime does not know {other}, which the override names."
                ))
                .remedy("Unset the override, or name a chip that exists."),
        }
    }
}
