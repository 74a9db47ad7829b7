"""FastMCP as a peer: `fastmcp_peer.py [CATALOG] PORT`. With a catalog it searches; else it has `lookup`."""

import json
import sys
from pathlib import Path

from fastmcp import FastMCP
from fastmcp.server.transforms.search import BM25SearchTransform
from fastmcp.tools import Tool

server = FastMCP("peer")


def lookup(id: str) -> str:
    return f"Order {id}"


if len(sys.argv) > 2:
    for tool in json.loads(Path(sys.argv[1]).read_text()):
        server.add_tool(
            Tool(name=tool["name"], description=tool.get("description"), parameters=tool["inputSchema"])
        )
    server.add_transform(BM25SearchTransform(max_results=5))
else:
    server.tool(lookup, output_schema=None)
server.run(
    "http", host="127.0.0.1", port=int(sys.argv[-1]), json_response=True, log_level="error", show_banner=False
)
