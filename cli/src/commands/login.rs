use std::process::Stdio;
use std::time::Duration;

use cameleer_control_proto::command::Account;
use cameleer_control_proto::reply::Servers;
use cameleer_control_proto::{Command, Error, ErrorCode, text};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Url;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::client::Integration;
use crate::exit::{self, Exit, Result};
use crate::output::{self, Output};
use crate::target::{Target, ask_all};

/// How long a person has to allow the login.
const PATIENCE: Duration = Duration::from_mins(10);

/// Log in to an imported MCP server with OAuth
///
/// It opens the server's login page in your browser. If that runs on another machine, paste the address that it ends at.
/// The integration must be running, and keeps the tokens.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer login linear\n  cameleer login github gateway --principal ann"
)]
pub(crate) struct Login {
    #[command(flatten)]
    account: AccountArguments,
    /// The port that the browser comes back to, for a client that was registered with one [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_browser: bool,
}

#[derive(clap::Args)]
pub(super) struct AccountArguments {
    /// The server, as `cameleer tool servers` names it
    server: String,
    #[command(flatten)]
    target: Target,
    /// Only for this caller [default: for every caller without a login of its own]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    principal: Option<String>,
}

impl AccountArguments {
    pub(super) fn account(&self) -> Account {
        Account { server: self.server.clone(), principal: self.principal.clone() }
    }

    /// The integration that is meant. Of several, the one that imports the server.
    pub(super) async fn integration(&self) -> Result<Integration> {
        let all = self.target.all().await?;
        let answers = ask_all::<Servers>(&all, &Command::Servers).await;
        let has_it = |answer: &Result<Servers>| {
            answer.iter().flat_map(|it| &it.servers).any(|it| it.name == self.server)
        };
        let mut having: Vec<_> = all.into_iter().zip(&answers).filter(|(_, answer)| has_it(answer)).collect();
        if having.len() == 1 { Ok(having.remove(0).0) } else { self.target.one().await }
    }

    pub(super) fn report(&self, output: Output, is_logged_in: bool, what: &str) -> Result {
        let document = json!({"server": self.server, "principal": self.principal, "loggedIn": is_logged_in});
        let whose = self.principal.as_ref().map(|principal| format!(" for {principal}")).unwrap_or_default();
        output
            .report(&document, |_| text::visible(&format!("{what} {}{whose}.", self.server)).into_owned())?;
        Ok(Exit::Done)
    }
}

impl Login {
    pub(crate) async fn run(self, output: Output) -> Result {
        // Only the process that begins a login can finish it.
        let process =
            self.account.integration().await?.each_process().next().expect("an integration has a process");
        let account = self.account.account();
        let cannot_listen = |error| exit::failed("cannot listen for the browser", error);
        let listener =
            TcpListener::bind(("127.0.0.1", self.port.unwrap_or(0))).await.map_err(cannot_listen)?;
        let redirect_uri = format!("http://{}/callback", listener.local_addr().map_err(cannot_listen)?);

        let page: String =
            process.send(&Command::BeginLogin { account: account.clone(), redirect_uri }).await?;
        let page = Url::parse(&page).ok().filter(|page| ["http", "https"].contains(&page.scheme()));
        let page =
            page.ok_or_else(|| Error::new(ErrorCode::Failed, "the server's login page is no web address"))?;
        output::note(&format!("allow the login at {page}"));
        if !self.no_browser {
            open_in_browser(&page);
        }
        let state = parameter(&page, "state");
        let coming_back = async {
            tokio::select! {
                callback = from_browser(&listener, &state) => callback,
                callback = pasted(&state) => callback,
            }
        };
        let callback = tokio::time::timeout(PATIENCE, coming_back).await;
        let callback = callback
            .map_err(|_| Error::new(ErrorCode::Failed, "nobody allowed the login within 10 minutes"))?;
        if let Some(refusal) = parameter(&callback, "error_description").or(parameter(&callback, "error")) {
            return Err(Error::new(ErrorCode::Failed, format!("the login was refused: {refusal}")));
        }
        process.send::<()>(&Command::FinishLogin { account, callback: callback.into() }).await?;
        self.account.report(output, true, "Logged in to")
    }
}

fn parameter(address: &Url, name: &str) -> Option<String> {
    address.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// If that fails, the address has been printed.
fn open_in_browser(page: &Url) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser = std::process::Command::new(std::env::var_os("BROWSER").unwrap_or(usual.into()));
    let _ =
        browser.arg(page.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

/// A browser also opens connections that it never uses, and asks for an icon.
async fn from_browser(listener: &TcpListener, state: &Option<String>) -> Url {
    let mut visits = FuturesUnordered::new();
    loop {
        tokio::select! {
            Ok((stream, _)) = listener.accept() => visits.push(answer_browser(stream, state)),
            Some(visit) = visits.next() => if let Some(callback) = visit {
                return callback;
            },
        }
    }
}

async fn answer_browser(mut stream: TcpStream, state: &Option<String>) -> Option<Url> {
    let base = Url::parse(&format!("http://{}", stream.local_addr().ok()?)).ok()?;
    let mut head = BufReader::new((&mut stream).take(64 << 10)).lines();
    let request = head.next_line().await.ok()??;
    while !head.next_line().await.ok()??.is_empty() {}

    let callback =
        base.join(request.split(' ').nth(1)?).ok().filter(|callback| parameter(callback, "state") == *state);
    let (status, words) = match callback {
        Some(_) => ("200 OK", "You can close this page. The terminal says how the login went."),
        None => ("404 Not Found", "This is not the login that is awaited."),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\nconnection: close",
        words.len()
    );
    let _ = stream.write_all(format!("{head}\r\n\r\n{words}").as_bytes()).await;
    callback
}

async fn pasted(state: &Option<String>) -> Url {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        match Url::parse(line.trim()) {
            Ok(callback) if parameter(&callback, "state") == *state => return callback,
            _ => output::warn("that is not the address that the browser ended at"),
        }
    }
    std::future::pending().await
}
