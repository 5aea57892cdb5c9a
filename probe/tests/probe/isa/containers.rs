//! Where GPU code is found.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{GFX803, GFX1102, LIBRARY, SPILLING, TILE};
use super::{bundle_for, fixtures, object};
use crate::bundles::{ZLIB, ZSTD, compress, end_to_end, files, kernels, objects, targets};
use crate::support::*;

#[test]
fn each_bundle_of_an_aarch64_library_is_read() {
    let mut stripped = LIBRARY.to_vec();
    stripped[0x28..0x30].fill(0); // e_shoff
    stripped[0x3c..0x40].fill(0); // e_shnum and e_shstrndx
    for library in [LIBRARY, &stripped] {
        let json = fixtures().write("lib.so", library).check("isa lib.so").json;
        assert_eq!(
            targets(&json),
            ["gfx1030", "gfx1100", "gfx90a:xnack-"].repeat(2)
        );
    }
}

#[test]
fn every_header_version_and_method_gives_the_same_kernels() {
    let folder = fixtures();
    let plain = folder.check("isa tile.hsaco").json;
    for version in 1..=3 {
        for method in [ZLIB, ZSTD] {
            // Version 1 does not say where it ends, and the next may follow at once.
            let packed = compress(version, method, TILE);
            folder.write("tile.hsaco", end_to_end(&[&packed.repeat(2), TILE]));
            let found = folder.check("isa tile.hsaco").json;
            let thrice = [objects(&plain); 3].concat();
            assert_eq!(objects(&found), thrice, "{version} {method}");
        }
    }
}

#[test]
fn objects_and_static_libraries_are_read() {
    let folder = fixtures();
    object(&folder, "tile.o", TILE);
    object(
        &folder,
        "a-member-with-a-long-name.o",
        &bundle_for("gfx803", GFX803),
    );
    folder.sh("echo text >notes; ar rc lib.a tile.o notes a-member*; ar rcT thin.a tile.o");
    let json = folder.check("isa tile.o").json;
    assert_eq!(targets(&json), ["gfx1030", "gfx1151"]);

    let checked = folder.check("isa lib.a --gfx gfx1030");
    assert_eq!(targets(&checked.json), ["gfx1030", "gfx1151", "gfx803"]);
    assert_eq!(objects(&checked.json)[0]["member"], "tile.o");
    checked.assert_says("isa-mismatch", "evidence", "a-member-with-a-long-name.o");
    assert_refused(folder.run("isa thin.a"), "name its members");
}

#[test]
fn a_folder_gives_each_file_once_and_passes_over_the_rest() {
    let folder = fixtures();
    folder.write("deep/er/ids.co", GFX1102);
    folder.write("deep/README", b"text");
    folder.write("deep/empty", b"");
    folder
        .sh("ln -s libkernels.so a-link.so; ln -s .. deep/loop; ln -s gone dangling; mkfifo pipe");
    let json = folder.check("isa . tile.hsaco").json;
    assert_eq!(
        files(&json),
        ["ids.co", "libkernels.so", "spilling.hsaco", "tile.hsaco"]
    );
    assert_eq!(objects(&json).len(), 11);
    assert_refused(
        folder.run("isa pipe"),
        "neither a regular file nor a folder",
    );
}

/// `bin/program` needs `lib/libfirst.so`, which needs `lib/libsecond.so`, which has the GPU code.
fn program(linker_options: &str) -> Folder {
    let folder = fixtures();
    object(&folder, "tile.o", TILE);
    folder.sh(&format!(
        "mkdir bin lib; echo 'int main(){{}}' >main.c
        cc -shared tile.o -o lib/libsecond.so
        cc -shared -fPIC main.c -Wl,--no-as-needed -Llib -lsecond -o lib/libfirst.so
        cc main.c -Wl,--no-as-needed,-rpath-link,lib {linker_options} -Llib -lfirst -o bin/program"
    ));
    folder
}

#[test]
fn libraries_are_found_where_the_dynamic_linker_finds_them() {
    let folder = program("-Wl,--disable-new-dtags,-rpath,'$ORIGIN/../lib'");
    folder.sh("bin/program; ln -s bin/program link");
    for name in ["bin/program", "link"] {
        let checked = folder.check(&format!("isa {name} --gfx gfx1200"));
        assert_eq!(files(&checked.json), ["libsecond.so"]);
        checked.assert_says("isa-mismatch", "evidence", "libfirst.so loads it");
    }
    assert_refused(
        folder.run("isa bin/program --no-deps"),
        "there is no AMD GPU code in bin/program",
    );

    // Unlike DT_RPATH, DT_RUNPATH does not hold for what the libraries need in turn.
    let folder = program("-Wl,--enable-new-dtags,-rpath,'${ORIGIN}/../lib'");
    folder.sh("if bin/program; then exit 1; fi");
    assert_refused(folder.run("isa bin/program"), "libsecond.so");

    let mut foreign = fs::read(folder.path("lib/libsecond.so")).unwrap();
    foreign[18] = 22; // EM_S390
    folder.write("foreign/libsecond.so", &foreign);
    let json = folder
        .check("LD_LIBRARY_PATH=foreign:lib isa bin/program")
        .json;
    assert_eq!(objects(&json)[0]["file"], "lib/libsecond.so");
}

