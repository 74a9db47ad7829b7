"""The Python decorator, against a local integration that it starts itself."""

import asyncio
import enum
import subprocess
import sys
import time
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import pytest

from cameleer import ApprovalRequired, Client, NoEffect, Refused, Unreachable, cancelled, guard
from conftest import REPOSITORY, Cameleer, eventually


def decisions(cameleer: Cameleer) -> list[str]:
    records = cameleer.records()
    return ["/".join(filter(None, [it["decision"], it.get("outcome")])) for it in records]


def test_the_manuals_first_example_needs_no_set_up(cameleer: Cameleer, local: Client) -> None:
    lines = (REPOSITORY / "docs/guides/sdk.md").read_text().split("```python\n")[1].split("```")[0]
    (cameleer.folder / "agent.py").write_text(lines)
    with subprocess.Popen([sys.executable, cameleer.folder / "agent.py"], stdout=subprocess.PIPE) as agent:
        [handle] = eventually(cameleer.waiting)
        cameleer.run("tool", "approve", handle)
        assert agent.communicate()[0] == b"Refunded 25 for A-1\n"


def test_the_schema_comes_from_the_signature(cameleer: Cameleer, local: Client) -> None:
    class Speed(enum.Enum):
        FAST = "fast"

    @dataclass
    class Address:
        city: str

    @guard(client=local, ignore=["database"])
    def ship(
        database: object,
        count: int,
        to: Address,
        price: Decimal,
        speed: Speed,
        tags: list[str],
        how: Literal["a"] = "a",
    ) -> tuple[Any, ...]:
        return count, to, price

    def shipped(count: Any) -> tuple[Any, ...]:
        return ship(object(), count, Address("Köln"), Decimal("0.10"), Speed.FAST, ["x"])

    assert shipped("5") == (5, Address("Köln"), Decimal("0.10"))
    with pytest.raises(Refused, match="count"):
        shipped("many")
    assert cameleer.run("tool", "show", "ship")["inputSchema"]["properties"] == {
        "count": {"type": "integer"},
        "to": {"type": "object"},
        "price": {"type": "number"},
        "speed": {"enum": ["fast"]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "how": {"enum": ["a"]},
    }


def test_nothing_runs_unasked_or_switched_off(cameleer: Cameleer, local: Client) -> None:
    ran: list[int] = []

    def pay(amount: int) -> None:
        ran.append(amount)

    with pytest.raises(Unreachable):
        guard(client=Client("http://127.0.0.1:1"))(pay)(0)
    guarded = guard(client=local)(pay)
    guarded(1)
    cameleer.run("stop", "--force")
    guarded(1)
    cameleer.run("tool", "disable", "pay")
    with pytest.raises(Refused, match="disabled"):
        guarded(2)
    assert ran == [1, 1]


def test_an_exception_is_an_unknown_outcome_unless_it_says_otherwise(local: Client) -> None:
    errors = [NoEffect("no funds"), KeyError("account"), TimeoutError("the bank")]

    @guard(client=local, wait=0, no_effect=(KeyError,))
    def pay() -> None:
        raise errors.pop(0)

    for kind in (NoEffect, KeyError, TimeoutError, ApprovalRequired):
        with pytest.raises(kind):
            pay()


@pytest.mark.parametrize(
    "result", [float("nan"), "\ud800", "a" * (20 << 20), {(1, 2): 3}], ids=lambda _: "odd"
)
def test_a_result_that_cannot_be_sent_is_still_returned_and_recorded(
    cameleer: Cameleer, local: Client, result: object
) -> None:
    assert guard(client=local, name="odd")(lambda: result)() is result
    assert decisions(cameleer) == ["allowed/completed"]


def test_a_lease_renews_itself_until_an_operator_cancels(cameleer: Cameleer) -> None:
    client = Client(cameleer.serve("--calls", "--prop=camel.ai.calls.lease=2s").removesuffix("/mcp"))

    @guard(client=client)
    def long() -> None:
        time.sleep(3)
        cameleer.run("tool", "disable", "long", "--cancel")
        eventually(cancelled)

    long()
    assert decisions(cameleer) == ["tool-disabled", "allowed/completed"]


@pytest.mark.anyio
async def test_async_calls_wait_side_by_side_and_can_be_cancelled(cameleer: Cameleer, local: Client) -> None:
    @guard(client=local, destructive=True)
    async def refund(order: int) -> int:
        await asyncio.sleep(60 if order == 0 else 0)
        return order

    calls = [asyncio.create_task(refund(order)) for order in range(20)]
    await asyncio.to_thread(eventually, lambda: len(cameleer.waiting()) == 20)
    calls.pop().cancel()
    await asyncio.sleep(0.1)
    for handle in cameleer.waiting():
        cameleer.run("tool", "approve", handle)
    assert await asyncio.gather(*calls[1:]) == list(range(1, 19))
    assert len(cameleer.run("tool", "calls")["calls"]) == 1

    await asyncio.to_thread(cameleer.run, "tool", "disable", "refund", "--cancel")
    with pytest.raises(Refused, match="cancelled"):
        await calls[0]
    assert len(cameleer.waiting()) == 1


KILLED = """
import os, sys, uuid
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from cameleer import guard
from cameleer.pydantic_ai import Guard

def pay(order: str) -> None:
    with open("payments", "a") as file:
        file.write(order)
    os.kill(os.getpid(), 9)

def respond(messages, _):
    asking = ToolCallPart("pay", {"order": "A"}, uuid.uuid4().hex)
    return ModelResponse([asking if len(messages) == 1 else TextPart(messages[-1].parts[0].content)])

if sys.argv[1] == "decorator":
    guard(pay)("A")
print(Agent(FunctionModel(respond), tools=[pay], capabilities=[Guard()]).run_sync("Pay.").output)
"""


@pytest.mark.parametrize("way", ["decorator", "framework"])
def test_an_agent_that_is_killed_after_its_effect_does_not_repeat_it(cameleer: Cameleer, way: str) -> None:
    url = cameleer.serve("--calls", "--prop=camel.ai.calls.lease=3s").removesuffix("/mcp")

    def start() -> subprocess.Popen[str]:
        command = [sys.executable, "-c", KILLED, way]
        variables = {"CAMELEER_URL": url}
        return subprocess.Popen(
            command,
            cwd=cameleer.folder,
            env=variables,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    assert start().wait() == -9
    with start() as again:
        try:
            assert again.stderr
            assert "waits for" in again.stderr.readline()
            eventually(cameleer.waiting)
            cameleer.run("tool", "settle", "--all", "--done")
            assert "it was done" in "".join(again.communicate(timeout=20))
        finally:
            again.kill()
    assert (cameleer.folder / "payments").read_text() == "A"


@pytest.mark.anyio
async def test_a_method_says_what_tells_its_objects_apart(local: Client) -> None:
    @dataclass
    class Mailbox:
        name: str

        @guard(client=local, self_as=lambda it: it.name)
        async def send(self, text: str) -> str:
            await asyncio.sleep(0.1)
            return f"{text} {self.name}"

        def empty(self) -> None: ...

    sent = await asyncio.gather(Mailbox("ann").send("hi"), Mailbox("ben").send("hi"))
    assert list(sent) == ["hi ann", "hi ben"]
    for method in (Mailbox.empty, Mailbox("ann").empty):
        with pytest.raises(TypeError, match="self_as"):
            guard(method)


def test_an_async_function_behind_a_plain_wrapper_is_refused(cameleer: Cameleer, local: Client) -> None:
    async def pay() -> None:
        pytest.fail("it ran")

    def wrapper() -> object:
        return pay()

    with pytest.raises(TypeError, match="directly"):
        guard(client=local, name="pay")(wrapper)()
    assert decisions(cameleer) == ["allowed/error"]
