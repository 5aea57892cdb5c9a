//! The build script of each C library. It gives the library the soname and symbol version of AMD's.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).expect("cargo sets it");
    let link = |argument: &str| println!("cargo::rustc-cdylib-link-arg={argument}");
    println!("cargo::rerun-if-changed=exports.ver");

    // rustc passes a version script of its own, and GNU ld will not take a second. So this needs
    // lld: the one that comes with Rust if there is one, and else the system's.
    let sysroot = Command::new(variable("RUSTC"))
        .args(["--print", "sysroot"])
        .output();
    let sysroot = String::from_utf8(sysroot.expect("rustc runs").stdout).expect("a UTF-8 path");
    let bundled = format!(
        "{}/lib/rustlib/{}/bin/gcc-ld",
        sysroot.trim_end(),
        variable("HOST")
    );
    if Path::new(&bundled).is_dir() {
        link(&format!("-B{bundled}"));
    }
    link("-fuse-ld=lld");

    // Not -Wl, which would split the path at a comma.
    link("-Xlinker");
    link(&format!(
        "--version-script={}/exports.ver",
        variable("CARGO_MANIFEST_DIR")
    ));
    let name = variable("CARGO_MANIFEST_LINKS");
    link(&format!("-Wl,-soname,lib{name}.so.1"));
    // The driver's process outlives a dlclose, so what the library knows about it must too.
    link("-Wl,-z,nodelete");
    link("-Wl,-z,max-page-size=65536");
}
