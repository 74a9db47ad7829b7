use clap::builder::PossibleValuesParser;
use clap_complete::env::Shells;

use crate::exit::{self, Exit, Result};
use crate::{complete, output};

/// Print the script that completes commands in a shell
///
/// It also completes the names, tools and handles of the integrations that run.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  source <(cameleer completions bash)\n  cameleer completions fish > ~/.config/fish/completions/cameleer.fish"
)]
pub(crate) struct Completions {
    /// The shell
    #[arg(value_parser = PossibleValuesParser::new(Shells::builtins().names()))]
    shell: String,
}

impl Completions {
    pub(crate) fn run(self) -> Result {
        let mut script = Vec::new();
        let shells = Shells::builtins();
        let shell = shells.completer(&self.shell).expect("the parser knows the same shells");
        shell
            .write_registration(complete::VARIABLE, "cameleer", "cameleer", "cameleer", &mut script)
            .map_err(|error| exit::failed("cannot write the script", error))?;
        output::print(String::from_utf8_lossy(&script)).map(|_| Exit::Done)
    }
}
