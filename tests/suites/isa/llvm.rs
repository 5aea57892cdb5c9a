//! What LLVM's tools say about a file.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use harness::{Output, Run, fixture, test_folder};
use serde_json::Value;

use super::bundles::{MAGIC, kernels, objects};
use crate::probe::{Checked, on_host};

/// Our keys, and the metadata's.
const FIGURES: [(&str, &str); 8] = [
    ("vgprs", ".vgpr_count"),
    ("agprs", ".agpr_count"),
    ("sgprs", ".sgpr_count"),
    ("vgpr_spills", ".vgpr_spill_count"),
    ("sgpr_spills", ".sgpr_spill_count"),
    ("scratch_bytes", ".private_segment_fixed_size"),
    ("lds_bytes", ".group_segment_fixed_size"),
    ("wave_size", ".wavefront_size"),
];

/// The folder of LLVM's programs, which run in the test's folder.
pub(crate) struct Llvm(PathBuf);

impl Llvm {
    /// Debian's LLVM 22, unless `KFD_LLVM` names another's folder.
    pub(crate) fn find() -> Result<Self> {
        let debians = fixture::once("LLVM", || {
            let packages = "clang-22 clang-tools-22 lld-22 llvm-22 clang-tools-19";
            fixture::host_packages(packages).map(|()| "/usr/lib/llvm-22/bin".into())
        })?;
        Ok(Self(env::var_os("KFD_LLVM").map_or(debians, PathBuf::from)))
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(test_folder().join(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(test_folder().join(name)).unwrap()
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut tool = Command::new(self.0.join(words.next().unwrap()));
        tool.args(words).current_dir(test_folder());
        tool
    }

    pub(crate) fn attempt(&self, line: &str) -> Output {
        self.command(line).run().unwrap()
    }

    /// Standard output, and then standard error.
    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        let output = self.attempt(line);
        assert_eq!(output.status, 0, "{line}");
        output.text()
    }

    /// The chips and generic families that it compiles for.
    pub(crate) fn processors(&self) -> Vec<String> {
        let help = self.run("llvm-mc -triple=amdgcn-amd-amdhsa -mcpu=help /dev/null");
        let lines = help.lines().filter(|line| line.ends_with(" processor."));
        let names = lines.filter_map(|line| line.split_whitespace().next());
        let chips = names.filter(|name| name.starts_with("gfx"));
        chips.map(String::from).collect()
    }

    pub(crate) fn isa(&self, arguments: &str) -> Checked {
        on_host(&format!("isa --no-deps {arguments}")).unwrap()
    }

    /// Splits a host file's section into files, since the bundler reads one bundle at a time.
    pub(crate) fn split_bundles(&self, file: &str) -> Vec<String> {
        let dump = format!("llvm-objcopy --dump-section .hip_fatbin=section {file} /dev/null");
        self.run(&dump);
        let (section, magics) = (self.read("section"), [MAGIC, b"CCOB"]);
        let starts_bundle = |&at: &usize| magics.iter().any(|m| section[at..].starts_with(m));
        let starts = (0..section.len()).step_by(4096).filter(starts_bundle);
        let edges = Vec::from_iter(starts.chain([section.len()]));
        let save = |range: &[usize]| {
            let mut bundle = &section[range[0]..range[1]];
            // It takes the padding for part of a compressed stream.
            if let Some(total) = bundle.strip_prefix(b"CCOB\x03\0\x01\0") {
                bundle = &bundle[..u64::from_le_bytes(*total.first_chunk().unwrap()) as usize];
            }
            let name = format!("bundle-{}", range[0]);
            self.write(&name, bundle);
            name
        };
        edges.windows(2).map(save).collect()
    }

    /// Writes each code object of a bundle to a file named for its chip. Returns those, sorted.
    pub(crate) fn unbundle(&self, bundle: &str) -> Vec<String> {
        let bundler = format!("clang-offload-bundler --type=o --input={bundle}");
        let listed = self.run(&format!("{bundler} --list"));
        let ids = listed.lines().filter(|id| !id.starts_with("host-"));
        let ids: BTreeMap<_, _> = ids.map(|id| (id.split_once("--").unwrap().1, id)).collect();
        let outputs = String::from_iter(ids.keys().map(|gfx| format!(" --output={gfx}")));
        let list = Vec::from_iter(ids.values().copied()).join(",");
        self.run(&format!("{bundler} --unbundle --targets={list}{outputs}"));
        ids.into_keys().map(String::from).collect()
    }

    /// Returns our JSON.
    pub(crate) fn assert_agrees_on_host_file(&self, file: &str) -> Value {
        let json = self.isa(file).json;
        let mut ours = objects(&json);
        for bundle in self.split_bundles(file) {
            ours = self.assert_starts_with_bundle(&bundle, ours);
        }
        assert_eq!(ours.len(), 0, "LLVM finds fewer code objects in {file}");
        json
    }

    /// Returns those of our objects that follow the bundle's.
    pub(crate) fn assert_starts_with_bundle<'a>(
        &self,
        bundle: &str,
        ours: &'a [Value],
    ) -> &'a [Value] {
        let chips = self.unbundle(bundle);
        let (ours, rest) = ours.split_at(chips.len());
        let ours = BTreeMap::from_iter(ours.iter().map(|o| (o["gfx"].as_str().unwrap(), o)));
        assert_eq!(Vec::from_iter(ours.keys().copied()), chips);
        for (gfx, object) in ours {
            self.assert_agrees_on_object(gfx, object);
        }
        rest
    }

    pub(crate) fn assert_agrees_on_object(&self, file: &str, ours: &Value) {
        let text = self.run(&format!("llvm-readelf --notes --dyn-syms {file}"));
        let (mut theirs, mut sizes) = (Vec::<HashMap<_, _>>::new(), HashMap::new());
        for line in text.lines() {
            if line.starts_with("  - .") {
                theirs.push(HashMap::new());
            }
            // A kernel's own keys are at this depth, and those of its arguments deeper.
            let own = line.get(4..).filter(|rest| rest.starts_with('.'));
            if let Some((key, value)) = own.and_then(|pair| pair.split_once(':')) {
                theirs.last_mut().unwrap().insert(key, value.trim());
            } else if let [_, _, size, "FUNC", .., name] =
                Vec::from_iter(line.split_whitespace())[..]
            {
                sizes.insert(name, size);
            }
        }
        assert_eq!(kernels(ours).len(), theirs.len(), "{file}");
        for (ours, theirs) in kernels(ours).iter().zip(theirs) {
            let name = theirs[".name"];
            assert_eq!(ours["symbol"], name);
            assert_eq!(ours["code_bytes"].to_string(), sizes[name], "{name}");
            for (our_key, key) in FIGURES {
                let figure = theirs.get(key).unwrap_or(&"0");
                let our_figure = ours[our_key].to_string();
                assert_eq!(&our_figure, figure, "{key} of {name} in {file}");
            }
        }
    }
}
