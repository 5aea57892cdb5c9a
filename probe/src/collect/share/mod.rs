//! What may leave the machine, in a bundle or a saved trace.
//!
//! First only what is known to be useful is selected: `log::selection` has the kernel's lines, and
//! `host` the kernel's parameters and ROCm's variables. Then names and addresses are taken out of
//! what is left.

pub(crate) mod identity;
pub(crate) mod redact;
pub(crate) mod trace;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::log::selection;
use crate::model::{HIDDEN, units};

/// How many of each were not selected.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LeftOut {
    pub log_lines: usize,
    pub kernel_parameters: usize,
    /// Only their names are kept.
    pub variables: usize,
    pub arguments: usize,
}

impl LeftOut {
    pub(crate) fn select_log(&mut self, lines: &mut Vec<String>) {
        let selected = lines.iter().map(|line| selection::of(line));
        let counted = selected.inspect(|kept| self.log_lines += usize::from(kept.is_empty()));
        *lines = counted.flatten().collect();
    }

    pub(crate) fn count_hidden(&mut self, variables: &BTreeMap<String, String>) {
        self.variables += variables.values().filter(|value| *value == HIDDEN).count();
    }

    pub(crate) fn sentence(&self) -> Option<String> {
        let parts = [
            (self.log_lines, "", "kernel log line"),
            (self.kernel_parameters, "", "kernel parameter"),
            (self.variables, "the values of ", "variable"),
            (self.arguments, "", "argument"),
        ];
        let parts = (parts.iter().filter(|part| part.0 > 0))
            .map(|&(count, lead, noun)| format!("{lead}{}", units::count(count, noun)))
            .join(", ");
        (!parts.is_empty()).then(|| format!("Left out, as not known to bear on the GPU: {parts}."))
    }
}
