"""Each provider's wire format, judged by its vendor's own package: our requests, and the mock's responses."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import anthropic.types
import botocore.session
import ollama
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.validate import validate_parameters
from google.genai import types as google
from ollama._types import ChatRequest
from openai.types import chat, responses
from pydantic import TypeAdapter

KEY = "key-for-the-mock"
THOUGHT = "c2lnbmVk"


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    raw: bytes

    @property
    def body(self) -> Any:
        return json.loads(self.raw)


@dataclass
class Turn:
    """The model calls `tool`, or else it answers."""

    tool: str | None

    @property
    def id(self) -> str:
        return f"call_{self.tool}"


ARGUMENTS = {"orderId": "A1"}
ANSWER = "It is paid back."


def conforms(kind: Any, value: Any) -> Any:
    """`value`, if it is a `kind` with no field that the vendor does not know."""

    def exhaust(checked: Any) -> None:
        # pydantic checks the items of an Iterable only as they are read.
        if isinstance(checked, dict | list | Iterator):
            for item in checked.values() if isinstance(checked, dict) else checked:
                exhaust(item)

    adapter = TypeAdapter(kind)
    exhaust(adapter.validate_python(value, extra="forbid"))
    return value


class Format:
    """`check` returns the results in a request, and `respond` makes a body, or the events of a stream."""

    def check(self, request: Request) -> list[str]:
        raise NotImplementedError

    def respond(self, turn: Turn) -> Any:
        raise NotImplementedError


@dataclass
class ChatCompletions(Format):
    path: str = "/chat/completions"
    credential: tuple[str, str] = ("authorization", f"Bearer {KEY}")
    streams: bool = False

    def check(self, request: Request) -> list[str]:
        assert (request.path, request.headers[self.credential[0]]) == (self.path, self.credential[1])
        body, kinds = request.body, chat.completion_create_params
        for message in body["messages"]:
            # DeepSeek, Qwen and Kimi add this to OpenAI's format, and want it back.
            assert message.pop("reasoning_content", None) == (THOUGHT if "tool_calls" in message else None)
        streaming, whole = kinds.CompletionCreateParamsStreaming, kinds.CompletionCreateParamsNonStreaming
        conforms(streaming if self.streams else whole, body)
        return [message["content"] for message in body["messages"] if message["role"] == "tool"]

    def respond(self, turn: Turn) -> Any:
        text, finish = json.dumps(ARGUMENTS), "tool_calls" if turn.tool else "stop"
        call = {"id": turn.id, "type": "function", "function": {"name": turn.tool, "arguments": text}}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        head = {"id": "r", "created": 1, "model": "m"}
        if not self.streams:
            message = {"role": "assistant"} | ({"tool_calls": [call]} if turn.tool else {"content": ANSWER})
            choice = {"index": 0, "finish_reason": finish, "message": message}
            body = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
            conforms(chat.ChatCompletion, body)
            message["reasoning_content"] = THOUGHT
            return body
        start = call | {"index": 0, "function": {"name": turn.tool, "arguments": text[:5]}}
        pieces = [start, {"index": 0, "function": {"arguments": text[5:]}}]
        calling: list[dict[str, Any]] = [{"tool_calls": [piece]} for piece in pieces]
        deltas: list[Any] = [
            {},
            *(calling if turn.tool else [{"content": ANSWER[:5]}, {"content": ANSWER[5:]}]),
        ]
        choices = [[{"index": 0, "delta": delta}] for delta in deltas]
        choices.append([{"index": 0, "delta": {}, "finish_reason": finish}])
        chunks: list[Any] = [{"choices": choice} for choice in choices]
        events = [
            conforms(chat.ChatCompletionChunk, head | {"object": "chat.completion.chunk"} | chunk)
            for chunk in [*chunks, {"choices": [], "usage": usage}]
        ]
        deltas[0]["reasoning_content"] = THOUGHT
        return events


class Responses(Format):
    def check(self, request: Request) -> list[str]:
        assert (request.path, request.headers["authorization"]) == ("/responses", f"Bearer {KEY}")
        body = conforms(responses.response_create_params.ResponseCreateParamsNonStreaming, request.body)
        assert body["instructions"]
        assert "reasoning" not in body
        assert "prompt_cache_options" not in body
        calls, outputs = (
            [item for item in body["input"] if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        assert [call["call_id"] for call in calls] == [output["call_id"] for output in outputs]
        thoughts = [item["encrypted_content"] for item in body["input"] if item["type"] == "reasoning"]
        phases = [item["phase"] for item in body["input"] if item.get("role") == "assistant"]
        assert thoughts == [THOUGHT] * len(calls)
        assert phases == ["commentary"] * len(calls)
        return [output["output"] for output in outputs]

    def respond(self, turn: Turn) -> Any:
        call = {"type": "function_call", "call_id": turn.id, "name": turn.tool}
        text = [{"type": "output_text", "text": ANSWER, "annotations": []}]
        words = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": text}
        usage = {
            "input_tokens": 10,
            "output_tokens": 5,
            "total_tokens": 15,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        head = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
        tools = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        calling = [
            {"type": "reasoning", "id": f"rs_{turn.tool}", "summary": [], "encrypted_content": THOUGHT},
            words | {"phase": "commentary"},
            call | {"arguments": json.dumps(ARGUMENTS)},
        ]
        output = calling if turn.tool else [words | {"phase": "final_answer"}]
        return conforms(responses.Response, head | tools | {"output": output, "usage": usage})


class Ollama(Format):
    def check(self, request: Request) -> list[str]:
        assert request.path == "/api/chat"
        conforms(ChatRequest, request.body)
        results = [message for message in request.body["messages"] if message["role"] == "tool"]
        assert [result["tool_name"] for result in results] == ["lookup", "refund"][: len(results)]
        return [result["content"] for result in results]

    def respond(self, turn: Turn) -> Any:
        calls = [{"function": {"name": turn.tool, "arguments": ARGUMENTS}}]
        message = {"role": "assistant"} | ({"tool_calls": calls} if turn.tool else {"content": ANSWER})
        counts = {"prompt_eval_count": 10, "eval_count": 5}
        return conforms(
            ollama.ChatResponse, {"message": message, "done": True, "done_reason": "stop"} | counts
        )


def blocks(messages: Any, within: str = "content") -> list[Any]:
    return [block for message in messages if isinstance(message[within], list) for block in message[within]]


@dataclass
class Anthropic(Format):
    streams: bool = False

    def check(self, request: Request) -> list[str]:
        assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", KEY)
        assert request.headers["anthropic-version"] == "2023-06-01"
        shapes = anthropic.types.message_create_params
        streaming, whole = shapes.MessageCreateParamsStreaming, shapes.MessageCreateParamsNonStreaming
        body = conforms(streaming if self.streams else whole, request.body)
        ends = [body["tools"][-1], body["system"][-1], body["messages"][-1]["content"][-1]]
        assert all(end["cache_control"] == {"type": "ephemeral"} for end in ends)
        assert request.raw.count(b"cache_control") <= 4
        kinds = {kind: [it for it in blocks(body["messages"]) if it["type"] == kind] for kind in self.KINDS}
        assert [it["signature"] for it in kinds["thinking"]] == [THOUGHT] * len(kinds["tool_use"])
        return [result["content"] for result in kinds["tool_result"]]

    KINDS = ("thinking", "tool_use", "tool_result")

    def respond(self, turn: Turn) -> Any:
        calling = [
            {"type": "thinking", "thinking": "Let me see.", "signature": THOUGHT},
            {"type": "tool_use", "id": turn.id, "name": turn.tool, "input": ARGUMENTS},
        ]
        body = {"id": "r", "type": "message", "role": "assistant", "model": "m"} | {
            "content": calling if turn.tool else [{"type": "text", "text": ANSWER}],
            "stop_reason": "tool_use" if turn.tool else "end_turn",
            "usage": {"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 5},
        }
        message = conforms(anthropic.types.Message, body)
        if not self.streams:
            return message
        return [conforms(anthropic.types.RawMessageStreamEvent, event) for event in self.events(body)]

    @staticmethod
    def events(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Each text and input comes in two pieces."""
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
        for index, block in enumerate(message["content"]):
            if block["type"] == "tool_use":
                start, kind, field = block | {"input": {}}, "input_json_delta", "partial_json"
                whole = json.dumps(block["input"])
            else:
                field = block["type"]
                start = {name: field if name == "type" else "" for name in block}
                kind, whole = f"{field}_delta", block[field]
            deltas = [{"type": kind, field: piece} for piece in (whole[:5], whole[5:])]
            deltas += [{"type": "signature_delta", "signature": THOUGHT}] if "signature" in block else []
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        end = {"stop_reason": message["stop_reason"]}
        yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": 5}}
        yield {"type": "message_stop"}


