//! Keeping an output off the files that a command needs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path};

/// Whether writing to one would destroy the other, be it there already or still to be made.
pub(crate) fn is_same_file(one: &Path, other: Option<&Path>) -> bool {
    other.is_some_and(|other| match [one, other].map(fs::metadata) {
        [Ok(one), Ok(other)] => {
            one.is_file() && (one.dev(), one.ino()) == (other.dev(), other.ino())
        }
        _ => path::absolute(one).is_ok_and(|one| path::absolute(other).ok() == Some(one)),
    })
}

#[test]
fn a_file_is_itself_under_any_name_and_a_device_is_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::write(at("file"), "").unwrap();
    fs::write(at("other"), "").unwrap();
    fs::hard_link(at("file"), at("hard")).unwrap();
    std::os::unix::fs::symlink("file", at("soft")).unwrap();
    for (one, other, expected) in [
        ("file", "hard", true),
        ("file", "soft", true),
        ("new", "./new", true),
        ("file", "other", false),
        ("file", "new", false),
        ("/dev/null", "/dev/null", false),
    ] {
        assert_eq!(
            is_same_file(&at(one), Some(&at(other))),
            expected,
            "{other}"
        );
    }
}
