"""For LangChain: `create_agent(model, [refund], middleware=[Guard(destructive=["refund"])])`."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, interrupt

from ._adapter import Options
from ._calls import Call, Replaced
from ._errors import ApprovalRequired, CameleerError, NoEffect
from ._values import as_result

Answer = ToolMessage | Command[Any]


class Declined(NoEffect):
    """LangChain has turned wrong arguments or a `ToolException` into this message."""

    def __init__(self, message: ToolMessage) -> None:
        super().__init__(message.text)
        self.message = message


@dataclass(kw_only=True, eq=False)
class Guard(Options, AgentMiddleware):
    """Put it last, so that it sees the call as it runs. With `pause`, a call that waits interrupts."""

    __hash__ = AgentMiddleware.__hash__

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Answer]
    ) -> Answer:
        while True:
            try:
                result = self.integration().run(
                    self._call(request), lambda _: checked(handler(request)), shown
                )
                return answer(request, result)
            except (CameleerError, Declined) as error:
                if refusal := self._refusal(request, error):
                    return refusal

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Answer]]
    ) -> Answer:
        async def run(_: object) -> Answer:
            return checked(await handler(request))

        while True:
            try:
                return answer(request, await self.integration().run_async(self._call(request), run, shown))
            except (CameleerError, Declined) as error:
                if refusal := self._refusal(request, error):
                    return refusal

    def _call(self, request: ToolCallRequest) -> Call:
        made = request.tool_call
        if not isinstance(request.tool, BaseTool):
            raise Declined(message(request, f"There is no tool named {made['name']}.", is_error=True))
        tool = convert_to_openai_tool(request.tool)["function"]
        names = [it.name for it in request.runtime.tools]
        definition = self.definition(made["name"], tool.get("description"), tool.get("parameters", {}), names)
        thread = request.runtime.config.get("configurable", {}).get("thread_id")
        conversation = None if thread is None else str(thread)
        return self.call(definition, made["args"], made["id"], conversation, (ToolException, GraphBubbleUp))

    def _refusal(self, request: ToolCallRequest, error: Exception) -> ToolMessage | None:
        """Nothing, if the run has been resumed and the call is to be made again."""
        if self.pause and isinstance(error, ApprovalRequired):
            interrupt({"tool": request.tool_call["name"], "handle": error.handle})
            return None
        return error.message if isinstance(error, Declined) else message(request, str(error), is_error=True)


def checked(result: Answer) -> Answer:
    if isinstance(result, ToolMessage) and result.status == "error":
        raise Declined(result)
    return result


def shown(result: Answer) -> Any:
    return as_result(result.content if isinstance(result, ToolMessage) else str(result))


def answer(request: ToolCallRequest, result: Answer | Replaced) -> Answer:
    if not isinstance(result, Replaced):
        return result
    return message(request, result.value if isinstance(result.value, str) else json.dumps(result.value))


def message(request: ToolCallRequest, text: str, is_error: bool = False) -> ToolMessage:
    made = request.tool_call
    return ToolMessage(
        text, tool_call_id=made["id"], name=made["name"], status="error" if is_error else "success"
    )
