//! The bundle: a `.tar.gz`, which `docs/report.md` describes.
//!
//! One that is read is untrusted. Nothing in it is unpacked, and all of it is bounded.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use tar::{EntryType, Header};

use super::snapshot::{Entry, NOT_READ, Snapshot};
use crate::collect::host;
use crate::collect::share::LeftOut;
use crate::model::{Attempt, Fatal, Observation, Origin, Stage, Transcript, printable};

pub(crate) const VERSION: u64 = 2;
const TOP: &str = "kfdprobe-report";
const MANIFEST: &str = "manifest.json";
const OBSERVATIONS: &str = "observations.json";

const MAX_PACKED_BYTES: u64 = 32 << 20;
const MAX_UNPACKED_BYTES: u64 = 128 << 20;
pub(crate) const MAX_MEMBER_BYTES: u64 = 16 << 20;
const MAX_MEMBERS: usize = 100_000;
const MAX_PATH_BYTES: usize = 512;
/// Of GPUs, of cards, and of earlier runs.
const MAX_ITEMS: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("it is damaged, cut short, or no .tar.gz ({0})")]
    Damaged(#[from] io::Error),
    #[error("it has no {0}, so it is not a whole kfdprobe bundle")]
    Lacks(&'static str),
    #[error("it has format {0}, and this kfdprobe reads format {VERSION}: use a newer one")]
    Newer(u64),
    #[error("its {0} is damaged, or from a newer kfdprobe ({1})")]
    Json(&'static str, serde_json::Error),
    #[error("its member {0:?} {1}")]
    Member(String, &'static str),
    #[error("it is past the limit of {0}")]
    TooBig(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub kfdprobe_bundle: u64,
    /// The version of the kfdprobe that made it.
    pub made_by: String,
    pub unix_time: u64,
    pub machine: Origin,
    /// The errno of each file that could not be read. Positive.
    #[serde(default)]
    pub refused: BTreeMap<String, i32>,
    #[serde(default)]
    pub left_out: LeftOut,
}

/// A check that was made for a bundle, with nothing taken out yet.
pub(crate) struct Recording {
    pub origin: Origin,
    pub transcript: Transcript,
    pub files: Snapshot,
}

#[derive(Debug)]
pub(crate) struct Bundle {
    pub manifest: Manifest,
    pub transcript: Transcript,
    pub files: Arc<Snapshot>,
    /// What the host's stages see in the files.
    host: Vec<(Stage, Observation)>,
}

fn within(amount: usize, most: usize, what: &str) -> Result<(), Error> {
    (amount <= most)
        .then_some(())
        .ok_or_else(|| Error::TooBig(format!("{most} {what}")))
}

fn too_many_bytes(most: u64, what: &str) -> Error {
    Error::TooBig(format!("{} MiB {what}", most >> 20))
}

impl Bundle {
    pub(crate) fn new(
        manifest: Manifest,
        mut transcript: Transcript,
        files: Snapshot,
    ) -> Result<Self, Error> {
        within(transcript.earlier_runs.len(), MAX_ITEMS, "earlier runs")?;
        within(transcript.skip.len(), MAX_ITEMS, "skipped stages")?;
        within(transcript.answers.len(), 32 * MAX_ITEMS, "stage results")?;
        within(transcript.vitals.len(), MAX_ITEMS, "readings of sensors")?;
        if !(transcript.runs()).all(|run| run.header.page_size.is_power_of_two()) {
            return Err(Error::Member(
                OBSERVATIONS.into(),
                "has an impossible page size",
            ));
        }
        let observe = |stage| host::observe(stage, &files, || transcript.process.clone());
        let host = Vec::from_iter(Stage::of_host().map(|stage| (stage, observe(stage))));
        if files.was_overworked() {
            return Err(Error::TooBig("1 GiB read through its links".into()));
        }
        for (_, observation) in &host {
            match observation {
                Observation::Driver(driver) => within(driver.cards().len(), MAX_ITEMS, "cards")?,
                Observation::Topology(gpus) => within(gpus.nodes, MAX_ITEMS, "nodes")?,
                _ => {}
            }
        }
        Ok(Self {
            manifest,
            transcript,
            files: Arc::new(files),
            host,
        })
    }

    /// What a worker would say now. `stage` is `None` for the teardown.
    pub(crate) fn answer(
        &self,
        gpu: Option<usize>,
        stage: Option<Stage>,
        is_retry: bool,
    ) -> Attempt {
        self.transcript
            .answer(gpu, stage, is_retry)
            .unwrap_or_else(|| {
                let seen = self.host.iter().find(|(known, _)| Some(*known) == stage);
                let absent = || Observation::NotApplicable("not in the bundle".into());
                seen.map_or_else(absent, |(_, seen)| seen.clone()).into()
            })
    }

    pub(crate) fn open(path: &Path) -> Result<Self, Fatal> {
        let fatal = |error: &dyn std::fmt::Display| {
            let message = format!("cannot read the bundle {}: {error}", path.display());
            Fatal(printable(&message).chars().take(1000).collect())
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_PACKED_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| fatal(&error))?;
        Self::read(&bytes).map_err(|error| fatal(&error))
    }

    /// Also takes the plain tar, since some browsers take the gzip off.
    pub(crate) fn read(bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() as u64 > MAX_PACKED_BYTES {
            return Err(too_many_bytes(MAX_PACKED_BYTES, "for the file"));
        }
        let unpacked: Box<dyn Read> = match bytes {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(bytes)),
            _ => Box::new(bytes),
        };
        let mut unpacked = unpacked.take(MAX_UNPACKED_BYTES + 1);
        let mut members = Members::default();
        // The checksum is at the very end.
        let outcome = (members.read(&mut unpacked))
            .and_then(|()| Ok(io::copy(&mut unpacked, &mut io::sink())?));
        if unpacked.limit() == 0 {
            return Err(too_many_bytes(MAX_UNPACKED_BYTES, "unpacked"));
        }
        outcome?;

        let manifest = members.manifest.ok_or(Error::Lacks(MANIFEST))?;
        let observations = members.observations.ok_or(Error::Lacks(OBSERVATIONS))?;
        let transcript =
            serde_json::from_slice(&observations).map_err(|e| Error::Json(OBSERVATIONS, e))?;
        let mut files = members.files;
        let unread = (files.entries()).filter(|(_, entry)| **entry == Entry::Unread(NOT_READ));
        let refused = unread.filter_map(|(path, _)| manifest.refused.get_key_value(path));
        for (path, &errno) in refused.collect::<Vec<_>>() {
            files.insert(path, Entry::Unread(errno));
        }
        Self::new(manifest, transcript, files)
    }

    /// `extras` are the members that are there for people and other tools.
    pub(crate) fn write(&self, extras: &[(&str, String)]) -> io::Result<Vec<u8>> {
        let mut archive = Archive {
            tar: tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default())),
            time: self.manifest.unix_time,
        };
        archive.json(MANIFEST, &self.manifest)?;
        for (name, text) in extras.iter().filter(|(_, text)| !text.is_empty()) {
            archive.add(name, EntryType::Regular, 0o644, text.as_bytes())?;
        }
        for (path, entry) in self.files.entries() {
            let name = format!("files{path}");
            match entry {
                // Whoever unpacks it gets the others with what is in them.
                Entry::Folder(names) if !names.is_empty() => {}
                Entry::Folder(_) => archive.add(&name, EntryType::Directory, 0o755, &[])?,
                Entry::File(bytes) => archive.add(&name, EntryType::Regular, 0o644, bytes)?,
                Entry::Unread(_) => archive.add(&name, EntryType::Regular, 0o444, &[])?,
                Entry::Link(target) => {
                    let up = "../".repeat(path.matches('/').count() - 1);
                    let mut header = archive.header(EntryType::Symlink, 0o777, 0);
                    let (name, target) = (format!("{TOP}/{name}"), format!("{up}.{target}"));
                    archive.tar.append_link(&mut header, name, target)?;
                }
            }
        }
        // It goes last, so that a bundle which is cut short anywhere lacks it.
        archive.json(OBSERVATIONS, &self.transcript)?;
        archive.tar.into_inner()?.finish()
    }
}

#[derive(Default)]
struct Members {
    manifest: Option<Manifest>,
    observations: Option<Vec<u8>>,
    files: Snapshot,
}

impl Members {
    fn read(&mut self, tar: &mut impl Read) -> Result<(), Error> {
        for (count, member) in (1..).zip(tar::Archive::new(tar).entries()?) {
            let entries = self.files.entries().len();
            within(count.max(entries), MAX_MEMBERS, "members")?;
            let mut member = member?;
            let name = short(&member.path_bytes())?;
            let odd = |why| Error::Member(name.clone(), why);
            if name.starts_with('/') || name.split('/').any(|part| part == "..") {
                return Err(odd("leads out of the bundle"));
            }
            let path = absolute("/", &name);
            let Some(path) = path[1..].strip_prefix(TOP) else {
                continue;
            };
            if member.size() > MAX_MEMBER_BYTES {
                return Err(too_many_bytes(MAX_MEMBER_BYTES, "for a member"));
            }
            let (kind, mode) = (member.header().entry_type(), member.header().mode()?);
            let mut bytes = Vec::new();
            if kind.is_file() && member.read_to_end(&mut bytes)? as u64 != member.size() {
                return Err(odd("is cut short"));
            }
            let Some(path) = path.strip_prefix("/files").filter(|p| p.starts_with('/')) else {
                match path.strip_prefix('/') {
                    Some(MANIFEST) => self.manifest = Some(manifest(&bytes)?),
                    Some(OBSERVATIONS) => self.observations = Some(bytes),
                    _ => {}
                }
                continue;
            };
            let entry = match kind {
                EntryType::Directory => Entry::Folder([].into()),
                EntryType::Regular if bytes.is_empty() && mode & 0o200 == 0 => {
                    Entry::Unread(NOT_READ)
                }
                EntryType::Regular => Entry::File(bytes),
                EntryType::Symlink => {
                    let target = short(&member.link_name_bytes().unwrap_or_default())?;
                    Entry::Link(absolute(&format!("{path}/.."), &target))
                }
                _ => return Err(odd("is no file, folder or symbolic link")),
            };
            self.files.insert(path, entry);
        }
        Ok(())
    }
}

fn short(path: &[u8]) -> Result<String, Error> {
    within(path.len(), MAX_PATH_BYTES, "bytes for a path")?;
    Ok(String::from_utf8_lossy(path).into_owned())
}

/// `path` from `folder`, with no `.` or `..` left. Nothing is above the root.
fn absolute(folder: &str, path: &str) -> String {
    let folder = if path.starts_with('/') { "" } else { folder };
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

/// The version is judged before anything else, which a later format may change.
fn manifest(bytes: &[u8]) -> Result<Manifest, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        kfdprobe_bundle: u64,
    }
    let damaged = |error| Error::Json(MANIFEST, error);
    let versioned: Versioned = serde_json::from_slice(bytes).map_err(damaged)?;
    if versioned.kfdprobe_bundle > VERSION {
        return Err(Error::Newer(versioned.kfdprobe_bundle));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

/// By way of bytes, since each other way through serde is one more copy of its code in the binary.
pub(crate) fn to_value(value: &impl Serialize) -> serde_json::Result<serde_json::Value> {
    serde_json::from_slice(&serde_json::to_vec(value)?)
}

pub(crate) fn pretty(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(format!("{:#}\n", to_value(value)?))
}

struct Archive<W: Write> {
    tar: tar::Builder<W>,
    time: u64,
}

impl<W: Write> Archive<W> {
    /// It names no owner.
    fn header(&self, kind: EntryType, mode: u32, size: usize) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.time);
        header.set_size(size as u64);
        header
    }

    fn add(&mut self, name: &str, kind: EntryType, mode: u32, bytes: &[u8]) -> io::Result<()> {
        let mut header = self.header(kind, mode, bytes.len());
        (self.tar).append_data(&mut header, format!("{TOP}/{name}"), bytes)
    }

    fn json(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let text = pretty(value)?;
        self.add(name, EntryType::Regular, 0o644, text.as_bytes())
    }
}
