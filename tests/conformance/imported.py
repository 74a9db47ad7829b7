"""The fixtures that no route can be: those with several questions at once, or with a JSON-RPC error."""

from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import MCPError
from mcp.types import InputRequiredResult, ToolAnnotations

QUESTIONS = {
    "user_name": {
        "method": "elicitation/create",
        "params": {"message": "Your name?", "requestedSchema": {"type": "object", "properties": {}}},
    },
    "greeting": {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 50}},
    "client_roots": {"method": "roots/list", "params": {}},
}

server = MCPServer("questions")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def test_input_required_result_multiple_inputs(context: Context[Any, Any]) -> str | InputRequiredResult:
    """A conformance fixture"""
    if set(context.input_responses or {}) == set(QUESTIONS):
        return "All three are answered."
    return InputRequiredResult.model_validate({"inputRequests": QUESTIONS, "requestState": "asked"})


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def multi_input(context: Context[Any, Any]) -> str | InputRequiredResult:
    """A conformance fixture"""
    forms = dict.fromkeys(["first", "second"], QUESTIONS["user_name"])
    if set(context.input_responses or {}) == set(forms):
        return "Both are answered."
    return InputRequiredResult.model_validate({"inputRequests": forms, "requestState": "asked"})


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def protocol_error_job() -> str:
    """A conformance fixture"""
    raise MCPError(-32603, "It fails")


if __name__ == "__main__":
    server.run()
