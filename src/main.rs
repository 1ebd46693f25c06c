//! The `sandfs` command.

fn main() -> std::process::ExitCode {
    sandfs::cli::main()
}
