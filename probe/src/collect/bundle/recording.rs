//! What a check leaves for a bundle.

use super::snapshot::Snapshot;
use crate::model::{Origin, Transcript};

/// A check that was made for a bundle, with nothing taken out yet.
pub(crate) struct Recording {
    pub origin: Origin,
    pub transcript: Transcript,
    pub files: Snapshot,
}
