//! Reading a card's link errors and temperatures, before its stages and after them.

use super::state::{Check, Pass};
use crate::collect::machine::Source;
use crate::collect::worker::handle::Child;
use crate::collect::worker::protocol::Command;
use crate::knowledge::context::Context;
use crate::model::vitals::{Readings, Vitals};
use crate::model::{Fatal, Observation, Stage};
use crate::rules::check::vitals;

impl Check<'_> {
    /// A temperature comes from the card's firmware, which may not answer. So a worker of its own
    /// asks, and only if the card is going to be opened anyway.
    pub(super) fn sense(&mut self, pass: &Pass<'_>) -> Result<Option<Vitals>, Fatal> {
        let opens = self.is_wanted(Stage::Open) && !self.is_barred(pass, Stage::Open);
        let card = Context::new(&self.host, pass.gpu).card();
        let Some(card) = card.filter(|_| opens && self.job.source == Source::Live) else {
            return Ok(None);
        };
        let hops = Vec::from_iter(card.path.iter().map(|hop| hop.address.clone()));
        let attempt = Child::spawn(&self.job)?.ask(Command::Sense(hops), &mut self.copies, |_| {});
        Ok(match attempt.observation {
            Observation::Vitals(vitals) => Some(vitals),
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
            self.report.vitals(&readings);
            self.announce(
                pass.gpu,
                vitals::findings(Context::new(&self.host, pass.gpu), &readings),
            );
            self.transcript.vitals.push(readings);
        }
        Ok(())
    }
}
