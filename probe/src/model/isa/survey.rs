//! What is remembered of a library once its kernels have gone by: totals, and the worst of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::code::{Built, Bundle, Kernel, Object};
use super::compare::Comparison;
use super::inputs::{Inputs, Kind, Unit};
use super::occupancy::Occupancy;
use crate::model::finding::Finding;

/// How many kernels a ranking shows.
pub(crate) const RANKED: usize = 10;

/// All that is known once the files have been read.
pub(crate) struct Outcome<'a> {
    pub inputs: &'a Inputs,
    pub surveys: Vec<Survey<'a>>,
    pub worst: Worst,
    pub comparison: Option<Comparison>,
    pub findings: Vec<Finding>,
    pub errors: Vec<(PathBuf, String)>,
}

/// The code in one [`Unit`].
#[derive(Debug)]
pub(crate) struct Survey<'a> {
    pub unit: &'a Unit,
    /// Its bundles, by the targets that they have.
    pub offers: BTreeMap<BTreeSet<Built>, Offer>,
    pub totals: BTreeMap<Built, Totals>,
}

/// Bundles that have the same targets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub bundles: usize,
    /// Those that hold kernels, or may.
    pub with_kernels: usize,
    /// The first few members of a static library that they are in.
    pub members: Vec<String>,
}

/// Over all the code for one target.
#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub kernels: usize,
    pub spilling: usize,
    pub with_scratch: usize,
    pub lowest: Option<Occupancy>,
    pub code_bytes: u64,
    /// Whether the loader takes any of it for one of the GPUs.
    pub loaded: bool,
    /// Why some of it was not read.
    pub unread: Option<String>,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(unit: &'a Unit) -> Self {
        Self {
            unit,
            offers: BTreeMap::new(),
            totals: BTreeMap::new(),
        }
    }

    pub(crate) fn add_bundle(&mut self, bundle: &Bundle) {
        let targets = bundle.objects.iter().map(|object| object.built.clone());
        let offer = self.offers.entry(targets.collect()).or_default();
        offer.bundles += 1;
        let has_kernels = |object: &Object| object.unread.is_some() || !object.kernels.is_empty();
        if bundle.objects.iter().any(has_kernels) {
            offer.with_kernels += 1;
            if offer.members.len() < 3 {
                offer.members.extend(bundle.member.clone());
            }
        }
    }

    pub(crate) fn add_object(&mut self, object: &Object, loaded: bool) {
        let totals = self.totals.entry(object.built.clone()).or_default();
        totals.loaded |= loaded;
        if let Some(why) = &object.unread {
            totals.unread.get_or_insert_with(|| why.to_string());
        }
        for Kernel { usage, .. } in &object.kernels {
            totals.kernels += 1;
            totals.spilling += usize::from(usage.vgpr_spills > 0);
            totals.with_scratch += usize::from(usage.scratch_bytes > 0 || usage.dynamic_stack);
            totals.code_bytes = totals.code_bytes.saturating_add(usage.code_bytes);
            let both = totals.lowest.into_iter().chain(usage.occupancy);
            totals.lowest = both.min_by_key(|occupancy| occupancy.waves);
        }
    }

    pub(crate) fn bundles(&self) -> usize {
        (self.offers.values()).fold(0, |sum, offer| sum.saturating_add(offer.bundles))
    }

    pub(crate) fn has_kernels(&self) -> bool {
        self.offers.values().any(|offer| offer.with_kernels > 0)
    }

    /// A Tensile folder counts even when it is empty.
    pub(crate) fn has_code(&self) -> bool {
        !self.offers.is_empty() || matches!(self.unit.kind, Kind::Tensile { .. })
    }

    /// Every target that it has.
    pub(crate) fn targets(&self) -> Vec<&Built> {
        match &self.unit.kind {
            Kind::Tensile { targets, .. } => targets.iter().collect(),
            _ => self.totals.keys().collect(),
        }
    }
}

/// The kernels that are most likely to be slow, worst first. Each is there once, for the target
/// on which it fares worst.
#[derive(Debug, Default)]
pub(crate) struct Worst(pub Vec<Ranked>);

#[derive(Debug)]
pub(crate) struct Ranked {
    pub file: PathBuf,
    pub built: Built,
    pub kernel: Kernel,
}

impl Worst {
    pub(crate) fn add(&mut self, file: &std::path::Path, object: &Object) {
        for kernel in &object.kernels {
            let beats = |other: &Ranked| kernel.usage.badness() > other.kernel.usage.badness();
            if !self.0.get(RANKED - 1).is_none_or(beats) {
                continue;
            }
            let same = |other: &Ranked| other.kernel.symbol == kernel.symbol && other.file == file;
            match self.0.iter().position(same) {
                Some(index) if beats(&self.0[index]) => _ = self.0.remove(index),
                Some(_) => continue,
                None => {}
            }
            self.0.push(Ranked {
                file: file.to_owned(),
                built: object.built.clone(),
                kernel: kernel.clone(),
            });
            self.0
                .sort_by_key(|ranked| Reverse(ranked.kernel.usage.badness()));
            self.0.truncate(RANKED);
        }
    }
}
