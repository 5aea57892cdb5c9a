//! The result of reading all the files.

use std::path::PathBuf;

use super::compare::Comparison;
use super::inputs::Inputs;
use super::survey::{Survey, Worst};
use crate::model::finding::Finding;

/// All that is known once the files have been read.
pub(crate) struct Outcome<'a> {
    pub inputs: &'a Inputs,
    pub surveys: Vec<Survey<'a>>,
    pub worst: Worst,
    pub comparison: Option<Comparison>,
    pub findings: Vec<Finding>,
    pub errors: Vec<(PathBuf, String)>,
}
