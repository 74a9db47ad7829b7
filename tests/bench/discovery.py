"""Measures tool search through MCP, beside FastMCP: `discovery.py CATALOG QUERIES`.

CATALOG is a JSON list of MCP tools. QUERIES has one {"query", "relevant": [names]} a line.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import CAMELEER, HERE, Server, serving

CAMELEER_RUN = [CAMELEER, "run", "--mcp", "--prop", "camel.server.mcp-page-size=1000000"]
DISCOVERY = ["--prop", "camel.server.mcp-discovery=true"]


def write_routes(catalog: list[Any], copies: int, file: Path) -> str:
    """JSON is YAML. Each tool is one route, and its copies differ in their names."""

    def literal(text: str) -> str:
        return text.replace("{{", "\\{{")

    routes = [
        {
            "from": {
                "uri": f"ai-tool:{tool['name']}{f'_{copy}' if copy else ''}",
                "parameters": {
                    "description": literal(tool.get("description", "")),
                    "argSchema": literal(json.dumps(tool["inputSchema"])),
                },
            }
        }
        for copy in range(copies)
        for tool in catalog
    ]
    file.write_text(json.dumps(routes, ensure_ascii=False, indent=1))
    return str(file)


def list_bytes(server: Server) -> int:
    listed = server.request(server.connect(), "tools/list", {})
    return len(json.dumps(listed, separators=(",", ":"), ensure_ascii=False).encode())


def search_all(name: str, server: Server, queries: list[Any], passes: int) -> float:
    """Prints a row, and returns the CPU seconds of one search. The first search is not counted."""
    connection, hits, times = server.connect(), [0, 0], []

    def search(query: str) -> list[str]:
        result = server.request(
            connection, "tools/call", {"name": "search_tools", "arguments": {"query": query}}
        )
        found = result["structuredContent"].get("tools", result["structuredContent"].get("result"))
        return [tool["name"] for tool in found] if isinstance(found, list) else []

    search("warm up")
    before = server.cpu_seconds()
    for query in queries * passes:
        started = time.perf_counter()
        found = search(query["query"])
        times.append(time.perf_counter() - started)
        for index, depth in enumerate((1, 5)):
            hits[index] += any(name in query["relevant"] for name in found[:depth])
    cpu = (server.cpu_seconds() - before) / len(times)
    print(
        f"{name:9} recall@1 {hits[0] / len(times):.3f}  recall@5 {hits[1] / len(times):.3f}  "
        f"tools/list {list_bytes(server):,} bytes  CPU {cpu * 1e3:.2f} ms  "
        f"median latency {statistics.median(times) * 1e3:.2f} ms"
    )
    return cpu


def main(catalog_file: str, queries_file: str, scratch: Path) -> None:
    os.environ["CAMELEER_HOME"] = str(scratch)
    catalog = json.loads(Path(catalog_file).read_text())
    queries = [json.loads(line) for line in Path(queries_file).read_text().splitlines() if line.strip()]
    one, ten = (write_routes(catalog, copies, scratch / f"x{copies}.yaml") for copies in (1, 10))

    with serving(*CAMELEER_RUN, one, "--port") as server:
        print(f"{len(catalog):,} tools, {len(queries):,} queries; in one list {list_bytes(server):,} bytes")
    with serving(*CAMELEER_RUN, *DISCOVERY, one, "--port") as server:
        ours = search_all("Cameleer", server, queries, passes=10)
    with serving(sys.executable, str(HERE / "fastmcp_peer.py"), catalog_file) as server:
        theirs = search_all("FastMCP", server, queries, passes=1)
    print(f"FastMCP takes {theirs / ours:.0f} times the CPU for a search")

    costs = []
    for routes in (one, ten):
        runs = []
        for _ in range(5):
            with serving(*CAMELEER_RUN, *DISCOVERY, routes, "--port") as server:
                runs.append((server.start_seconds, server.memory_mib()))
        costs.append([statistics.median(column) for column in zip(*runs, strict=True)])
    (start, memory), (start_ten, memory_ten) = costs
    print(
        f"ten times the catalog: start {start:.2f} s to {start_ten:.2f} s ({start_ten / start:.1f} times), "
        f"peak memory {memory:.0f} MiB to {memory_ten:.0f} MiB ({memory_ten / memory:.1f} times)"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], Path(folder))
