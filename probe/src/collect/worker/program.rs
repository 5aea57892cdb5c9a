//! The `program` stage: which chips the code of `--program` is for.

use super::link::{patiently, step};
use super::state::{Outcome, Worker, earlier};
use crate::collect::binary::inputs;
use crate::collect::binary::reader::Reader;
use crate::model::isa::{Kind, Summary};
use crate::model::{Observation, Stage};

impl Worker {
    pub(super) fn program(&mut self) -> Outcome {
        step(Stage::Program, "read the program's GPU code");
        patiently(|| self.read_code())
    }

    fn read_code(&self) -> Outcome {
        let choice = self.choice();
        let choice = earlier(&choice)?;
        let mut inputs = inputs::gather(&choice.entries, &[], Some(&choice.loader), &[]);
        // The names in a Tensile folder decide, and its files run to gigabytes.
        let units = inputs.units.iter_mut();
        (units.filter(|unit| matches!(unit.kind, Kind::Tensile { .. })))
            .for_each(|unit| unit.files.clear());
        let mut reader = Reader::new(&[], None, None);
        let surveys = reader.read(&inputs, |_| {});
        let mut summary = Summary::new(&inputs, &surveys, &reader.errors);
        summary.unmet_versions = choice.unmet_versions();
        Ok(Observation::Code(summary.into()))
    }
}
