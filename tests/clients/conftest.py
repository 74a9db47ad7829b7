"""Runs the real binary for the tests that use official clients."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("CAMELEER", str(REPOSITORY / "target/debug/cameleer"))


class Cameleer:
    """The command line, with a home of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = {
            "CAMELEER_HOME": str(folder / "home"),
            "PATH": os.environ["PATH"],
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def run(self, *words: str) -> Any:
        done = subprocess.run(
            [BINARY, *words, "--json"], cwd=self.folder, env=self.env, stdout=subprocess.PIPE, check=False
        )
        return json.loads(done.stdout)

    def serve(self, *words: str) -> str:
        """Starts an integration, and returns its MCP endpoint."""
        return f"{self.run('run', *words, '--mcp', '--port', '0', '--background')['url']}/mcp"


@pytest.fixture
def cameleer(tmp_path: Path) -> Iterator[Cameleer]:
    command = Cameleer(tmp_path)
    yield command
    command.run("stop", "*", "--force")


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
