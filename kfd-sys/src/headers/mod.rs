//! Holds the crate against the real C headers.
//!
//! Every definition becomes [claims](Claim), and a compiler judges them without running anything,
//! so one host can check both architectures.
//!
//! - `KFD_HEADERS` names a folder to search before the system's; `cross/headers` fills one.
//! - `KFD_REQUIRE_ALL=1` makes a failure of whatever would be reported as skipped.

mod claim;
mod compiler;
mod encodings;

use std::{borrow::Borrow, collections::BTreeSet, env, io::Write};

use claim::{Claim, Kind};
use compiler::{Compiler, Language, Verdict};

use crate::{Layout, aql, drm, kfd, sdma, sysfs};

/// A definition with its C names, as the defining macros record it. An empty name means none.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    /// C expressions, and the values that we give them.
    Constants(&'static [(&'static str, i128)]),
    Struct {
        layout: Layout,
        align: usize,
        c_type: &'static str,
        c_fields: &'static [&'static str],
    },
}

/// What the C headers must confirm.
fn c_claims() -> Vec<Claim> {
    let mut claims = claim::of_items(&[
        kfd::CONSTANTS,
        kfd::criu::TYPES,
        kfd::debug::CONSTANTS,
        kfd::debug::TYPES,
        kfd::event::CONSTANTS,
        kfd::event::TYPES,
        kfd::exception::TYPES,
        kfd::memory::CONSTANTS,
        kfd::memory::TYPES,
        kfd::monitor::CONSTANTS,
        kfd::monitor::TYPES,
        kfd::process::CONSTANTS,
        kfd::process::TYPES,
        kfd::queue::CONSTANTS,
        kfd::queue::TYPES,
        kfd::svm::CONSTANTS,
        kfd::svm::TYPES,
        sysfs::CONSTANTS,
        sysfs::TYPES,
        drm::CONSTANTS,
        drm::TYPES,
        aql::header::CONSTANTS,
        aql::header::TYPES,
        aql::packet::CONSTANTS,
        aql::packet::TYPES,
        aql::pm4::CONSTANTS,
        aql::pm4::TYPES,
        aql::queue::CONSTANTS,
        aql::queue::TYPES,
    ]);
    claims.extend(
        kfd::CALLS
            .iter()
            .map(|call| claim::of_call("AMDKFD_IOC_", call)),
    );
    claims.extend(
        drm::CALLS
            .iter()
            .map(|call| claim::of_call("DRM_IOCTL_", call)),
    );
    claims.extend(drm::NAMES.iter().map(|&(number, name)| {
        let c_name = format!("DRM_IOCTL_{name}");
        Claim::equal(
            Kind::Request,
            &c_name,
            &format!("_IOC_NR({c_name})"),
            number.into(),
        )
    }));
    claims.extend(encodings::in_c());
    claims
}

/// What ROCr's C++ headers must confirm.
fn cpp_claims() -> Vec<Claim> {
    let mut claims = claim::of_items(&[sdma::CONSTANTS, sdma::TYPES, aql::descriptor::TYPES]);
    claims.extend(encodings::in_cpp());
    claims
}

#[test]
fn the_c_headers_agree_on_x86_64() {
    hold("x86_64", Language::C, &c_claims());
}

#[test]
fn the_c_headers_agree_on_aarch64() {
    hold("aarch64", Language::C, &c_claims());
}

/// These headers have only fixed-width integers, so one architecture speaks for both.
#[test]
fn the_cpp_headers_agree() {
    hold(env::consts::ARCH, Language::Cpp, &cpp_claims());
}

#[test]
fn no_kfd_ioctl_is_missing() {
    let Some(compiler) = find("the list of ioctls", env::consts::ARCH, Language::C) else {
        return;
    };
    let macros = compiler.macros();
    let in_c: Vec<_> = macros
        .iter()
        .filter_map(|name| name.strip_prefix("AMDKFD_IOC_"))
        .collect();
    let is_ours = |name: &str| kfd::CALLS.iter().any(|call| call.name == name);
    let missing: BTreeSet<_> = in_c.iter().copied().filter(|name| !is_ours(name)).collect();
    if in_c.is_empty() {
        skip("the list of ioctls: no linux/kfd_ioctl.h");
    } else if !missing.is_empty() {
        skip(&format!(
            "kfd_ioctl.h has calls that this crate lacks: {}",
            list(missing)
        ));
    }
}

