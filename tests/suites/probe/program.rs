//! `--program`, with programs that bring their own copy of sid's ROCm.

use anyhow::Result;
use harness::{Guest, Run, cmd, fixture, quote};

use super::Pages::Only4k;
use super::{CHECK, Case, Checked, POSE, REPORT, assert_same_on_the_host, check};
use crate::hip::build_for;

#[rustfmt::skip]
pub(super) const CASES: &[Case] = &[
    ("program::its_code_must_fit", Only4k, "--hip=sid", code_must_fit),
    ("program::ollama_and_python", Only4k, "--hip=sid", ollama_and_python),
    ("program::its_runpath_counts", Only4k, "--hip=sid", runpath_counts),
];

/// ROCr needs libnuma, and has it only because the program loads it first, from a folder of its own.
fn runpath_counts(guest: &mut Guest) -> Result<()> {
    let libraries = fixture::rocm_root("sid")?.join(fixture::LIBRARIES);
    let [rocr, numa] = ["libhsa-runtime64.so.1", "libnuma.so.1"].map(|it| libraries.join(it));
    guest.install(fixture::built("probe/with-runpath", |file| {
        let options = "-Wl,--no-as-needed,--allow-shlib-undefined,--enable-new-dtags,-rpath,/tmp/own";
        cmd!("aarch64-linux-gnu-gcc tests/clients/probe/terminal.c -D_GNU_SOURCE {options} {rocr} {numa} -o {file}").succeed().map(drop)
    })?)?;
    guest.succeed("mkdir /tmp/own && mv /usr/lib/*/libnuma.so* /tmp/own")?;
    let without = check(guest, CHECK);
    let with = check(guest, format!("{CHECK} --program with-runpath"));
    guest.succeed(format!(
        "mv /tmp/own/* /{} && rmdir /tmp/own",
        fixture::LIBRARIES
    ))?;
    without?.assert_fault("hsa", &["library-missing"]);
    assert!(with?.stages("pass").contains(&"hsa"));
    Ok(())
}

fn code_must_fit(guest: &mut Guest) -> Result<()> {
    guest.install(build_for("gfx1100", "sid", "founding", "-Wall")?)?;
    let options = "--program founding --until program";
    let unfit = check(guest, format!("{REPORT} {options}"))?;
    unfit.assert_fault("program", &["isa-mismatch"]);
    unfit.assert_says("isa-mismatch", "remedy", POSE);
    assert_same_on_the_host(&unfit, &unfit)?;
    let posing = check(guest, format!("{POSE} {CHECK} {options}"))?;
    assert!(posing.stages("pass").contains(&"program"));

    // As if it were built for a later HIP, or an earlier one.
    guest.succeed("sed s/hip_4.2/hip_9.9/ /usr/local/bin/founding >newer && chmod +x newer")?;
    guest
        .run("./newer")?
        .expect(1, "version `hip_9.9' not found")?;
    let newer = check(guest, format!("{CHECK} --program newer --until program"))?;
    newer.assert_fault("program", &["library-mismatch"]);
    guest.succeed("sed s/libamdhip64.so.6/libamdhip64.so.5/ /usr/local/bin/founding >older")?;
    let older = check(guest, format!("{POSE} {CHECK} --program older"))?;
    older.assert_fault("hip", &["library-missing"]);
    assert_eq!(older.json["rocm"]["runtime"], "6.4");

    let no_code = check(
        guest,
        format!("{CHECK} --program /bin/busybox --until program"),
    )?;
    assert_eq!(no_code.verdict(), "undecided");
    Ok(())
}

fn ollama_and_python(guest: &mut Guest) -> Result<()> {
    let back_end = quote(fixture::built("hip/back-end.so", |file| {
        // As a wheel's libraries do, it has the loader look beside it, for what it loads in turn too.
        let options = "-shared -fPIC -Wl,-rpath,$ORIGIN,--disable-new-dtags".split(' ');
        cmd!("cross/hipcc --suite sid --offload-arch=gfx1102 {options...} tests/clients/hip/founding.hip -o {file}")
            .succeed()
            .map(drop)
    })?);
    let (ollama, torch) = (
        "/tmp/o/lib/ollama/rocm",
        "/tmp/env/lib/python3.13/site-packages/torch/lib",
    );
    guest.succeed(format!(
        "mkdir -p {ollama} {torch} /tmp/o/bin /tmp/env/bin && touch /tmp/env/pyvenv.cfg &&
        cp /bin/busybox /tmp/o/bin/ollama && cp /bin/busybox /tmp/o/python3.13 &&
        ln -s /tmp/o/python3.13 /tmp/env/bin/python && echo '#!/tmp/env/bin/python' >/tmp/env/bin/train &&
        cp {back_end} {ollama}/libggml-hip.so && cp {back_end} {torch}/libtorch_hip.so &&
        for to in {ollama} {torch}; do cp -P /usr/lib/*/libamdhip64.so* /usr/lib/*/libhsa-runtime64.so* $to; done"
    ))?;
    let assert_uses = |checked: &Checked, folder: &str| {
        let rocm = &checked.json["rocm"];
        assert_eq!(
            [checked.verdict(), rocm["chosen_by"].as_str().unwrap()],
            ["healthy", "program"]
        );
        assert!(checked.detail("program").contains(folder));
        let runs = checked.list("runtimes").iter();
        let loaded = runs.flat_map(|run| run["libraries"].as_array().unwrap());
        for path in loaded
            .map(|it| &it["path"])
            .chain([&rocm["library"], &rocm["hip_library"]])
        {
            assert!(path.as_str().unwrap().starts_with(folder), "{path}");
        }
    };
    for (program, folder) in [
        ("/tmp/o/bin/ollama", ollama),
        ("/tmp/env/bin/python", torch),
    ] {
        let checked = check(guest, format!("{CHECK} --program {program}"))?;
        checked.assert_healthy(&[]);
        assert_uses(&checked, folder);
    }
    for (path, folder) in [
        ("/tmp/o", ollama),
        ("/tmp/env", torch),
        ("/tmp/env/bin/train", torch),
    ] {
        assert_uses(
            &check(guest, format!("{CHECK} --program {path} --until program"))?,
            folder,
        );
    }
    guest.succeed("rm -r /tmp/o /tmp/env").map(drop)
}
