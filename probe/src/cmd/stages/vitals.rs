//! Reading a card's link errors and temperatures, before its stages and after them.

use kfd_thunk::door::Linux;

use super::state::{Check, Executor, Pass};
use crate::collect::host::vitals::counters;
use crate::collect::machine::Source;
use crate::collect::worker::handle::Child;
use crate::collect::worker::protocol::Command;
use crate::findings::undecided;
use crate::knowledge::context::Context;
use crate::model::vitals::{Readings, Sensor, Vitals};
use crate::model::{Fatal, Observation, Stage};
use crate::rules::check::vitals;

impl Check<'_> {
    /// Only a card that is going to be opened anyway is asked.
    pub(super) fn sense(&mut self, pass: &Pass<'_>) -> Result<Option<Vitals>, Fatal> {
        let opens = self.is_wanted(Stage::Open) && !self.is_barred(pass, Stage::Open);
        let card = Context::new(&self.host, pass.gpu).card().cloned();
        let Some(card) = card.filter(|_| opens && self.job.source == Source::Live) else {
            return Ok(None);
        };
        Ok(Some(Vitals {
            counters: counters(&Linux, card.path.iter().map(|hop| &*hop.address)),
            sensors: self.temperatures(pass, card.address)?,
        }))
    }

    /// They come from the card's firmware, which may not answer. So a worker of its own asks.
    fn temperatures(
        &mut self,
        pass: &Pass<'_>,
        card: String,
    ) -> Result<Option<Vec<Sensor>>, Fatal> {
        if pass.is_lost {
            return Ok(Some(Vec::new()));
        }
        let mut own = Pass {
            subject: pass.subject.clone(),
            ..Pass::default()
        };
        let worker = Executor::Worker(Child::spawn(&self.job)?);
        let attempt = self.ask(&mut own, worker, Command::Sense(card));
        self.dismiss(&mut own);
        Ok(match attempt.observation {
            Observation::Sensors(sensors) => Some(sensors),
            _ => None,
        })
    }

    pub(super) fn report_vitals(
        &mut self,
        pass: &Pass<'_>,
        before: Option<Vitals>,
    ) -> Result<(), Fatal> {
        let readings = match (pass.gpu, before, self.bundle) {
            (Some(gpu), Some(before), _) => {
                (self.sense(pass)?).map(|after| Readings { gpu, before, after })
            }
            (Some(gpu), _, Some(bundle)) if self.is_wanted(Stage::Open) => {
                (bundle.transcript.vitals.iter().find(|it| it.gpu == gpu)).cloned()
            }
            _ => None,
        };
        if let Some(readings) = readings {
            let findings = vitals::findings(Context::new(&self.host, pass.gpu), &readings);
            self.report.vitals(&readings);
            self.announce(pass.gpu, findings);
            let is_silent = readings.before.sensors.is_none() || readings.after.sensors.is_none();
            (self.doubts).extend(is_silent.then(|| undecided::SENSORS_SILENT.into()));
            self.transcript.vitals.push(readings);
        }
        Ok(())
    }
}