#[test]
fn the_systems_folders_are_those_of_the_root() {
    let folder = program("");
    folder.write(
        "root/etc/ld.so.conf",
        b"include ld.so.conf.d/*.conf\ninclude /etc/ld.so.conf\n",
    );
    folder.write(
        "root/etc/ld.so.conf.d/rocm.conf",
        b"# ROCm\n/opt/rocm/lib\n",
    );
    folder.sh("mkdir -p root/opt/rocm-6; ln -s /opt/rocm-6 root/opt/rocm; mv lib root/opt/rocm-6");
    let json = folder.check("isa bin/program --root root").json;
    assert_eq!(
        objects(&json)[0]["file"],
        "root/opt/rocm-6/lib/libsecond.so"
    );
    let missing = json["missing_libraries"].as_array().unwrap();
    assert!(missing.contains(&json!("libc.so.6")));
}

#[test]
fn a_library_that_is_not_found_leaves_the_verdict_open() {
    let folder = program("");
    folder.write("code.so", LIBRARY);
    for (line, verdict) in [
        ("bin/program --gfx gfx1030", "undecided"),
        ("bin/program code.so --gfx gfx1030", "undecided"),
        ("bin/program code.so --gfx gfx1200", "fault"),
        ("bin/program code.so --gfx gfx1030 --no-deps", "healthy"),
        ("code.so --sim x86-desktop", "healthy"),
    ] {
        let checked = folder.check(&format!("isa {line}"));
        assert_eq!(checked.verdict(), verdict, "{line}");
    }
    let masked = folder.check("ROCR_VISIBLE_DEVICES=7 isa code.so --sim x86-desktop");
    assert_eq!(masked.verdict(), "undecided");
    let listed = folder.check("isa code.so --root lib");
    assert_eq!((listed.status, &listed.json["verdict"]), (0, &json!(null)));
}

#[test]
fn a_library_that_both_builds_load_is_not_compared() {
    let folder = program("-Wl,--disable-new-dtags,-rpath,'$ORIGIN/../lib'");
    folder.sh("cp bin/program bin/old");
    assert_refused(
        folder.run("isa bin/program --against bin/old"),
        "nothing was compared",
    );
    folder.sh("mkdir new; cp -r bin lib new");
    object(&folder, "spilling.o", SPILLING);
    folder.sh("cc -shared spilling.o -o new/lib/libsecond.so");
    let rebuilt = folder.check("isa new/bin/program --against bin/old");
    assert_eq!(rebuilt.status, 1);
}

#[test]
fn the_heap_holds_one_bundle_at_a_time() {
    let folder = fixtures();
    let padded = [GFX1102, &vec![0; 4 << 20]].concat();
    let packed = compress(3, ZLIB, &bundle_for("gfx1102", &padded));
    folder.write("large", packed.repeat(24));
    // 96 MiB unpacked, in a third of that.
    folder.sh(r#"ulimit -d 32768; "$0" isa large --gfx gfx1102 --json -o out"#);
    let json = serde_json::from_str(&folder.read("out")).unwrap();
    let with_kernels = objects(&json).iter().filter(|o| !kernels(o).is_empty());
    assert_eq!(with_kernels.count(), 24);
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    if Command::new("script").arg("--version").output().is_err() {
        return skip("the progress bar, since there is no script(1)");
    }
    let script =
        r#"TERM=xterm script -qec "'$0' isa libkernels.so --gfx gfx1030 -o out" /dev/null"#;
    let (status, screen, _) = run(&mut fixtures().shell(script));
    assert_eq!(status, 0);
    assert_contains(&screen, "KiB libkernels.so");
}

#[test]
fn the_output_never_replaces_an_input() {
    let folder = fixtures();
    for line in [
        "isa tile.hsaco",
        "isa .",
        "isa spilling.hsaco --against tile.hsaco",
    ] {
        let outcome = folder.run(&format!("{line} -o ./tile.hsaco"));
        assert_refused(outcome, "would overwrite");
    }
    assert_eq!(fs::read(folder.path("tile.hsaco")).unwrap(), TILE);
    for _ in 0..2 {
        assert_eq!(folder.run("isa . -o out.txt").0, 0);
    }
}
