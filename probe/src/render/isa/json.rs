//! The JSON. It is one object, written as the files are read: a line for each code object.

use serde::Serialize;
use serde_json::{Value, json};

use crate::collect::binary::reader::Found;
use crate::model::Judgement;
use crate::model::isa::{Change, Comparison, Gpu, Outcome, Usage};
use crate::render::SCHEMA;
use crate::render::page::Page;

pub(crate) struct Json {
    /// What is to be written before the next object. Nothing is, until there is something to say.
    pending: String,
    separator: &'static str,
}

#[derive(Serialize)]
struct KernelKeys<'a> {
    name: String,
    symbol: &'a str,
    #[serde(flatten)]
    usage: Usage,
}

impl Json {
    pub(crate) fn new(simulated: bool, gpus: &[Gpu]) -> Self {
        let gpus = Value::from_iter(gpus.iter().map(Gpu::name));
        Self {
            pending: format!(
                r#"{{"schema":{SCHEMA},"simulated":{simulated},"gpus":{gpus},"objects":["#
            ),
            separator: "",
        }
    }

    pub(crate) fn object(&mut self, page: &mut Page, found: &Found<'_>) {
        let object = found.object;
        self.pending += self.separator;
        page.line(&self.pending);
        let head = json!({
            "file": found.file.path.display().to_string(),
            "member": found.bundle.member,
            "gfx": object.built.name,
            "loaded_on": Value::from_iter(found.loaded_on.iter().map(|gpu| gpu.name())),
            "unread": object.unread.as_ref().map(ToString::to_string),
        });
        (self.pending, self.separator) = (head.to_string(), ",");
        // A tree of every kernel would take several times the room of its text.
        self.pending.pop();
        self.pending += r#","kernels":["#;
        for (index, kernel) in object.kernels.iter().enumerate() {
            let (name, symbol, usage) = (kernel.name(), &kernel.symbol, kernel.usage);
            let keys = KernelKeys {
                name,
                symbol,
                usage,
            };
            self.pending += if index == 0 { "" } else { "," };
            self.pending += &serde_json::to_string(&keys).unwrap_or_default();
        }
        self.pending += "]}";
    }

    pub(crate) fn finish(
        self,
        page: &mut Page,
        outcome: &Outcome<'_>,
        judgement: Option<&Judgement>,
    ) {
        page.line(&self.pending);
        let unreadable = (outcome.errors.iter())
            .map(|(file, why)| json!({"file": file.display().to_string(), "error": why}));
        let rest = json!({
            "missing_libraries": outcome.inputs.missing,
            "unreadable": Value::from_iter(unreadable),
            "comparison": outcome.comparison.as_ref().map(comparison),
            "findings": outcome.findings,
            "verdict": judgement.map(|j| j.verdict),
            "doubts": judgement.map_or(&[][..], |j| &j.doubts),
        });
        // Its keys go on the end of the object that is open.
        page.line(&rest.to_string().replacen('{', "],", 1));
    }
}

fn comparison(comparison: &Comparison) -> Value {
    let change = |change: &Change| {
        json!({
            "file": change.file.display().to_string(),
            "gfx": *change.gfx,
            "name": change.kernel.name(),
            "symbol": change.kernel.symbol,
            "regression": change.is_regression(),
            "old": change.old,
            "new": change.kernel.usage,
        })
    };
    json!({
        "compared": comparison.compared,
        "improved": comparison.improved,
        "added": comparison.added,
        "removed": comparison.removed,
        "dropped_targets": comparison.dropped,
        "worse": Value::from_iter(comparison.worse.iter().map(change)),
    })
}
