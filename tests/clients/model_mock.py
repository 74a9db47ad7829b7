"""A model that runs a list of shell commands, in the wire formats of four coding agents."""

import json
from collections.abc import Callable
from typing import Any

from conftest import Handler

Json = dict[str, Any]
# The number of the step, and its command. After the last one, the model only says "Done."
Step = tuple[int, str | None]
USAGE = {"input_tokens": 1, "output_tokens": 1}


def anthropic(request: Json, step: Step) -> list[Json]:
    number, command = step
    block: Json = {"type": "text", "text": ""}
    delta: Json = {"type": "text_delta", "text": "Done."}
    if command:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    message = {"id": f"msg_{number}", "role": "assistant", "model": request["model"], "usage": USAGE}
    stop = {"stop_reason": "tool_use" if command else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "type": "message", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": USAGE},
        {"type": "message_stop"},
    ]


def responses(request: Json, step: Step) -> list[Json]:
    number, command = step
    item: Json = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done."}],
    }
    if command:
        arguments = json.dumps({"cmd": command})
        item = {
            "type": "function_call",
            "call_id": f"c{number}",
            "name": "exec_command",
            "arguments": arguments,
        }
    return [
        {"type": "response.created", "response": {"id": f"r{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"r{number}"}},
    ]


def gemini(request: Json, step: Step) -> list[Json]:
    call = {"functionCall": {"name": "run_shell_command", "args": {"command": step[1]}}}
    content = {"role": "model", "parts": [call if step[1] else {"text": "Done."}]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


def chat(request: Json, step: Step) -> list[Json]:
    number, command = step
    delta: Json = {"role": "assistant", "content": "Done."}
    if command:
        function = {"name": "bash", "arguments": json.dumps({"command": command, "description": "a step"})}
        call = {"index": 0, "id": f"c{number}", "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [call]}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if command else "stop"}
    return [{"id": f"r{number}", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}]


# A part of the path, what marks a tool's result in a request, and the events of the answer.
FORMATS: list[tuple[str, str, Callable[[Json, Step], list[Json]]]] = [
    ("/messages", '"type": "tool_result"', anthropic),
    ("/responses", '"type": "function_call_output"', responses),
    (":streamGenerateContent", '"functionResponse":', gemini),
    ("/chat/completions", '"role": "tool"', chat),
]


def scripted(commands: list[str], heard: list[str]) -> type[Handler]:
    """Each request that offers tools is added to `heard`."""

    class Model(Handler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            known = [(mark, answer) for path, mark, answer in FORMATS if path in self.path]
            if not known:
                self.send_error(404)
                return
            [(mark, answer)] = known
            number = len(commands)
            if request.get("tools"):
                heard.append(json.dumps(request))
                number = heard[-1].count(mark)
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for event in answer(request, (number, commands[number] if number < len(commands) else None)):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    return Model
