//! What the client says, a line at a time, and the two things that it waits to be told.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;
use kfd_thunk::code::Bundle;

use crate::collect::worker::handle::STEP_LIMIT;
use crate::collect::worker::link::lock;
use crate::collect::worker::shader;
use crate::model::runtime::{Ending, Progress};
use crate::model::{is_hip, is_runtime, is_thunk};

/// HIP loads LLVM and compiles its own kernels, perhaps from an SD card.
const LONG_LIMIT: Duration = Duration::from_secs(120);

/// Returns once this step is in the journal.
pub(super) type Announce<'a> = dyn Fn(&str) + Sync + 'a;

pub(super) struct Dialogue {
    /// The client has reached its `main`.
    pub has_begun: bool,
    /// For the step that it is in.
    pub limit: Duration,
    since: Instant,
    pub progress: Progress,
    /// Those of ROCm's that it has loaded.
    pub files: Vec<String>,
    /// As `hipRuntimeGetVersion` gives it.
    pub hip_version: Option<u32>,
}

impl Dialogue {
    pub(super) fn new() -> Self {
        Self {
            has_begun: false,
            limit: LONG_LIMIT,
            since: Instant::now(),
            progress: Progress::default(),
            files: Vec::new(),
            hip_version: None,
        }
    }

    pub(super) fn is_late(&self) -> bool {
        self.since.elapsed() >= self.limit
    }

    /// A line that needs no answer.
    fn note(&mut self, word: &str, rest: &str) -> Option<()> {
        let progress = &mut self.progress;
        match word {
            "file" if is_runtime(rest) || is_thunk(rest) || is_hip(rest) => {
                self.files.push(rest.into());
            }
            "version" => self.hip_version = rest.parse().ok(),
            "found" => progress.found_gpu = true,
            "unreserved" => progress.unreserved = rest.parse().ok().filter(|&bytes| bytes > 0),
            "computed" => progress.ending = Some(Ending::Computed),
            "absent" => progress.ending = Some(Ending::Absent(rest.parse().ok()?)),
            "error" => {
                let (function, status) = rest.splitn(2, ' ').map(String::from).collect_tuple()?;
                progress.ending = Some(Ending::Error { function, status });
            }
            "wrong" => {
                let (index, found, expected, what) = rest.splitn(4, ' ').collect_tuple()?;
                progress.ending = Some(Ending::Wrong {
                    what: what.into(),
                    index: index.parse().ok()?,
                    found: found.parse().ok()?,
                    expected: expected.parse().ok()?,
                });
            }
            _ => {}
        }
        Some(())
    }
}

/// Returns when the client has gone.
pub(super) fn serve(
    mut socket: &UnixStream,
    announce: &Announce<'_>,
    state: &Mutex<Dialogue>,
) -> io::Result<()> {
    for line in BufReader::new(socket).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match line.split_once(' ').unwrap_or((&line, "")) {
            (kind @ ("step" | "wait"), action) => {
                announce(action);
                let mut state = lock(state);
                state.limit = if kind == "wait" {
                    STEP_LIMIT
                } else {
                    LONG_LIMIT
                };
                (state.has_begun, state.since) = (true, Instant::now());
                socket.write_all(&[0])?;
            }
            ("chip", chip) => {
                let code = code_for(chip).unwrap_or_default();
                let progress = &mut lock(state).progress;
                progress.chip = Some(chip.into());
                progress.ending = code.is_empty().then_some(Ending::NoKernel);
                socket.write_all(&[&code.len().to_ne_bytes(), &code[..]].concat())?;
            }
            (word, rest) => _ = lock(state).note(word, rest),
        }
    }
    Ok(())
}

/// Only the chip's own code will do. Generic code needs a version that older runtimes refuse.
fn code_for(chip: &str) -> Option<Vec<u8>> {
    let (bundle, ending) = (shader::bundle().ok()?, format!("--{chip}"));
    let mut entries = Bundle::parse(&bundle).ok()?.entries.into_iter();
    let entry = entries.find(|entry| entry.id.ends_with(&ending))?;
    Some(entry.contents.into())
}

#[test]
fn a_chip_gets_its_own_code_in_version_4_or_none() {
    for chip in ["gfx803", "gfx90a", "gfx1102", "gfx1201"] {
        let code = code_for(chip).unwrap();
        let object = kfd_thunk::code::CodeObject::parse(&code).unwrap();
        assert_eq!(
            (object.target().to_string(), object.version()),
            (chip.into(), 4)
        );
    }
    assert!(
        ["gfx940", "gfx110", ""]
            .map(code_for)
            .iter()
            .all(Option::is_none)
    );
}
