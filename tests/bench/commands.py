"""`run commands`: what an operator waits for: idle, under load, and with ten times the state."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median, quantiles

from harness import CAMELEER, Server
from load import SECONDS, finish_load, integration, load, milliseconds, pueue_status, ratio, start_load


def beside(ours: list[str], theirs: list[str], runs: int) -> tuple[float, float]:
    times = [(milliseconds(*ours), milliseconds(*theirs)) for _ in range(runs)]
    return median(pair[0] for pair in times), median(pair[1] for pair in times)


def switch_times(runs: int) -> list[float]:
    times = []
    for _ in range(runs):
        times.append(milliseconds(CAMELEER, "tool", "disable", "spare"))
        milliseconds(CAMELEER, "tool", "enable", "spare")
    return times


def beside_pueue() -> None:
    with integration() as bench, bench.serving(), pueue_status(bench.home) as status:
        ours, theirs = beside([CAMELEER, "tool", "list"], status, 300)
    print(f"tool list: {ours:.2f} ms, {ours / theirs:.2f} x pueue status ({theirs:.2f} ms)")


def under_load(tool: str) -> None:
    with integration() as bench, bench.serving() as server:
        idle, wrk, times = median(switch_times(100)), start_load(server, 2 * SECONDS, tool), []
        while wrk.poll() is None:
            times += switch_times(1)
        finish_load(wrk, server, 0)
        p99 = quantiles(times, n=100)[-1]
        print(f"tool disable: {idle:.1f} ms idle; under `{tool}`, p99 {p99:.1f} ms, {p99 / idle:.1f} x")


def verify() -> None:
    with integration() as bench, bench.serving() as server:
        records, file = load(server, SECONDS, "lookup").answers, bench.folder / "chain.jsonl"
        with file.open("w") as output:
            subprocess.run([CAMELEER, "audit", "export"], stdout=output, check=True)
        ours, theirs = beside([CAMELEER, "audit", "verify", "--file", str(file)], ["sha256sum", str(file)], 5)
        print(f"audit verify, {records} records: {theirs / ours:.2f} x the speed of sha256sum")


def park(server: Server, count: int) -> None:
    connection = server.connect()
    for number in range(count):
        server.request(connection, "tools/call", {"name": "refund", "arguments": {"id": str(number)}})


@contextmanager
def costs(tools: int = 100, waiting: int = 1000, seconds: int = 3) -> Iterator[list[Callable[[], float]]]:
    """How to measure a read, a write and a switch, after `seconds` of reads and as many of writes."""
    with integration(tools) as bench, bench.serving("--prop=camel.ai.max-waiting-calls=100000") as server:
        park(server, waiting)
        load(server, seconds, "lookup")
        load(server, seconds, "pay")

        def switch() -> float:
            bench.choose()
            return median(switch_times(10))

        yield [lambda: load(server, 1, "lookup").cpu_us, lambda: load(server, 1, "pay").cpu_us, switch]


def ten_times() -> None:
    for name, state in [
        ("tools", costs(tools=1000)),
        ("waiting", costs(waiting=10_000)),
        ("records", costs(seconds=30)),
    ]:
        with state as more, costs() as usual:
            read, write, switch = (ratio(ours, theirs, 7) for ours, theirs in zip(more, usual, strict=True))
        print(f"ten times the {name}: a read {read:.2f} x, a write {write:.2f} x, a switch {switch:.2f} x")


if shutil.which("micromamba"):
    beside_pueue()
under_load("lookup")
under_load("pay")
verify()
ten_times()
