//! Every check and benchmark that needs the lab or Debian's packages. `cargo lab` runs this.

mod barriers;
mod compare;
mod gpu_code;
mod hsakmt;
mod isa;
mod libraries;
mod packages;
mod patches;
mod probe;
mod probe_speed;
mod selftest;
mod sharing;
mod thunk_speed;

use std::process::ExitCode;

use regex::RegexSet;

/// What CI leaves to the slow suite, to keep within its time. Most repeat a test on another machine.
const REPEATS: &[&str] = &[
    "^libraries::.*::(thunk_.*|million_packets)$|^libraries::6.12-16k::failing_calls",
    "^probe::.*(gfx1100|passthrough|through_a_small_bar)$",
    "^probe::6.12-16k::(healthy::(smmu|small_bar|gfx1201)|no_|each_|the_log|root_|an?_|another_)",
    "^probe::6.12-16k::trace::(rules|a_timeout|.*rocminfo)",
    "^hsakmt::gfx1102::observe::(HSA_[^O]|HSAKMT|every_rule)|^(hsakmt|compare)::.*gfx1100",
    "^selftest::(gfx|edu|iommu|small_bar|no_|atomics|old_firmware)",
];

fn main() -> ExitCode {
    // Tests start in this order, so the long ones come first.
    let suites = [
        libraries::tests(),
        probe::tests(),
        hsakmt::tests(),
        compare::tests(),
        packages::tests(),
        patches::tests(),
        patches::tarball::tests(),
        selftest::tests(),
        gpu_code::tests(),
        isa::tests(),
        barriers::tests(),
        sharing::tests(),
        thunk_speed::tests(),
        probe_speed::tests(),
    ];
    let repeats = RegexSet::new(REPEATS).expect("the patterns are valid");
    harness::main(suites.into_iter().flatten().map(|test| {
        let is_repeat = repeats.is_match(&test.name);
        test.slow_if(is_repeat)
    }))
}
