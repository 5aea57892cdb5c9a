//! What was read of the GPU code in binaries.

mod code;
mod compare;
mod gpus;
mod inputs;
mod occupancy;
mod summary;
mod survey;

pub(crate) use code::{Built, Bundle, Kernel, Object, SPIRV, Usage};
pub(crate) use compare::{Change, Comparison, Loss};
pub(crate) use gpus::Gpu;
pub(crate) use inputs::{Identity, Input, Inputs, Kind, Owner, Unit};
pub(crate) use occupancy::{Limit, Occupancy};
pub(crate) use summary::{Summary, UnmetVersion};
pub(crate) use survey::{Offer, Outcome, RANKED, Ranked, Survey, Totals, Worst};
