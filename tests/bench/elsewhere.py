"""`run elsewhere`: what a hook and the Python decorator add to a call."""

import json
import os
import subprocess
import sys
import time
from statistics import median

from harness import CAMELEER, HERE
from load import Integration, integration, milliseconds, pueue_status

sys.path.insert(0, str(HERE.parents[1] / "sdk/python/src"))
from cameleer import guard

RUNS = 300


def hook(bench: Integration, status: list[str], tool: str, arguments: dict[str, str]) -> None:
    def run(event: str, number: int) -> float:
        file = bench.folder / "event.json"
        call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"{tool}-{number}"}
        file.write_text(json.dumps({"hook_event_name": event, "session_id": "s", "cwd": os.getcwd()} | call))
        return milliseconds(CAMELEER, "hook", "claude-code", stdin=str(file))

    times = [(run("PreToolUse", it), run("PostToolUse", it), milliseconds(*status)) for it in range(RUNS)]
    before, after, theirs = (median(column) for column in zip(*times, strict=True))
    records = bench.run("audit", "head", "coding-agents")
    print(f"{tool}: before {before:.2f} ms, {before / theirs:.2f} x pueue status ({theirs:.2f} ms);", end=" ")
    print(f"after {after:.2f} ms, {after / theirs:.2f} x; the chain is at {records['seq']}")


def decorator(read_only: bool) -> None:
    @guard(name="read" if read_only else "write", read_only=read_only)
    def tool(number: int) -> int:
        return number

    def run(number: int) -> float:
        started = time.perf_counter()
        if tool(number) != number:
            raise RuntimeError("the function did not run")
        return (time.perf_counter() - started) * 1000

    added = median(run(number) for number in range(5 * RUNS))
    print(f"the decorator adds {added:.2f} ms to a function that {'reads' if read_only else 'writes'}")


with integration() as scratch, pueue_status(scratch.home) as rival:
    os.environ["CAMELEER_BIN"] = CAMELEER
    os.chdir(scratch.folder)
    try:
        hook(scratch, rival, "Bash", {"command": "cargo test --workspace 2>&1 | tail -20 && git status"})
        hook(scratch, rival, "Read", {"file_path": "src/main.rs"})
        decorator(read_only=False)
        decorator(read_only=True)
    finally:
        subprocess.run([CAMELEER, "stop", "*"], check=False)
