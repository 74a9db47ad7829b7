"""The example's refund conversation in each provider's format, paused in the middle and approved."""

import json
import urllib.request

import pytest

from conftest import REPOSITORY, Cameleer, Handler, listening
from formats import ANSWER, FORMATS, Request, Turn

TURNS = [Turn("lookup"), Turn("refund"), Turn(None)]


@pytest.mark.parametrize("name", FORMATS)
def test_a_refund_is_paused_and_approved(
    cameleer: Cameleer, backend: tuple[str, list[str]], name: str
) -> None:
    (endpoint, wire), (payments, paid) = FORMATS[name], backend
    responses = [wire.respond(turn) for turn in TURNS]
    requests: list[Request] = []

    class Model(Handler):
        def do_POST(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            requests.append(Request(self.path, headers, self.rfile.read(int(headers["content-length"]))))
            body = responses[len(requests) - 1]
            if isinstance(body, list):
                events = [*map(json.dumps, body), "[DONE]"]
                self.answer("text/event-stream", "".join(f"data: {event}\n\n" for event in events))
            else:
                self.answer("application/json", json.dumps(body))

    with listening(Model) as model:
        properties = [
            f"agent.model={endpoint.replace('URL', model)}",
            f"payments.endpoint={payments}?httpMethod=POST",
        ]
        routes = str(REPOSITORY / "examples/agents/support-agent.camel.yaml")
        url = cameleer.serve(routes, *(f"--prop={it}" for it in properties)).removesuffix("/mcp")

        def say(text: str) -> str:
            request = urllib.request.Request(
                f"{url}/support/1", text.encode(), {"content-type": "text/plain"}
            )
            with urllib.request.urlopen(request) as response:
                return str(response.read().decode())

        assert "approval" in say("Order A1 came broken.")
        [waiting] = cameleer.run("tool", "approvals")["approvals"]
        assert (waiting["arguments"], paid) == ({"orderId": "A1"}, [])
        assert cameleer.run("tool", "approve", waiting["handle"])["status"] == "completed"
        assert say("Any news?") == ANSWER

    results = [wire.check(request) for request in requests]
    assert [len(each) for each in results] == [0, 1, 2]
    assert "damaged in transit" in results[2][0]
    assert (results[2][1], len(paid)) == ("Refunded order A1", 1)
    assert sum("chunks" in line for line in cameleer.run("log")["lines"]) == (2 if "streaming" in name else 0)
