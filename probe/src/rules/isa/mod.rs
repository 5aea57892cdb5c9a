//! What the code in a binary means for a GPU.

pub(crate) mod compare;
pub(crate) mod fit;
pub(crate) mod judge;
