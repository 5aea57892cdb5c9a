//! How many waves of a kernel one SIMD can hold, and what limits that.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Occupancy {
    pub waves: u32,
    /// How many the SIMD has slots for.
    pub most: u32,
    /// `None` if every slot is filled.
    pub limit: Option<Limit>,
}

/// What keeps a SIMD from holding more waves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Limit {
    Vgprs,
    Sgprs,
    Lds,
    /// Whole groups leave slots over, or there are too few barriers for them.
    GroupSize,
    /// The kernel claims registers that it does not use, as `amdgpu_waves_per_eu` makes it do.
    Reserved,
}

impl Occupancy {
    pub(crate) fn percent(self) -> u32 {
        100 * self.waves / self.most
    }
}

impl Limit {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Vgprs => "vgprs",
            Self::Sgprs => "sgprs",
            Self::Lds => "lds",
            Self::GroupSize => "group-size",
            Self::Reserved => "reserved",
        }
    }
}
