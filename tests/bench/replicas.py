"""`tests/with-postgres tests/bench/run replicas`: one replica and three, and how fast a switch spreads."""

import os
import time
from contextlib import ExitStack
from statistics import median

from harness import Server
from load import SECONDS, Integration, finish_load, integration, start_load


def rate(bench: Integration, replicas: list[Server], tool: str) -> float:
    before = bench.run("audit", "head")["seq"]
    running = [(start_load(replica, SECONDS, tool), replica) for replica in replicas]
    loads = [finish_load(wrk, replica, 0) for wrk, replica in running]
    if bench.run("audit", "head")["seq"] - before < sum(load.answers for load in loads):
        raise RuntimeError("an answered call is not in the chain")
    return sum(load.rate for load in loads)


def switch_ms(bench: Integration, replicas: list[Server]) -> float:
    """From the start of `tool disable` to the last replica's refusal of a read-only tool."""
    started = time.perf_counter()
    bench.run("tool", "disable", "lookup", str(replicas[0].pid))
    for replica in replicas:
        connection, call = replica.connect(), {"name": "lookup", "arguments": {"id": "A"}}
        while not replica.request(connection, "tools/call", call)["isError"]:
            pass
    taken = (time.perf_counter() - started) * 1000
    bench.run("tool", "enable", "lookup")
    time.sleep(0.05)
    return taken


os.environ["CAMEL_AI_STORE"] = os.environ["CAMELEER_TEST_POSTGRES"]
with integration() as bench, ExitStack() as stack:
    replicas = [stack.enter_context(bench.serving()) for _ in range(3)]
    for tool in ("lookup", "pay"):
        one, three = rate(bench, replicas[:1], tool), rate(bench, replicas, tool)
        print(f"{tool}: {one:.0f} calls/s on one replica, {three:.0f} on three, {three / one:.2f} x")
    times = [switch_ms(bench, replicas) for _ in range(100)]
    print(f"disable to the last refusal: median {median(times):.0f} ms, at most {max(times):.0f} ms")
    print("the chain verifies:", bench.run("audit", "verify")["ok"])
