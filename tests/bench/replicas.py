"""`tests/with-postgres tests/bench/run replicas [ROUNDS]`: one replica, three and 0.1.0, with delays."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from harness import HERE, Server, serving
from load import PEERS, SECONDS, Integration, finish_load, integration, start_load

OLD = str(HERE.parents[1] / "target/old/release/cameleer")
DATABASE = os.environ["CAMELEER_TEST_POSTGRES"]
ROUNDS = int([*sys.argv, "3"][1])


@contextmanager
def round_trip(micros: int) -> Iterator[None]:
    """Processes that start meanwhile reach the database that much later."""
    port = str(urlsplit(DATABASE).port)
    with serving(PEERS, "delay", port, str(micros)) as proxy:
        os.environ["CAMEL_AI_STORE"] = DATABASE.replace(port, str(proxy.port)) if micros else DATABASE
        yield


def idle_and_all() -> tuple[int, int]:
    ticks = [int(it) for it in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


def rate(replicas: list[Server], tool: str) -> tuple[float, float]:
    """Calls a second with 64 callers on each, and the share of the cores that was busy."""
    before = idle_and_all()
    running = [(start_load(replica, SECONDS, tool), replica) for replica in replicas]
    calls = sum(finish_load(wrk, replica, 0).rate for wrk, replica in running)
    idle, total = (now - then for now, then in zip(idle_and_all(), before, strict=True))
    return calls, 1 - idle / total


def compare(replicas: list[Server], old: Server, tool: str) -> None:
    rounds = [[rate(some, tool) for some in ([old], replicas[:1], replicas)] for _ in range(ROUNDS)]
    for place, name in enumerate(["0.1.0", "one replica", "three"]):
        calls, busy = (median(each[place][figure] for each in rounds) for figure in (0, 1))
        gain = median(each[place][0] / each[max(place - 1, 0)][0] for each in rounds)
        print(f"  {tool}, {name}: {calls:.0f} calls/s, {gain:.2f} x the line above, cores {busy:.0%} busy")


def slowest_ms(replica: Server, seconds: float) -> float:
    """Of a lone caller's writes."""
    connection, end, times = replica.connect(), time.monotonic() + seconds, []
    while (started := time.monotonic()) < end:
        answer = replica.request(connection, "tools/call", {"name": "pay", "arguments": {"id": str(started)}})
        if answer["isError"]:
            raise RuntimeError(answer)
        times.append(time.monotonic() - started)
    return max(times) * 1000


def freezes(replicas: list[Server]) -> None:
    """One replica is under load, and is frozen ten times."""
    wrk = start_load(replicas[1], 8, "pay")
    beside_running, beside_frozen = [], []
    for _ in range(10):
        beside_running.append(slowest_ms(replicas[0], 0.3))
        os.kill(replicas[1].pid, signal.SIGSTOP)
        beside_frozen.append(slowest_ms(replicas[0], 0.4))
        os.kill(replicas[1].pid, signal.SIGCONT)
    finish_load(wrk, replicas[1], 0)
    print(f"  the slowest write: {max(beside_frozen):.0f} ms beside a frozen replica,", end=" ")
    print(f"{max(beside_running):.0f} ms beside a busy one")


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


for micros in (0, 1000, 5000):
    print(f"{micros / 1000} ms added to each round trip")
    with round_trip(micros), ExitStack() as stack:
        routes = str(stack.enter_context(integration()).folder / "bench.yaml")
        old = stack.enter_context(serving(OLD, "run", routes, f"--name=old{micros}", "--mcp", "--port"))
        bench = stack.enter_context(integration())
        replicas = [stack.enter_context(bench.serving(f"--name=new{micros}")) for _ in range(3)]
        compare(replicas, old, "pay")
        if micros == 0:
            compare(replicas, old, "lookup")
            times = [switch_ms(bench, replicas) for _ in range(50)]
            print(
                f"  disable to the last refusal: median {median(times):.0f} ms, at most {max(times):.0f} ms"
            )
        if micros == 1000:
            freezes(replicas)
        print("  the chain verifies:", bench.run("audit", "verify")["ok"], flush=True)
