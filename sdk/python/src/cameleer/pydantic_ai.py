"""For Pydantic AI: `Agent(model, tools=[refund], capabilities=[Guard(destructive=["refund"])])`."""

from dataclasses import dataclass
from typing import Any

import pydantic_ai
from pydantic_ai.capabilities import AbstractCapability, WrapToolExecuteHandler
from pydantic_ai.exceptions import ToolRetryError
from pydantic_ai.messages import ToolCallPart

from ._adapter import Options
from ._decorator import unwrap
from ._errors import ApprovalRequired, CameleerError

DECLINING = (pydantic_ai.ModelRetry, ToolRetryError, pydantic_ai.ApprovalRequired, pydantic_ai.CallDeferred)


@dataclass(kw_only=True)
class Guard(Options, AbstractCapability[Any]):
    """With `pause`, a call that waits ends the run with `DeferredToolRequests`."""

    async def wrap_tool_execute(
        self,
        ctx: pydantic_ai.RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: pydantic_ai.ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        names = (ctx.tool_manager and ctx.tool_manager.tools) or {}
        definition = self.definition(
            tool_def.name, tool_def.description, tool_def.parameters_json_schema, names
        )
        guarded = self.call(
            definition, call.args_as_dict(), call.tool_call_id, ctx.conversation_id, DECLINING
        )
        try:
            return unwrap(await self.integration().run_async(guarded, lambda _: handler(args)))
        except CameleerError as error:
            if self.pause and isinstance(error, ApprovalRequired):
                raise pydantic_ai.ApprovalRequired({"handle": error.handle}) from error
            return str(error)
