"""The official Python client asks for a refund, and an operator approves it."""

import pytest
from mcp import Client

from conftest import Cameleer


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])
async def test_an_approved_refund_runs_once(
    cameleer: Cameleer, backend: tuple[str, list[str]], mode: str
) -> None:
    payments, paid = backend
    url = cameleer.serve_refunds(payments)

    async with Client(url, mode=mode) as client:
        asked = await client.call_tool("refund", {"orderId": "A-1"})
    assert asked.is_error
    assert asked.meta is not None
    assert paid == []
    assert cameleer.run("tool", "approve", asked.meta["io.cameleer/approvalHandle"])["status"] == "completed"

    # A new connection, as after a restart of the client.
    async with Client(url, mode=mode) as client:
        answered = await client.call_tool("refund", {"orderId": "A-1"})
    assert answered.content[0].model_dump()["text"] == "Refunded A-1"
    assert paid == ["/orders/A-1/refund"]
    assert cameleer.run("audit", "verify")["ok"]
