use std::path::{Path, PathBuf};

use cameleer_control_proto::home::Home;
use serde_json::json;

use crate::commands::init::create;
use crate::commands::run::CODING_AGENTS;
use crate::exit::{self, Exit, Result};
use crate::output::Output;

/// Write a policy to start from
///
/// It lets file tools edit the working folder unasked, asks before keys are read, and asks before a write that uses what
/// a web page or a mail has said. An existing file is never overwritten.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer policy init policy.yaml")]
pub(crate) struct Init {
    /// The file to create
    file: PathBuf,
    /// Write the one that coding agents' hooks start with
    #[arg(long)]
    coding_agents: bool,
}

impl Init {
    pub(super) fn run(self, output: Output) -> Result {
        let here =
            std::env::current_dir().map_err(|error| exit::failed("cannot find the working folder", error))?;
        // A whole home holds far more than a project.
        let holds_home = dirs::home_dir().is_some_and(|home| home.starts_with(&here));
        let project = if holds_home { here.join("project") } else { here.clone() };
        let text = if self.coding_agents {
            for_coding_agents(&crate::target::home()?)
        } else {
            include_str!("starter.yaml")
                .replacen("POLICY_FILE", &quoted(&here.join(&self.file)), 1)
                .replace("PROJECT_FOLDER", &quoted(&project))
        };
        create(&self.file, &text)?;

        let name = self.file.display();
        let target = if self.coding_agents { format!(" {CODING_AGENTS}") } else { String::new() };
        output.report(&json!({"file": name.to_string()}), |_| {
            format!("Wrote {name}. Read it, and then:\n  cameleer policy apply {name}{target}")
        })?;
        Ok(Exit::Done)
    }
}

pub(crate) fn for_coding_agents(home: &Home) -> String {
    /// The files in which the clients keep their hooks, or can turn them off.
    const SETTINGS: &str = r#""/[.](claude/settings[.a-z]*|codex/(hooks[.]json|config[.]toml)|gemini/settings[.]json|copilot/(hooks(/.*)?|settings[.]json|config[.]json)|cursor/hooks[.]json)($|[{*])""#;
    const KEYS: &str = concat!(
        r#""/[.](ssh|aws|gnupg|kube)(/|$)|[/@=][.](netrc|npmrc|pypirc|git-credentials|env([.*][^/]*)?)$|[^/][.](pem|key)$"#,
        r#"|/id_(rsa|ecdsa|ed25519)$|/([.]credentials[.]json|[.]codex/auth[.]json|gh/hosts[.]yml|[.]docker/config[.]json)$""#,
    );
    const HARMLESS: &str = r#""[.](example|sample|template|dist|pub)$""#;

    include_str!("coding-agents.yaml")
        .replace("SETTINGS_FILES", SETTINGS)
        .replace("KEY_FILES", KEYS)
        .replace("HARMLESS_FILES", HARMLESS)
        .replace("STATE_FOLDER", &quoted(home.path()))
        .replace("HOME_FOLDER", &quoted(&dirs::home_dir().unwrap_or_else(|| "/".into())))
}

fn quoted(path: &Path) -> String {
    json!(path.to_string_lossy()).to_string()
}
