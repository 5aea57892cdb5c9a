//! Has a C compiler compare the library with AMD's headers, which `cross/headers` fetches.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;
use std::{env, fs, io};

use tempfile::TempDir;

use crate::abi::claims;
use crate::exports::{SUPPORTED, UNSUPPORTED};

const INCLUDES: &str = "#include <stddef.h>\n#include <hsakmt/hsakmt.h>\n";

/// Runs a compiler for `arch`, and returns what it prints, or its errors.
fn compile(arch: &str, mode: &str, source: &str) -> Result<String, String> {
    let folder = TempDir::new().map_err(|error| error.to_string())?;
    let file = folder.path().join("claims.c");
    fs::write(
        &file,
        format!("#ifndef __{arch}__\n#error not {arch}\n#endif\n{INCLUDES}{source}"),
    )
    .unwrap();
    let compiler = cc::Build::new()
        .host(&format!("{}-unknown-linux-gnu", env::consts::ARCH))
        .target(&format!("{arch}-unknown-linux-gnu"))
        .opt_level(2)
        .debug(false)
        .out_dir(folder.path())
        .cargo_metadata(false)
        .cargo_warnings(false)
        .try_get_compiler();
    let mut command = compiler.map_err(|error| error.to_string())?.to_command();
    command.args(["-w", mode, "-o", "-"]).arg(file);
    if let Some(headers) = env::var_os("KFD_HEADERS") {
        command.arg("-idirafter").arg(PathBuf::from(headers));
    }
    let output = command.output().map_err(|error| error.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(text(&output.stderr)),
    }
}

/// Each function of the preprocessed header, with its parameters.
fn prototypes(header: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    header.match_indices("hsaKmt").filter_map(|(start, _)| {
        let (name, rest) = header[start..].split_once('(')?;
        let parameters = rest.split_once(')')?.0.split(',').map(str::trim);
        Some((
            name.trim(),
            parameters.filter(|text| *text != "void").collect(),
        ))
    })
}

/// A statement that compiles only if the two are equal.
fn equal(expression: &str, value: u64) -> String {
    format!("if (({expression}) != {value}ULL) differs();")
}

fn check(arch: &str) {
    let header = match compile(arch, "-E", "") {
        Ok(header) => header
            .lines()
            .filter(|line| !line.starts_with('#'))
            .collect::<Vec<_>>()
            .join(" "),
        Err(error) => {
            assert!(
                env::var_os("KFD_REQUIRE_ALL") != Some("1".into()),
                "{error}"
            );
            // Past libtest's capture.
            let line =
                format!("\nskipped: no compiler for {arch}, or no hsakmt.h; see cross/headers\n");
            return io::stderr().write_all(line.as_bytes()).unwrap();
        }
    };
    let ours = SUPPORTED.iter().map(|(name, _)| name).chain(UNSUPPORTED);
    // AMD declares this one, and defines it nowhere.
    let theirs = prototypes(&header)
        .map(|(name, _)| name)
        .filter(|&name| name != "hsaKmtReportQueue");
    assert_eq!(ours.copied().collect::<BTreeSet<_>>(), theirs.collect());

    let mut source = String::from("void differs(void) __attribute__((error(\"differs\")));\n");
    let prelude = source.clone();
    for (index, (expression, value)) in claims().iter().enumerate() {
        writeln!(
            source,
            "void claim_{index}(void) {{ {} }}",
            equal(expression, *value)
        )
        .unwrap();
    }
    for (name, parameters) in prototypes(&header) {
        let Some((_, sizes)) = SUPPORTED.iter().find(|(ours, _)| *ours == name) else {
            continue;
        };
        assert_eq!(sizes.len(), parameters.len(), "{name}");
        for (index, (parameter, size)) in parameters.iter().zip(*sizes).enumerate() {
            let variable = parameter
                .trim_end_matches("[]")
                .rsplit([' ', '*'])
                .next()
                .unwrap();
            let claim = equal(&format!("sizeof({variable})"), *size as u64);
            writeln!(source, "void {name}_{index}({parameter}) {{ {claim} }}").unwrap();
        }
    }
    if let Err(errors) = compile(arch, "-S", &source) {
        panic!("{errors}");
    }
    let untrue = format!(
        "{prelude}void claim(void) {{ {} }}",
        equal("sizeof(HsaEvent)", 1)
    );
    assert!(
        compile(arch, "-S", &untrue).is_err(),
        "a false claim compiles too"
    );
}

#[test]
fn layouts_constants_and_prototypes_are_amds_on_aarch64() {
    check("aarch64");
}

#[test]
fn layouts_constants_and_prototypes_are_amds_on_x86_64() {
    check("x86_64");
}

#[test]
fn the_manual_lists_every_unsupported_function() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/hsakmt.md");
    let Ok(manual) = fs::read_to_string(path) else {
        assert!(
            env::var_os("KFD_REQUIRE_ALL") != Some("1".into()),
            "no {path}"
        );
        let line = b"\nskipped: the manual is not here\n";
        return io::stderr().write_all(line).unwrap();
    };
    for name in UNSUPPORTED {
        let short = name.trim_start_matches("hsaKmt");
        assert!(manual.contains(&format!("`{short}`")), "{name}");
    }
}
