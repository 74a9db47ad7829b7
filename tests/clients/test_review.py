"""`cameleer tool review`, in a pseudo-terminal whose screen a terminal emulator keeps."""

import os
import pty
import select
import subprocess
import termios
from collections.abc import Iterator

import pyte
import pytest

from conftest import BINARY, Cameleer, eventually

Backend = tuple[str, list[str]]

# Shown once a call takes keys. The last space tells it from the report "<handle ending in a> approved".
APPROVE = "a approve "


class Terminal:
    def __init__(self, cameleer: Cameleer) -> None:
        self.keyboard, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (24, 80))
        self.settings = termios.tcgetattr(self.device)
        self.screen = pyte.Screen(80, 24)
        self.stream = pyte.ByteStream(self.screen)
        self.process = subprocess.Popen(
            [BINARY, "tool", "review", "--by", "ann"],
            env=cameleer.env,
            preexec_fn=lambda: os.login_tty(os.dup(self.device)),
        )

    def text(self) -> str:
        while select.select([self.keyboard], [], [], 0)[0]:
            self.stream.feed(os.read(self.keyboard, 65536))
        return "\n".join(self.screen.display)

    def shows(self, *words: str) -> None:
        """Waits for one screen that has all of them."""

        def has_all() -> bool:
            screen = self.text()
            return all(it in screen for it in words)

        eventually(has_all)

    def type(self, keys: str) -> None:
        os.write(self.keyboard, keys.encode())


@pytest.fixture
def terminal(cameleer: Cameleer) -> Iterator[Terminal]:
    opened = Terminal(cameleer)
    yield opened
    opened.process.kill()
    opened.process.wait()


def test_each_key_decides_one_call(cameleer: Cameleer, backend: Backend, terminal: Terminal) -> None:
    payments, paid = backend
    terminal.shows("No calls are waiting", "no integration is running")
    cameleer.serve_refunds(payments)
    approved, denied, skipped, elsewhere = (cameleer.park(order) for order in "ABCD")

    terminal.shows(approved, '"orderId": "A"', "the tool is destructive", "1 of 4", APPROVE)
    # The keys after the first were meant for this call, and must not reach the next.
    terminal.type("aaaa")
    terminal.shows(f"{approved} approved: Refunded A", '"orderId": "B"', APPROVE)
    terminal.type("dnot again, as said\r")
    terminal.shows(f"{denied} denied", '"orderId": "C"', APPROVE)
    repeated = cameleer.run("tool", "call", "refund", "--args", '{"orderId": "B"}')
    assert repeated["text"].endswith("denied by ann and did not run. Reason: not again, as said")

    terminal.type("\x1b[200~a pasted word\x1b[201~s")
    terminal.shows('"orderId": "D"')
    cameleer.run("tool", "deny", elsewhere)
    terminal.shows(f"{elsewhere} waits no longer", "1 call(s) were skipped")
    terminal.type("r")
    terminal.shows(f"Handle:  {skipped}", "w allow for 1h")
    terminal.type("w")
    terminal.shows(f"{skipped} allowed")
    assert len(cameleer.run("tool", "grants")["grants"]) == 1

    terminal.type("q")
    assert terminal.process.wait() == 0
    assert termios.tcgetattr(terminal.device) == terminal.settings
    assert paid == ["/orders/A/refund", "/orders/C/refund"]


def test_long_arguments_are_read_before_they_are_approved(
    cameleer: Cameleer, backend: Backend, terminal: Terminal
) -> None:
    payments, paid = backend
    cameleer.serve_refunds(payments)
    handle = cameleer.park("A", note="\x1b[2J\u202e" + "字" * 3000 + " the end")
    terminal.shows(r"\u001b[2J\u202e", "more line(s)")
    assert APPROVE not in terminal.text()
    terminal.type("aG")
    terminal.shows("the end", APPROVE)
    assert cameleer.waiting() == [handle]
    terminal.type("a")
    eventually(lambda: paid)


def test_it_needs_a_terminal(cameleer: Cameleer) -> None:
    assert "needs a terminal" in cameleer.run("tool", "review")["error"]["message"]
