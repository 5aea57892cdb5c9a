//! What ROCm's variables make of a machine's GPUs.

use crate::model::{OVERRIDE, Rocm};

pub(crate) const ONE_QUEUE: &str = "GPU_MAX_HW_QUEUES";
/// Set to 0, it keeps AMD's thunk from using SVM on its own account.
pub(crate) const USE_SVM: &str = "HSA_USE_SVM";
pub(crate) const OF_ROCR: &str = "ROCR_VISIBLE_DEVICES";

/// The name and value of the variable that has this node's GPU pose as another.
pub(crate) fn gfx_override<V>(
    rocm: Option<&Rocm>,
    node: u32,
    variable: impl Fn(&str) -> Option<V>,
) -> Option<(String, V)> {
    let per_node =
        (rocm.is_none_or(Rocm::reads_per_node_override)).then(|| format!("{OVERRIDE}_{node}"));
    let mut names = per_node.into_iter().chain([OVERRIDE.to_owned()]);
    names.find_map(|name| variable(&name).map(|value| (name, value)))
}

/// Whether this ROCm uses SVM where the driver offers it, under this value of [`USE_SVM`].
pub(crate) fn uses_svm(rocm: &Rocm, value: Option<&str>) -> bool {
    let is_on = match value {
        None | Some("") => !rocm.avoids_svm,
        Some(value) => value != "0",
    };
    is_on && !rocm.is_ours()
}

/// A list of devices that leaves none.
#[derive(Debug, PartialEq)]
pub(crate) struct Masked {
    pub variable: &'static str,
    pub value: String,
    /// How many it had to choose from.
    pub choice: usize,
}

/// The lists of devices that are in force, in the order in which they apply.
pub(crate) fn lists(variable: impl Fn(&str) -> Option<String>) -> Vec<(&'static str, String)> {
    let get = |name| Some((name, variable(name)?));
    let hip = get("HIP_VISIBLE_DEVICES").or_else(|| get("CUDA_VISIBLE_DEVICES"));
    get(OF_ROCR).into_iter().chain(hip).collect()
}

/// The GPUs that a HIP program sees. HIP counts among those that ROCr shows it.
pub(crate) fn visible<T: Clone>(
    all: Vec<T>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Vec<T>, Masked> {
    let mut lists = lists(variable).into_iter();
    lists.try_fold(all, |gpus, (variable, value)| {
        match pick(&gpus, variable, &value) {
            left if left.is_empty() => Err(Masked {
                variable,
                value,
                choice: gpus.len(),
            }),
            left => Ok(left),
        }
    })
}

/// The variable that leaves some of `all`, and not `one`.
pub(crate) fn hider(
    all: Vec<u32>,
    one: u32,
    variable: impl Fn(&str) -> Option<String>,
) -> Option<&'static str> {
    let is_hidden = |left: Vec<u32>| !left.contains(&one);
    visible(all.clone(), &variable)
        .is_ok_and(is_hidden)
        .then_some(())?;
    let (name, list) = lists(&variable).into_iter().next()?;
    match is_hidden(pick(&all, name, &list)) {
        true => Some(name),
        false => lists(variable).pop().map(|(name, _)| name),
    }
}

/// The variable whose list starts with a UUID, and so may leave any GPU or none.
pub(crate) fn lists_uuids(variable: impl Fn(&str) -> Option<String>) -> Option<&'static str> {
    let mut lists = lists(variable).into_iter();
    lists.find_map(|(name, list)| is_uuid(&list).then_some(name))
}

fn is_uuid(entry: &str) -> bool {
    entry.trim().to_uppercase().starts_with("GPU-")
}

/// A list ends at its first entry that is no GPU's. A UUID may be any GPU's.
fn pick<T: Clone>(gpus: &[T], variable: &str, list: &str) -> Vec<T> {
    let mut picked = Vec::new();
    for entry in list.split(',') {
        let number = match entry.trim().strip_prefix("0x") {
            Some(digits) => usize::from_str_radix(digits, 16),
            None => entry.trim().parse(),
        };
        // HIP takes a number only as it would print it.
        let is_taken = |number: &usize| variable == OF_ROCR || number.to_string() == entry;
        match number.ok().filter(is_taken).and_then(|at| gpus.get(at)) {
            Some(gpu) => picked.push(gpu.clone()),
            None if is_uuid(entry) => return gpus.to_vec(),
            None => break,
        }
    }
    picked
}

#[test]
fn hip_counts_among_the_gpus_that_rocr_leaves() {
    let with = |hip: &str| {
        visible(vec!['a', 'b'], |name| match name {
            "ROCR_VISIBLE_DEVICES" => Some("1".into()),
            "HIP_VISIBLE_DEVICES" => Some(hip.into()),
            _ => None,
        })
    };
    assert_eq!(with("0"), Ok(vec!['b']));
    assert!(["", " 0", "00"].map(with).iter().all(Result::is_err));
    let masked = with("1").unwrap_err();
    assert_eq!((masked.variable, masked.choice), ("HIP_VISIBLE_DEVICES", 1));
}
