//! Two builds of the same kernels, and which of them got worse.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use super::code::{Kernel, Object, Usage};
use super::gpus::Gpu;

/// Code that grows by less than a quarter, or by fewer bytes than this, is not worth a look.
const LEAST_GROWTH: u64 = 256;

/// One build's kernels, by symbol and then by the chip or the GPU that they are for.
///
/// Several source files can have a kernel of one name, so there may be several copies.
#[derive(Debug, Default)]
pub(crate) struct Build(BTreeMap<String, BTreeMap<Rc<str>, Vec<Instance>>>);

#[derive(Debug)]
struct Instance {
    file: Rc<Path>,
    /// The target id of its code object, modes included.
    built: Rc<str>,
    usage: Usage,
}

#[derive(Debug)]
pub(crate) struct Change {
    pub file: Rc<Path>,
    pub gfx: Rc<str>,
    /// As it is in the new build.
    pub kernel: Kernel,
    pub old: Usage,
}

#[derive(Debug, Default)]
pub(crate) struct Comparison {
    /// How many kernels are in both builds.
    pub compared: usize,
    pub improved: usize,
    pub added: usize,
    pub removed: usize,
    /// Targets that only the old build has kernels for.
    pub dropped: Vec<String>,
    /// Worst first.
    pub worse: Vec<Change>,
}

impl Build {
    /// Kernels are matched by the GPU that loads them. With no GPU, they are matched by processor.
    pub(crate) fn add(&mut self, file: &Path, gpu: Option<&Gpu>, object: &Object) {
        let gfx: Rc<str> = gpu.map_or(object.built.processor().into(), |gpu| gpu.name().into());
        let (file, built) = (Rc::<Path>::from(file), Rc::<str>::from(&*object.built.name));
        for kernel in &object.kernels {
            let symbol = &kernel.symbol;
            // With -fgpu-rdc, clang ends a static kernel's name in a hash of the command line.
            let stem = |mark| Some(symbol.split_once(mark)?.0);
            let symbol = (stem(".intern.").or_else(|| stem(".static."))).unwrap_or(symbol);
            let copies = self.0.entry(symbol.to_owned()).or_default();
            copies.entry(gfx.clone()).or_default().push(Instance {
                file: file.clone(),
                built: built.clone(),
                usage: gpu.map_or(kernel.usage, |gpu| kernel.usage_on(gpu.chip())),
            });
        }
    }

    fn targets(&self) -> BTreeSet<&str> {
        (self.0.values().flat_map(|copies| copies.keys()))
            .map(|gfx| &**gfx)
            .collect()
    }

    fn len(&self) -> usize {
        self.0
            .values()
            .flat_map(BTreeMap::values)
            .map(Vec::len)
            .sum()
    }

    pub(crate) fn against(self, mut old: Self) -> Comparison {
        let dropped = &old.targets() - &self.targets();
        let mut result = Comparison {
            dropped: dropped.into_iter().map(String::from).collect(),
            ..Comparison::default()
        };
        let (new_kernels, old_kernels) = (self.len(), old.len());
        for (symbol, targets) in self.0 {
            let mut old_targets = old.0.remove(&symbol).unwrap_or_default();
            for (gfx, new) in targets {
                let old = old_targets.remove(&gfx).unwrap_or_default();
                result.compared += new.len().min(old.len());
                for (Instance { file, usage, .. }, old) in pairs(new, old) {
                    if loss(&old, &usage).is_any() {
                        let (gfx, symbol) = (gfx.clone(), symbol.clone());
                        let kernel = Kernel::new(symbol, usage);
                        result.worse.push(Change {
                            file,
                            gfx,
                            kernel,
                            old,
                        });
                    } else if loss(&usage, &old).is_any() {
                        result.improved += 1;
                    }
                }
            }
        }
        (result.added, result.removed) =
            (new_kernels - result.compared, old_kernels - result.compared);
        result.worse.sort_by_key(|change| Reverse(change.loss()));
        result
    }
}

/// Pairs the copies that have the same target id, and then those that are left.
fn pairs(mut new: Vec<Instance>, mut old: Vec<Instance>) -> Vec<(Instance, Usage)> {
    let mut pairs = Vec::new();
    for built in BTreeSet::from_iter(new.iter().map(|copy| copy.built.clone())) {
        let [mut its_new, mut its_old] = [&mut new, &mut old]
            .map(|copies| Vec::from_iter(copies.extract_if(.., |copy| copy.built == built)));
        pairs.extend(take_differing(&mut its_new, &mut its_old));
        new.append(&mut its_new);
        old.append(&mut its_old);
    }
    pairs.extend(take_differing(&mut new, &mut old));
    pairs
}

