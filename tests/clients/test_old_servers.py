"""Remote servers on old releases of the Python SDK, which are restarted under the gateway."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import Client
from mcp_types import TextContent, TextResourceContents

from conftest import REPOSITORY, Cameleer

SERVER = str(Path(__file__).with_name("servers") / "old.py")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(version: str, transport: str, port: int) -> Iterator[None]:
    python = str(REPOSITORY / f"target/mcp-{version}/bin/python")
    with subprocess.Popen([python, SERVER, transport, str(port)]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def wait_until_up(cameleer: Cameleer) -> None:
    deadline = time.monotonic() + 60
    while (server := cameleer.run("tool", "servers")["servers"][0])["status"] != "up":
        assert time.monotonic() < deadline, server
        time.sleep(0.1)


async def use(client: Client, number: int) -> None:
    added = await client.call_tool("old_add", {"a": number, "b": 1})
    assert added.content == [TextContent(type="text", text=str(number + 1))]
    (note,) = (await client.read_resource("notes://day/friday")).contents
    assert isinstance(note, TextResourceContents)
    assert note.text == "Nothing on friday"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("version", "transport", "path"),
    [("1.6.0", "sse", "sse"), ("1.9.2", "sse", "sse"), ("1.9.2", "streamable-http", "mcp")],
)
async def test_it_is_served_before_and_after_a_restart(
    cameleer: Cameleer, version: str, transport: str, path: str
) -> None:
    port = free_port()
    options = {
        "url": f"http://127.0.0.1:{port}/{path}",
        "transport": "sse" if transport == "sse" else "http",
        "approval": "never",
        "startTimeout": "1m",
    }
    with running(version, transport, port):
        url = cameleer.serve(
            "--name=old", *(f"--prop=camel.ai.mcp.old.{key}={it}" for key, it in options.items())
        )
        async with Client(url) as client:
            await use(client, 1)
    with running(version, transport, port):
        wait_until_up(cameleer)
        async with Client(url) as client:
            await use(client, 2)
    assert cameleer.run("tool", "approvals")["approvals"] == []
