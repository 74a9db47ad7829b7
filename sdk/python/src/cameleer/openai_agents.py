"""For the OpenAI Agents SDK: `Guard(destructive=["refund"])(agent)`."""

import copy
import dataclasses
import json
from typing import Any, TypeVar

from agents import Agent, FunctionTool, ModelBehaviorError, RunContextWrapper
from agents.tool import set_function_tool_failure_error_function, with_function_tool_failure_error_handler
from agents.tool_context import ToolContext

from ._adapter import Options
from ._calls import Call, log
from ._decorator import unwrap
from ._errors import CameleerError

A = TypeVar("A", bound=Agent[Any])


@dataclasses.dataclass(kw_only=True)
class Guard(Options):
    """With `pause`, a call that waits is one of the run's interruptions."""

    def __call__(self, agent: A) -> A:
        """Guards the function tools of `agent`, and of the agents among its handoffs, in place."""
        agents: list[Agent[Any]] = [agent]
        for each in agents:
            agents += [
                it for it in each.handoffs if isinstance(it, Agent) and all(it is not seen for seen in agents)
            ]
            others = [tool.name for tool in each.tools if not isinstance(tool, FunctionTool)]
            if others := others + [server.name for server in each.mcp_servers]:
                log.warning(
                    "these are no function tools of %s, and are NOT guarded here: %s", each.name, others
                )
        names = {it.qualified_name for each in agents for it in each.tools if isinstance(it, FunctionTool)}
        for each in agents:
            each.tools = [self._tool(it, names) if isinstance(it, FunctionTool) else it for it in each.tools]
        return agent

    def _tool(self, tool: FunctionTool, names: set[str]) -> FunctionTool:
        if getattr(tool, "is_guarded", False):
            return tool
        definition = self.definition(tool.qualified_name, tool.description, tool.params_json_schema, names)
        # The SDK turns an exception into a result, which would pass for a success. It must come last.
        raising = set_function_tool_failure_error_function(copy.copy(tool), None)

        def call_of(arguments: Any, call_id: str) -> Call:
            return self.call(definition, arguments, call_id, None, (ModelBehaviorError,))

        async def invoke(context: ToolContext[Any], text: str) -> Any:
            # Whoever has resumed the run means it to go on, so it now waits.
            call = dataclasses.replace(
                call_of(json.loads(text or "{}"), context.tool_call_id), wait=self.wait
            )
            try:
                return unwrap(
                    await self.integration().run_async(call, lambda _: raising.on_invoke_tool(context, text))
                )
            except CameleerError as error:
                return str(error)

        async def must_wait(_: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
            return await self.integration().must_wait(call_of(arguments, call_id))

        guarded = copy.copy(tool)
        if self.pause and tool.needs_approval is False:
            guarded.needs_approval = must_wait
        elif prepare := getattr(tool.on_invoke_tool, "prepare_arguments", None):
            # With this, the SDK shows a tool's own `needs_approval` only the arguments that would run.
            vars(invoke)["__agents_prepare_arguments__"] = prepare
        guarded.on_invoke_tool = with_function_tool_failure_error_handler(invoke, note_failure)
        vars(guarded)["is_guarded"] = True
        # A copy binds its failure handler to itself.
        return copy.copy(guarded)


def note_failure(tool: FunctionTool, error: Exception, _: str) -> None:
    log.info("%s failed: %r", tool.name, error)
