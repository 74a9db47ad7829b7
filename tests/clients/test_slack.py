"""People are asked in Slack, and decide there."""

import json
import os
import signal
from collections.abc import Iterator

import pytest

from conftest import Cameleer, Handler, eventually, listening
from slack_mock import Message, Slack, buttons

Backend = tuple[str, list[str]]


@pytest.fixture
def slack() -> Iterator[Slack]:
    mock = Slack()
    yield mock
    mock.run(mock.runner.cleanup())
    assert mock.faults == []


def labels(message: Message) -> list[str]:
    return [button["text"]["text"] for button in buttons(message)]


def test_only_an_operators_click_decides(cameleer: Cameleer, backend: Backend, slack: Slack) -> None:
    payments, paid = backend
    cameleer.serve_refunds(payments, *slack.flags(), "--console")
    note = "<!channel> <https://x.example|click> password: hunter2hunter2"
    handle = cameleer.park("A-1", "--principal", "<@U0ANN>", note=note)
    message = slack.message(handle, "<!channel> <https://x.example|click>", "the tool is destructive")
    assert labels(message) == ["Approve", "Deny", "Allow for an hour", "Open"]
    assert "<" not in message["text"]
    assert "hunter2" not in json.dumps(message)
    assert message["unfurl_links"] is False

    slack.click(message, "Approve", "U0EVE")
    assert "slack:U0EVE is not an operator" in json.dumps(eventually(lambda: slack.whispers))
    assert cameleer.waiting() == [handle]

    slack.click(message, "Approve", "U0ANN")
    assert labels(slack.message(handle, "A-1", "approved by ann (slack:U0ANN)", "it completed")) == []
    slack.click(message, "Approve", "U0ANN")
    eventually(lambda: "already approved" in json.dumps(slack.whispers))
    assert (paid, len(slack.messages)) == (["/orders/A-1/refund"], 1)


def test_the_other_buttons_and_a_decision_elsewhere(
    cameleer: Cameleer, backend: Backend, slack: Slack
) -> None:
    payments, paid = backend
    cameleer.serve_refunds(payments, *slack.flags())
    denied, elsewhere, allowed = (cameleer.park(order) for order in "ABC")
    long = cameleer.park("D", note="é" * 6000)
    assert labels(slack.message(long, "cut here")) == ["Deny"]

    slack.click(slack.message(denied), "Deny", "U0ANN")
    slack.message(denied, "Outcome: denied by ann")
    cameleer.run("tool", "deny", elsewhere, "--by", "ben", "--reason", "by hand")
    slack.message(elsewhere, "Outcome: denied by ben", "by hand")
    slack.click(slack.message(allowed), "Allow for an hour", "U0ANN")
    slack.message(allowed, "it completed")
    assert cameleer.run("tool", "call", "refund", "--args", '{"orderId": "E"}')["status"] == "completed"
    assert len(paid) == 2


def test_slack_users_are_verified_approvers_and_count_once(
    cameleer: Cameleer, backend: Backend, slack: Slack
) -> None:
    payments, paid = backend
    policy = "groups: {finance: [slack:U0ANN, slack:U0BEN, 'unix:*']}\n"
    policy += "rules: [{name: two, then: ask, approvers: {group: finance, count: 2}}]"
    (cameleer.folder / "policy.yaml").write_text(policy)
    account = os.popen("id -un").read().strip()
    same_person = f"--prop=camel.ai.notify.slack.operators={account}=U0ANN"
    cameleer.serve_refunds(payments, *slack.flags(), same_person, "--policy", "policy.yaml")
    handle = cameleer.run("tool", "call", "refund", "--args", "{}", "--principal", "bot")["handle"]
    # Its maker cannot approve it, by any door.
    slack.click(slack.message(handle, "Approved by 0 of 2"), "Approve", "U0ANN")
    eventually(lambda: "made the call" in json.dumps(slack.whispers))

    slack.click(slack.message(handle), "Approve", "U0BEN")
    slack.message(handle, "Approved by 1 of 2. slack:U0BEN")
    assert paid == []


def test_a_429_a_lost_connection_and_a_crash_lose_no_request(
    cameleer: Cameleer, backend: Backend, slack: Slack
) -> None:
    payments, paid = backend
    cameleer.serve_refunds(payments, *slack.flags())
    told = cameleer.park("A")
    slack.message(told)
    slack.limited = 1000
    untold = cameleer.park("B")
    eventually(lambda: slack.limited < 1000)
    os.kill(cameleer.run("ps")["integrations"][0]["pid"], signal.SIGKILL)
    eventually(lambda: cameleer.run("ps").get("integrations", []) == [])

    slack.limited = 1
    cameleer.serve_refunds(payments, *slack.flags())
    slack.message(untold)
    eventually(lambda: slack.connections == 2)
    assert slack.socket is not None
    slack.run(slack.socket.close())
    eventually(lambda: slack.connections == 3)
    slack.run(slack.socket.send_json({"type": "disconnect", "reason": "refresh_requested"}))
    eventually(lambda: slack.connections == 4)

    slack.click(slack.message(told), "Approve", "U0ANN")
    slack.message(told, "it completed")
    assert (len(paid), len(slack.messages)) == (1, 2)
    log = (cameleer.folder / "home/logs/orders.log").read_text()
    assert "429" in log
    assert "made-up" not in log


def test_a_flood_is_one_message_and_buries_nobody(cameleer: Cameleer, backend: Backend, slack: Slack) -> None:
    cameleer.serve_refunds(backend[0], *slack.flags())
    for number in range(30):
        cameleer.park(str(number), "--principal", "runaway")
    other = cameleer.park("A", "--principal", "calm")
    slack.message("25 more call(s)", "25 of refund from runaway", "cameleer tool review orders")
    slack.message(other)
    assert len(slack.messages) == 7


def test_gathered_calls_are_reminded_of_together(cameleer: Cameleer, backend: Backend, slack: Slack) -> None:
    cameleer.serve_refunds(backend[0], *slack.flags(), options="&approvalTimeout=15s")
    for number in range(7):
        cameleer.park(str(number))
    slack.message("2 more call(s)")
    slack.message("2 more call(s) still wait")


def test_a_reminder_comes_before_the_expiry(cameleer: Cameleer, backend: Backend, slack: Slack) -> None:
    cameleer.serve_refunds(backend[0], *slack.flags(), options="&approvalTimeout=8s")
    handle = cameleer.park("A")
    slack.message(handle, "Outcome: expired")
    first, reminder = slack.messages
    assert slack.messages[reminder]["thread_ts"] == first


def test_an_unknown_outcome_is_settled_with_a_click(cameleer: Cameleer, slack: Slack) -> None:
    class HangsUp(Handler):
        def do_POST(self) -> None:
            self.close_connection = True

    with listening(HangsUp) as payments:
        cameleer.serve_refunds(payments, *slack.flags(), options="&approval=never")
        handle = cameleer.park("A")
    message = slack.message(handle, "is unknown")
    assert labels(message) == ["It was done", "It was not done", "Run again"]
    slack.click(message, "It was not done", "U0ANN")
    slack.message(handle, "settled by ann", "it was not done")
