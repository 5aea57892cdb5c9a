//! kfd-thunk as a user's crate sees it: one outside the workspace, with profiles and features of its
//! own, which has the tests of loading and launching and the examples.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use harness::{Guest, Machine, Run, Test, captures, checkout, cmd, fixture, quote, work};

use crate::libraries::device_library_builds;

const EXAMPLES: [(&str, &str); 3] = [
    ("network", "^1 pass on a stream and 7 replays match the CPU"),
    ("vector_add", "^1000 sums are right"),
    ("copy", "bytes came back intact"),
];

const MANIFEST: &str = r#"
[package]
name = "consumer"
edition = "2024"

[features]
default = ["compressed"]
compressed = ["kfd-thunk/compressed"]

[dependencies]
kfd-sim = { path = "CHECKOUT/sim" }
kfd-thunk = { path = "CHECKOUT/thunk" }

[profile.dev]
opt-level = 1
debug = false

[workspace]
"#;

pub(crate) fn tests() -> Vec<Test> {
    let machine = Machine::default().with("--env KFD_LAB=1");
    vec![
        Test::new("consumer::on_the_simulator", on_the_simulator).slow(),
        Test::in_guest("consumer::in_the_lab", machine, in_the_lab).slow(),
    ]
}

/// Returns its manifest.
fn consumer() -> Result<PathBuf> {
    fixture::once("consumer", || {
        let (folder, checkout) = (work().join("consumer"), checkout());
        fs::create_dir_all(&folder)?;
        cmd!("cp -a thunk/tests thunk/examples thunk/benches Cargo.lock {folder}").succeed()?;
        let manifest = folder.join("Cargo.toml");
        fs::write(
            &manifest,
            MANIFEST.replace("CHECKOUT", &checkout.to_string_lossy()),
        )?;
        Ok(manifest)
    })
}

fn on_the_simulator() -> Result<()> {
    let manifest = consumer()?;
    let test = cmd!("cargo test --manifest-path {manifest} --test dispatch -- --include-ignored")
        .env("KFD_HIP_CODE", device_library_builds("sid")?)
        .run()?;
    test.expect(0, "^test result: ok. [1-9].* 0 ignored")?;
    for (name, line) in EXAMPLES {
        let example =
            cmd!("cargo run --manifest-path {manifest} --example {name} -- --sim").run()?;
        example.expect(0, line)?;
    }
    let plain = cmd!(
        "cargo test --manifest-path {manifest} --no-default-features --test dispatch compressed"
    )
    .run()?;
    plain.expect(0, "names_the_feature_that_it_needs ... ok")
}

fn in_the_lab(guest: &mut Guest) -> Result<()> {
    let manifest = consumer()?;
    let built = cmd!("cross/cargo build --manifest-path {manifest} --test dispatch --examples --message-format json").succeed()?;
    let programs = captures(r#""executable":"([^"]+)""#, &built)?;
    let program = |name: &str| {
        let found = programs.iter().find(|path| {
            path.rsplit('/')
                .next()
                .is_some_and(|file| file.starts_with(name))
        });
        found
            .map(quote)
            .with_context(|| format!("cargo built no {name}"))
    };
    guest.timeout = 1800;
    let (code, tests) = (quote(device_library_builds("sid")?), program("dispatch")?);
    let output = guest.run(format!(
        "KFD_HIP_CODE={code} {tests} --test-threads=1 --include-ignored 2>&1"
    ))?;
    output.expect(0, "^test result: ok. [1-9].* 0 ignored")?;
    (EXAMPLES.iter()).try_for_each(|(name, line)| guest.run(program(name)?)?.expect(0, line))
}
