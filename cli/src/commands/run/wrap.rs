use std::path::PathBuf;

use cameleer_control_proto::home::Home;
use cameleer_mcp::wrapped;
use cameleer_runtime_agent::Setting;

use super::{Run, Sources, plan};
use crate::exit::Result;
use crate::output::Output;

/// The longest principal, in bytes.
const LONGEST_PRINCIPAL: usize = 256;

/// Stand in for one MCP server, over stdin and stdout
///
/// This is what `cameleer guard` writes into a client's file. The server keeps its tools' names, and gets this process's
/// folder and variables. Its properties come from CAMELEER_HOME/guard/NAME.properties and --prop.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer wrap --server=files --name=cursor-files -- npx -y @modelcontextprotocol/server-filesystem ."
)]
pub(crate) struct Wrap {
    /// The server's name, as in camel.ai.mcp.SERVER.OPTION
    #[arg(long)]
    server: String,
    /// The integration's name, which chooses its store [default: the server's]
    #[arg(long)]
    name: Option<String>,
    /// The folder to use in place of CAMELEER_HOME
    #[arg(long, value_name = "FOLDER")]
    home: Option<PathBuf>,
    /// The variables that say what the server acts on. A waiting call runs only under the values that it was made with
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    variables: Vec<String>,
    /// Set a property
    #[arg(long = "prop", value_name = "KEY=VALUE", value_parser = plan::pair)]
    pairs: Vec<Setting>,
    /// The server's program and arguments. A remote server is described by the variables that `cameleer guard` sets
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl Wrap {
    pub(crate) async fn run(self, output: Output) -> Result {
        let home = self.home.map_or_else(crate::target::home, |folder| Ok(Home::at(folder)))?;
        let name = self.name.unwrap_or_else(|| self.server.clone());
        let entry = wrapped::original(&self.command, &self.variables);
        let sources = Sources::wrapping(self.server, entry, settings_file(&home, &name), self.pairs);
        let run = Run { mcp_stdio: true, principal: Some(principal()), ..Run::of(sources, name, home) };
        run.run(output).await
    }
}

/// Where the properties are of an integration that is not started by hand.
pub(super) fn settings_file(home: &Home, name: &str) -> PathBuf {
    home.path().join("guard").join(format!("{name}.properties"))
}

/// A client starts the same server in each of its projects. The same call in two of them is two calls, and whoever approves
/// one must see which.
fn principal() -> String {
    let folder = std::env::current_dir().unwrap_or_default();
    let folder = folder.to_string_lossy();
    let start = folder.ceil_char_boundary(folder.len().saturating_sub(LONGEST_PRINCIPAL - "stdio:".len()));
    format!("stdio:{}", &folder[start..])
}
