"""Runs each revision's required scenarios, and fails if any of them does."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
BINARY = os.environ.get("CAMELEER", str(HERE.parents[1] / "target/debug/cameleer"))
SUITE = HERE.parent / "clients/node_modules/.bin/conformance"


def scenarios(url: str, revision: str, results: Path) -> Iterator[tuple[str, list[str]]]:
    """Each scenario that ran, with the messages of its failed checks."""
    command = [str(SUITE), "server", "--url", url, "--requirements", revision, "-o", str(results)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
    for file in sorted(results.glob("*/checks.json")):
        name = re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", file.parent.name)
        checks = json.loads(file.read_text())
        yield name, [it.get("errorMessage", it["id"]) for it in checks if it["status"] == "FAILURE"]


def main(scratch: Path) -> int:
    os.environ["CAMELEER_HOME"] = str(scratch)
    start = [BINARY, "run", str(HERE / "fixtures.camel.yaml"), "--prop", f"cameleer={BINARY}"]
    start += ["--prop", "camel.server.mcp-task-after=1s"]
    imported = {
        "command": sys.executable,
        "args": json.dumps([str(HERE / "imported.py")]),
        "toolPrefix": "",
        "startTimeout": "1m",
        "tools.multi_input.task": "always",
        "tools.protocol_error_job.task": "always",
    }
    start += [f"--prop=camel.ai.mcp.questions.{option}={value}" for option, value in imported.items()]
    started = subprocess.check_output([*start, "--mcp", "--port", "0", "--background", "--json"])
    counts: Counter[str] = Counter()
    try:
        for revision in ("2025-11-25", "2026-07-28"):
            ran = list(scenarios(f"{json.loads(started)['url']}/mcp", revision, scratch / revision))
            counts["failed"] += not ran
            for name, failures in ran:
                verdict = "failed" if failures else "passed"
                counts[verdict] += 1
                print(f"{verdict:8}{revision} {name} {'; '.join(failures)}".rstrip())
    finally:
        subprocess.run([BINARY, "stop", "--force"], stdout=subprocess.DEVNULL, check=True)
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
