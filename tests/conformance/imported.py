"""The one fixture that is imported: a route asks one question at a time, and this asks three."""

from typing import Any

from mcp.server.mcpserver import Context, MCPServer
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


if __name__ == "__main__":
    server.run()
