//! What is kept of the GPU code in a file: its targets, and what each kernel uses.

use std::cmp::{Ordering, Reverse};
use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};
use kfd_thunk::Gfx;
use kfd_thunk::code::{CodeError, KernelInfo, Processor, Target};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::occupancy::Occupancy;

/// A mangled name can refer back to its own parts, so a short one can stand for gigabytes.
const LONGEST_NAME: usize = 64 << 10;
const SHORT_NAME: usize = 132;
/// The target id of AMD's SPIR-V, which HIP compiles for the GPU as it loads it.
pub(crate) const SPIRV: &str = "amdgcnspirv";

/// The same kernels for several targets, of which the loader takes one. A code object that is in
/// no bundle counts as a bundle of one.
#[derive(Debug, Default)]
pub(crate) struct Bundle {
    /// The member of a static library that it is in.
    pub member: Option<String>,
    /// How much of the file it takes.
    pub stored_bytes: usize,
    pub objects: Vec<Object>,
}

#[derive(Debug)]
pub(crate) struct Object {
    pub built: Built,
    pub kernels: Vec<Kernel>,
    /// Why its kernels are not known, if they are not.
    pub unread: Option<CodeError>,
}

/// What some code is built for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Built {
    /// Its target id, such as `gfx90a:xnack-`.
    pub name: String,
    /// `None` for SPIR-V, and for a target that is newer than this program.
    pub target: Option<Target>,
}

#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    /// Its name as the compiler wrote it.
    pub symbol: String,
    pub usage: Usage,
    /// Kept for generic code, whose occupancy depends on the chip that loads it.
    pub generic: Option<Box<KernelInfo>>,
}

/// The fields mean what they do in [`KernelInfo`]. Their names are keys of the JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Usage {
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
    pub vgpr_spills: u32,
    pub sgpr_spills: u32,
    pub scratch_bytes: u32,
    pub dynamic_stack: bool,
    pub lds_bytes: u32,
    pub wave_size: u32,
    pub code_bytes: u64,
    #[serde(flatten, serialize_with = "occupancy_keys")]
    pub occupancy: Option<Occupancy>,
}

/// Each is `null` if the occupancy is not known.
fn occupancy_keys<S: Serializer>(it: &Option<Occupancy>, to: S) -> Result<S::Ok, S::Error> {
    let (waves, most) = it.map(|it| (it.waves, it.most)).unzip();
    let limit = it.and_then(|it| Some(it.limit?.name()));
    json!({"occupancy": waves, "max_occupancy": most, "limited_by": limit}).serialize(to)
}

impl Built {
    pub(crate) fn named(name: &str) -> Self {
        let unknown = |_| Self {
            name: name.to_owned(),
            target: None,
        };
        name.parse::<Target>().map_or_else(unknown, Self::from)
    }

    pub(crate) fn chip(&self) -> Option<Gfx> {
        match self.target?.processor {
            Processor::Chip(chip) => Some(chip),
            _ => None,
        }
    }

    /// Its name without the modes.
    pub(crate) fn processor(&self) -> &str {
        self.name.split(':').next().unwrap_or_default()
    }

    pub(crate) fn is_portable(&self) -> bool {
        self.name == SPIRV
    }

    pub(crate) fn runs_on(&self, gpu: &Target) -> bool {
        self.is_portable() || self.target.is_some_and(|target| target.runs_on(gpu))
    }
}

impl From<Target> for Built {
    fn from(target: Target) -> Self {
        let known = !matches!(target.processor, Processor::Unknown(_));
        Self {
            name: target.to_string(),
            target: known.then_some(target),
        }
    }
}

/// Chips by age, and then the rest.
impl Ord for Built {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |built: &Self| (built.chip().is_none(), built.chip());
        (key(self), &self.name).cmp(&(key(other), &other.name))
    }
}

impl PartialOrd for Built {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Kernel {
    pub(crate) fn new(symbol: String, usage: Usage) -> Self {
        Self {
            symbol,
            usage,
            generic: None,
        }
    }

    /// Its name as the source has it, or the symbol where that cannot be worked out.
    pub(crate) fn name(&self) -> String {
        demangle(&self.symbol, DemangleOptions::new()).unwrap_or_else(|| self.symbol.clone())
    }

    /// For a table. A long name loses its parameters and then its middle, since the instances of a
    /// template differ in their last arguments.
    pub(crate) fn short_name(&self) -> String {
        let mut name = self.name();
        if name.len() > SHORT_NAME {
            name = demangle(&self.symbol, DemangleOptions::new().no_params()).unwrap_or(name);
        }
        if name.len() > SHORT_NAME {
            let start = name.floor_char_boundary(SHORT_NAME * 2 / 3);
            let end = name.ceil_char_boundary(name.len() - SHORT_NAME / 3 + "...".len());
            name.replace_range(start..end, "...");
        }
        name
    }
}

fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    struct Bounded(String);

    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            let fits = self.0.len() <= LONGEST_NAME;
            if fits { Ok(()) } else { Err(fmt::Error) }
        }
    }

    // Without this, a C kernel named `f` would be read as the type `float`.
    symbol.starts_with("_Z").then_some(())?;
    let mut name = Bounded(String::new());
    let parsed = Symbol::new(symbol).ok()?;
    (parsed.structured_demangle(&mut name, &options.no_return_type())).ok()?;
    Some(name.0)
}

impl Usage {
    /// Greater for a kernel that is more likely to be slow.
    pub(crate) fn badness(&self) -> impl Ord + use<> {
        let filled = self.occupancy.map_or(100, Occupancy::percent);
        let registers = (self.sgpr_spills, self.vgprs, self.sgprs);
        let memory = (self.vgpr_spills, self.scratch_bytes);
        (memory, Reverse(filled), registers, self.code_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(symbol: &str) -> Kernel {
        Kernel::new(symbol.into(), Usage::default())
    }

    #[test]
    fn a_long_name_keeps_its_two_ends() {
        let parameters = kernel(&format!("_Z4fillIfEv{}", "Pj".repeat(20)));
        assert_eq!(parameters.short_name(), "fill<float>");
        let short = kernel(&format!("start{}end", "é".repeat(200))).short_name();
        assert!(short.len() <= SHORT_NAME, "{short}");
        assert!(short.contains("é...é"), "{short}");
        assert!(short.starts_with("start") && short.ends_with("end"));
    }

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(kernel("_Z4fillIfEvPT_").name(), "fill<float>(float*)");
        for plain in ["f", "vector_add", "_Z", "_Z99x"] {
            assert_eq!(kernel(plain).name(), plain);
        }
    }

    #[test]
    fn a_name_that_doubles_at_each_step_stays_mangled() {
        let steps = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars();
        let doubling: Vec<_> = steps.map(|n| format!("S_IS{n}_S{n}_E")).collect();
        let name =
            |steps: usize| kernel(&format!("_Z1f1pIiiE{}", doubling[..steps].concat())).name();
        assert!(name(4).starts_with("f(p<int, int>, p<p<"));
        assert!(name(35).starts_with("_Z"));
    }
}
