"""The webhook, as the Standard Webhooks library verifies it, and the desktop."""

import base64
import json
from typing import Any

import pytest
from mcp import Client
from mcp.types import ElicitResult
from standardwebhooks import Webhook

from conftest import Cameleer, Handler, eventually, listening

SECRET = "whsec_" + base64.b64encode(b"made up, and long enough.").decode()
Backend = tuple[str, list[str]]
WRITES_AND_FAILS = """
- from:
    uri: ai-tool:refund?parameter.orderId=string
    steps:
      - to: "{{payments}}?httpMethod=POST"
      - throwException: {message: "bad key ${header.orderId}"}
"""


@pytest.mark.anyio
async def test_the_webhook_is_signed_retried_and_leaves_the_form_on(
    cameleer: Cameleer, backend: Backend
) -> None:
    events: list[tuple[str, Any]] = []

    class Receiver(Handler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            events.append((self.headers["webhook-id"], Webhook(SECRET).verify(body, dict(self.headers))))
            self.send_response(503 if len(events) == 1 else 204)
            self.end_headers()

    async def agree(context: Any, params: Any) -> ElicitResult:
        return ElicitResult(action="accept", content={"approve": True})

    with listening(Receiver) as address:
        flags = [f"--prop=camel.ai.notify.webhook.{it}" for it in (f"url={address}", f"secret={SECRET}")]
        url = cameleer.serve_refunds(backend[0], *flags, "--console")
        handle = cameleer.park("Ä-1", note="Authorization: Bearer abcdefghijklmnop1234")
        eventually(lambda: len(events) == 2)
        cameleer.run("tool", "approve", handle)
        eventually(lambda: len(events) == 3)
        [(first_id, _), (second_id, requested), (_, ended)] = events

        async with Client(url, elicitation_callback=agree) as client:
            assert not (await client.call_tool("refund", {"orderId": "B"})).is_error

    assert first_id == second_id
    assert requested["type"] == "approval.requested"
    assert requested["data"]["arguments"]["orderId"] == "Ä-1"
    assert requested["data"]["url"] == url.replace("/mcp", f"/q/dev#call={handle}")
    assert "abcdefgh" not in json.dumps(requested)
    assert (ended["type"], ended["data"]["verdict"]) == ("approval.ended", "approved")


def test_refused_notices_hold_up_no_other_and_a_reason_holds_no_secret(
    cameleer: Cameleer, backend: Backend
) -> None:
    taken: list[str] = []

    class Receiver(Handler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"])).decode()
            taken.extend([] if "huge" in body else [body])
            self.send_response(413 if "huge" in body else 204)
            self.end_headers()

    (cameleer.folder / "orders.yaml").write_text(WRITES_AND_FAILS)
    with listening(Receiver) as address:
        flags = [f"--prop=camel.ai.notify.webhook.{it}" for it in (f"url={address}", f"secret={SECRET}")]
        cameleer.serve("orders.yaml", f"--prop=payments={backend[0]}", *flags)
        for number in range(20):
            cameleer.park(f"huge-{number}")
        cameleer.park("sk-abcdefghijklmnopqrstuv123456")
        eventually(lambda: taken)
    assert "REDACTED" in json.loads(taken[0])["data"]["reason"]
    assert "abcdefgh" not in taken[0]


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        (["webhook.url=http://127.0.0.1:1"], "needs camel.ai.notify.webhook.secret"),
        (["webhook.url=http://127.0.0.1:1", "webhook.secret=made-up"], "24 bytes or more"),
        (["slack.channel=C1", "slack.bot-token=xapp-made-up"], "starts with xoxb-"),
        (["slack.operators=@ann"], "not a member id"),
    ],
)
def test_a_half_configured_channel_stops_the_start(
    cameleer: Cameleer, settings: list[str], fault: str
) -> None:
    (cameleer.folder / "a.yaml").write_text("- from: {uri: 'direct:a', steps: [log: a]}")
    refusal = json.dumps(
        cameleer.run("validate", "a.yaml", *(f"--prop=camel.ai.notify.{it}" for it in settings))
    )
    assert fault in refusal
    assert "made-up" not in refusal


def test_the_desktop_is_told_in_plain_text_and_without_arguments(
    cameleer: Cameleer, backend: Backend
) -> None:
    shown = cameleer.folder / "shown"
    for name in ("notify-send", "osascript"):
        (cameleer.folder / name).write_text(f"#!/bin/sh\nprintf '%s\\n' \"$*\" >>{shown}\n")
        (cameleer.folder / name).chmod(0o700)
    cameleer.env["PATH"] = f"{cameleer.folder}:{cameleer.env['PATH']}"
    cameleer.serve_refunds(backend[0], "--prop=camel.ai.notify.desktop=true")
    handle = cameleer.park("A-1", "--principal", "<b>bot</b>")
    text = eventually(lambda: shown.exists() and shown.read_text())
    assert "-- refund waits for your approval From &lt;b&gt;bot&lt;/b&gt; in orders" in str(text)
    assert f"cameleer tool show {handle} orders" in str(text)
    assert "A-1" not in str(text)
