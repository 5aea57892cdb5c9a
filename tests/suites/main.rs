//! Every check and benchmark that needs the lab or Debian's packages. `cargo lab` runs this.

mod sharing;

use std::process::ExitCode;

fn main() -> ExitCode {
    // Tests start in this order.
    let suites = [
        sharing::tests(), // The harness's own promises.
    ];
    harness::main(suites.into_iter().flatten())
}
