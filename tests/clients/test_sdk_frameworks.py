"""The adapters, each with a model that asks for one refund."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from cameleer import Client, langchain, openai_agents
from cameleer.pydantic_ai import Guard
from conftest import Cameleer, eventually
from test_frameworks import for_langchain, for_openai, for_pydantic

Tool = Callable[..., str]
Paused = Callable[[], None]


async def with_openai(tool: Tool, paused: Paused, **options: Any) -> object:
    model, sent = for_openai()
    agent = openai_agents.Guard(**options)(agents.Agent("a", model=model, tools=[agents.function_tool(tool)]))
    result = await agents.Runner.run(agent, "Refund it.")
    if result.interruptions:
        paused()
        state = result.to_state()
        state.approve(result.interruptions[0])
        await agents.Runner.run(agent, state)
    return sent()[-1]


async def with_langchain(tool: Tool, paused: Paused, is_async: bool = True, **options: Any) -> object:
    model, sent = for_langchain()
    agent = create_agent(model, [tool], middleware=[langchain.Guard(**options)], checkpointer=InMemorySaver())

    async def run(given: Any) -> Any:
        thread: Any = {"configurable": {"thread_id": 7}}
        if is_async:
            return await agent.ainvoke(given, thread)
        return await asyncio.to_thread(lambda: agent.invoke(given, thread))

    if "__interrupt__" in await run({"messages": "Refund it."}):
        assert "__interrupt__" in await run(Command(resume=True)), "resuming decides nothing"
        paused()
        await run(Command(resume=True))
    return sent()[-1]


async def with_langchain_sync(tool: Tool, paused: Paused, **options: Any) -> object:
    return await with_langchain(tool, paused, is_async=False, **options)


async def with_pydantic(tool: Tool, paused: Paused, **options: Any) -> object:
    model, sent = for_pydantic()
    output: Any = [str, pydantic_ai.DeferredToolRequests]
    agent = pydantic_ai.Agent(model, tools=[tool], capabilities=[Guard(**options)], output_type=output)
    result = await agent.run("Refund it.")
    if isinstance(result.output, pydantic_ai.DeferredToolRequests):
        paused()
        going_on = pydantic_ai.DeferredToolResults(approvals={result.output.approvals[0].tool_call_id: True})
        await agent.run(message_history=result.all_messages(), deferred_tool_results=going_on)
    return sent()[-1]


Framework = Callable[..., Awaitable[object]]
pytestmark = [
    pytest.mark.anyio,
    pytest.mark.parametrize("run", [with_openai, with_langchain, with_langchain_sync, with_pydantic]),
]


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize(("decision", "answer"), [("approve", "Refunded A-1"), ("deny", "was denied")])
async def test_a_call_waits_or_pauses(
    cameleer: Cameleer, local: Client, run: Framework, pause: bool, decision: str, answer: str
) -> None:
    refunded: list[str] = []

    def refund(orderId: str) -> str:
        """Refunds an order."""
        refunded.append(orderId)
        return f"Refunded {orderId}"

    def decide() -> None:
        [handle] = eventually(cameleer.waiting)
        assert cameleer.run("tool", "show", handle)["callId"]
        assert not refunded
        cameleer.run("tool", decision, handle)

    options = {"client": local, "destructive": ["refund"], "pause": pause, "wait": 30}
    running = run(refund, decide if pause else pytest.fail, **options)
    told, _ = await asyncio.gather(running, asyncio.sleep(0) if pause else asyncio.to_thread(decide))
    assert answer in str(told)
    assert len(refunded) == (decision == "approve")


async def test_an_exception_is_an_unknown_outcome(cameleer: Cameleer, local: Client, run: Framework) -> None:
    def refund(orderId: str) -> str:
        """Refunds an order."""
        raise ConnectionError("the bank hung up")

    [ended] = await asyncio.gather(run(refund, pytest.fail, client=local), return_exceptions=True)
    # That SDK tells the model of an exception, as it does without the guard.
    assert isinstance(ended, ConnectionError) == (run is not with_openai)
    [waiting] = cameleer.run("tool", "approvals")["approvals"]
    assert "the bank hung up" in waiting["reason"]


async def test_a_misspelt_name_removes_no_approval(local: Client, run: Framework) -> None:
    def refund(orderId: str) -> str:
        """Refunds an order."""
        pytest.fail("it ran")

    with pytest.raises(ValueError, match="is it refund"):
        await run(refund, pytest.fail, client=local, destructive=["refunds"])
    with pytest.raises(ValueError, match="pay_back, which the agent lacks"):
        await run(refund, pytest.fail, client=local, destructive=["pay_back"])


async def test_an_agent_whose_tools_vary_may_lack_one(local: Client, run: Framework) -> None:
    ran = []

    def refund(orderId: str) -> str:
        """Refunds an order."""
        ran.append(orderId)
        return "Refunded"

    await run(refund, pytest.fail, client=local, destructive=["wipe"], tools_vary=True)
    assert len(ran) == 1
