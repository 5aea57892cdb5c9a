//! `kfdprobe findings`.

use anstyle::Style;
use serde_json::json;

use super::options::{self, OutputOptions};
use crate::findings::catalogue::{SECTIONS, entries};
use crate::model::Fatal;
use crate::render::SCHEMA;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// A finding's id, such as cwsr-size-mismatch
    id: Option<String>,
    #[command(flatten)]
    output: OutputOptions,
}

pub(crate) fn run(options: &Options) -> Result<(), Fatal> {
    let id = options.id.as_deref();
    let chosen: Vec<_> = entries()
        .filter(|entry| id.is_none_or(|id| id == entry.id))
        .collect();
    if let (Some(id), []) = (id, &chosen[..]) {
        let similar: Vec<_> = entries()
            .map(|entry| entry.id)
            .filter(|known| known.contains(id))
            .collect();
        return Err(Fatal(match similar[..] {
            [] => format!("there is no finding {id:?}; `kfdprobe findings` lists them"),
            _ => format!(
                "there is no finding {id:?}; did you mean {}?",
                similar.join(" or ")
            ),
        }));
    }

    let (mut page, bold) = (
        options.output.open(&options::protected())?,
        Style::new().bold(),
    );
    match (id, &chosen[..]) {
        _ if options.output.json => page.json(&json!({"schema": SCHEMA, "findings": chosen})),
        (Some(_), [entry]) => {
            page.hanging(bold, &format!("{}: ", entry.id), 2, entry.title);
            page.blank();
            page.item(bold, "", entry.explanation);
            page.blank();
            page.item(bold, "Remedy:  ", entry.remedy);
            if let Some(example) = entry.example {
                page.item(bold, "Example: ", example);
            }
        }
        _ => {
            let width = chosen.iter().map(|entry| entry.id.len()).max().unwrap_or(0);
            for section in SECTIONS {
                page.gap();
                page.item(bold, section.title, "");
                for entry in section.entries() {
                    let label = format!("  {:width$}  ", entry.id);
                    page.item(Style::new(), &label, entry.title);
                }
            }
        }
    }
    page.close()
}
