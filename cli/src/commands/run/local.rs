//! The integrations that need no set-up: one for the hooks of all coding agents, and one for each program that uses an SDK.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use cameleer_control_proto::home::Home;
use cameleer_control_proto::platform;
use cameleer_control_proto::reply::Hello;
use cameleer_mcp::wrapped;
use cameleer_runtime_agent::Setting;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::wrap::settings_file;
use super::{Run, Sources, background};
use crate::commands::policy::for_coding_agents;
use crate::exit::{self, Exit, Result};
use crate::output::Output;

pub(crate) const CODING_AGENTS: &str = "coding-agents";

/// Start the integration that the SDKs use by default, unless it runs, and print its address
///
/// It is named after the program's folder, listens on loopback, and wants a key that only you can read. Its properties come
/// from CAMELEER_HOME/guard/NAME.properties. It runs until `cameleer stop`.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer local --json\n  cameleer local --name support-agent")]
pub(crate) struct Local {
    /// The integration's name, which chooses its store [default: the working folder's, with a digest of its path]
    #[arg(long)]
    name: Option<String>,
}

impl Local {
    pub(crate) async fn run(self, output: Output) -> Result {
        let home = crate::target::home()?;
        let name = self.name.unwrap_or_else(|| name_of(&std::env::current_dir().unwrap_or_default()));
        if background::is_child() {
            return serve(home, name, output).await;
        }
        let Hello { pid, url, .. } = start_unless_running(&home, &name).await?.remove(0);
        let key = url.as_ref().and_then(|_| std::fs::read_to_string(key_file(&home, &name)).ok());
        output.report(&json!({"name": name, "pid": pid, "url": url, "token": key}), |_| {
            format!(
                "{name} runs (pid {pid}){}",
                url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default()
            )
        })?;
        Ok(Exit::Done)
    }
}

/// The processes of the integration `name`, of which there is one at least.
pub(crate) async fn start_unless_running(home: &Home, name: &str) -> Result<Vec<Hello>> {
    let unusable = |error| exit::failed(format!("cannot use {}", home.run_dir().display()), error);
    let running = || {
        let mut processes = home.instances()?;
        processes.retain(|process| process.name == name && home.is_own(&process.instance));
        Ok(Some(processes).filter(|processes| !processes.is_empty()))
    };
    if let Some(processes) = running().map_err(unusable)? {
        return Ok(processes);
    }
    let _turn = take_turn(home).await.map_err(unusable)?;
    if let Some(processes) = running().map_err(unusable)? {
        return Ok(processes);
    }
    let mut command = background::this_program()?;
    command.args(["local", &format!("--name={name}")]).env("CAMELEER_HOME", home.path());
    // A client shows what its hook prints, and a project's folder may go away.
    command.stderr(Stdio::null()).current_dir("/");
    Ok(vec![background::spawn(command).await?])
}

/// An agent that calls several tools at once runs several hooks at once.
async fn take_turn(home: &Home) -> io::Result<std::fs::File> {
    platform::create_private_dir(&home.run_dir())?;
    let file =
        platform::private_file().append(true).create(true).open(home.run_dir().join("starting.lock"))?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}

async fn serve(home: Home, name: String, output: Output) -> Result {
    let settings = settings_file(&home, &name);
    let own = if name == CODING_AGENTS { for_hooks(&home, &settings) } else { for_an_sdk(&home, &name) };
    match own {
        Ok(own) => {
            Run { background: true, ..Run::of(Sources::local(settings, own), name, home) }.run(output).await
        }
        Err(error) => Ok(Output { json: true }.fail(&exit::failed(format!("cannot set up `{name}`"), error))),
    }
}

/// Hooks come over the control socket, so there is no port.
fn for_hooks(home: &Home, settings: &Path) -> io::Result<Vec<Setting>> {
    let policy = settings.with_extension("yaml");
    platform::create_file_once(&policy, for_coding_agents(home).as_bytes())?;
    Ok(vec![Setting::new("camel.ai.policy", policy.to_string_lossy())])
}

/// What would keep the hooks' integration from starting.
pub(crate) fn check_for_hooks(home: &Home) -> Result<()> {
    let settings = settings_file(home, CODING_AGENTS);
    let policy = settings.with_extension("yaml");
    let own = policy.exists().then(|| Setting::new("camel.ai.policy", policy.to_string_lossy()));
    let sources = Sources::local(settings, own.into_iter().collect());
    super::Plan::make(&sources, Some(CODING_AGENTS), Vec::new(), home.clone())
        .map(drop)
        .map_err(exit::invalid)
}

fn for_an_sdk(home: &Home, name: &str) -> io::Result<Vec<Setting>> {
    let file = key_file(home, name);
    platform::create_file_once(&file, uuid::Uuid::new_v4().simple().to_string().as_bytes())?;
    let keys = format!("local={}", std::fs::read_to_string(file)?);
    let pairs = [
        ("camel.server.calls-enabled", "true"),
        ("camel.server.port", "0"),
        ("camel.server.mcp-auth", "api-key"),
        ("camel.server.mcp-api-keys", &keys),
    ];
    Ok(pairs.map(|(key, value)| Setting::new(key, value)).into())
}

fn key_file(home: &Home, name: &str) -> PathBuf {
    settings_file(home, &wrapped::server_name(name)).with_extension("key")
}

/// Two programs may each have a `refund` of their own.
fn name_of(folder: &Path) -> String {
    let last = wrapped::server_name(&folder.file_name().unwrap_or_default().to_string_lossy());
    let digest = const_hex::encode(&Sha256::digest(folder.as_os_str().as_encoded_bytes())[..2]);
    format!("{last:.40}-{digest}").trim_start_matches(['_', '-']).into()
}
