"""Real servers, directly and through the gateway over HTTP, with the official Python client."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp_types import (
    CreateMessageResult,
    ElicitResult,
    ListRootsResult,
    PromptReference,
    ResourceTemplateReference,
)

from conftest import REPOSITORY, Cameleer

HERE = Path(__file__).parent
# They differ between the eras, and not between a server and the gateway.
OF_THE_ERA = ("resultType", "ttlMs", "cacheScope")


def scenario(name: str, folder: Path) -> Any:
    text = (HERE / "servers/steps.json").read_text()
    for word, path in {"CLIENTS": HERE, "TARGET": REPOSITORY / "target", "FOLDER": folder}.items():
        text = text.replace(word, str(path))
    return json.loads(text)[name]


def renew(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", str(folder)], check=True)
    (folder / "old.txt").write_text("kept")


def comparable(value: Any, name: str) -> Any:
    """`value` without the time of day, our names and our `_meta`."""
    if isinstance(value, str):
        value = value.removeprefix(f'The MCP server "{name}" asks: ')
        return re.sub(r"\d+:\d\d:\d\d", "TIME", value)
    if isinstance(value, list):
        return [comparable(item, name) for item in value]
    if not isinstance(value, dict):
        return value
    ours = ("io.cameleer/", "io.modelcontextprotocol/", "progressToken", *OF_THE_ERA)
    fields = {key: comparable(field, name) for key, field in value.items() if not key.startswith(ours)}
    return {key: field for key, field in fields.items() if (key, field) != ("_meta", {})}


async def take_step(client: Client, prefix: str, heard: list[Any], method: str, *given: Any) -> Any:
    async def hear_progress(*progress: Any, **_: Any) -> None:
        heard.append(progress)

    name: Any
    arguments: Any
    name, arguments = [*given, None, None][:2]
    match method:
        case "tools/call":
            return await client.call_tool(prefix + name, arguments or {}, progress_callback=hear_progress)
        case "prompts/get":
            return await client.get_prompt(prefix + name, arguments or {})
        case "resources/read":
            return await client.read_resource(name)
        case "completion/complete" if "://" in name:
            return await client.complete(ResourceTemplateReference(uri=name), arguments)
        case "completion/complete":
            return await client.complete(PromptReference(name=prefix + name), arguments)
        case "tools/list":
            return await client.list_tools()
        case "prompts/list":
            return await client.list_prompts()
        case "resources/list":
            return await client.list_resources()
        case _:
            return await client.list_resource_templates()


async def transcript(server: Any, mode: str, steps: list[Any], folder: Path, prefix: str) -> list[Any]:
    """The instructions, and for each step its answer and what was told and asked on the way."""
    heard: list[Any] = []

    async def elicit(context: Any, params: Any) -> ElicitResult:
        heard.append(params.model_dump(mode="json", by_alias=True, exclude_none=True))
        return ElicitResult(action="accept", content={"name": "Ann"})

    async def sample(context: Any, params: Any) -> CreateMessageResult:
        heard.append(params.model_dump(mode="json", by_alias=True, exclude_none=True))
        said = {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Oslo"}}
        return CreateMessageResult.model_validate(said)

    async def roots(context: Any) -> ListRootsResult:
        return ListRootsResult.model_validate({"roots": [{"uri": folder.as_uri(), "name": "work"}]})

    renew(folder)
    async with Client(
        server, mode=mode, elicitation_callback=elicit, sampling_callback=sample, list_roots_callback=roots
    ) as client:
        lines: list[Any] = [client.instructions]
        for method, *given in steps:
            if method == "settle":
                # The filesystem server says nowhere that it has taken in the roots.
                await anyio.sleep(0.5)
                continue
            try:
                result = await take_step(client, prefix, heard, method, *given)
                answer = result.model_dump(mode="json", by_alias=True, exclude_none=True)
            except MCPError as error:
                answer = {"error": [error.code, error.message]}
            for field in {"tools", "prompts", "resources", "resourceTemplates"} & set(answer):
                named = [item | {"name": item["name"].removeprefix(prefix)} for item in answer[field]]
                answer[field] = sorted(named, key=lambda item: item["name"])
            lines.append([method, given, answer, heard.copy()])
            heard.clear()
        return lines


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("name", ["everything", "filesystem", "memory", "git", "time", "old"])
async def test_the_answers_are_equal(cameleer: Cameleer, name: str, mode: str) -> None:
    folder = cameleer.folder / "work"
    server = scenario(name, folder)
    program, *arguments = server["command"]
    variables = {"MEMORY_FILE_PATH": str(folder / "memory.json")}
    entry = {"command": program, "args": arguments, "env": variables}
    (cameleer.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"up": entry}}))
    options = ["--prop=camel.ai.mcp.up.approval=never", "--prop=camel.ai.mcp.up.startTimeout=1m"]
    url = cameleer.serve("--import", "mcp.json", *options)

    itself = StdioServerParameters(command=program, args=arguments, env=variables)
    own_mode = "legacy" if server.get("breaksAtTheNewEra") else mode
    with anyio.fail_after(120):
        direct = await transcript(itself, own_mode, server["steps"], folder, "")
        through = await transcript(url, mode, server["steps"], folder, "up_")
    for expected, got in zip(direct, through, strict=True):
        assert comparable(got, "up") == comparable(expected, "up")
