"""The official Python client, over each transport and in each era."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp_types import CallToolResult, ElicitResult, ToolListChangedNotification

from conftest import BINARY, Cameleer

ROUTES = str(Path(__file__).with_name("tools.camel.yaml"))

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.parametrize("transport", ["http", "stdio"]),
    pytest.mark.parametrize("mode", ["auto", "legacy"]),
]


def text(result: CallToolResult) -> Any:
    return result.content[0].model_dump()["text"]


async def answer(context: Any, params: Any) -> ElicitResult:
    is_approval = "approve" in params.requested_schema["properties"]
    return ElicitResult(action="accept", content={"approve": True} if is_approval else {"list": "news"})


@asynccontextmanager
async def connect(
    cameleer: Cameleer, transport: str, mode: str, *flags: str, **options: Any
) -> AsyncIterator[Client]:
    stdio = StdioServerParameters(
        command=BINARY, args=["run", ROUTES, "--mcp-stdio", *flags], env=cameleer.env
    )
    server = cameleer.serve(ROUTES, *flags) if transport == "http" else stdio
    with anyio.fail_after(60):
        async with Client(server, mode=mode, elicitation_callback=answer, **options) as client:
            assert client.protocol_version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
            yield client


async def test_it_lists_calls_answers_and_sees_a_switch(
    cameleer: Cameleer, transport: str, mode: str
) -> None:
    changed = anyio.Event()

    async def hear(message: Any) -> None:
        if isinstance(message, ToolListChangedNotification):
            changed.set()

    async with connect(cameleer, transport, mode, message_handler=hear) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["subscribe", "weather"]
        assert text(await client.call_tool("weather", {"city": "Oslo"})) == "Oslo: 21 degrees"
        assert text(await client.call_tool("subscribe", {})) == "Joined news"

        if mode == "legacy":
            cameleer.run("tool", "disable", "weather")
            await changed.wait()
        else:
            async with client.listen(tools_list_changed=True) as changes:
                cameleer.run("tool", "disable", "weather")
                await anext(aiter(changes))
        assert [tool.name for tool in (await client.list_tools()).tools] == ["subscribe"]


async def test_it_searches_and_calls_what_it_found(cameleer: Cameleer, transport: str, mode: str) -> None:
    async with connect(cameleer, transport, mode, "--prop", "camel.server.mcp-discovery=true") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["call_tool", "search_tools"]
        found = (await client.call_tool("search_tools", {"query": "forecasts"})).structured_content["tools"][
            0
        ]
        call = {"name": found["name"], "arguments": dict.fromkeys(found["inputSchema"]["properties"], "Oslo")}
        assert text(await client.call_tool("call_tool", call)) == "Oslo: 21 degrees"

        # The list is not read again.
        cameleer.run("tool", "disable", "weather")
        assert (await client.call_tool("call_tool", call)).is_error
        assert text(await client.call_tool("call_tool", {"name": "subscribe"})) == "Joined news"
