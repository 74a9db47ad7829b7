//! The `cameleer` command.

fn main() -> std::process::ExitCode {
    cameleer::main()
}
