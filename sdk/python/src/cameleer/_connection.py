"""HTTP to an integration, which is started if no address is given."""

import contextlib
import http.client
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ._errors import Unreachable

Json = dict[str, Any]


class Abandon:
    """Lets one thread end the request that another is waiting in."""

    def __init__(self) -> None:
        self.event = threading.Event()
        self.socket: socket.socket | None = None

    def now(self) -> None:
        self.event.set()
        if waiting_on := self.socket:
            with contextlib.suppress(OSError):
                waiting_on.shutdown(socket.SHUT_RDWR)


class Connections:
    def __init__(self, url: str | None, token: str | None, name: str | None) -> None:
        self.is_local = url is None
        self.url = url
        self.token = token
        self.name = name
        self._folder = program_folder()
        self._idle: list[http.client.HTTPConnection] = []
        self._pid = os.getpid()

    def post(self, path: str, body: Json, timeout: float, abandon: Abandon | None = None) -> tuple[int, Json]:
        content = json.dumps(body, allow_nan=False).encode()
        abandon = abandon or Abandon()
        connection = None
        try:
            connection = self._take()
            abandon.socket = connection.sock
            connection.sock.settimeout(timeout)
            headers = {"content-type": "application/json"}
            if self.token:
                headers["authorization"] = f"Bearer {self.token}"
            connection.request(
                "POST", f"{urlsplit(self.url or '').path.rstrip('/')}/q/calls{path}", content, headers
            )
            response = connection.getresponse()
            answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            if connection:
                connection.close()
            raise Unreachable(f"Cameleer cannot be reached ({error}), so the call did not run.") from error
        finally:
            abandon.socket = None
        self._idle.append(connection)
        is_json = response.getheader("content-type") == "application/json"
        return response.status, json.loads(answer) if is_json else {}

    def _take(self) -> http.client.HTTPConnection:
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        with contextlib.suppress(IndexError):
            while not is_open(connection := self._idle.pop()):
                connection.close()
            return connection
        if self.is_local and self.url:
            # After a restart it has another port.
            with contextlib.suppress(ConnectionRefusedError):
                return connect(self.url)
        if self.is_local:
            self._start()
        return connect(self.url or "")

    def _start(self) -> None:
        beside_python = shutil.which("cameleer", path=Path(sys.executable).parent)
        command = [os.environ.get("CAMELEER_BIN") or beside_python or "cameleer", "local", "--json"]
        command += [f"--name={self.name}"] if self.name else []
        done = subprocess.run(
            command, cwd=self._folder, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        said = json.loads(done.stdout or "{}")
        if not said.get("url"):
            raise OSError(said.get("error", {}).get("message", "`cameleer local` gave no address"))
        self.url, self.token = said["url"], said["token"]


def connect(url: str) -> http.client.HTTPConnection:
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    connection = kind(parts.netloc, timeout=10)
    connection.connect()
    return connection


def is_open(connection: http.client.HTTPConnection) -> bool:
    """One that is idle has nothing to read, unless the other side has closed it."""
    if connection.sock is None:
        return False
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return not poll.poll(0)


def program_folder() -> Path:
    """It chooses the store, so it should not depend on where the program is started from."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    folder = Path(script).resolve().parent if script else Path.cwd()
    is_installed = folder.name == "bin" or "site-packages" in folder.parts
    return Path.cwd() if is_installed else folder
