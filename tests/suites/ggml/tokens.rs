//! llama.cpp with every layer on the GPU, against itself on the CPU.

use std::fs;

use anyhow::{Result, ensure};
use harness::{Guest, Output, test_folder};

use super::model;

/// Each type of weight, with a number for the prompt. The two back ends round differently, so only
/// tokens that win clearly can be compared. These are the first numbers for which all lead by 0.2 in
/// F32 arithmetic, and the test requires a lead of 0.1 on the CPU.
pub(crate) const WEIGHTS: [Weights; 4] =
    [("F16", 150), ("Q8_0", 150), ("Q4_0", 1262), ("Q4_K", 2884)];
pub(crate) type Weights = (&'static str, u32);
const SEED: u64 = 1;
const TOKENS: usize = 16;
/// It has a token for each letter, which is enough for the kernels that take a batch.
const PROMPT: &str = "boards met a Radeon, once upon a time";
const ON_GPU: &str = "--device ROCm0 -ngl 99";
const ON_CPU: &str = "--device none";
/// Takes the runner-up wherever that is within 0.1 of the best, and otherwise the best.
const ON_CPU_AVOIDING_TIES: &str =
    "--device none --samplers 'min_p;xtc' --min-p 0.9 --xtc-probability 1 --xtc-threshold 0.01";

/// `start` leads up to a program's name, to choose its runtime or its root.
fn quantise(guest: &mut Guest, start: &str, weights: &str) -> Result<()> {
    fs::write(test_folder().join("F32.gguf"), model::gguf(SEED))?;
    guest
        .succeed(format!(
            "{start} llama-quantize --pure F32.gguf model.gguf {weights}"
        ))
        .map(drop)
}

fn complete(guest: &mut Guest, start: &str, number: u32, options: &str) -> Result<Output> {
    guest.run(format!(
        "{start} llama-completion -m model.gguf {options} --temp 0 -n {TOKENS} -t 1 -no-cnv --no-display-prompt -v -p '{number} {PROMPT}'"
    ))
}

fn words(output: Output) -> Result<Vec<String>> {
    Ok(output
        .success()?
        .split_whitespace()
        .map(String::from)
        .collect())
}

/// With flash attention and without, which share no kernel for it.
pub(crate) fn agree(guest: &mut Guest, start: &str, (weights, number): Weights) -> Result<()> {
    quantise(guest, start, weights)?;
    let clear = words(complete(guest, start, number, ON_CPU_AVOIDING_TIES)?)?;
    for attention in ["-fa on", "-fa off"] {
        let expected = words(complete(
            guest,
            start,
            number,
            &format!("{ON_CPU} {attention}"),
        )?)?;
        ensure!(
            expected.len() == TOKENS && expected == clear,
            "a token is too close to call: choose another prompt"
        );
        let on_gpu = complete(guest, start, number, &format!("{ON_GPU} {attention}"))?;
        let layers = model::LAYERS + 1;
        on_gpu.expect(0, &format!("offloaded {layers}/{layers} layers to GPU"))?;
        assert_eq!(words(on_gpu)?, expected, "{attention}");
    }
    Ok(())
}

/// They would agree too if llama.cpp had quietly used the CPU both times.
pub(super) fn need_the_gpu(guest: &mut Guest, start: &str) -> Result<()> {
    let (weights, number) = WEIGHTS[1];
    quantise(guest, start, weights)?;
    let expected = complete(guest, start, number, ON_CPU)?.success()?;
    guest.set("lab_dead_shader", 1)?;
    let without = complete(guest, start, number, ON_GPU)?;
    without.expect(without.status, "offloaded")?;
    assert_ne!(without.stdout, expected);
    Ok(())
}
