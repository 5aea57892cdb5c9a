//! Reading a check's JSON, as a user's script would.
#![allow(
    dead_code,
    unreachable_pub,
    reason = "each test program uses a part of this"
)]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// Says that this host lacks something that a test needs. `KFD_REQUIRE_ALL=1` makes it a failure.
pub fn skip(reason: &str) {
    let required = std::env::var_os("KFD_REQUIRE_ALL").is_some_and(|value| value == "1");
    assert!(
        !required,
        "KFD_REQUIRE_ALL is set, but this was skipped: {reason}"
    );
    say("skipped", reason);
}

/// Says that a test needs what a checkout alone can never have.
pub fn inapplicable(reason: &str) {
    say("inapplicable", reason);
}

/// Prints past libtest's capture.
fn say(word: &str, reason: &str) {
    let line = format!("\n{word}: {reason}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// The logs in a folder, which is given from the crate's.
pub fn logs_in(folder: &str) -> Option<Vec<PathBuf>> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).ok()?;
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|kind| kind == "log"));
    assert!(paths.len() >= 15);
    Some(paths)
}

/// Each report's name, log and expectation.
pub type FieldReports = Vec<(String, String, Value)>;

fn field_reports_in(folder: &str) -> Option<FieldReports> {
    let report = |path: PathBuf| {
        let expected = fs::read(path.with_extension("json")).unwrap();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let log = fs::read_to_string(path).unwrap();
        (name, log, serde_json::from_slice(&expected).unwrap())
    };
    Some(logs_in(folder)?.into_iter().map(report).collect())
}

/// Those whose cause `explain` knows.
pub fn field_reports() -> FieldReports {
    field_reports_in("tests/data/field-reports").unwrap()
}

/// The larger set that is kept beside the repository, where it is there.
pub fn all_field_reports() -> FieldReports {
    field_reports_in("../../shared/field-reports").unwrap_or_else(|| {
        inapplicable("the reports in ../shared/field-reports are not in the repository");
        field_reports()
    })
}

#[derive(Debug)]
pub struct Checked {
    pub status: i32,
    pub json: Value,
}

impl Checked {
    fn list(&self, key: &str) -> &[Value] {
        self.json[key]
            .as_array()
            .unwrap_or_else(|| panic!("no {key} in {:#}", self.json))
    }

    /// It must agree with the exit status, and have its reasons if it is undecided.
    #[track_caller]
    pub fn verdict(&self) -> &str {
        let verdict = ["healthy", "fault", "", "undecided"][self.status as usize];
        assert_eq!(self.json["verdict"], verdict);
        assert_eq!(self.list("doubts").is_empty(), verdict != "undecided");
        verdict
    }

    /// The names of the stages with this status, in order.
    pub fn stages(&self, status: &str) -> Vec<&str> {
        let stages = self
            .list("stages")
            .iter()
            .filter(|stage| stage["status"] == status);
        stages
            .map(|stage| stage["name"].as_str().unwrap())
            .collect()
    }

    /// The ids of the findings of this severity, in order.
    pub fn ids(&self, severity: &str) -> Vec<&str> {
        let findings = self
            .list("findings")
            .iter()
            .filter(|finding| finding["severity"] == severity);
        findings
            .map(|finding| finding["id"].as_str().unwrap())
            .collect()
    }

    #[track_caller]
    pub fn finding(&self, id: &str) -> &Value {
        let found = self
            .list("findings")
            .iter()
            .find(|finding| finding["id"] == id);
        found.unwrap_or_else(|| panic!("no {id} in {:#}", self.json))
    }

    /// A stage's one line.
    pub fn detail(&self, stage: &str) -> &str {
        let found = self
            .list("stages")
            .iter()
            .find(|line| line["name"] == stage);
        found.unwrap()["detail"].as_str().unwrap()
    }

    /// The names of the figures that are numbers above zero.
    pub fn measured(&self) -> Vec<&str> {
        let figures = self
            .list("measurements")
            .iter()
            .filter(|figure| figure["value"].as_f64() > Some(0.0));
        figures
            .map(|figure| figure["name"].as_str().unwrap())
            .collect()
    }

    /// No fault, and every stage passed but these, which were skipped.
    #[track_caller]
    pub fn assert_healthy(&self, skipped: &[&str]) {
        self.assert_no_fault("healthy", skipped);
    }

    #[track_caller]
    pub fn assert_no_fault(&self, verdict: &str, skipped: &[&str]) {
        let found = (
            self.verdict(),
            self.ids("error"),
            self.stages("fail"),
            self.stages("not-run"),
        );
        assert_eq!(found, (verdict, vec![], vec![], vec![]), "{:#}", self.json);
        assert_eq!(self.stages("skipped"), skipped, "{:#}", self.json);
    }

    /// Exactly this stage failed, with exactly these faults.
    #[track_caller]
    pub fn assert_fault(&self, stage: &str, faults: &[&str]) {
        let found = (self.status, self.stages("fail"), self.ids("error"));
        assert_eq!(found, (1, vec![stage], faults.to_vec()), "{:#}", self.json);
        let cause = &self.json["findings"][0];
        assert_eq!(cause["id"], faults[0]);
        assert!(
            cause["evidence"][0].is_string() && cause["remedy"][0].is_string(),
            "{cause:#}"
        );
    }

    /// The founding case: both sizes, the three cures, and the later stages still tried.
    #[track_caller]
    pub fn assert_founding_case(&self) {
        self.assert_fault("rocm", &["cwsr-size-mismatch"]);
        assert_eq!(self.stages("not-run"), [""; 0]);
        let finding = self.finding("cwsr-size-mismatch");
        assert_eq!(finding["facts"]["actual_bytes"], 0xea4000);
        assert_eq!(finding["facts"]["expected_bytes"], 0xaa4000);
        assert_eq!(finding["facts"]["gfx"], "gfx1102");
        assert!(finding["caution"].to_string().contains("may lock"));
        let cures = ["--offload-arch=gfx1102", "ROCm 6.3", "6.17.9"];
        let mut remedies = finding["remedy"].as_array().unwrap().clone();
        // Whether that one is offered depends on how the thunk is linked.
        remedies.retain(|remedy| !remedy.to_string().contains("kfdprobe run"));
        for (number, cure) in cures.into_iter().enumerate() {
            assert!(remedies[number].to_string().contains(cure), "{finding:#}");
        }
    }
}

/// Whether any of a finding's lines under `key` has this text.
pub fn mentions(finding: &Value, key: &str, text: &str) -> bool {
    let mut lines = finding[key].as_array().unwrap().iter();
    lines.any(|line| line.as_str().unwrap().contains(text))
}
