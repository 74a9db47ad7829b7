//! `cameleer guard`, in a home and a project of its own.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::harness::upstream::{result, scripted, shell_server};
use crate::harness::{World, says};

const VS_CODE: &str = r#"{
  // Shared with the team.
  "servers": {
    "files": {
      "command": "npx", // pinned below
      "args": [
        "-y", // no questions
        "server-files@1"
      ],
      "env": {"KEY": "${input:key}"},
    },
    "bare": {
      "command": "bare-server" // it needs nothing
    },
    "tracker": {
      "type": "http",
      // The company's own.
      "url": "https://tracker.example/mcp?team=1",
      "headers": {
        // Asked for once.
        "Authorization": "Bearer ${input:token}"
      }
    },
    "boxed": {"command": "risky", "sandboxEnabled": true}
  },
  "inputs": []
}
"#;

const CODEX: &str = r#"model = "x" # the default

# For notes.
[mcp_servers.notes]
command = "uvx" # on the path
args = ["notes-server", "--quiet"]

[mcp_servers.notes.env]
KEY = "1"

[mcp_servers.tracker]
# The company's own.
url = "https://tracker.example/mcp" # new in March
bearer_token_env_var = "TRACKER_TOKEN"
enabled_tools = ["search"]

[tui]
theme = "dark"
"#;

fn world() -> World {
    let mut world = World::new();
    world.variables.push(("HOME".into(), world.path("user").to_str().unwrap().into()));
    world
}

/// The file, without what differs from one run to the next.
fn shown(world: &World, file: &str) -> String {
    let project = world.path("").file_name().unwrap().to_string_lossy().replace('.', "");
    let text = world
        .read(file)
        .replace(env!("CARGO_BIN_EXE_cameleer"), "/bin/cameleer")
        .replace(&format!("-{project}-"), "-PROJECT-");
    let text = regex::Regex::new("-[0-9a-f]{4}\"").unwrap().replace_all(&text, "-DIGEST\"");
    regex::Regex::new("--home=[^\"]*").unwrap().replace_all(&text, "--home=HOME").into_owned()
}

/// A client of the older era that starts a server as `entry` says.
struct Client {
    server: Child,
    output: BufReader<std::process::ChildStdout>,
}

