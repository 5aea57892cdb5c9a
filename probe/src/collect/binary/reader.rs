//! Reading the inputs in turn, with a progress bar on a terminal.

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kfd_thunk::code::CodeError;

use super::scan::{ScanError, scan};
use crate::collect::loader;
use crate::model::isa::{Bundle, Gpu, Input, Inputs, Object, Survey};
use crate::model::printable;

/// One code object, as it goes by.
pub(crate) struct Found<'a> {
    pub file: &'a Input,
    pub bundle: &'a Bundle,
    pub object: &'a Object,
    /// The GPUs for which the loader takes it.
    pub loaded_on: &'a [&'a Gpu],
}

pub(crate) struct Reader<'a> {
    gpus: &'a [Gpu],
    /// Only kernels whose name or symbol has this text are kept.
    filter: Option<&'a str>,
    bar: ProgressBar,
    /// What cannot be read, and why. The rest is read all the same.
    pub errors: Vec<(PathBuf, String)>,
}

impl<'a> Reader<'a> {
    /// The bar runs to `bytes`, and is not shown without them.
    pub(crate) fn new(gpus: &'a [Gpu], filter: Option<&'a str>, bytes: Option<u64>) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {wide_msg}");
        let bar = (bytes.map_or_else(ProgressBar::hidden, ProgressBar::new))
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_finish(ProgressFinish::AndClear);
        Self {
            gpus,
            filter,
            bar,
            errors: Vec::new(),
        }
    }

    /// Returns a survey of each unit that has GPU code.
    pub(crate) fn read<'i>(
        &mut self,
        inputs: &'i Inputs,
        mut each: impl FnMut(Found<'_>),
    ) -> Vec<Survey<'i>> {
        self.errors.extend_from_slice(&inputs.errors);
        let mut surveys: Vec<_> = inputs.units.iter().map(Survey::new).collect();
        for survey in &mut surveys {
            for file in &survey.unit.files {
                let end = self.bar.position() + file.bytes;
                self.bar
                    .set_message(printable(&file.path.to_string_lossy()));
                if let Err(why) = self.read_file(file, survey, &mut each) {
                    self.errors.push((file.path.clone(), why));
                }
                self.bar.set_position(end);
            }
        }
        surveys.retain(Survey::has_code);
        surveys
    }

    /// Of several things that are wrong with a file, the first is told.
    fn read_file(
        &self,
        file: &Input,
        survey: &mut Survey<'_>,
        each: &mut impl FnMut(Found<'_>),
    ) -> Result<(), String> {
        let bytes = loader::map(&file.path).map_err(|error| error.to_string())?;
        let mut damage = None;
        let scanned = scan(&bytes, &mut |mut bundle| {
            damage = damage.take().or_else(|| first_damage(&bundle));
            survey.add_bundle(&bundle);
            self.filter(&mut bundle);
            let choice = |gpu: &'a Gpu| (gpu, gpu.choose(&bundle.objects));
            let chosen = Vec::from_iter(self.gpus.iter().map(choice));
            for (index, object) in bundle.objects.iter().enumerate() {
                let takers = chosen.iter().filter(|(_, choice)| *choice == Some(index));
                let loaded_on = &Vec::from_iter(takers.map(|&(gpu, _)| gpu));
                survey.add_object(object, !loaded_on.is_empty());
                each(Found {
                    file,
                    bundle: &bundle,
                    object,
                    loaded_on,
                });
            }
            self.bar.inc(bundle.stored_bytes as u64);
        });
        let is_debug_file = file.path.extension() == Some("debug".as_ref());
        match scanned {
            Ok(()) => {}
            // A folder has files of every kind.
            Err(error) if !file.named && error.is_other_kind() => {}
            Err(ScanError::Hollow) if !file.named && is_debug_file => {}
            Err(error) => damage = damage.or(Some(error.to_string())),
        }
        damage.map_or(Ok(()), Err)
    }

    fn filter(&self, bundle: &mut Bundle) {
        let Some(text) = self.filter else { return };
        for object in &mut bundle.objects {
            (object.kernels)
                .retain(|kernel| kernel.symbol.contains(text) || kernel.name().contains(text));
        }
    }
}

fn first_damage(bundle: &Bundle) -> Option<String> {
    bundle.objects.iter().find_map(|object| {
        let error @ CodeError::Damaged(_) = object.unread.as_ref()? else {
            return None;
        };
        let why = format!("for {}, {error}", object.built.name);
        Some(match &bundle.member {
            Some(name) => format!("in its member {name}, {why}"),
            None => why,
        })
    })
}
