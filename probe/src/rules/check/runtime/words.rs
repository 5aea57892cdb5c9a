//! The loader's complaints, among a runtime's last words.

use crate::findings::libraries::Unloadable;
use crate::model::runtime::{Ending, Run};

/// What `dlopen` or `dlsym` said, or else what was printed. A runtime that has started may have
/// done without some library, and said so.
fn lines(run: &Run) -> impl Iterator<Item = &str> {
    let error = match &run.progress.ending {
        Some(Ending::Error { function, status }) if function.starts_with("dl") => Some(&**status),
        _ => None,
    };
    let printed = run.last_words.iter().rev().map(String::as_str);
    let is_fatal = |line: &&str| !run.progress.found_gpu || line.contains("symbol lookup error");
    error.into_iter().chain(printed.filter(is_fatal))
}

pub(super) fn unloadable(run: &Run) -> Option<Unloadable<'_>> {
    lines(run)
        .filter(|_| !lacks_memory(run))
        .find_map(complaint)
}

pub(super) fn lacks_memory(run: &Run) -> bool {
    let signs = [
        "failed to map segment",
        "Cannot allocate memory",
        "std::bad_alloc",
    ];
    lines(run).any(|line| signs.iter().any(|sign| line.contains(sign)))
}

fn complaint(line: &str) -> Option<Unloadable<'_>> {
    fn last_part(text: &str) -> &str {
        text.rsplit_once(": ").map_or(text, |(_, last)| last)
    }
    if let Some((name, why)) = line.split_once(": cannot open shared object file: ") {
        return Some(match why.starts_with("Permission denied") {
            true => Unloadable::Forbidden(last_part(name)),
            false => Unloadable::Missing(last_part(name)),
        });
    }
    if let Some((library, rest)) = line.split_once(": version `") {
        let (version, _) = rest.split_once("' not found")?;
        return Some(Unloadable::Version(last_part(library), version));
    }
    if let Some((_, symbol)) = line.split_once("undefined symbol: ") {
        return symbol.split([',', ' ']).next().map(Unloadable::Symbol);
    }
    (line.contains("Failed to load COMGR library")).then_some(Unloadable::Missing("libamd_comgr"))
}

#[test]
fn each_of_the_loaders_complaints_is_read() {
    use Unloadable::*;
    for (line, expected) in [
        (
            "libnuma.so.1: cannot open shared object file: No such file or directory",
            Missing("libnuma.so.1"),
        ),
        (
            "/a b/libx.so: cannot open shared object file: Permission denied",
            Forbidden("/a b/libx.so"),
        ),
        (
            "/lib/libhsa.so.1: version `ROCR_1' not found (required by /lib/libhip.so)",
            Version("/lib/libhsa.so.1", "ROCR_1"),
        ),
        (
            "client: symbol lookup error: /lib/libhip.so: undefined symbol: hsa_x, version ROCR_1",
            Symbol("hsa_x"),
        ),
    ] {
        assert_eq!(complaint(line), Some(expected));
    }
    assert_eq!(complaint("rocdevice.cpp: hsa_init failed with 1008"), None);
}