@dataclass
class Gemini(Format):
    path: str
    credential: tuple[str, str]

    def check(self, request: Request) -> list[str]:
        assert (request.path, request.headers[self.credential[0]]) == (self.path, self.credential[1])
        kinds = {
            "contents": list[google.Content],
            "systemInstruction": google.Content,
            "tools": list[google.Tool],
            "generationConfig": google.GenerationConfig,
        }
        for name, value in request.body.items():
            conforms(kinds[name], value)
        parts = blocks(request.body["contents"], "parts")
        assert all(part["thoughtSignature"] == THOUGHT for part in parts if "functionCall" in part)
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        assert [result["name"] for result in results] == ["lookup", "refund"][: len(results)]
        return [result["response"]["output"] for result in results]

    def respond(self, turn: Turn) -> Any:
        call = {"functionCall": {"name": turn.tool, "args": ARGUMENTS}, "thoughtSignature": THOUGHT}
        content = {"role": "model", "parts": [call if turn.tool else {"text": ANSWER}]}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        body = {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}
        return conforms(google.GenerateContentResponse, body)


class Bedrock(Format):
    MODEL = "anthropic.claude-sonnet-4-5-v1:0"
    CONVERSE: Any = (
        botocore.session.Session().get_service_model("bedrock-runtime").operation_model("Converse")
    )

    def check(self, request: Request) -> list[str]:
        assert request.path == f"/model/{self.MODEL.replace(':', '%3A')}/converse"
        body = request.body
        validate_parameters(body | {"modelId": self.MODEL}, self.CONVERSE.input_shape)
        ends = [body["toolConfig"]["tools"][-1], body["system"][-1], body["messages"][-1]["content"][-1]]
        assert ends == [{"cachePoint": {"type": "default"}}] * 3
        roles = [message["role"] for message in body["messages"]]
        assert roles == (["user", "assistant"] * len(roles))[: len(roles)]
        self.check_signature(request)
        return [
            it["toolResult"]["content"][0]["text"] for it in blocks(body["messages"]) if "toolResult" in it
        ]

    def check_signature(self, request: Request) -> None:
        words = request.headers["authorization"].removeprefix("AWS4-HMAC-SHA256 ").split(",")
        fields = dict(word.strip().split("=") for word in words)
        signed = {name: request.headers[name] for name in fields["SignedHeaders"].split(";")}
        again = AWSRequest("POST", f"http://{request.headers['host']}{request.path}", signed, request.raw)
        again.context["timestamp"] = request.headers["x-amz-date"]
        signer = SigV4Auth(Credentials("AKID", KEY), "bedrock", "eu-west-1")
        assert fields["Credential"] == signer.scope(again)
        text = signer.string_to_sign(again, signer.canonical_request(again))
        assert fields["Signature"] == signer.signature(text, again)

    def respond(self, turn: Turn) -> Any:
        call = {"toolUse": {"toolUseId": turn.id, "name": turn.tool, "input": ARGUMENTS}}
        body = {
            "output": {
                "message": {"role": "assistant", "content": [call if turn.tool else {"text": ANSWER}]}
            },
            "stopReason": "tool_use" if turn.tool else "end_turn",
            "usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15},
            "metrics": {"latencyMs": 1},
        }
        validate_parameters(body, self.CONVERSE.output_shape)
        return body


