"""Slack's Web API and Socket Mode on loopback. Slack's own SDK validates every block that it is sent."""

import asyncio
import json
import threading
from collections.abc import Coroutine
from typing import Any

from aiohttp import web
from slack_sdk.models.blocks import Block
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from conftest import eventually

BOT, APP, CHANNEL = "xoxb-made-up", "xapp-made-up", "C0TEST"
Message = dict[str, Any]


class Slack:
    def __init__(self) -> None:
        self.messages: dict[str, Message] = {}
        self.whispers: list[Message] = []
        self.acknowledged: list[Any] = []
        self.faults: list[str] = []
        self.limited = 0
        self.connections = 0
        self.socket: web.WebSocketResponse | None = None
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        app = web.Application()
        app.add_routes([web.post("/api/{method}", self.api), web.get("/link", self.link)])
        self.runner = web.AppRunner(app, shutdown_timeout=0.1)
        self.run(self.runner.setup())
        self.run(web.TCPSite(self.runner, "127.0.0.1", 0).start())
        self.address = f"127.0.0.1:{self.runner.addresses[0][1]}"

    def run(self, work: Coroutine[Any, Any, Any]) -> None:
        asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def flags(self) -> list[str]:
        settings = {"bot-token": BOT, "app-token": APP, "channel": CHANNEL, "operators": "ann=U0ANN"}
        settings["api-url"] = f"http://{self.address}/api"
        return [f"--prop=camel.ai.notify.slack.{name}={value}" for name, value in settings.items()]

    async def api(self, request: web.Request) -> web.Response:
        method, body = request.match_info["method"], await request.json()
        token = APP if method == "apps.connections.open" else BOT
        if request.headers["authorization"] != f"Bearer {token}":
            return web.json_response({"ok": False, "error": "invalid_auth"})
        if token == APP:
            return web.json_response({"ok": True, "url": f"ws://{self.address}/link?ticket=made-up"})
        if self.limited:
            self.limited -= 1
            refusal = {"ok": False, "error": "ratelimited"}
            return web.json_response(refusal, status=429, headers={"retry-after": "1"})
        try:
            validate(body)
        except Exception as fault:
            self.faults.append(f"{fault!r} in {body}")
            return web.json_response({"ok": False, "error": "invalid_blocks"})
        if method == "chat.postEphemeral":
            self.whispers.append(body)
            return web.json_response({"ok": True})
        if method == "chat.update" and body["ts"] not in self.messages:
            return web.json_response({"ok": False, "error": "message_not_found"})
        ts = body.get("ts", f"1700000000.{len(self.messages):06}")
        self.messages[ts] = body
        return web.json_response({"ok": True, "channel": CHANNEL, "ts": ts})

    async def link(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": 1})
        self.socket = socket
        self.connections += 1
        async for frame in socket:
            self.acknowledged.append(frame.json())
        return socket

    def message(self, *words: str) -> Message:
        """The first that has all of `words`, once there is one."""

        def has_all(message: Message) -> bool:
            return all(it in json.dumps(message["blocks"]) for it in words)

        return eventually(lambda: next(filter(has_all, list(self.messages.values())), None))

    def click(self, message: Message, label: str, user: str) -> None:
        [button] = [it for it in buttons(message) if it["text"]["text"] == label]
        payload = {
            "type": "block_actions",
            "user": {"id": user, "username": "someone"},
            "channel": {"id": CHANNEL},
            "actions": [button],
        }
        envelope_id = str(len(self.acknowledged))
        envelope = SocketModeRequest("interactive", envelope_id, payload).to_dict() | {"type": "interactive"}
        eventually(lambda: self.socket is not None and not self.socket.closed)
        assert self.socket is not None
        self.run(self.socket.send_json(envelope))
        eventually(lambda: SocketModeResponse(envelope_id).to_dict() in self.acknowledged)


def buttons(message: Message) -> list[Message]:
    return [button for block in message["blocks"] for button in block.get("elements", [])]


def validate(message: Message) -> None:
    assert message["channel"] == CHANNEL
    assert 0 < len(message["blocks"]) <= 50
    for sent in message["blocks"]:
        block = Block.parse(sent)
        assert block is not None
        assert block.to_dict() == sent
        assert "text" not in sent or sent["text"]["type"] == "plain_text"
