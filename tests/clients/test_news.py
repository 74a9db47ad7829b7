"""What a server announces between requests reaches a client of either era."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import anyio
import pytest
from mcp import Client
from mcp_types import TextContent

from conftest import REPOSITORY, Cameleer

COMMAND = f"{REPOSITORY}/target/mcp-1.9.2/bin/python {Path(__file__).with_name('servers')}/changing.py"


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore:resources/subscribe is removed")
@pytest.mark.parametrize(("mode", "updated"), [("legacy", "notes://all/today"), ("auto", "notes://all")])
async def test_updates_and_list_changes_arrive(cameleer: Cameleer, mode: str, updated: str) -> None:
    options = {"command": COMMAND, "approval": "never", "startTimeout": "1m"}
    url = cameleer.serve(
        "--name=news", *(f"--prop=camel.ai.mcp.up.{key}={it}" for key, it in options.items())
    )
    heard: dict[str, Any] = {}

    async def hear(message: Any) -> None:
        heard[message.method] = message.params

    async def wait_for(method: str) -> Any:
        while method not in heard:
            await anyio.sleep(0.01)
        return heard[method]

    with anyio.fail_after(60):
        async with Client(url, mode=mode, message_handler=hear) as client, AsyncExitStack() as listening:
            if mode == "legacy":
                await client.subscribe_resource("notes://all")
            else:
                await listening.enter_async_context(
                    client.listen(prompts_list_changed=True, resource_subscriptions=["notes://all"])
                )
            while (await client.call_tool("up_touch")).content == [TextContent(type="text", text="0")]:
                await anyio.sleep(0.01)
            assert (await wait_for("notifications/resources/updated")).uri == updated

            await client.call_tool("up_learn")
            await wait_for("notifications/prompts/list_changed")
            assert cameleer.run("tool", "list")["unaccepted"] == ["prompt:up_greet"]