/// Drops the copies that are alike in both builds, and pairs the rest by rank, so the order of
/// linking does not matter. Where one build has more, its partners are those that show the least
/// loss, and the others stay behind.
fn take_differing(new: &mut Vec<Instance>, old: &mut Vec<Instance>) -> Vec<(Instance, Usage)> {
    drop_twins(new, old);
    new.sort_by_key(|copy| copy.usage.badness());
    old.sort_by_key(|copy| copy.usage.badness());
    let count = new.len().min(old.len());
    let worst_old = old.drain(old.len() - count..).map(|copy| copy.usage);
    new.drain(..count).zip(worst_old).collect()
}

/// Each new copy goes with the first old one that uses the same.
fn drop_twins(new: &mut Vec<Instance>, old: &mut Vec<Instance>) {
    let mut places = HashMap::<Usage, BTreeSet<usize>>::new();
    for (index, copy) in old.iter().enumerate() {
        places.entry(copy.usage).or_default().insert(index);
    }
    new.retain(|copy| {
        let Some(twin) = places.get_mut(&copy.usage).and_then(BTreeSet::pop_first) else {
            return true;
        };
        old.swap_remove(twin);
        if let Some(moved) = old.get(twin).and_then(|moved| places.get_mut(&moved.usage)) {
            moved.remove(&old.len());
            moved.insert(twin);
        }
        false
    });
}

/// How a kernel got worse. The order of the fields is that of the ranking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Loss {
    occupancy_percent: u32,
    vgpr_spills: u32,
    scratch_bytes: u32,
    sgpr_spills: u32,
    code_bytes: u64,
}

fn loss(old: &Usage, new: &Usage) -> Loss {
    // Half as many waves of twice the size are no loss.
    let lost = |width: fn(&Usage) -> u32| {
        let (was, is) = (
            old.occupancy?.waves * width(old),
            new.occupancy?.waves * width(new),
        );
        (100 * was.saturating_sub(is)).checked_div(was)
    };
    let growth = new.code_bytes.saturating_sub(old.code_bytes);
    // Kernels that were written in assembly often have no size.
    let has_grown = old.code_bytes > 0 && growth >= LEAST_GROWTH.max(old.code_bytes / 4);
    Loss {
        occupancy_percent: lost(|_| 1).min(lost(|usage| usage.wave_size)).unwrap_or(0),
        vgpr_spills: new.vgpr_spills.saturating_sub(old.vgpr_spills),
        scratch_bytes: new.scratch_bytes.saturating_sub(old.scratch_bytes),
        sgpr_spills: new.sgpr_spills.saturating_sub(old.sgpr_spills),
        code_bytes: if has_grown { growth } else { 0 },
    }
}

impl Loss {
    fn is_any(self) -> bool {
        self != Self::default()
    }
}

impl Change {
    fn loss(&self) -> Loss {
        loss(&self.old, &self.kernel.usage)
    }

    /// Scalar registers spill into vector registers, and longer code is often faster. Neither
    /// costs waves or trips to memory, so neither is a fault.
    pub(crate) fn is_regression(&self) -> bool {
        let loss = self.loss();
        loss.occupancy_percent > 0 || loss.vgpr_spills > 0 || loss.scratch_bytes > 0
    }

