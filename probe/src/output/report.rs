//! The output of a check. Text is written as it happens, and JSON at the end.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::{Value, json};

use super::SCHEMA;
use super::findings::{self, BOLD, PLAIN, RED};
use super::page::Page;
use crate::check::observation::Measurement;
use crate::check::{Stage, Status};
use crate::cli::Common;
use crate::diagnosis::{Host, Scene};
use crate::finding::{Finding, hex};
use crate::machine::Source;
use crate::{Fatal, Health, units};

/// For a terminal, perhaps at the far end of ssh, to draw a fault before the machine can lock up.
const TIME_TO_DRAW: Duration = Duration::from_millis(300);

#[derive(Serialize)]
struct StageLine {
    name: Stage,
    gpu: Option<usize>,
    status: Status,
    detail: String,
}

pub(crate) struct Report {
    page: Page,
    as_json: bool,
    simulated: bool,
    journal: Option<String>,
    gpus: Vec<Value>,
    stages: Vec<StageLine>,
    measurements: Vec<Value>,
    findings: Vec<Finding>,
}

impl Report {
    pub(crate) fn start(
        common: &Common,
        source: &Source,
        journal: Option<&Path>,
    ) -> Result<Self, Fatal> {
        let mut report = Self {
            page: Page::open(common)?,
            as_json: common.json,
            simulated: source.is_simulated(),
            journal: journal.map(|path| path.display().to_string()),
            gpus: Vec::new(),
            stages: Vec::new(),
            measurements: Vec::new(),
            findings: Vec::new(),
        };
        if let Some(caveat) = source.caveat() {
            report.text(PLAIN, "", 0, &caveat);
            report.space();
        }
        Ok(report)
    }

    pub(crate) fn gpu(&mut self, index: usize, scene: Scene<'_>) {
        let Some(gpu) = scene.gpu else { return };
        let stream_id = scene.iommu().and_then(|iommu| iommu.stream_id).map(hex);
        let parts = [
            Some(format!(
                "{} at {}",
                gpu.gfx.as_deref().unwrap_or("unknown chip"),
                gpu.identity()
            )),
            gpu.compute_units
                .map(|count| units::count(count as usize, "CU")),
            gpu.vram_bytes
                .map(|bytes| format!("{} VRAM", units::bytes(bytes))),
            Some(format!("IOMMU domain {}", scene.iommu_domain())),
            stream_id.as_ref().map(|id| format!("stream {id}")),
        ];
        self.space();
        let line = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        self.text(BOLD, &format!("GPU {index}: "), 2, &line);
        self.gpus.push(json!({
            "index": index,
            "node": gpu.node,
            "gfx": gpu.gfx,
            "pci_address": gpu.address,
            "iommu_domain": scene.iommu_domain(),
            "stream_id": stream_id,
        }));
    }

    pub(crate) fn stage(&mut self, name: Stage, gpu: Option<usize>, status: Status, detail: &str) {
        self.stage_line(status, &name.to_string(), detail);
        let detail = detail.to_owned();
        self.stages.push(StageLine {
            name,
            gpu,
            status,
            detail,
        });
    }

    /// Text has them in their stage's line.
    pub(crate) fn measured(&mut self, gpu: Option<usize>, measurements: &[Measurement]) {
        for Measurement { name, value, unit } in measurements {
            (self.measurements)
                .push(json!({"gpu": gpu, "name": name, "value": value, "unit": unit}));
        }
    }

    /// A stage has not passed if what it made cannot be torn down.
    pub(crate) fn failed_teardown(&mut self, name: Stage, gpu: Option<usize>, detail: &str) {
        self.stage_line(Status::Fail, "teardown", detail);
        let passed =
            |line: &&mut StageLine| (line.name, line.gpu, line.status) == (name, gpu, Status::Pass);
        if let Some(line) = self.stages.iter_mut().find(passed) {
            (line.status, line.detail) = (Status::Fail, format!("in teardown: {detail}"));
        }
    }

    fn stage_line(&mut self, status: Status, name: &str, detail: &str) {
        let (style, word) = match status {
            Status::Pass => (AnsiColor::Green.on_default(), "pass"),
            Status::Fail => (RED, "FAIL"),
            Status::Skipped => (PLAIN.dimmed(), "skipped"),
            Status::NotRun => (PLAIN.dimmed(), "not run"),
        };
        let label = format!("  {word:8} {name:10} ");
        self.text(style, &label, label.len(), detail);
    }

    pub(crate) fn finding(&mut self, finding: Finding) {
        // A bystander's storm goes on through every stage, and is worth saying once.
        let same = |old: &Finding| {
            (old.id, &old.summary, old.gpu) == (finding.id, &finding.summary, finding.gpu)
        };
        if self.findings.iter().any(same) {
            return;
        }
        if !self.as_json {
            findings::write(&mut self.page, &finding);
        }
        if finding.is_error() && !self.as_json && self.page.is_terminal() {
            thread::sleep(TIME_TO_DRAW);
        }
        self.findings.push(finding);
    }

    pub(crate) fn finish(mut self, host: &Host) -> Result<Health, Fatal> {
        // The sort is stable, so causes stay ahead of their consequences.
        self.findings.sort_by_key(|finding| finding.severity);
        let faults = findings::faults(&self.findings);
        let log_unreadable = host.driver.log_unreadable.as_ref();
        if self.as_json {
            self.page.json(&json!({
                "schema": SCHEMA,
                "simulated": self.simulated,
                "journal": self.journal,
                "kernel_log": if host.driver.log_readable { "watched" } else { "unknown" },
                "gpus": self.gpus,
                "stages": self.stages,
                "measurements": self.measurements,
                "findings": self.findings,
            }));
        }

        self.space();
        let mut rest = self.tally();
        if let Some(reason) = log_unreadable.filter(|_| !self.gpus.is_empty()) {
            rest += &format!(" IOMMU faults are unknown (kernel log: {reason}).");
        }
        let simulated = if self.simulated { " (simulated)" } else { "" };
        let blocked = self.stages.iter().any(|line| line.status == Status::NotRun);
        let extent = if blocked {
            " in the stages that ran"
        } else {
            ""
        };
        match faults[..] {
            [] => self.text(
                BOLD,
                &format!("No fault found{extent}{simulated}. "),
                2,
                &rest,
            ),
            _ => self.text(
                RED,
                &format!("Fault found{simulated}: "),
                2,
                &format!("{}. {rest}", faults.join(", ")),
            ),
        }
        self.page.close()?;
        Ok(findings::health(&self.findings))
    }

    fn tally(&self) -> String {
        let words = [
            (Status::Pass, "passed"),
            (Status::Fail, "failed"),
            (Status::Skipped, "skipped"),
            (Status::NotRun, "not run"),
        ];
        let counts = words.iter().filter_map(|&(status, word)| {
            let count = self
                .stages
                .iter()
                .filter(|line| line.status == status)
                .count();
            (count > 0).then(|| format!("{count} {word}"))
        });
        format!("Stages: {}.", counts.collect::<Vec<_>>().join(", "))
    }

    fn text(&mut self, style: Style, label: &str, indent: usize, text: &str) {
        if !self.as_json {
            self.page.hanging(style, label, indent, text);
        }
    }

    fn space(&mut self) {
        if !self.as_json {
            self.page.gap();
        }
    }
}
