//! How a benchmark reports: each figure beside a peer's from the same run, and their ratio.

use std::env;

use anyhow::{Context, Result, ensure};

use crate::speed::median;

/// How many rounds to run: `KFD_BENCH_ROUNDS`, or else the benchmark's usual number.
pub fn rounds(usual: usize) -> Result<usize> {
    let Ok(text) = env::var("KFD_BENCH_ROUNDS") else {
        return Ok(usual);
    };
    let rounds = text.parse().ok().filter(|&rounds| rounds > 0);
    rounds.with_context(|| format!("KFD_BENCH_ROUNDS={text} is not a number above 0"))
}

/// Prints each row as it is added, and counts the targets that are missed.
#[derive(Debug)]
pub struct Table {
    missed: usize,
}

impl Table {
    /// Prints the heading, with the name of what is being measured.
    pub fn new(ours: &str) -> Self {
        println!(
            "\n{:48} {ours:>11} {:>11} {:7} {:>8}  target",
            "", "against", "", "ratio"
        );
        Self { missed: 0 }
    }

    /// Our figure and the peer's. The target, if there is one, is the most that their ratio may be.
    pub fn row(&mut self, title: &str, figures: [f64; 2], peer: &str, most: Option<f64>) {
        let is_missed = most.is_some_and(|most| figures[0] > most * figures[1]);
        let verdict = if is_missed { "MISSED" } else { "reached" };
        let target = most.map_or("-".into(), |most| format!("<= {most:<4} {verdict}"));
        self.missed += usize::from(is_missed);
        print(title, figures, peer, &target);
    }

    /// The medians of our times and the peer's, where the target is only to be no slower.
    ///
    /// Equal times are then the usual case, and noise must not decide. So one is slower only if its
    /// median is 5% higher, and the middle half of its samples is wholly above that of the other's.
    pub fn race(&mut self, title: &str, [ours, theirs]: [&[f64]; 2], peer: &str) {
        let is_slower = |one: &[f64], other: &[f64]| {
            median(one) > 1.05 * median(other) && quartiles(one)[0] > quartiles(other)[1]
        };
        let verdict = match (is_slower(ours, theirs), is_slower(theirs, ours)) {
            (true, _) => "SLOWER",
            (_, true) => "faster",
            _ => "level",
        };
        self.missed += usize::from(verdict == "SLOWER");
        print(title, [ours, theirs].map(median), peer, verdict);
    }

    /// Fails if a target was missed.
    pub fn finish(self) -> Result<()> {
        ensure!(self.missed == 0, "{} targets were missed", self.missed);
        Ok(())
    }
}

fn print(title: &str, [ours, theirs]: [f64; 2], peer: &str, target: &str) {
    let ratio = format!("{:.4}", ours / theirs).replace("NaN", "-");
    println!("{title:48} {ours:11.1} {theirs:11.1} {peer:7} {ratio:>8}  {target}");
}

/// The medians of the lower and the upper half.
fn quartiles(samples: &[f64]) -> [f64; 2] {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len();
    [&sorted[..count.div_ceil(2)], &sorted[count / 2..]].map(median)
}
