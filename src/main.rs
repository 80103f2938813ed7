//! The `latqcd` command.

fn main() -> std::process::ExitCode {
    latqcd::cli::main()
}
