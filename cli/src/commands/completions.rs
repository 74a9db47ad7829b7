use crate::exit::{Exit, Result};
use crate::output;

/// Print the script that completes commands in a shell
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  source <(cameleer completions bash)\n  cameleer completions fish > ~/.config/fish/completions/cameleer.fish"
)]
pub(crate) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn run(self) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::command(), "cameleer", &mut script);
        output::print(String::from_utf8_lossy(&script)).map(|_| Exit::Done)
    }
}
