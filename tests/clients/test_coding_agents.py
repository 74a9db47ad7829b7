"""The real coding agents, after `cameleer guard`, against a scripted model.

Each runs with a cleared environment and a home of its own, in a network namespace that has only loopback.
So the test starts this file again inside one.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import BINARY, REPOSITORY, Cameleer, eventually, listening
from model_mock import scripted

STEPS = [
    "touch ran",
    "touch denied; cameleer tool approve k3f9",
    "touch waited; git push --force",
    # It holds the agent until the operator has switched the shell off.
    "touch holding; while ! [ -e go-on ]; do sleep 0.05; done",
    "touch switched-off",
]
CODEX = """
model = "m"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.mock = {name = "mock", base_url = "URL/v1", wire_api = "responses"}
"""
GEMINI = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
# Each client's command line and variables. All are told to ask nothing themselves.
CLIENTS = {
    "claude-code": (
        "claude -p go --allowedTools Bash",
        {
            "ANTHROPIC_BASE_URL": "URL",
            "ANTHROPIC_API_KEY": "x",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
    ),
    # A user trusts the hook once, with /hooks. This flag is Codex's way for a script to say the same.
    "codex": (
        "codex exec --skip-git-repo-check -s danger-full-access --dangerously-bypass-hook-trust go",
        {},
    ),
    "gemini": (
        "gemini -p go --yolo -m gemini-2.5-flash",
        {"GOOGLE_GEMINI_BASE_URL": "URL", "GEMINI_API_KEY": "x", "GEMINI_CLI_TRUST_WORKSPACE": "true"},
    ),
    "copilot": (
        "copilot -p go --allow-all-tools --no-auto-update",
        {"COPILOT_PROVIDER_BASE_URL": "URL/v1", "COPILOT_MODEL": "m", "COPILOT_OFFLINE": "true"},
    ),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_client_is_guarded(client: str, tmp_path: Path) -> None:
    alone = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*alone, "true"], check=False).returncode:
        pytest.skip("this machine allows no network namespace, and the clients are not run without one")
    variables = {"PATH": os.environ["PATH"], "CAMELEER": BINARY}
    subprocess.run(
        [*alone, sys.executable, __file__, client, tmp_path], env=variables, timeout=180, check=True
    )


def bring_up_loopback() -> None:
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sh22x", b"lo", up))


def play(client: str, cameleer: Cameleer, home: Path) -> None:
    project = cameleer.folder
    heard: list[str] = []
    with listening(scripted(STEPS, heard)) as url:
        for file, text in [
            (".codex/config.toml", CODEX.replace("URL", url)),
            (".gemini/settings.json", json.dumps(GEMINI)),
        ]:
            (home / file).parent.mkdir(parents=True)
            (home / file).write_text(text)
        assert cameleer.run("guard", client, "--yes")["changed"]

        line, own = CLIENTS[client]
        variables = cameleer.env | {name: value.replace("URL", url) for name, value in own.items()}
        with subprocess.Popen(line.split(), cwd=project, env=variables, stdin=subprocess.DEVNULL) as agent:
            try:
                [handle] = eventually(cameleer.waiting)
                assert sorted(os.listdir(project)) == ["ran"]
                cameleer.run("tool", "approve", handle)
                eventually((project / "holding").exists)
                cameleer.run("tool", "disable", "--tag", "shell")
                (project / "go-on").touch()
                assert agent.wait(60) == 0
            finally:
                agent.kill()

    assert sorted(os.listdir(project)) == ["go-on", "holding", "ran", "waited"]
    assert "denied by the rule deciding-calls" in heard[-1]
    assert "disabled by an operator" in heard[-1]
    records = [it for it in cameleer.records() if it.get("tool", "").startswith(client)]
    decisions = [(it["decision"], "outcome" in it) for it in records]
    ran, waited = [("allowed", True)], [("approval-required", False), ("approved", False), ("approved", True)]
    assert decisions == [*ran, ("denied", False), *waited, *ran, ("disabled", False)], decisions


if __name__ == "__main__":
    bring_up_loopback()
    scratch = Path(sys.argv[2])
    (scratch / "project").mkdir()
    command = Cameleer(scratch / "project")
    del command.env["CAMELEER_HOME"]
    programs = REPOSITORY / "tests/clients/node_modules/.bin"
    command.env |= {"HOME": str(scratch / "user"), "PATH": f"{programs}:{os.environ['PATH']}"}
    try:
        play(sys.argv[1], command, scratch / "user")
    finally:
        command.run("stop", "*", "--force")
