//! The JSON. It is one object, written as the files are read: a line for each code object.

use std::path::Path;

use serde_json::{Value, json};

use crate::model::Judgement;
use crate::model::isa::{Bundle, Change, Comparison, Gpu, Kernel, Object, Outcome, Usage};
use crate::render::SCHEMA;
use crate::render::page::Page;

pub(crate) struct Json {
    /// What is to be written before the next object. Nothing is, until there is something to say.
    pending: String,
    separator: &'static str,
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

    pub(crate) fn object(
        &mut self,
        page: &mut Page,
        file: &Path,
        bundle: &Bundle,
        object: &Object,
        loaded_on: &[&Gpu],
    ) {
        self.pending += self.separator;
        page.line(&self.pending);
        let head = json!({
            "file": file.display().to_string(),
            "member": bundle.member,
            "gfx": object.built.name,
            "loaded_on": Value::from_iter(loaded_on.iter().map(|gpu| gpu.name())),
            "unread": object.unread.as_ref().map(ToString::to_string),
        });
        (self.pending, self.separator) = (head.to_string(), ",");
        // A tree of every kernel would take several times the room of its text.
        self.pending.pop();
        self.pending += r#","kernels":["#;
        for (index, found) in object.kernels.iter().enumerate() {
            self.pending += if index == 0 { "" } else { "," };
            self.pending += &kernel(found).to_string();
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
        let rest = [
            ("missing_libraries", json!(outcome.inputs.missing)),
            ("unreadable", unreadable.collect()),
            (
                "comparison",
                outcome.comparison.as_ref().map(comparison).into(),
            ),
            ("findings", json!(outcome.findings)),
            ("verdict", json!(judgement.map(|j| j.verdict))),
            ("doubts", json!(judgement.map_or(&[][..], |j| &j.doubts))),
        ];
        let rest = rest.map(|(key, value)| format!(r#""{key}":{value}"#));
        page.line(&format!("],{}}}", rest.join(",")));
    }
}

fn kernel(kernel: &Kernel) -> Value {
    let mut value = json!({"name": kernel.name(), "symbol": kernel.symbol});
    add_usage(&mut value, &kernel.usage);
    value
}

fn add_usage(value: &mut Value, usage: &Usage) {
    let occupancy = usage.occupancy;
    let fields: [(&str, Value); 13] = [
        ("vgprs", usage.vgprs.into()),
        ("agprs", usage.agprs.into()),
        ("sgprs", usage.sgprs.into()),
        ("vgpr_spills", usage.vgpr_spills.into()),
        ("sgpr_spills", usage.sgpr_spills.into()),
        ("scratch_bytes", usage.scratch_bytes.into()),
        ("dynamic_stack", usage.dynamic_stack.into()),
        ("lds_bytes", usage.lds_bytes.into()),
        ("wave_size", usage.wave_size.into()),
        ("code_bytes", usage.code_bytes.into()),
        ("occupancy", occupancy.map(|o| o.waves).into()),
        ("max_occupancy", occupancy.map(|o| o.most).into()),
        (
            "limited_by",
            occupancy.and_then(|o| Some(o.limit?.name())).into(),
        ),
    ];
    for (key, field) in fields {
        value[key] = field;
    }
}

fn comparison(comparison: &Comparison) -> Value {
    let change = |change: &Change| {
        let mut value = json!({
            "file": change.file.display().to_string(),
            "gfx": *change.gfx,
            "name": change.kernel.name(),
            "symbol": change.kernel.symbol,
            "regression": change.is_regression(),
        });
        add_usage(&mut value["old"], &change.old);
        add_usage(&mut value["new"], &change.kernel.usage);
        value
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
