//! Clients' files, as `--import` reads them. `validate` starts their servers, and says what became of each.

use serde_json::{Value, json};

use crate::harness::upstream::shell_server;
use crate::harness::{World, says};

/// Each of its servers writes its variables to a file named after its first argument.
fn world() -> World {
    let mut world = World::new();
    world.write("up.sh", format!("env >\"$1\"\n{}", shell_server("say done")));
    world.variables.push(("FROM_US".into(), "ours".into()));
    world
}

fn server(name: &str, more: Value) -> Value {
    let mut entry = json!({"command": "sh", "args": ["up.sh", name]});
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry
}

/// Each server as `NAME STATUS TOOLS`.
fn found(world: &World, file: &str) -> Vec<String> {
    let servers = world.run(&format!("validate --import {file} --json")).json()["servers"].take();
    let line = |it: &Value| {
        format!("{} {} {}", it["name"].as_str().unwrap(), it["status"].as_str().unwrap(), it["tools"])
    };
    servers.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn vs_codes_settings_are_obeyed_and_a_fault_costs_only_its_server() {
    let world = world();
    world.write(".env", "\u{feff}# keys\r\nKEY=\"from file\"\r\nOTHER=file\r\n");
    let servers = json!({
        "filed": server("filed", json!({"envFile": "${workspaceFolder}/.env", "env": {"OTHER": "entry", "GONE": null, "AT": "${workspaceFolderBasename}"}})),
        "lost": server("lost", json!({"envFile": "none.env"})),
        "boxed": server("boxed", json!({"sandboxEnabled": true})),
        "asking": server("asking", json!({"env": {"KEY": "${input:key}"}})),
    });
    world.write(".vscode/mcp.json", json!({"servers": servers}).to_string());
    assert_eq!(
        found(&world, ".vscode/mcp.json"),
        ["asking down 0", "boxed off 0", "filed up 2", "lost off 0"]
    );
    let seen = world.read("filed");
    let folder = format!("AT={}\n", world.path("").file_name().unwrap().display());
    assert_eq!(
        ["KEY=from file\n", "OTHER=entry\n", &folder, "GONE"].map(|line| seen.contains(line)),
        [true, true, true, false]
    );
    assert!(["lost", "boxed", "asking"].iter().all(|name| !world.path(name).exists()));

    let validated = world.run("validate --import .vscode/mcp.json");
    assert_eq!(validated.code, 1);
    says(validated.out, "`env.KEY`: ${input:key} has no value");
    world.start("--import .vscode/mcp.json --prop camel.ai.mcp.asking.env.KEY=given");
    assert_eq!(world.text("asking_look", json!({})), "done");
    says(world.ok("tool servers"), "boxed is off: it must run in its client's sandbox");
}

#[test]
fn geminis_and_copilots_lists_and_variables_are_obeyed() {
    let world = world();
    let servers = json!({
        "kept": server("$FROM_US", json!({"timeout": 90_000, "excludeTools": ["write"]})),
        "excluded": server("excluded", json!({})),
        "unlisted": server("unlisted", json!({})),
    });
    let lists = json!({"allowed": ["kept", "excluded"], "excluded": ["excluded"]});
    world.write(".gemini/settings.json", json!({"mcp": lists, "mcpServers": servers}).to_string());
    assert_eq!(found(&world, ".gemini/settings.json"), ["excluded off 0", "kept up 1", "unlisted off 0"]);
    assert!(world.path("ours").exists());
    world.start("--import .gemini/settings.json");
    assert_eq!(world.json("tool show kept_look")["envelope"]["timeout"], "1m 30s");

    let with = |tools: Value| {
        server("seen", json!({"type": "local", "tools": tools, "env": {"A": "$FROM_US", "B": "pa$word"}}))
    };
    let servers = json!({"all": with(json!(["*"])), "none": with(json!([])), "one": with(json!(["look", "long_gone"]))});
    world.write(".copilot/mcp-config.json", json!({"mcpServers": servers}).to_string());
    assert_eq!(found(&world, ".copilot/mcp-config.json"), ["all up 2", "none off 0", "one up 1"]);
    assert!(world.read("seen").contains("A=ours\n") && world.read("seen").contains("B=pa$word\n"));
}

#[test]
fn the_files_of_claude_code_zed_and_codex_are_read() {
    let world = world();
    let here = world.path("").canonicalize().unwrap();
    let projects = json!({
        here.to_str().unwrap(): {"mcpServers": {"near": server("near", json!({}))}, "disabledMcpServers": ["unwanted"]},
        "/elsewhere": {"mcpServers": {"far": server("far", json!({}))}},
    });
    world.write(
        ".claude.json",
        json!({"mcpServers": {"unwanted": server("unwanted", json!({}))}, "projects": projects}).to_string(),
    );
    assert_eq!(found(&world, ".claude.json"), ["far off 0", "near up 2", "unwanted off 0"]);

    let servers = json!({"flat": server("flat", json!({})), "nested": {"command": {"path": "sh", "args": ["up.sh", "nested"]}}, "extension": {"settings": {}}});
    world.write(".zed/settings.json", json!({"context_servers": servers}).to_string());
    assert_eq!(found(&world, ".zed/settings.json"), ["extension off 0", "flat up 2", "nested up 2"]);

    let toml = "[mcp_servers.codex]\ncommand = 'sh'\nargs = ['up.sh', 'codex']\nenv_vars = ['FROM_US']\nenabled_tools = ['look']\ntool_timeout_sec = 1.5\n";
    world.write(
        ".codex/config.toml",
        format!("model = 'x'\n{toml}[mcp_servers.off]\ncommand = 'sh'\nenabled = false\n"),
    );
    assert_eq!(found(&world, ".codex/config.toml"), ["codex up 1", "off off 0"]);
    says(world.read("codex"), "FROM_US=ours");
    world.write("bad.toml", "a = 1\n[mcp_servers\n");
    world.run("validate --import bad.toml").fails(1, "bad.toml:2: this is not TOML");
}

#[test]
fn a_file_with_only_the_gateway_in_it_is_refused_and_a_server_that_ends_says_why() {
    let world = world();
    let gateway = json!({"command": "cameleer", "args": ["run", "--import", "mcp.json", "--mcp-stdio"]});
    world.write("mcp.json", json!({"mcpServers": {"cameleer": gateway}}).to_string());
    world.run("run --import mcp.json").fails(1, "it names no MCP server but this gateway");

    let failing = json!({"command": "sh", "args": ["-c", "echo 'Error: no API key' >&2; echo '  at main' >&2; exit 3"]});
    world.write("mcp.json", json!({"mcpServers": {"failing": failing}}).to_string());
    says(
        world.run("validate --import mcp.json").out,
        "failing is down: its process ended (exit status: 3), after it wrote: Error: no API key",
    );
}
