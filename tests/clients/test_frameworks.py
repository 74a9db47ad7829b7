"""Each framework's lines from the manual finish one run, in which a person decides after three seconds."""

import ast
import asyncio
import time
from collections.abc import Callable
from typing import Any

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatResult
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from conftest import REPOSITORY, Cameleer, eventually

PAGE = (REPOSITORY / "docs/guides/approvals.md").read_text()
ORDER = {"orderId": "A-1"}
agents.set_tracing_disabled(True)

# A model that asks for the refund and then says "Done", and what it has been sent each time.
Scripted = tuple[Any, Callable[[], list[Any]]]


def for_openai() -> Scripted:
    model = ScriptedModel([[function_call("refund", ORDER, call_id="1")], [assistant_message("Done")]])
    return model, lambda: [call.input for call in model.calls]


def for_langchain() -> Scripted:
    sent: list[Any] = []

    class Model(GenericFakeChatModel):
        def bind_tools(self, *_: Any, **__: Any) -> Any:
            return self

        def _generate(self, messages: list[BaseMessage], *rest: Any, **named: Any) -> ChatResult:
            sent.append(messages)
            return super()._generate(messages, *rest, **named)

    asking = AIMessage("", tool_calls=[{"name": "refund", "args": ORDER, "id": "1"}])
    return Model(messages=iter([asking, AIMessage("Done")])), lambda: sent


def for_pydantic() -> Scripted:
    sent: list[Any] = []

    def respond(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
        sent.append(messages)
        return ModelResponse([ToolCallPart("refund", ORDER) if len(sent) == 1 else TextPart("Done")])

    return FunctionModel(respond), lambda: sent


MODELS = {"OpenAI Agents SDK": for_openai, "LangChain": for_langchain, "Pydantic AI": for_pydantic}


@pytest.mark.anyio
@pytest.mark.parametrize("framework", MODELS)
@pytest.mark.parametrize(("decision", "answer"), [("approve", "Refunded A-1"), ("deny", "denied by ann")])
async def test_one_run_spans_the_decision(
    cameleer: Cameleer,
    backend: tuple[str, list[str]],
    capsys: pytest.CaptureFixture[str],
    framework: str,
    decision: str,
    answer: str,
) -> None:
    payments, paid = backend
    flags = PAGE.split("orders.camel.yaml --mcp ")[1].splitlines()[0].split()
    url = cameleer.serve_refunds(payments, *flags)
    model, sent = MODELS[framework]()
    lines = PAGE.split(f"### {framework}\n\n```python\n")[1].split("```")[0]

    def decide() -> None:
        [handle] = eventually(cameleer.waiting)
        time.sleep(3)
        cameleer.run("tool", decision, handle, "--by", "ann")

    code = compile(lines, framework, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    await asyncio.gather(eval(code, {"url": url, "model": model}), asyncio.to_thread(decide))

    assert capsys.readouterr().out == "Done\n"
    [_, second] = sent()
    assert answer in str(second)
    assert "did not run again" not in str(second)
    assert len(paid) == (decision == "approve")
