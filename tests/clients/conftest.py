"""Runs the real binary for the tests that use official clients."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, TypeVar

import pytest

from cameleer import Client

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("CAMELEER", str(REPOSITORY / "target/debug/cameleer"))
REFUND = """
- from:
    uri: ai-tool:refund?parameter.orderId=string&parameter.note=string&destructiveHint=trueOPTIONS
    steps:
      - toD: "{{payments}}/orders/${header.orderId}/refund?httpMethod=POST"
      - setBody: {simple: "Refunded ${header.orderId}"}
"""
T = TypeVar("T")


class Cameleer:
    """The command line, with a home of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = {
            "CAMELEER_HOME": str(folder / "home"),
            "PATH": os.environ["PATH"],
            "AWS_EC2_METADATA_DISABLED": "true",
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
        }

    def run(self, *words: str) -> Any:
        done = subprocess.run(
            [BINARY, *words, "--json"], cwd=self.folder, env=self.env, stdout=subprocess.PIPE, check=False
        )
        return json.loads(done.stdout)

    def serve(self, *words: str) -> str:
        """Starts an integration, and returns its MCP endpoint."""
        return f"{self.run('run', *words, '--mcp', '--port', '0', '--background')['url']}/mcp"

    def serve_refunds(self, payments: str, *words: str, options: str = "") -> str:
        """Serves the destructive tool `refund`, which posts to `payments`."""
        (self.folder / "orders.yaml").write_text(REFUND.replace("OPTIONS", options))
        return self.serve("orders.yaml", "--prop", f"payments={payments}", *words)

    def park(self, order: str, *words: str, **more: Any) -> str:
        """Asks for a refund, and returns its handle."""
        arguments = json.dumps({"orderId": order} | more)
        return str(self.run("tool", "call", "refund", "--args", arguments, *words)["handle"])

    def records(self) -> list[Any]:
        lines = subprocess.check_output([BINARY, "audit", "export"], env=self.env).splitlines()
        return [json.loads(line) for line in lines]

    def waiting(self) -> list[str]:
        return [call["handle"] for call in self.run("tool", "approvals").get("approvals", [])]


def eventually(look: Callable[[], T | None]) -> T:
    """Asks again until there is an answer. Only a broken product meets the deadline."""
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline, "this never happened"
        time.sleep(0.02)
    return found


@pytest.fixture
def cameleer(tmp_path: Path) -> Iterator[Cameleer]:
    command = Cameleer(tmp_path)
    yield command
    command.run("stop", "*", "--force")


@pytest.fixture
def local(cameleer: Cameleer, monkeypatch: pytest.MonkeyPatch) -> Client:
    """An SDK's client, which starts its integration in the home of `cameleer`."""
    for name, value in (cameleer.env | {"CAMELEER_BIN": BINARY}).items():
        monkeypatch.setenv(name, value)
    return Client()


class Handler(BaseHTTPRequestHandler):
    def answer(self, kind: str, body: str) -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


@contextmanager
def listening(handler: type[Handler]) -> Iterator[str]:
    """Serves on loopback, at the address that it yields."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def backend() -> Iterator[tuple[str, list[str]]]:
    """A loopback HTTP server's address, and the paths that were posted to it."""
    paths: list[str] = []

    class Payments(Handler):
        def do_POST(self) -> None:
            paths.append(self.path)
            self.answer("text/plain", "")

    with listening(Payments) as url:
        yield url, paths


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"
