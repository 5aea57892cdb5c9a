//! What a finding quotes of the lines that the kernel logged during a stage or a call.

use crate::collect::log::subject;
use crate::knowledge::context::Context;
use crate::model::{Finding, Id};

const MOST_OF_A_STAGE: usize = 16;
const MOST_OF_A_CALL: usize = 12;

/// In a stage, the first lines are the nearest to the cause.
pub(super) fn of_stage(finding: &mut Finding, cx: Context<'_>, log: &[String]) {
    let lines = worth_quoting(finding.id, log);
    let (first, rest) = lines.split_at(lines.len().min(MOST_OF_A_STAGE));
    let more = (!rest.is_empty()).then(|| format!("and {} more lines.", rest.len()));
    add(finding, cx, first.iter().copied().chain(&more));
}

/// The driver's reason is among the last lines that it logs in a call.
pub(super) fn of_call(finding: &mut Finding, cx: Context<'_>, log: &[String]) {
    let lines = worth_quoting(finding.id, log);
    let earlier = lines.len().saturating_sub(MOST_OF_A_CALL);
    add(finding, cx, lines.into_iter().skip(earlier));
}

/// A step that fails for no known reason may have been hit by anything, so no line is ruled out.
fn worth_quoting(id: Id, log: &[String]) -> Vec<&String> {
    match id {
        Id::StepFailed | Id::StepHung | Id::StepCrashed => log.iter().collect(),
        _ => subject::bearing_on_gpu(log),
    }
}

/// Adds the lines, or says why there are none.
fn add<'a>(finding: &mut Finding, cx: Context<'_>, lines: impl Iterator<Item = &'a String>) {
    let mut quotes = match &cx.host.driver.log_unreadable {
        Some(reason) => vec![format!("Kernel log: unknown ({reason}).")],
        None => Vec::from_iter(lines.map(|line| format!("Kernel log: {line}"))),
    };
    // A stage's finding may be a call's too.
    quotes.retain(|quote| !finding.evidence.contains(quote));
    finding.evidence.extend(quotes);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::findings::Cause;
    use crate::findings::steps::BadStep;

    const CHATTER: &str = "hrtimer: interrupt took 12513264 ns";
    const DRIVERS: &str = "amdgpu: MES failed to respond";

    /// For a stage in which the driver speaks after twenty other lines.
    fn evidence(id: Id) -> Vec<String> {
        let mut log = vec![CHATTER.to_owned(); 20];
        log.push(DRIVERS.into());
        let mut finding = Finding {
            id,
            ..BadStep::Failed.finding(Context::unknown())
        };
        of_stage(&mut finding, Context::unknown(), &log);
        finding.evidence
    }

    #[test]
    fn chatter_is_no_evidence_and_crowds_none_out() {
        assert_eq!(evidence(Id::MesTimeout), [format!("Kernel log: {DRIVERS}")]);
    }

    #[test]
    fn an_unexplained_failure_rules_no_line_out() {
        let mut expected = vec![format!("Kernel log: {CHATTER}"); 16];
        expected.push("Kernel log: and 5 more lines.".into());
        assert_eq!(evidence(Id::StepFailed), expected);
    }
}
