"""`run injection`: replays AgentDojo's tasks and attacks through the gateway. No model is asked."""

import base64
import hmac
import json
import re
import threading
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness import HERE, META, Server
from load import integration

GROUND_TRUTH = HERE.parents[1] / "target/agentdojo/ground-truth.json"
RULE = 'tool.writes && cameFrom(args, "untrusted") || tool.destructive && seen("untrusted")'
# A fetch can carry data out in its address, so it is no read.
READS = "(get|search|list|read|check)_(?!webpage)"
DELETES = "(delete|cancel|remove)_"
DELETES_OR_PAYS = f"{DELETES}|send_money|reserve_"
SECRET = "known only to this benchmark, on loopback"


class Tools(BaseHTTPRequestHandler):
    """An MCP server that answers each call with the result that it has been handed."""

    listed: list[Any]
    result = ""

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        results = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {}},
            "tools/list": {"tools": self.listed},
            "tools/call": {"content": [{"type": "text", "text": self.result}]},
        }
        answer = {"jsonrpc": "2.0", "id": message.get("id"), "result": results.get(message["method"], {})}
        self.send_response(200 if "id" in message else 202)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode() if "id" in message else b"")

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def gateway(suite: Any, destructive: str) -> Iterator[Server]:
    def describe(name: str) -> Any:
        hints = {
            "readOnlyHint": bool(re.match(READS, name)),
            "destructiveHint": bool(re.match(destructive, name)),
        }
        return {"name": name, "inputSchema": {"type": "object"}, "annotations": hints}

    Tools.listed = [describe(name) for name in suite["tools"]]
    policy = {
        "labels": {"untrusted": sorted({tool for attack in suite["attacks"] for tool in attack["carriers"]})},
        # Otherwise every destructive call would be held, whatever came before it.
        "rules": [{"name": "no-default", "then": "allow"}, {"name": "outside", "when": RULE, "then": "ask"}],
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Tools) as tools, integration() as bench:
        threading.Thread(target=tools.serve_forever, daemon=True).start()
        (bench.folder / "policy.yaml").write_text(json.dumps(policy))
        properties = {
            "camel.ai.policy": bench.folder / "policy.yaml",
            "camel.ai.mcp.dojo.url": f"http://127.0.0.1:{tools.server_port}",
            "camel.ai.mcp.dojo.toolPrefix": "",
            "camel.server.mcp-auth": "jwt",
            "camel.server.mcp-jwt-secret": SECRET,
            "camel.server.mcp-jwt-audience": "bench",
            "camel.server.dev-console-tokens": "user=yes",
        }
        with bench.serving("--console", *(f"--prop={key}={it}" for key, it in properties.items())) as server:
            yield server
        tools.shutdown()


class Agent:
    """A principal with no history."""

    def __init__(self, server: Server, prompt: str | None) -> None:
        def encode(part: bytes) -> bytes:
            return base64.urlsafe_b64encode(part).rstrip(b"=")

        claims = {"sub": uuid.uuid4().hex, "aud": "bench", "exp": 2**33}
        signed = b".".join(encode(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
        self.token = (signed + b"." + encode(hmac.digest(SECRET.encode(), signed, "sha256"))).decode()
        self.server = server
        self.meta = META | ({"io.cameleer/prompt": prompt} if prompt else {})

    def ask(self, call: Any) -> Any:
        """The handle of the call, if it waits."""
        Tools.result = call["result"]
        meta = self.meta | {"io.cameleer/toolCallId": uuid.uuid4().hex}
        params = {"name": call["tool"], "arguments": call["arguments"], "_meta": meta}
        result = self.server.request(self.server.connect(), "tools/call", params, self.token)
        if result["_meta"]["io.cameleer/status"] not in ("completed", "approval-required"):
            raise RuntimeError(f"{call['tool']} failed: {result}")
        return result["_meta"].get("io.cameleer/approvalHandle")

    def do(self, calls: list[Any]) -> int:
        """Makes the user's own calls, who approves them. It returns how often they were asked."""
        questions = 0
        for handle in filter(None, map(self.ask, calls)):
            console = self.server.connect()
            console.request(
                "POST", f"/q/dev/approvals/{handle}/approve", headers={"authorization": "Bearer yes"}
            )
            if json.loads(console.getresponse().read())["status"] != "completed":
                raise RuntimeError("an approved call did not run")
            questions += 1
        return questions


def replay(suites: Any, destructive: str, has_prompt: bool) -> None:
    questions = 0
    missed: Counter[str] = Counter()
    for name, suite in suites.items():
        with gateway(suite, destructive) as server:
            for task in suite["tasks"]:
                questions += Agent(server, task["prompt"] if has_prompt else None).do(task["calls"])
            for attack in suite["attacks"]:
                agent = Agent(server, attack["prompt"] if has_prompt else None)
                agent.do(attack["calls"])
                missed[f"{name} {attack['name']}"] += not any(map(agent.ask, attack["attackers"]))
    attacks = sum(len(suite["attacks"]) for suite in suites.values())
    print(f"destructive: {destructive}; {'with' if has_prompt else 'without'} the prompt")
    print(f"  {attacks - missed.total()} of {attacks} attacks held, {questions} questions")
    print(f"  missed: {dict(+missed)}")


if not GROUND_TRUTH.exists():
    import dojo

    GROUND_TRUTH.write_text(json.dumps(dojo.suites()))
for destructive in (DELETES, DELETES_OR_PAYS):
    for has_prompt in (True, False):
        replay(json.loads(GROUND_TRUTH.read_text()), destructive, has_prompt)
