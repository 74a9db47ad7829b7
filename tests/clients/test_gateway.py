"""The gateway in front of the official filesystem server."""

import json
from pathlib import Path

import pytest
from mcp import Client

from conftest import Cameleer

SERVER = str(Path(__file__).with_name("node_modules") / ".bin/mcp-server-filesystem")


@pytest.mark.anyio
async def test_a_read_passes_and_a_write_waits(cameleer: Cameleer) -> None:
    notes = cameleer.folder / "notes"
    notes.mkdir()
    (notes / "old.txt").write_text("kept")
    servers = {"mcpServers": {"files": {"command": SERVER, "args": [str(notes)]}}}
    (cameleer.folder / "mcp.json").write_text(json.dumps(servers))
    url = cameleer.serve("--import", "mcp.json", "--prop", "camel.ai.mcp.files.startTimeout=1m")

    async with Client(url) as client:
        read = await client.call_tool("files_read_text_file", {"path": str(notes / "old.txt")})
        assert read.structured_content == {"content": "kept"}
        write = await client.call_tool("files_write_file", {"path": str(notes / "new.txt"), "content": "x"})

    assert write.meta is not None
    assert not (notes / "new.txt").exists()
    assert cameleer.run("tool", "approve", write.meta["io.cameleer/approvalHandle"])["status"] == "completed"
    assert (notes / "new.txt").read_text() == "x"
