//! Help that fits a screen. The man pages and the completions get the whole of the command line.

use std::fmt::Write as _;

use clap::{Arg, Command};

/// `-h` and `--help` become one short page. Only `check --help` is long, since it is the one place
/// that lists the stages, boards and faults.
pub(super) fn shortened(whole: Command) -> Command {
    let lists = value_lists(&whole);
    (whole.mut_args(|option| option.hide(true)))
        .mut_subcommands(one_page)
        .mut_subcommand("check", |check| check.after_long_help(lists))
}

/// clap gives each option three lines as soon as anything has a long text. So the second paragraph
/// of a command's description goes below its options.
fn one_page(command: Command) -> Command {
    let description = command.get_long_about().map(ToString::to_string);
    let details = description.and_then(|text| Some(text.split_once("\n\n")?.1.to_owned()));
    let command = command.long_about(None).mut_args(|option| {
        let hide = option.get_action().takes_values();
        option.hide_possible_values(hide)
    });
    match details {
        Some(details) => command.after_help(details),
        None => command,
    }
}

fn value_lists(check: &Command) -> String {
    let mut text = String::new();
    for (id, title) in [("until", "Stages"), ("sim", "Boards"), ("inject", "Faults")] {
        _ = writeln!(text, "{title}:");
        let option = check.get_arguments().filter(|option| option.get_id() == id);
        for value in option.flat_map(Arg::get_possible_values) {
            let help = value.get_help().cloned().unwrap_or_default();
            _ = writeln!(text, "  {:18} {help}", value.get_name());
        }
        text.push('\n');
    }
    text
}