impl Client {
    fn start(world: &World, entry: &Value, folder: &str) -> Self {
        let mut command = std::process::Command::new(entry["command"].as_str().unwrap());
        command.env_clear().env("PATH", std::env::var("PATH").unwrap()).current_dir(world.path(folder));
        command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        command.envs(
            entry["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        let mut server =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut client = Self { output: BufReader::new(server.stdout.take().unwrap()), server };
        client.ask("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}));
        writeln!(
            client.server.stdin.as_ref().unwrap(),
            r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#
        )
        .unwrap();
        client
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params});
        writeln!(self.server.stdin.as_ref().unwrap(), "{request}").unwrap();
        let mut messages =
            (&mut self.output).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == request["id"]).unwrap()["result"].take()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[test]
fn it_finds_every_clients_file_and_undo_restores_each_byte() {
    let world = world();
    let servers = |section: &str| {
        format!("\u{feff}{{\r\n\t\"{section}\":{{\"a b\":{{\"command\":\"x\",\"args\":[]}}}}\r\n}}")
    };
    let files = [
        (
            "user/.claude.json",
            r#"{"projects": {"/shop": {"mcpServers": {"a": {"type": "sse", "url": "http://127.0.0.1:1"}}}}}"#
                .into(),
        ),
        (".mcp.json", servers("mcpServers")),
        ("user/.config/Claude/claude_desktop_config.json", servers("mcpServers")),
        ("user/.cursor/mcp.json", servers("mcpServers")),
        ("user/.config/Code/User/mcp.json", servers("servers")),
        (".vscode/mcp.json", VS_CODE.into()),
        (
            "user/.gemini/settings.json",
            r#"{"mcpServers": {"a": {"httpUrl": "http://127.0.0.1:1", "oauth": {"scopes": ["a"]}}}}"#.into(),
        ),
        ("user/.codex/config.toml", CODEX.replace('\n', "\r\n")),
        ("user/.copilot/mcp-config.json", servers("mcpServers")),
        (
            "user/.codeium/windsurf/mcp_config.json",
            r#"{"mcpServers": {"a": {"serverUrl": "http://127.0.0.1:1"}}}"#.into(),
        ),
        (
            "user/.config/zed/settings.json",
            r#"{"context_servers": {"a": {"command": {"path": "x", "args": ["y"]}}}}"#.into(),
        ),
    ];
    files.iter().for_each(|(file, text)| world.write(file, text));
    let is_untouched = || files.iter().all(|(file, text)| world.read(file) == *text);
    let preview = world.ok("guard --dry-run");
    world.run("guard").fails(2, "add --yes");
    assert!(is_untouched() && !preview.contains("team=1"));
    says(preview, "boxed is NOT guarded: only its client can act on `sandboxEnabled`");

    let files_of_hooks = 3;
    assert_eq!(world.json("guard --yes")["changed"].as_array().unwrap().len(), files.len() + files_of_hooks);
    assert!(files.iter().all(|(file, _)| world.read(file).contains("--server=")));
    assert!(!world.read("user/.codex/config.toml").replace("\r\n", "").contains('\n'));
    says(world.ok("guard"), "There is nothing to change.");
    world.ok("guard --undo --yes");
    assert!(is_untouched());
    says(world.ok("guard --undo"), "nothing to undo");
}

#[test]
fn comments_order_and_later_edits_survive() {
    let world = world();
    world.write(".vscode/mcp.json", VS_CODE);
    world.write("user/.codex/config.toml", CODEX);
    world.ok("guard vscode codex --yes");
    assert_snapshot!(shown(&world, ".vscode/mcp.json") + &shown(&world, "user/.codex/config.toml"), @r#"
    {
      // Shared with the team.
      "servers": {
        "files": {
          "command": "/bin/cameleer", // pinned below
          "args": [
            "wrap", "--server=files", "--name=vscode-PROJECT-files-DIGEST", "--home=HOME", "--variables=KEY", "--", "npx",
            "-y", // no questions
            "server-files@1"
          ],
          "env": {"KEY": "${input:key}"},
        },
        "bare": {
          "command": "/bin/cameleer", // it needs nothing
          "args": ["wrap", "--server=bare", "--name=vscode-PROJECT-bare-DIGEST", "--home=HOME", "--", "bare-server"]
        },
        "tracker": {
          "type": "stdio",
          // The company's own.
          "command": "/bin/cameleer",
          "args": ["wrap", "--server=tracker", "--name=vscode-PROJECT-tracker-DIGEST", "--home=HOME"],
          "env": {"CAMELEER_SERVER_1": "type=http", "CAMELEER_SERVER_2": "url=https://tracker.example/mcp?team=1", "CAMELEER_SERVER_3": "headers.Authorization=Bearer ${input:token}"}
          // Asked for once.
        },
        "boxed": {"command": "risky", "sandboxEnabled": true}
      },
      "inputs": []
    }
    model = "x" # the default

    # For notes.
    [mcp_servers.notes]
    command = "/bin/cameleer" # on the path
    args = ["wrap", "--server=notes", "--name=codex-notes", "--home=HOME", "--variables=KEY", "--", "uvx", "notes-server", "--quiet"]

    [mcp_servers.notes.env]
    KEY = "1"

    [mcp_servers.tracker]
    # The company's own.
    # new in March
    enabled_tools = ["search"]
    command = "/bin/cameleer"
    args = ["wrap", "--server=tracker", "--name=codex-tracker", "--home=HOME"]
    env = { CAMELEER_SERVER_1 = "url=https://tracker.example/mcp", CAMELEER_SERVER_2 = "bearer_token_env_var=TRACKER_TOKEN" }
    env_vars = ["TRACKER_TOKEN"]

    [tui]
    theme = "dark"
    "#);

    let edited = world.read(".vscode/mcp.json").replace("server-files@1", "server-files@2");
    world
        .write(".vscode/mcp.json", edited.replace(r#""boxed":"#, r#""new": {"command": "later"}, "boxed":"#));
    world.write("user/.codex/config.toml", world.read("user/.codex/config.toml").replace("dark", "light"));
    let again = world.json("guard vscode --yes")["files"][0]["servers"].take();
    assert_eq!(
        again.as_array().unwrap().iter().map(|it| it["action"].clone()).collect::<Vec<_>>(),
        ["keep", "keep", "keep", "guard", "skip"]
    );
    world.ok("guard --undo --yes");
    assert_snapshot!(world.read(".vscode/mcp.json") + &world.read("user/.codex/config.toml"), @r#"
    {
      // Shared with the team.
      "servers": {
        "files": {
          "command": "npx", // pinned below
          "args": [
            "-y", // no questions
            "server-files@2"
          ],
          "env": {"KEY": "${input:key}"},
        },
        "bare": {
          "command": "bare-server" // it needs nothing
        },
        "tracker": {
          "type": "http",
          // The company's own.
          "url": "https://tracker.example/mcp?team=1",
          "headers": {"Authorization": "Bearer ${input:token}"}
          // Asked for once.
        },
        "new": {"command": "later"}, "boxed": {"command": "risky", "sandboxEnabled": true}
      },
      "inputs": []
    }
    model = "x" # the default

    # For notes.
    [mcp_servers.notes]
    command = "uvx" # on the path
    args = ["notes-server", "--quiet"]

    [mcp_servers.notes.env]
    KEY = "1"

    [mcp_servers.tracker]
    # The company's own.
    # new in March
    enabled_tools = ["search"]
    url = "https://tracker.example/mcp"
    bearer_token_env_var = "TRACKER_TOKEN"

    [tui]
    theme = "light"
    "#);
}

#[test]
fn a_file_keeps_its_mode_and_its_link_and_a_broken_one_stops_no_other() {
    let world = world();
    world.write("dotfiles/cursor.json", r#"{"mcpServers": {"a": {"command": "x"}}}"#);
    std::fs::set_permissions(world.path("dotfiles/cursor.json"), PermissionsExt::from_mode(0o640)).unwrap();
    world.write("user/.gemini/settings.json", "{\n  \"mcpServers\": {\n");
    std::fs::create_dir(world.path("user/.cursor")).unwrap();
    std::os::unix::fs::symlink(world.path("dotfiles/cursor.json"), world.path("user/.cursor/mcp.json"))
        .unwrap();

    world.run("guard --yes").fails(1, "settings.json:2: this is not JSON");
    says(world.read("dotfiles/cursor.json"), "--name=cursor-a");
    assert!(world.path("user/.cursor/mcp.json").is_symlink());
    assert_eq!(world.path("dotfiles/cursor.json").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(std::fs::read_dir(world.path("dotfiles")).unwrap().count(), 1);
    world.run("guard cursr").fails(2, "did you mean `cursor`?");
}

#[test]
fn a_guarded_server_keeps_its_names_and_variables_and_can_be_operated() {
    let remote = scripted(json!({}), |message, request| {
        let tool = json!({"name": "搜索", "description": request.headers["x-team"], "inputSchema": {"type": "object"}});
        (message["method"] == "tools/list").then(|| result(message, json!({"tools": [tool]})))
    });
    let world = world();
    world.write("up.sh", shell_server(r#"say "$CAMEL_OWN in ${PWD##*/}""#));
    world.write("shop/application.properties", "camel.ai.of-the-project=1");
    world.write("blog/empty", "");
    let local = json!({"command": "sh", "args": [world.path("up.sh")], "env": {"CAMEL_OWN": "its own"}});
    let servers = json!({"local": local, "remote": {"url": remote.url, "headers": {"X-Team": "blue"}}});
    world.write("user/.cursor/mcp.json", json!({"mcpServers": servers}).to_string());
    world.ok("guard cursor --yes");
    std::fs::write(
        world.home.join("guard/cursor-local.properties"),
        "camel.ai.mcp.local.tools.write.approval=always",
    )
    .unwrap();
    let guarded =
        serde_json::from_str::<Value>(&world.read("user/.cursor/mcp.json")).unwrap()["mcpServers"].take();

    let mut remote = Client::start(&world, &guarded["remote"], "shop");
    assert_eq!(
        remote.ask("tools/list", json!({}))["tools"],
        json!([{"name": "搜索", "description": "blue", "inputSchema": {"type": "object"}}])
    );
    let mut windows = ["shop", "blog"].map(|project| Client::start(&world, &guarded["local"], project));
    let listed = world.json("tool list")["tools"].take();
    assert_eq!(
        listed.as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect::<Vec<_>>(),
        ["look", "write", "搜索"]
    );

    // The same call in two projects is two calls, and each runs in its own.
    let handles = windows.each_mut().map(|it| {
        it.ask("tools/call", json!({"name": "write"}))["_meta"]["io.cameleer/approvalHandle"].take()
    });
    assert_eq!(world.json(&format!("tool approve {}", handles[1]))["text"], "its own in blog");
    let [shop, mut blog] = windows;
    drop(shop);
    world.run(&format!("tool approve {}", handles[0])).fails(1, "the call was not run");
    assert_eq!(world.read("blog/starts").lines().count(), 1);

    // Nor does it run where the entry's variables lead somewhere else.
    let mut moved = guarded["local"].clone();
    moved["env"]["CAMEL_OWN"] = "another's".into();
    let elsewhere = Client::start(&world, &moved, "shop");
    world.run(&format!("tool approve {}", handles[0])).fails(1, "with other settings");
    drop(elsewhere);
    let again = Client::start(&world, &guarded["local"], "shop");
    assert_eq!(world.json(&format!("tool approve {}", handles[0]))["text"], "its own in shop");
    drop(again);

    world.ok("tool disable look cursor-local");
    says(blog.ask("tools/call", json!({"name": "look"}))["content"][0]["text"].take(), "disabled");
}

#[test]
fn servers_and_projects_whose_names_are_alike_get_a_store_each() {
    let world = world();
    let servers =
        json!({"mcpServers": {"db": {"command": "x"}, "a.b": {"command": "x"}, "a_b": {"command": "x"}}});
    let files =
        ["one/app/.mcp.json", "two/app/.mcp.json", "one/own.json", "two/own.json", "user/.cursor/mcp.json"];
    files.iter().for_each(|file| world.write(file, servers.to_string()));
    world.ok(&format!("guard --yes {}", files.join(" ")));
    let all = files.map(|file| world.read(file)).concat();
    let names = regex::Regex::new("--name=[^\"]*").unwrap();
    let names: std::collections::HashSet<_> = names.find_iter(&all).map(|name| name.as_str()).collect();
    assert_eq!(names.len(), 15, "{names:?}");
}
