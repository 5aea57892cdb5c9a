//! What `-v`, `-vv` and `RUST_LOG` turn on.

use std::env;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;

/// Sends this process's trace to `writer`. `-v` outranks `RUST_LOG`, and a `RUST_LOG` in a syntax
/// meant for another program turns nothing on.
pub(crate) fn install(verbose: u8, writer: impl for<'w> MakeWriter<'w> + Send + Sync + 'static) {
    let everything = |level: LevelFilter| Targets::new().with_default(level);
    let filter = match verbose {
        0 => (env::var("RUST_LOG").ok())
            .and_then(|directives| directives.parse().ok())
            .unwrap_or_default(),
        1 => everything(LevelFilter::DEBUG),
        _ => everything(LevelFilter::TRACE),
    };
    let lines = (fmt::layer().with_writer(writer))
        .with_timer(fmt::time::uptime())
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    _ = tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .try_init();
}
