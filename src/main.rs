//! The `kintok` command.

fn main() -> std::process::ExitCode {
    kintok::cli::run()
}
