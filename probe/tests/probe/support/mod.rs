//! What the tests share.

pub(crate) mod calls;
mod command;
mod folder;

use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

pub(crate) use crate::common::{Checked, OVERRIDE, inapplicable, mentions, skip};
pub(crate) use command::*;
pub(crate) use folder::{Folder, NODE, everything_in};

/// A path from the crate's folder.
pub(crate) fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The values at these paths, as an array. A path is like `cards/0/driver`, and spaces part them.
pub(crate) fn pick(json: &Value, paths: &str) -> Value {
    let at = |path| {
        json.pointer(&format!("/{path}"))
            .cloned()
            .unwrap_or_default()
    };
    paths.split_whitespace().map(at).collect()
}

pub(crate) fn gzip(text: &str, level: Compression) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), level);
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// One of the lines under `key` has this text.
#[track_caller]
pub(crate) fn assert_mentions(finding: &Value, key: &str, text: &str) {
    assert!(
        mentions(finding, key, text),
        "no {text:?} in the {key} of {finding:#}"
    );
}
