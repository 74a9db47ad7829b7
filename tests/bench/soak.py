"""`run soak [TOOL] [MINUTES]`: memory under load, and then the audit commands on the chain that this made."""

import json
import os
import subprocess
import sys
import time

from harness import CAMELEER
from load import integration, load, milliseconds

tool, minutes = [*sys.argv[1:], *["lookup", "10"][len(sys.argv) - 1 :]]
with integration() as bench, bench.serving("--prop=camel.ai.max-stored-calls=100000000") as server:
    bench.run("tool", "call", "lookup", "--principal", "rare", "--args", json.dumps({"id": "needle"}))
    for minute in range(int(minutes)):
        rate = load(server, 60, tool).rate
        print(f"minute {minute + 1}: {rate:.0f} calls/s, {server.memory_mib('VmRSS'):.1f} MiB", flush=True)

    print(bench.run("audit", "head")["seq"], "records")
    principals_day = ["--principal", "rare", "--since", "yesterday"]
    filters = [[], principals_day, ["--args", '{"id": "needle"}'], ["--decision", "denied"]]
    # The first searches then read the disk, as one does after an incident.
    with open(f"{bench.home}/state/bench/store.db", "rb") as store:
        os.fsync(store)
        os.posix_fadvise(store.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for words in [
        *filters,
        ["--since", f"{int(minutes) * 30}s", "--tool", "refund"],
        ["--tool", "ref*"],
        ["--tool", "*fund"],
    ]:
        print(f"audit log {' '.join(words)}: {milliseconds(CAMELEER, 'audit', 'log', *words):.0f} ms")
    for verb in ("verify", "export"):
        started = time.monotonic()
        _, status, usage = os.wait4(
            subprocess.Popen([CAMELEER, "audit", verb], stdout=subprocess.DEVNULL).pid, 0
        )
        print(
            f"audit {verb}: status {status}, {time.monotonic() - started:.0f} s, {usage.ru_maxrss >> 10} MiB"
        )
