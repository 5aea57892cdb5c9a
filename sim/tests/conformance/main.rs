//! One table of good and bad calls, which the simulator and the real driver must answer alike.
//!
//! Each case starts in a new KFD process, makes raw ioctls and mmaps, and states its answer
//! literally. For a refused CREATE_QUEUE the answer includes the rule that
//! [`explain`](kfd_thunk::rules::explain) names, so the table judges the rules too.
//!
//! The real driver is the lab's, and is used when `KFD_LAB=1`:
//!
//! ```sh
//! cross/lab/lab run --timeout 600 --env KFD_LAB=1 -- path/to/conformance --ignored
//! ```
//!
//! With `--param lab_strict_cwsr=1`, add `--env KFD_LAB_STRICT_CWSR=1`. The simulator is built to
//! match the rest: kernel, page size, GPU, BAR and the driver's own parameters. To run only the
//! cases with some words in their name, such as `row 20`, set `KFD_LAB_CASE` to them.
//!
//! # The ways in which CREATE_QUEUE fails
//!
//! A case's row is its place in this list, which is in the driver's order.
//!
//! | Rows | Failure | In the lab |
//! | --- | --- | --- |
//! | 1 | Another process's descriptor, or a bad argument pointer | yes |
//! | 2 to 9 | Percentage; priority; ring address; ring size; metadata size; pointers; EOP and CWSR addresses; type | yes |
//! | 10 to 12 | Unknown GPU; no ACQUIRE_VM; unknown SDMA engine | yes |
//! | 13 | No doorbell slice is left | no: other processes must hold them all, and a `Sim` has none |
//! | 14 | Before 6.12, the write pointer's buffer | simulator only: the lab's kernels are newer |
//! | 15 to 21 | Pointers' mappings; ring's; EOP size; EOP mapping; stack size; CWSR size; CWSR mapping | yes |
//! | 22 | 127 queues on the GPU | yes |
//! | 23 | 1024 queues in the process | no: row 22 comes first on fewer than five GPUs |
//! | 24, 26 | No kernel memory for MES's process or gang context | no: nothing fails an allocation |
//! | 25 | Oversubscription | with `--param sched_policy=1` |
//! | 27 | The write pointer is another GPU's | simulator only: the lab has one GPU |
//! | 28 | The write pointer cannot be pinned | yes |
//! | 29 | The GPU's own limit on queues | with `--param max_num_of_queues_per_device=40`, and 4K pages or Linux 7 |
//! | 30 | No SDMA queue is left | yes |
//! | 31 | No doorbell, or no memory for the descriptor | the latter, on 6.12 with 64K pages |
//! | 32 | A reset is in progress | no: the lab's GPU cannot be reset |
//! | 33, 34 | The older scheduler, HWS, fails | no: the lab's GPUs all have MES |
//! | 35 | MES does not answer | yes |
//! | 36 | No VMID or slot, without a scheduler | no: the lab runs queues only through MES |

mod cases;
#[path = "../common/mod.rs"]
mod common;
mod harness;
mod setting;

use std::collections::BTreeSet;
use std::env;

use harness::Answer;
use kfd_thunk::Gfx;
use setting::Setting;

const UNREACHABLE_ROWS: [u8; 8] = [13, 23, 24, 26, 32, 33, 34, 36];

fn simulated_settings() -> Vec<Setting> {
    let lab = Setting::new("6.12.122", 4);
    vec![
        Setting::new("6.1.100", 4),
        Setting::new("6.1.195", 4),
        Setting::new("6.12.20", 4),
        Setting::new("6.12.122", 16),
        Setting::new("6.12.122", 64),
        Setting::new("6.17.0", 4),
        Setting::new("6.18.5", 4),
        Setting::new("6.18.16", 4),
        Setting::new("6.18.22", 64),
        Setting::new("6.18.24", 64),
        Setting::new("6.18.32", 16),
        Setting::new("6.19.14", 16),
        Setting::new("7.0.9", 4),
        Setting::new("7.3.8", 4),
        Setting::new("7.3.8", 16),
        Setting::new("7.3.8", 64),
        Setting {
            gfx: Gfx::new(11, 0, 0),
            large_bar: false,
            strict_cwsr: true,
            ..lab
        },
        Setting {
            gfx: Gfx::new(12, 0, 1),
            gpus: 2,
            ..lab
        },
        Setting {
            max_queues: 40,
            oversubscription: false,
            ..lab
        },
        lab,
    ]
}

#[test]
fn the_simulator_answers_as_the_table_says() {
    let mut wrong = Vec::new();
    for setting in simulated_settings() {
        for case in cases::all() {
            let Some(expected) = (case.expected)(&setting) else {
                continue;
            };
            let answer = harness::on_simulator(&case, &setting);
            if answer != expected.to_string() {
                wrong.push(format!("{setting}: {case}: {answer}, not {expected}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs the real driver: `cargo lab` runs it"]
fn the_real_driver_answers_as_the_simulator_does() {
    let in_lab = env::var_os("KFD_LAB").is_some_and(|value| value == "1");
    assert!(in_lab, "this needs the real driver, and KFD_LAB=1");
    let (setting, mut count, mut wrong) = (Setting::of_this_machine(), 0, Vec::new());
    let only = env::var("KFD_LAB_CASE").unwrap_or_default();
    for case in cases::all()
        .iter()
        .filter(|case| case.to_string().contains(&only))
    {
        let Some(expected) = (case.expected)(&setting) else {
            continue;
        };
        let real = harness::on_real_driver(case, &setting);
        let simulated = harness::on_simulator(case, &setting);
        if real != simulated || real != expected.to_string() {
            wrong.push(format!(
                "{case}: driver {real}; simulator {simulated}; table {expected}"
            ));
        }
        count += 1;
    }
    println!(
        "conformance: {} of {count} cases agree on {setting}",
        count - wrong.len()
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(count >= if only.is_empty() { 100 } else { 1 });
}

#[test]
fn every_reachable_row_has_a_refusal() {
    let settings = simulated_settings();
    let refuses = |case: &harness::Case| {
        let mut answers = settings.iter().filter_map(case.expected);
        answers.any(|answer| answer != Answer::Accepted)
    };
    let covered: BTreeSet<u8> = cases::all()
        .into_iter()
        .filter(refuses)
        .filter_map(|case| case.row)
        .collect();
    let reachable = (1..=36).filter(|row| !UNREACHABLE_ROWS.contains(row));
    assert_eq!(covered, reachable.collect());
}
