"""Starts servers on loopback, talks MCP to them, and reads what they cost from /proc."""

import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CAMELEER = os.environ.get("CAMELEER", str(HERE.parents[1] / "target/dist/cameleer"))
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Server:
    """A process that serves MCP 2026-07-28 at `path`."""

    path = "/mcp"

    def __init__(self, pid: int, port: int, start_seconds: float) -> None:
        self.pid, self.port, self.start_seconds = pid, port, start_seconds

    def request(
        self, connection: http.client.HTTPConnection, method: str, params: dict[str, Any], token: str = ""
    ) -> Any:
        headers = {
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": "2026-07-28",
            "mcp-method": method,
        } | ({"mcp-name": params["name"]} if "name" in params else {})
        headers |= {"authorization": f"Bearer {token}"} if token else {}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": META} | params}
        connection.request("POST", self.path, json.dumps(message), headers)
        return json.loads(connection.getresponse().read())["result"]

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mib(self, field: str = "VmHWM") -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


@contextmanager
def serving(*command: str) -> Iterator[Server]:
    """Runs `command` with a free port as its last word, from when that port answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.monotonic()
    process = subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while True:
            with socket.socket() as knock:
                if knock.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None:
                raise RuntimeError(f"this ended at its start: {' '.join(command)}")
            time.sleep(0.002)
        yield Server(process.pid, port, time.monotonic() - started)
    finally:
        process.terminate()
        process.wait()
