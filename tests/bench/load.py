"""Loads a server with wrk, and runs Cameleer for that under its default settings."""

import json
import os
import shlex
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from harness import CAMELEER, HERE, Server, serving

SECONDS = int(os.environ.get("SECONDS_EACH", "5"))
PEERS = str(HERE.parents[1] / "target/peers/release/examples/peers")
TOOL = """
- from:
    uri: ai-tool:{name}
    parameters: {{parameter.id: string, parameter.id.required: true, {options}}}
    steps: [setBody: {{simple: "Order ${{header.id}}"}}]
"""
TOOLS = {"lookup": "readOnlyHint: true", "pay": "", "refund": "destructiveHint: true", "spare": ""}


@dataclass
class Load:
    answers: int
    rate: float
    p99_ms: float
    cpu_us: float
    memory_mib: float


def start_load(
    server: Server, seconds: int, *tool_and_session: str, callers: int = 64
) -> subprocess.Popen[str]:
    options = ["-t1", f"-c{callers}", f"-d{seconds}", "--timeout", "20s", "-s", str(HERE / "calls.lua")]
    command = ["wrk", *options, f"http://127.0.0.1:{server.port}", "--", *tool_and_session]
    env = os.environ | {"RUN": uuid.uuid4().hex[:4], "MCP_PATH": server.path}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)


def finish_load(wrk: subprocess.Popen[str], server: Server, cpu_before: float) -> Load:
    answers, failed, micros, p99, example = wrk.communicate()[0].split("RESULT ")[1].split(" ", 4)
    if int(failed):
        raise RuntimeError(f"{failed} answers were wrong or missing, such as: {example}")
    cpu = (server.cpu_seconds() - cpu_before) / int(answers) * 1e6
    return Load(int(answers), int(answers) / int(micros) * 1e6, int(p99) / 1000, cpu, server.memory_mib())


def load(server: Server, seconds: int, *tool_and_session: str, callers: int = 64) -> Load:
    cpu = server.cpu_seconds()
    return finish_load(start_load(server, seconds, *tool_and_session, callers=callers), server, cpu)


def open_session(server: Server) -> str:
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    params = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "b", "version": "1"},
    }
    opening: list[dict[str, object]] = [
        {"id": 0, "method": "initialize", "params": params},
        {"method": "notifications/initialized"},
    ]
    for message in opening:
        connection = server.connect()
        connection.request("POST", "/mcp", json.dumps({"jsonrpc": "2.0"} | message), headers)
        headers.setdefault("mcp-session-id", connection.getresponse().headers["mcp-session-id"])
    return headers["mcp-session-id"]


def ratio(measure: Callable[[], float], usual: Callable[[], float], pairs: int) -> float:
    """The median of `measure` over `usual`. They take short turns, so that the machine's drift meets both."""
    return median(measure() / usual() for _ in range(pairs))


class Integration:
    """A route file with a home of its own."""

    def __init__(self, folder: str, more_tools: int) -> None:
        self.folder = Path(folder)
        tools = TOOLS | {f"other_{number}": "" for number in range(more_tools)}
        routes = "".join(TOOL.format(name=name, options=options) for name, options in tools.items())
        (self.folder / "bench.yaml").write_text(routes)
        self.home = str(self.folder / "home")
        self.choose()

    def choose(self) -> None:
        """Commands go to this one from now on."""
        os.environ["CAMELEER_HOME"] = self.home

    @contextmanager
    def serving(self, *flags: str) -> Iterator[Server]:
        with serving(CAMELEER, "run", str(self.folder / "bench.yaml"), "--mcp", *flags, "--port") as server:
            while all(it["pid"] != server.pid for it in self.run("ps")["integrations"]):
                time.sleep(0.01)
            yield server

    def run(self, *words: str) -> Any:
        return json.loads(
            subprocess.run([CAMELEER, *words, "--json"], capture_output=True, check=True).stdout
        )

    def check_chain(self, answers: int) -> None:
        """Every answered call is in a chain that verifies."""
        self.choose()
        export = f'{shlex.quote(CAMELEER)} audit export bench | grep -c \'"outcome":"completed"\''
        recorded = int(subprocess.check_output(export, shell=True))
        if recorded < answers or not self.run("audit", "verify", "bench")["ok"]:
            raise RuntimeError(f"{answers} calls were answered, and {recorded} recorded")


@contextmanager
def integration(more_tools: int = 0) -> Iterator[Integration]:
    # Under target/, because /tmp may be memory, where a sync is free.
    with tempfile.TemporaryDirectory(dir=HERE.parents[1] / "target") as folder:
        yield Integration(folder, more_tools)


@contextmanager
def pueue_status(home: str) -> Iterator[list[str]]:
    """The command that our own are compared with, while its daemon runs."""
    pueue = HERE.parents[1] / "target/pueue"
    if not pueue.exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", pueue, "-c", "conda-forge", "pueue"], check=True)
    os.makedirs(home, mode=0o700, exist_ok=True)
    os.environ.update(HOME=home, XDG_RUNTIME_DIR=home)
    with subprocess.Popen([pueue / "bin/pueued"], stdout=subprocess.DEVNULL) as daemon:
        try:
            time.sleep(2)
            yield [str(pueue / "bin/pueue"), "status"]
        finally:
            daemon.terminate()


def milliseconds(*command: str, stdin: str = os.devnull) -> float:
    """The time of a whole process."""
    quiet = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_WRONLY, 0) for number in (1, 2)]
    quiet.append((os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0))
    env, started = dict(os.environ), time.perf_counter()
    if os.waitpid(os.posix_spawnp(command[0], command, env, file_actions=quiet), 0)[1]:
        raise RuntimeError(f"this failed: {' '.join(command)}")
    return (time.perf_counter() - started) * 1000
