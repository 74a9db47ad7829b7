//! The desktop's notifications, through the program that each system has for them.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::Command;

/// Shows a notification. Both texts stay text.
pub async fn notify_desktop(title: &str, body: &str) -> io::Result<()> {
    let mut command =
        if cfg!(target_os = "macos") { on_macos(title, body) } else { on_freedesktop(title, body) };
    // Our own stdin and stdout may be an MCP client's.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    match command.status().await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(io::Error::other(format!("{program} ended with {status}"))),
        Err(error) => Err(io::Error::other(format!("cannot run {program}: {error}"))),
    }
}

fn on_macos(title: &str, body: &str) -> Command {
    let script = "on run texts\ndisplay notification (item 2 of texts) with title (item 1 of texts)\nend run";
    let mut command = Command::new("osascript");
    command.args(["-e", script, "--", title, body]);
    command
}

fn on_freedesktop(title: &str, body: &str) -> Command {
    const BUS: &str = "DBUS_SESSION_BUS_ADDRESS";

    // A body is markup, and `notify-send` reads backslashes in it as C does.
    let body = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\\', "\\\\");
    let mut command = Command::new("notify-send");
    command.args(["--app-name=Cameleer", "--", title, &body]);
    // MCP clients start their servers with few variables.
    let usual_bus = PathBuf::from(format!("/run/user/{}/bus", super::own_uid()));
    if std::env::var_os(BUS).is_none() && usual_bus.exists() {
        command.env(BUS, format!("unix:path={}", usual_bus.display()));
    }
    command
}
