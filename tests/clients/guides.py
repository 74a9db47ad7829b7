"""Reads the code blocks of the guides, and runs them as someone who follows a page would."""

import os
import pty
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from conftest import BINARY, REPOSITORY, Cameleer

GUIDES = REPOSITORY / "docs/guides"
FILESYSTEM_SERVER = Path(__file__).with_name("node_modules") / ".bin/mcp-server-filesystem"
# What differs between runs in the output that a page shows: times, ages, ids, ports, the user and paths.
VARYING = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:]+Z|\b\d+[sm]\b|(?=[a-z]*\d)[a-z0-9]{12,}|4711|8080|(?<=unix:)you|/home/you|/usr/bin/cameleer"
)
Test = TypeVar("Test", bound=Callable[..., object])


@dataclass(frozen=True)
class Block:
    page: str
    heading: str
    language: str
    text: str


def blocks(page: str) -> list[Block]:
    """Each fenced block of a page, with the nearest heading above it."""
    found, heading = [], ""
    parts = r"^#+ ([^\n]*)|^ *```(\w*)\n(.*?)^ *```$"
    for part in re.finditer(parts, (GUIDES / page).read_text(), re.MULTILINE | re.DOTALL):
        if part[1]:
            heading = part[1]
        else:
            found.append(Block(page, heading, part[2], part[3]))
    return found


# The blocks that each test must use, by its name.
CLAIMED: dict[str, list[Block]] = {}


def follows(page: str, *headings: str) -> Callable[[Test], Test]:
    """Says that a test runs the blocks under `headings`, or the whole page. It fails if it omits one."""

    def claim(test: Test) -> Test:
        CLAIMED[test.__name__] = [it for it in blocks(page) if not headings or it.heading in headings]
        return test

    return claim


def assert_shows(shown: list[str], printed: str) -> None:
    """The lines that a page shows were printed, in that order. Widths may differ, and `...` is a gap."""
    rest = " ".join(printed.split())
    for line in shown:
        # The answer to a question is typed, and not printed.
        words = " ".join(line.split()).replace("[y/N] y", "[y/N]")
        if words != "...":
            found = re.search(r"\S+".join(map(re.escape, VARYING.split(words))), rest)
            assert found, f"the page shows\n{line}\nbut this was printed:\n{printed}"
            rest = rest[found.end() :]


class Reader(Cameleer):
    """A user with an empty home, in a folder that has the examples. Nothing of this machine's is in reach."""

    def __init__(self, scratch: Path, unread: list[Block]) -> None:
        super().__init__(scratch / "work")
        self.unread = unread
        # What stands in for a page's example addresses, paths and handles.
        self.stand_ins: dict[str, str] = {}
        self.home, self.programs = scratch / "you", scratch / "bin"
        for folder in (self.folder, self.home, self.programs):
            folder.mkdir()
        (self.folder / "examples").symlink_to(REPOSITORY / "examples")
        (self.programs / "cameleer").symlink_to(Path(BINARY).resolve())
        # It downloads nothing, and starts the only package that the pages ask for.
        self.program("npx", f'shift 2; exec {FILESYSTEM_SERVER} "$@"')
        del self.env["CAMELEER_HOME"]
        self.env |= {
            "HOME": str(self.home),
            "PATH": f"{self.programs}:{os.environ['PATH']}",
            "CAMEL_SERVER_PORT": "0",
        }

    def program(self, name: str, script: str) -> str:
        path = self.programs / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return str(path)

    def write(self, file: str | Path, text: str) -> None:
        path = self.folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def take(self, heading: str) -> str:
        """The next block under `heading`."""
        block = next((it for it in self.unread if it.heading == heading), None)
        assert block, f"no block is left under {heading!r}"
        self.unread.remove(block)
        return self.localized(block.text)

    def localized(self, text: str) -> str:
        for example, stand_in in self.stand_ins.items():
            text = text.replace(example, stand_in)
        return text

    def follow(self, heading: str) -> str:
        """Runs the next block under `heading`, and returns what it printed."""
        return self.type(self.take(heading))

    def type(self, block: str) -> str:
        """Runs the `$ ` lines of a block and checks the output that it shows, or runs all of its lines."""
        steps = re.split(r"^\$ ", block, flags=re.MULTILINE)[1:] or block.splitlines()
        printed = ""
        for step in steps:
            command, *shown = step.splitlines()
            output = self.shell(command)
            assert_shows(shown, output)
            printed += output
        return printed

    def shell(self, command: str) -> str:
        """A command must succeed, unless its comment says `exits with N`. A question is answered with yes."""
        if exported := re.fullmatch(r"export (\w+)=(\S+)", command):
            self.env[exported[1]] = self.localized(exported[2])
            return ""
        keyboard, terminal = pty.openpty()
        if command.startswith("cameleer guard"):
            os.write(keyboard, b"y\n")
        with tempfile.TemporaryFile("w+") as output, open(keyboard, "rb"), open(terminal, "rb") as stdin:
            done = subprocess.run(
                ["sh", "-c", command],
                cwd=self.folder,
                env=self.env,
                stdin=stdin,
                stdout=output,
                stderr=output,
                timeout=120,
            )
            output.seek(0)
            printed = output.read()
        status = re.search(r"# exits with (\d)", command)
        assert done.returncode == (int(status[1]) if status else 0), f"{command}\n{printed}"
        if address := re.search(r"runs in the background .* at (\S+)", printed):
            self.stand_ins["http://127.0.0.1:8080"] = address[1]
        return printed

    def status(self, tool: str, arguments: str, *words: str) -> str:
        return str(self.run("tool", "call", tool, *words, "--args", arguments).get("status", "not served"))
