//! Reads the order of barriers and stores from assembly. No emulator can show it, since QEMU
//! orders memory as its host does.

use std::fs::File;
use std::process::Command;

use anyhow::{Result, ensure};
use harness::{Run, cmd, test_folder};
use regex::Regex;

/// Runs a compiler, and returns its assembly with the names demangled.
pub(super) fn assembly(compiler: &mut Command) -> Result<String> {
    let file = test_folder().join("assembly.s");
    super::passed(compiler.args(["-O1", "-S", "-o"]).arg(&file).run()?)?;
    let mut demangle = cmd!("aarch64-linux-gnu-c++filt");
    let demangled = demangle.stdin(File::open(file)?).output()?;
    Ok(String::from_utf8(demangled.stdout)?)
}

/// Some function's name matches `function`. In each that does, the barriers and stores match
/// `pattern`, when written as `dmb oshst; stlr; str; `.
pub(super) fn has_order(assembly: &str, function: &str, pattern: &str) -> Result<()> {
    let (name, wanted) = (Regex::new(function)?, Regex::new(pattern)?);
    // A C++ thunk only adjusts `this`, and jumps to the function.
    let is_part = |line: &str| line.contains(".cold") || line.contains("virtual thunk to ");
    let opens = |line: &str| line.ends_with(", %function") && name.is_match(line) && !is_part(line);
    let (mut lines, mut found) = (assembly.lines(), false);
    while lines.any(opens) {
        let body = lines.by_ref().take_while(|line| !line.contains("\t.size"));
        let order = String::from_iter(body.filter_map(barrier_or_store));
        let is_right = wanted.is_match(&order);
        ensure!(is_right, "wrong order in {function}: {order}");
        found = true;
    }
    ensure!(found, "there is no function {function}");
    Ok(())
}

fn barrier_or_store(line: &str) -> Option<String> {
    let (mnemonic, operands) = line.trim().split_once(char::is_whitespace)?;
    let to_stack = operands.contains("[sp") || operands.contains("[x29");
    match mnemonic.trim_end_matches('h') {
        "dmb" | "dsb" => Some(format!("{mnemonic} {}; ", operands.trim())),
        "stlr" | "stlrb" => Some("stlr; ".into()),
        "str" | "strb" | "stur" | "sturb" | "stp" if !to_stack => Some("str; ".into()),
        _ => None,
    }
}