    pub(crate) fn describe(&self) -> String {
        let (old, new, loss) = (&self.old, &self.kernel.usage, self.loss());
        let waves = |usage: &Usage| usage.occupancy.map_or(0, |occupancy| occupancy.waves);
        let parts: [(bool, &str, u64, u64); 5] = [
            (
                loss.occupancy_percent > 0,
                "occupancy",
                waves(old).into(),
                waves(new).into(),
            ),
            (
                loss.vgpr_spills > 0,
                "VGPR spills",
                old.vgpr_spills.into(),
                new.vgpr_spills.into(),
            ),
            (
                loss.scratch_bytes > 0,
                "scratch bytes",
                old.scratch_bytes.into(),
                new.scratch_bytes.into(),
            ),
            (
                loss.sgpr_spills > 0,
                "SGPR spills",
                old.sgpr_spills.into(),
                new.sgpr_spills.into(),
            ),
            (
                loss.code_bytes > 0,
                "code bytes",
                old.code_bytes,
                new.code_bytes,
            ),
        ];
        let parts: Vec<_> = (parts.iter().filter(|part| part.0))
            .map(|(_, what, old, new)| format!("{what} {old} to {new}"))
            .collect();
        let name = self.kernel.short_name();
        format!("{name} on {}: {}.", self.gfx, parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::isa::code::Built;
    use crate::model::isa::occupancy::Occupancy;

    fn usage(waves: u32, wave_size: u32, vgpr_spills: u32, code_bytes: u64) -> Usage {
        let occupancy = Some(Occupancy {
            waves,
            most: 16,
            limit: None,
        });
        Usage {
            occupancy,
            wave_size,
            vgpr_spills,
            code_bytes,
            ..Usage::default()
        }
    }

    fn build(kernels: &[(&str, Usage)]) -> Build {
        let kernels = (kernels.iter()).map(|&(symbol, usage)| ("gfx1151", symbol, usage));
        build_for(kernels)
    }

    fn build_for<'a>(kernels: impl Iterator<Item = (&'a str, &'a str, Usage)>) -> Build {
        let mut build = Build::default();
        for (target, symbol, usage) in kernels {
            let object = Object {
                built: Built::named(target),
                kernels: vec![Kernel::new(symbol.into(), usage)],
                unread: None,
            };
            build.add(Path::new("file"), None, &object);
        }
        build
    }

    #[test]
    fn lost_occupancy_ranks_before_spills_and_spills_before_growth() {
        let fine = usage(16, 32, 0, 1000);
        let changed = [
            ("grown", usage(16, 32, 0, 2000)),
            ("a little longer", usage(16, 32, 0, 1200)),
            ("spilling", usage(16, 32, 9, 1000)),
            ("wider", usage(8, 64, 0, 1000)),
            ("halved", usage(8, 32, 0, 1000)),
            ("quartered", usage(4, 32, 0, 1000)),
            ("shorter", usage(16, 32, 0, 500)),
        ];
        let result = build(&changed).against(build(&changed.map(|(name, _)| (name, fine))));
        let ranked: Vec<_> = (result
            .worse
            .iter()
            .map(|c| (&*c.kernel.symbol, c.is_regression())))
        .collect();
        let expected = [
            ("quartered", true),
            ("halved", true),
            ("spilling", true),
            ("grown", false),
        ];
        assert_eq!(ranked, expected);
        assert_eq!((result.compared, result.improved), (7, 1));
    }

    #[test]
    fn copies_of_one_name_are_told_apart() {
        let [light, middling, heavy] = [16, 8, 4].map(|waves| ("k", usage(waves, 32, 0, 1000)));
        assert!(
            build(&[light, heavy])
                .against(build(&[heavy, light]))
                .worse
                .is_empty()
        );
        let result = build(&[middling, heavy]).against(build(&[heavy, light]));
        assert_eq!((result.worse.len(), result.worse[0].old), (1, light.1));
    }

    #[test]
    fn twins_are_dropped_in_any_order() {
        let copies =
            |sizes: &[u64]| Vec::from_iter(sizes.iter().map(|&size| ("k", usage(16, 32, 0, size))));
        let (new, old) = ([1, 3, 9000, 2, 3, 1], [1, 2, 1, 1000, 3, 3]);
        let result = build(&copies(&new)).against(build(&copies(&old)));
        let sizes = |change: &Change| (change.old.code_bytes, change.kernel.usage.code_bytes);
        assert_eq!(
            Vec::from_iter(result.worse.iter().map(sizes)),
            [(1000, 9000)]
        );
    }

    #[test]
    fn an_added_copy_is_no_regression() {
        let [light, edited, heavy] = [(16, 1000), (16, 1004), (4, 1000)]
            .map(|(waves, bytes)| ("k", usage(waves, 32, 0, bytes)));
        let result = build(&[heavy, edited]).against(build(&[light]));
        assert_eq!((result.worse.len(), result.added), (0, 1));
    }

    #[test]
    fn a_mode_is_compared_with_itself_first() {
        let (any, off, on) = ("gfx90a", "gfx90a:xnack-", "gfx90a:xnack+");
        let build = |copies: &[(&'static str, u32)]| {
            build_for((copies.iter()).map(|&(id, waves)| (id, "k", usage(waves, 64, 0, 1000))))
        };
        let worse = |new: &[_], old: &[_]| build(new).against(build(old)).worse.len();
        assert_eq!(worse(&[(off, 4)], &[(off, 8), (on, 4)]), 1);
        assert_eq!(worse(&[(off, 4), (on, 8)], &[(off, 8), (on, 4)]), 1);
        assert_eq!(worse(&[(off, 8), (on, 4)], &[(off, 7)]), 0);
        assert_eq!(worse(&[(off, 4)], &[(any, 8)]), 1);
    }

    #[test]
    fn a_static_kernel_is_matched_without_its_hash() {
        let [old, new] =
            ["k.intern.1f", "k.intern.2e"].map(|name| build(&[(name, Usage::default())]));
        assert_eq!(new.against(old).compared, 1);
    }
}
