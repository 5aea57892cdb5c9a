//! Builds the program in `client/`, which `kfdprobe` carries inside itself.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=client");
    let compiler = cc::Build::new().debug(false).get_compiler();
    let client = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("client");
    let status = Command::new(compiler.path())
        // It is there to load libraries, however kfdprobe itself is linked.
        .args(compiler.args().iter().filter(|&flag| flag != "-static"))
        .args(["-std=gnu11", "-D_GNU_SOURCE", "-Os", "-s", "-pie"])
        .args(["client/main.c", "client/hsa.c", "client/hip.c", "-ldl"])
        // Its `mmap` is for the runtime too. Without RELRO, the file is not padded to a 64K page.
        .arg("-Wl,--export-dynamic,--gc-sections,-z,norelro")
        .arg("-o")
        .arg(client)
        .status();
    let compiler = compiler.path().display();
    let status = status.unwrap_or_else(|error| panic!("cannot run {compiler}: {error}"));
    assert!(status.success(), "{compiler} cannot build client/");
}