BEARER = ("authorization", f"Bearer {KEY}")
VERTEX = "/v1/projects/p/locations/europe-west4/publishers/google/models/m:generateContent"

# Each endpoint, with `URL` where the mock's address goes.
FORMATS: dict[str, tuple[str, Format]] = {
    "chat": (f"openai:chat-completion?model=m&baseUrl=URL&apiKey={KEY}", ChatCompletions()),
    "streaming": (
        f"llm:chat-completion?provider=deepseek&model=m&baseUrl=URL&apiKey={KEY}&streaming=true"
        "&streamingChunkProcessor=log:chunks",
        ChatCompletions(streams=True),
    ),
    "responses": (f"openai:responses?model=m&baseUrl=URL&apiKey={KEY}", Responses()),
    "ollama": ("llm:chat-completion?apiFormat=ollama&model=m&baseUrl=URL", Ollama()),
    "azure": (
        f"azure-openai:chat?deploymentName=m&endpoint=URL&apiKey={KEY}",
        ChatCompletions("/openai/deployments/m/chat/completions?api-version=2024-10-21", ("api-key", KEY)),
    ),
    "anthropic": (f"anthropic:messages?model=m&baseUrl=URL&apiKey={KEY}", Anthropic()),
    "anthropic-streaming": (
        f"anthropic:messages?model=m&baseUrl=URL&apiKey={KEY}&streaming=true"
        "&streamingChunkProcessor=log:chunks",
        Anthropic(streams=True),
    ),
    "gemini": (
        f"gemini:chat?model=m&baseUrl=URL&apiKey={KEY}",
        Gemini("/v1beta/models/m:generateContent", ("x-goog-api-key", KEY)),
    ),
    "vertex": (f"google-vertexai:p:europe-west4:m?baseUrl=URL&accessToken={KEY}", Gemini(VERTEX, BEARER)),
    "bedrock": (
        f"aws-bedrock://claude?modelId={Bedrock.MODEL}&region=eu-west-1&uriEndpointOverride=URL"
        f"&accessKey=AKID&secretKey={KEY}&promptCaching=true",
        Bedrock(),
    ),
}
