"""`run policy [PAIRS]`: what a policy costs a call, against the same process without one."""

import json
import sys
from functools import partial
from typing import Any

from harness import Server
from load import SECONDS, Integration, integration, load, ratio

PAIRS = int([*sys.argv, "5"][1])
OURS = [
    ("allow", "size(args.id) < 100"),
    ("deny", "args.id.startsWith('secret-')"),
    ("ask", "args.id.matches('^vip-[0-9]+$')"),
    ("deny", "caller.principal in ['mallory', 'eve']"),
    ("ask", "tool.writes && args.id == 'all'"),
]
RULES: list[Any] = [
    {"name": f"ours-{number}", "tools": ["lookup", "pay"], "when": when, "then": then}
    for number, (then, when) in enumerate(OURS)
] + [
    {"name": f"other-{it}", "tools": [f"other_{it}"], "when": "args.id == 'x'", "then": "ask"}
    for it in range(95)
]
BUDGET = {"name": "sum", "tools": ["pay"], "budget": {"sum": "size(args.id)", "max": 1e12, "window": "24h"}}
# Watched, since the numbers in wrk's arguments do come again.
OUTSIDE = {
    "name": "new",
    "when": "tool.writes && cameFrom(args, 'untrusted')",
    "then": "ask",
    "mode": "watch",
}
WITH_BUDGET = [*RULES, BUDGET | {"then": "deny"}]


def rate(bench: Integration, server: Server, rules: list[Any], tool: str, seconds: int = SECONDS) -> float:
    path = bench.folder / "policy.yaml"
    path.write_text(json.dumps({"labels": {"untrusted": ["lookup"]}, "rules": rules}))
    bench.choose()
    bench.run("policy", "apply", str(path))
    return load(server, seconds, tool).rate


def bare_rate(server: Server, tool: str) -> float:
    return load(server, SECONDS, tool).rate


with integration(95) as none, none.serving() as bare, integration(95) as bench, bench.serving() as server:
    for words, rules, tool in [
        ("a read, 100 rules of which five apply", RULES, "lookup"),
        ("a write, likewise", RULES, "pay"),
        ("a write, with a budget too", WITH_BUDGET, "pay"),
    ]:
        measured = ratio(partial(rate, bench, server, rules, tool), partial(bare_rate, bare, tool), PAIRS)
        print(f"{words}: {measured:.2f} x the calls without a policy", flush=True)

ROOM = "--prop=camel.ai.max-history=100000000"
ALL = [*WITH_BUDGET, OUTSIDE]
with (
    integration(95) as short,
    short.serving(ROOM) as young,
    integration(95) as long,
    long.serving(ROOM) as old,
):
    for tool in ("lookup", "pay"):
        rate(short, young, ALL, tool, 1)
        rate(long, old, ALL, tool, 10)
    measured = ratio(
        partial(rate, long, old, ALL, "pay", 1), partial(rate, short, young, ALL, "pay", 1), PAIRS
    )
    print(f"a write with a budget and cameFrom, after ten times the history: {measured:.2f} x")
