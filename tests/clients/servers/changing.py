"""A server on release 1.9 of the Python SDK, whose resource and prompts change when it is told so."""

from mcp.server.fastmcp import Context, FastMCP
from pydantic import AnyUrl

server = FastMCP("changing")
subscribed: list[AnyUrl] = []


@server._mcp_server.subscribe_resource()
async def subscribe(uri: AnyUrl) -> None:
    subscribed.append(uri)


@server.resource("notes://all")
def notes() -> str:
    return "Nothing planned"


@server.tool()
async def touch(context: Context) -> int:
    """Changes a part of each resource that is subscribed to, and says how many those are"""
    for uri in subscribed:
        await context.session.send_resource_updated(AnyUrl(f"{uri}/today"))
    return len(subscribed)


@server.tool()
async def learn(context: Context) -> None:
    """Adds a prompt"""
    server.prompt(name="greet")(lambda: "Hello")
    await context.session.send_prompt_list_changed()


server.run()
