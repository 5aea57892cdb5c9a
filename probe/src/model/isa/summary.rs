//! What a check keeps of a program's code: enough to hold it against a GPU again, elsewhere.
//!
//! A bundle stores these types as they are: add optional fields, and rename none.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::code::Built;
use super::inputs::{Inputs, Kind, Owner, Unit};
use super::survey::{Offer, Survey, Totals};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// The files and folders that have GPU code.
    parts: Vec<Part>,
    missing: Vec<String>,
    without_folder: Vec<String>,
    /// Each file that could not be read, and why.
    pub errors: Vec<String>,
    pub unmet_versions: Vec<UnmetVersion>,
}

/// `user` needs a version of symbols that `library` lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UnmetVersion {
    pub user: String,
    pub library: String,
    pub version: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Part {
    path: String,
    needed_by: Option<String>,
    tensile: Option<Tensile>,
    offers: Vec<(Vec<String>, Offer)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tensile {
    is_named_by_variable: bool,
    targets: Vec<String>,
}

fn names<'a>(targets: impl IntoIterator<Item = &'a Built>) -> Vec<String> {
    Vec::from_iter(targets.into_iter().map(|built| built.name.clone()))
}

fn built(names: &[String]) -> impl Iterator<Item = Built> {
    names.iter().map(|name| Built::named(name))
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

impl Summary {
    /// The inputs are files and what those load, and no folder.
    pub(crate) fn new(
        inputs: &Inputs,
        surveys: &[Survey<'_>],
        errors: &[(PathBuf, String)],
    ) -> Self {
        let part = |Survey { unit, offers, .. }: &Survey<'_>| Part {
            path: text(&unit.path),
            needed_by: unit.needed_by.as_deref().map(text),
            tensile: match &unit.kind {
                Kind::Tensile {
                    variable, targets, ..
                } => Some(Tensile {
                    is_named_by_variable: variable.is_some(),
                    targets: names(targets),
                }),
                _ => None,
            },
            offers: Vec::from_iter(
                offers
                    .iter()
                    .map(|(set, offer)| (names(set), offer.clone())),
            ),
        };
        let error = |(file, why): &(PathBuf, String)| format!("{}: {why}", file.display());
        Self {
            parts: surveys.iter().map(part).collect(),
            missing: inputs.missing.iter().cloned().collect(),
            without_folder: Vec::from_iter(inputs.without_folder.iter().map(|it| text(&it.0))),
            errors: errors.iter().map(error).collect(),
            unmet_versions: Vec::new(),
        }
    }

    pub(crate) fn inputs(&self) -> Inputs {
        let unit = |part: &Part| {
            let needed_by = part.needed_by.as_ref().map(PathBuf::from);
            let owner = needed_by.as_deref().and_then(Owner::of_library);
            let tensile = |it: &Tensile| Kind::Tensile {
                owner,
                variable: (owner.filter(|_| it.is_named_by_variable)).map(|owner| owner.variable),
                targets: built(&it.targets).collect(),
            };
            Unit {
                path: part.path.clone().into(),
                kind: part.tensile.as_ref().map_or(Kind::File, tensile),
                needed_by,
                files: Vec::new(),
            }
        };
        let owned = |path: &String| Some((path.into(), Owner::of_library(path.as_ref())?));
        Inputs {
            units: self.parts.iter().map(unit).collect(),
            missing: self.missing.iter().cloned().collect(),
            without_folder: self.without_folder.iter().filter_map(owned).collect(),
            errors: Vec::new(),
        }
    }

    /// Of its [`Self::inputs`]. They know each target, and nothing of its kernels.
    pub(crate) fn surveys<'a>(&self, inputs: &'a Inputs) -> Vec<Survey<'a>> {
        let survey = |(part, unit): (&Part, _)| {
            let mut survey = Survey::new(unit);
            for (targets, offer) in &part.offers {
                survey
                    .offers
                    .insert(built(targets).collect(), offer.clone());
                (survey.totals).extend(built(targets).map(|built| (built, Totals::default())));
            }
            survey
        };
        self.parts.iter().zip(&inputs.units).map(survey).collect()
    }
}
