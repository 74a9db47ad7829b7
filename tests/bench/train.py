"""The load that tells `packaging/build` what is hot. What does not run here is built to be small."""

import json
import subprocess

from harness import CAMELEER
from load import Integration, integration, load, open_session

COMMAND = "cargo test --workspace 2>&1 | tail -20 && git status"


def calls(bench: Integration) -> None:
    """Reads and writes: of many callers, of one, in a session, and under a policy."""
    with bench.serving() as server:
        for tool in ("lookup", "pay"):
            load(server, 4, tool)
            load(server, 1, tool, callers=1)
            load(server, 2, tool, open_session(server))
        bench.run("policy", "init", str(bench.folder / "policy.yaml"))
        bench.run("policy", "apply", str(bench.folder / "policy.yaml"))
        load(server, 2, "lookup")
        load(server, 4, "pay")
        for _ in range(50):
            bench.run("tool", "list")


def gateway(behind: Integration) -> None:
    with behind.serving() as upstream, integration() as front:
        url = f"http://127.0.0.1:{upstream.port}/mcp"
        with front.serving(f"--prop=camel.ai.mcp.up.url={url}") as server:
            load(server, 1, "up_lookup", callers=1)
            load(server, 4, "up_lookup")


def hooks(bench: Integration) -> None:
    try:
        for number in range(100):
            for name in ("PreToolUse", "PostToolUse"):
                call = {"tool_name": "Bash", "tool_input": {"command": COMMAND}, "tool_use_id": str(number)}
                event = {"hook_event_name": name, "session_id": "s", "cwd": str(bench.folder)} | call
                subprocess.run(
                    [CAMELEER, "hook", "claude-code"],
                    input=json.dumps(event).encode(),
                    env={"HOME": str(bench.folder), "CAMELEER_HOME": bench.home},
                    cwd=bench.folder,
                    stdout=subprocess.DEVNULL,
                    check=True,
                )
    finally:
        bench.run("stop", "coding-agents")


with integration() as scratch:
    calls(scratch)
    scratch.check_chain(1)
    hooks(scratch)
    gateway(scratch)
