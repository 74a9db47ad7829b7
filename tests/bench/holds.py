"""`run holds`: what 10,000 held calls cost the others, and how soon one is answered after its decision."""

import json
import math
import resource
import socket
import time
from contextlib import ExitStack
from statistics import median

from harness import META, Server
from load import integration, load, ratio

HELD = 10_000
TOKEN = "a-made-up-token"
# One principal holds them all here, and would get only three quarters of each limit.
FLAGS = ["--prop=camel.server.mcp-hold=1h"] + [
    f"--prop=camel.{name}={4 * HELD}"
    for name in (
        "ai.max-waiting-calls",
        "ai.max-held-calls",
        "server.mcp-max-streams",
        "server.max-connections",
    )
]


def read_until(connection: socket.socket, words: bytes) -> None:
    seen = b""
    while words not in seen:
        more = connection.recv(4096)
        if not more or b"Approval required" in more:
            raise RuntimeError(f"this call was not held: {seen + more!r}")
        seen += more


def hold(server: Server, number: int) -> socket.socket:
    params = {"name": "refund", "arguments": {"id": str(number)}, "_meta": META | {"progressToken": 1}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    head = (
        "POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
        "accept: application/json, text/event-stream\r\nmcp-protocol-version: 2026-07-28\r\n"
        f"mcp-method: tools/call\r\nmcp-name: refund\r\ncontent-length: {len(body)}\r\n\r\n"
    )
    connection = socket.create_connection(("127.0.0.1", server.port))
    connection.sendall((head + body).encode())
    read_until(connection, b"Waiting for")
    return connection


def speed_kept(busy: Server, idle: Server, tool: str) -> float:
    return ratio(lambda: load(busy, 2, tool).rate, lambda: load(idle, 2, tool).rate, 5)


DESCRIPTORS = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
# Where descriptors are short, several processes of the integration share the calls.
PROCESSES = math.ceil(HELD / (DESCRIPTORS * 0.18))

with ExitStack() as stack:
    idle = stack.enter_context(stack.enter_context(integration()).serving("--name=other"))
    bench = stack.enter_context(integration())
    servers = [stack.enter_context(bench.serving(*FLAGS)) for _ in range(PROCESSES)]
    replica = stack.enter_context(
        bench.serving("--console", f"--prop=camel.server.dev-console-tokens=ann={TOKEN}")
    )

    held = [hold(servers[number % PROCESSES], number) for number in range(HELD)]
    memory = sum(server.memory_mib("VmRSS") - idle.memory_mib("VmRSS") for server in servers)
    print(f"{HELD} held calls in {PROCESSES} process(es) take {memory:.0f} MiB")
    for tool in ("lookup", "pay"):
        print(f"beside them, {tool} keeps {speed_kept(servers[0], idle, tool):.2f} x its speed")

    delays = []
    console = replica.connect()
    for call in bench.run("tool", "approvals")["approvals"][:200]:
        sent = time.perf_counter()
        path = f"/q/dev/approvals/{call['handle']}/approve"
        console.request("POST", path, headers={"authorization": f"Bearer {TOKEN}"})
        console.getresponse().read()
        read_until(held[int(call["arguments"]["id"])], b"Order ")
        delays.append((time.perf_counter() - sent) * 1000)
    print(f"from an approval in another process to the answer: {median(delays):.0f} ms")
    print(f"  and at most {max(delays):.0f} ms")
