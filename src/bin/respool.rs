//! The `respool` command.

fn main() -> std::process::ExitCode {
    respool::cli::main()
}
