"""`run gateway [ROUNDS]`: Cameleer, audited, and mcp-proxy, each in front of the bare rmcp server."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from harness import HERE, Server, serving
from load import PEERS, SECONDS, Load, integration, load

PROXY = str(HERE.parents[1] / "target/peers/bin/mcp-proxy")
PROXY_SETTINGS = """
[proxy]
name = "bench"
separator = "_"
[proxy.listen]
host = "127.0.0.1"
port = PORT
[observability]
log_level = "warn"
[[backends]]
name = "up"
"""


@contextmanager
def upstream(transport: str) -> Iterator[dict[str, str]]:
    """The options by which both gateways know the bare server."""
    if transport == "stdio":
        yield {"command": PEERS, "args": json.dumps(["stdio"])}
        return
    with serving(PEERS, "rmcp") as server:
        yield {"url": f"http://127.0.0.1:{server.port}/mcp"}


def warm_load(server: Server, callers: int) -> Load:
    load(server, 1, "up_lookup", callers=1)
    return load(server, SECONDS, "up_lookup", callers=callers)


def cameleer(transport: str, callers: int) -> Load:
    with upstream(transport) as options, integration() as bench:
        flags = [f"--prop=camel.ai.mcp.up.{key}={value}" for key, value in options.items()]
        with bench.serving(*flags) as server:
            measured = warm_load(server, callers)
            bench.check_chain(measured.answers)
            return measured


def proxy(transport: str, callers: int) -> Load:
    with upstream(transport) as options, tempfile.NamedTemporaryFile("w") as settings:
        values = {key: value if key == "args" else json.dumps(value) for key, value in options.items()}
        lines = [f"{key} = {value}" for key, value in values.items()]
        settings.write("\n".join([PROXY_SETTINGS, f'transport = "{transport}"', *lines]))
        settings.flush()
        # It takes its port only from its file.
        start = f'sed -i "s/= PORT/= $0/" {settings.name} && exec {PROXY} --config {settings.name}'
        with serving("sh", "-c", start) as server:
            server.path = "/"
            return warm_load(server, callers)


print(f"{'':18}{'calls/s':>9}{'proxy':>8}{'x':>6}{'p99 ms':>9}{'proxy':>8}{'x':>6}  rounds")
for transport in ("http", "stdio"):
    for callers in (64, 1):
        rounds = [
            (cameleer(transport, callers), proxy(transport, callers)) for _ in range(int([*sys.argv, "5"][1]))
        ]
        rates = [ours.rate / theirs.rate for ours, theirs in rounds]
        tails = [ours.p99_ms / theirs.p99_ms for ours, theirs in rounds]
        rate, proxy_rate = (median(each[side].rate for each in rounds) for side in (0, 1))
        p99, proxy_p99 = (median(each[side].p99_ms for each in rounds) for side in (0, 1))
        spread = " ".join(f"{it:.2f}" for it in (rates if callers > 1 else tails))
        print(
            f"{transport:6}{callers:3} callers {rate:9.0f}{proxy_rate:8.0f}{median(rates):6.2f}"
            f"{p99:9.2f}{proxy_p99:8.2f}{median(tails):6.2f}  {spread}",
            flush=True,
        )
