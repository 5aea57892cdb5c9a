//! The `kfdprobe` command.

fn main() -> std::process::ExitCode {
    kfdprobe::main()
}
