"""`run calls [ROUNDS]`: calls a second beside a bare rmcp server, and then in an older-era session."""

import sys
from collections.abc import Callable
from statistics import median

from harness import HERE, serving
from load import PEERS, SECONDS, Load, integration, load, open_session, ratio


def peer(*command: str) -> Load:
    with serving(*command) as server:
        return load(server, SECONDS, "lookup")


def cameleer(tool: str, has_policy: bool = False) -> Load:
    with integration() as bench, bench.serving() as server:
        if has_policy:
            bench.run("policy", "init", str(bench.folder / "policy.yaml"))
            bench.run("policy", "apply", str(bench.folder / "policy.yaml"))
        measured = load(server, SECONDS, tool)
        bench.check_chain(measured.answers)
        return measured


SERVERS: dict[str, Callable[[], Load]] = {
    "bare rmcp": lambda: peer(PEERS, "rmcp"),
    "Cameleer, read-only": lambda: cameleer("lookup"),
    "Cameleer, side effects": lambda: cameleer("pay"),
    "with a policy, read-only": lambda: cameleer("lookup", has_policy=True),
    "with a policy, effects": lambda: cameleer("pay", has_policy=True),
    "axum ceiling": lambda: peer(PEERS, "ceiling"),
    "FastMCP": lambda: peer(sys.executable, str(HERE / "fastmcp_peer.py")),
}
rounds = [{name: run() for name, run in SERVERS.items()} for _ in range(int([*sys.argv, "9"][1]))]
print(f"{'':24}{'x rmcp':>8}{'calls/s':>9}{'p99 ms':>8}{'CPU us':>8}{'MiB':>7}{'x rmcp':>8}")
for name in SERVERS:
    rate, p99, cpu, memory = (
        median(getattr(each[name], figure) for each in rounds)
        for figure in ("rate", "p99_ms", "cpu_us", "memory_mib")
    )
    speed = median(each[name].rate / each["bare rmcp"].rate for each in rounds)
    size = median(each[name].memory_mib / each["bare rmcp"].memory_mib for each in rounds)
    print(f"{name:24}{speed:8.2f}{rate:9.0f}{p99:8.1f}{cpu:8.0f}{memory:7.1f}{size:8.2f}")

ratios = [each["Cameleer, read-only"].rate / each["bare rmcp"].rate for each in rounds]
print("read-only, round by round:", *(f"{it:.2f}" for it in ratios))


def decay(tool: str) -> None:
    """A session that has been busy for a minute, beside sessions of new servers."""
    with integration() as bench, bench.serving() as server:
        session = open_session(server)
        stretches = [load(server, 10, tool, session) for _ in range(6)]

        def old() -> float:
            stretches.append(load(server, 2, tool, session))
            return stretches[-1].rate

        def new() -> float:
            with integration() as other, other.serving() as fresh:
                return load(fresh, 2, tool, open_session(fresh)).rate

        print(f"{tool} in one 2025-11-25 session, each 10 s:", *(f"{it.rate:.0f}" for it in stretches))
        print(f"  and then {ratio(old, new, 9):.2f} x a new server's first 2 s")
        bench.check_chain(sum(stretch.answers for stretch in stretches))


decay("lookup")
decay("pay")
