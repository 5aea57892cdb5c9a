//! The lab's own tests, which `cross/lab/lab test` runs on the kernel of its choice.

use std::env;

use anyhow::ensure;
use harness::{Machine, Run, Test, checkout, quote};

/// What `lab run` itself passes on: a name, options, a command, its status and its output.
#[rustfmt::skip]
const RUNS: [(&str, &str, &str, i32, &str); 4] = [
    ("status_and_variables", "", r#"echo "$WORD"; sleep 99 & exit 7"#, 7, r"\Ait's  \$kept\n\z"),
    ("signal", "", "kill -SEGV $$", 139, ""),
    ("timeout", "--timeout 5", "sleep 99", 124, "timed out"),
    ("misspelt_parameter", "--param lab_misspelt=1", "true", 125, "unknown parameter"),
];

const WORKS: &str = "memory event";
const ROCM: &str = "--rocm=trixie";
const EDU: &str = "--iommu --device edu";

/// A name, the machine's options, the switches to turn on, a command, its status and its output.
#[rustfmt::skip]
const CASES: [(&str, &str, &str, &str, i32, &str); 31] = [
    ("kfd_test", "", "", "kfd-test", 0, WORKS),
    ("user_may_open_the_gpu", "", "", "su user -c /usr/local/bin/kfd-test", 0, WORKS),
    ("nobody_may_not", "", "", "su nobody -c /usr/local/bin/kfd-test", 1, "Permission denied"),
    ("random_addresses", "", "", "for _ in 1 2 3; do grep stack /proc/self/maps; done | uniq | wc -l", 0, "^3$"),
    ("older_rules", "", "lab_strict_cwsr lab_hide_cwsr_size", "kfd-test", 0, WORKS),
    ("dead_doorbell", "", "lab_dead_doorbell", "kfd-test barrier", 1,
        "pointer 0, signal 1, event timed out"),
    ("dead_interrupt", "", "lab_dead_interrupt", "kfd-test barrier", 1,
        "pointer 1, signal 0, event timed out"),
    ("lost_writes", "", "lab_lost_writes", "kfd-test barrier", 1,
        "pointer 0, signal 1, event timed out"),
    ("shader", "", "", "kfd-test", 0, "ok: its kernel has run"),
    ("malformed_dispatch", "", "", "kfd-test malformed; dmesg", 0,
        "(?s)FAILED: a dispatch completes.*is malformed: exception code 16"),
    ("one_processor", "--cpus 1", "", "kfd-test && nproc", 0, "^1$"),
    ("dead_shader", "", "lab_dead_shader", "kfd-test", 1,
        "ok: a dispatch completes\nFAILED: its kernel has run"),
    ("mes_timeout", "", "lab_mes_timeout", "kfd-test barrier", 1, "CREATE_QUEUE: "),
    ("iommu", "--iommu", "", "kfd-test", 0, WORKS),
    ("device_with_a_rom", "--device e1000", "", "cat /sys/bus/pci/devices/*/vendor", 0, "0x8086"),
    ("small_bar", "--param lab_bar_mib=256", "", "kfd-test", 0, WORKS),
    ("no_svm", "--param lab_svm=0", "", "kfd-test", 0, WORKS),
    ("atomics", "--param lab_atomics=1", "", "kfd-test", 0, WORKS),
    ("gfx1100", "--param lab_gpu=gfx1100", "", "kfd-test", 0, WORKS),
    ("gfx1201", "--param lab_gpu=gfx1201", "", "kfd-test", 0, WORKS),
    ("no_gpu", "--param lab_gpu=none", "", "kfd-test", 1, "gpu_id: No such file"),
    ("old_firmware", "--param lab_mec_version=500", "", "dmesg", 0, "PCI rejects atomics"),
    // A translation fault (0x10) of stream 0x10 on its input address, first for a read and then for a write.
    ("edu::faults", EDU, "",
        "edu-fault && until [ $(dmesg | grep -c dead000) -ge 2 ]; do sleep 1; done && dmesg", 0,
        "(?s)0x0000001000000010.*0x0000020800000000.*dead000.*0x0000001000000010.*0x0000020000000000.*dead000"),
    ("edu::storm", EDU, "", "dmesg -c >/dev/null; edu-fault --storm &
        until [ $(dmesg | grep -c dead000) -ge 6 ]; do sleep 1; done; kfd-test", 0, WORKS),
    ("edu::needs_an_iommu", "--device edu", "", "edu-fault", 1, "no IOMMU translates"),
    ("edu::needs_the_device", "--iommu", "", "edu-fault", 1, "no edu device"),
    ("rocm::rocminfo", ROCM, "", "rocminfo", 0, "Name: +gfx1102"),
    ("rocm::hsa_test", ROCM, "", "hsa-test", 0, "comes back"),
    ("rocm::override", ROCM, "", "HSA_OVERRIDE_GFX_VERSION=11.0.0 hsa-test", 0, "comes back"),
    ("rocm::older_rule", ROCM, "lab_strict_cwsr", "hsa-test", 0, "comes back"),
    ("rocm::orion_o6", ROCM, "lab_strict_cwsr", "HSA_OVERRIDE_GFX_VERSION=11.0.0 hsa-test", 1,
        "Queue create failed at hsaKmtCreateQueue"),
];

pub(crate) fn tests() -> Vec<Test> {
    // `lab test` gives its kernel options here, one on each line, and asks for the slow suite.
    // `cross/cargo` reads the variable too, and one that is set for it must not empty CI's list.
    let is_slow = env::args().any(|argument| argument == "--slow");
    let kernel = env::var("KFD_LAB_KERNEL").ok().filter(|_| is_slow);
    let kernel = kernel.unwrap_or_default();
    let base = kernel.lines().fold(Machine::default(), |machine, option| {
        match option.strip_prefix("--patch ") {
            Some(file) => machine.patch(file),
            None => machine.with(option),
        }
    });
    let mut tests = vec![Test::in_guest("selftest::share", base.clone(), |guest| {
        let folder = quote(checkout().join("cross/lab/kernel"));
        guest.run(format!("ls {folder}"))?.expect(0, "lab.patch")
    })];
    for (name, options, line, status, pattern) in RUNS {
        let machine = base.clone().with(options);
        tests.push(Test::new(format!("selftest::run::{name}"), move || {
            let words = ["--env", "WORD=it's  $kept", "--", "sh", "-c", line];
            let mut output = machine.lab_run().args(words).run()?;
            ensure!(!output.stderr.contains("lab: kernel:"));
            // Unless the lab itself fails, it may only have said that it was building something.
            if !matches!(status, 124 | 125) {
                output.stderr.clear();
            }
            output.expect(status, pattern)
        }));
    }
    // AMD's runtime is only held to working with 4K pages.
    let runs_rocm = kernel.is_empty() || kernel.contains("--pages 4k");
    for (name, options, switches, line, status, pattern) in CASES {
        let (name, machine) = (format!("selftest::{name}"), base.clone().with(options));
        let test = Test::in_guest(name, machine, move |guest| {
            for switch in switches.split_whitespace() {
                guest.set(switch, 1)?;
            }
            guest.run(line)?.expect(status, pattern)
        });
        tests.extend((runs_rocm || options != ROCM).then_some(test));
    }
    let is_chosen = !kernel.is_empty();
    Vec::from_iter(tests.into_iter().map(|test| test.slow_if(is_chosen)))
}