#[test]
fn wrong_definitions_are_caught() {
    use crate::Described;

    /// `GetVersion` with its fields exchanged, and one that C never had.
    const WRONG: &[Item] = &[
        Item::Struct {
            layout: kfd::GetVersion::LAYOUT,
            align: 4,
            c_type: "struct kfd_ioctl_get_version_args",
            c_fields: &["minor_version", "no_such_field"],
        },
        Item::Constants(&[
            ("KFD_IOCTL_MAJOR_VERSION", 2),
            ("KFD_IOC_QUEUE_TYPE_SDMA", 1),
        ]),
    ];
    let Some(compiler) = find("the test's own check", env::consts::ARCH, Language::C) else {
        return;
    };
    if !compiler
        .macros()
        .iter()
        .any(|name| name == "AMDKFD_IOC_GET_VERSION")
    {
        return skip("the test's own check: no linux/kfd_ioctl.h");
    }
    let mut claims = claim::of_items(&[WRONG]);
    claims.push(Claim::equal(
        Kind::Request,
        "GetVersion",
        "AMDKFD_IOC_GET_VERSION",
        0xc008_4b01,
    ));
    claims.push(Claim::words(
        "Right",
        "unsigned packet[] = {1, 2};",
        &[1, 2],
    ));
    claims.push(Claim::words(
        "Wrong",
        "unsigned packet[] = {1, 2};",
        &[1, 3],
    ));

    use Verdict::{Differs, Holds, Unknown};
    let expected = [
        Holds, Differs, Unknown, Differs, Holds, Differs, Holds, Differs,
    ];
    assert_eq!(compiler.judge(&claims), expected);
}

/// Fails if the headers contradict a claim, and reports those that they cannot judge.
fn hold(arch: &str, language: Language, claims: &[Claim]) {
    let subject = format!("{language} headers on {arch}");
    let Some(compiler) = find(&subject, arch, language) else {
        return;
    };
    let judged: Vec<_> = claims.iter().zip(compiler.judge(claims)).collect();
    let with = |wanted| {
        judged
            .iter()
            .filter(move |pair| pair.1 == wanted)
            .map(|pair| pair.0)
    };

    // A structure grows at its end. Where a header lacks fields, it is no surprise that the size,
    // and the request code that holds the size, are not ours.
    let grown: BTreeSet<_> = with(Verdict::Unknown)
        .filter(|claim| claim.kind == Kind::Field)
        .map(|claim| &claim.owner)
        .collect();
    let (outdated, wrong): (Vec<_>, Vec<_>) = with(Verdict::Differs).partition(|claim| {
        claim.owner == "KFD_IOCTL_MINOR_VERSION"
            || matches!(claim.kind, Kind::Size | Kind::Request) && grown.contains(&claim.owner)
    });
    let wrong: Vec<_> = wrong
        .iter()
        .map(|claim| format!("{}: {}", claim.owner, claim.code))
        .collect();
    assert!(
        wrong.is_empty(),
        "the {subject} contradict:\n{}",
        wrong.join("\n")
    );

    let count = |kind| {
        with(Verdict::Holds)
            .filter(|claim| claim.kind == kind)
            .count()
    };
    if with(Verdict::Holds).next().is_some() {
        say(&format!(
            "checked: {subject}: {} sizes, {} fields, {} constants, {} requests, {} encodings",
            count(Kind::Size),
            count(Kind::Field),
            count(Kind::Constant),
            count(Kind::Request),
            count(Kind::Encoding),
        ));
    }

    let unchecked: Vec<_> = with(Verdict::Unknown).chain(outdated).collect();
    if !unchecked.is_empty() {
        skip(&format!(
            "{subject}: {} of {} claims, as the headers are absent or of another version \
             (see cross/headers); all or part of {}",
            unchecked.len(),
            claims.len(),
            list(unchecked.iter().map(|claim| claim.family()).collect()),
        ));
    }
}

fn find(subject: &str, arch: &str, language: Language) -> Option<Compiler> {
    Compiler::find(arch, language)
        .inspect_err(|why| skip(&format!("{subject}: {why}")))
        .ok()
}

fn list<T: Borrow<str>>(names: BTreeSet<T>) -> String {
    Vec::from_iter(names).join(", ")
}

fn skip(what: &str) {
    let required = env::var_os("KFD_REQUIRE_ALL").is_some_and(|value| value == "1");
    assert!(
        !required,
        "KFD_REQUIRE_ALL is set, but this went unchecked: {what}"
    );
    say(&format!("skipped: {what}"));
}

/// Prints past libtest's capture, on a line of its own.
fn say(line: &str) {
    std::io::stderr()
        .write_all(format!("\n{line}\n").as_bytes())
        .unwrap();
}
