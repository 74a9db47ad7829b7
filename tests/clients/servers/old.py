"""`old.py TRANSPORT [PORT]`: a server for releases 1.6 and 1.9 of the Python SDK."""

import sys

from mcp.server.fastmcp import Context, FastMCP

server = FastMCP("old", instructions="Add before you greet.", host="127.0.0.1", port=int([*sys.argv, "0"][2]))


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers"""
    return a + b


@server.tool()
async def work(context: Context) -> str:
    """Reports as it goes"""
    await context.info("begun")
    await context.report_progress(1, 2)
    return "done"


@server.resource("notes://today")
def today() -> str:
    return "Nothing planned"


@server.resource("notes://day/{day}")
def day(day: str) -> str:
    return f"Nothing on {day}"


@server.prompt()
def greet(name: str) -> str:
    """Greets someone"""
    return f"Say hello to {name}"


server.run(sys.argv[1])
