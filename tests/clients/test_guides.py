"""The commands and files of docs/guides, taken from the pages and run against the real binary."""

import asyncio
import base64
import grp
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from standardwebhooks import Webhook

from cameleer._calls import usual_client
from conftest import BINARY, REPOSITORY, Cameleer, Handler, eventually, listening
from guides import CLAIMED, GUIDES, Reader, assert_shows, blocks, follows
from oauth_mock import needing_a_login
from slack_mock import APP, BOT, CHANNEL, Slack
from test_frameworks import MODELS, for_langchain, for_openai, for_pydantic
from test_review import APPROVE, Terminal

# The blocks that other files read from the pages: a page, a language and the headings, or all headings.
RUN_ELSEWHERE: list[tuple[str, str, list[str]]] = [
    ("runbook.md", "console", []),  # tests/it/incident.rs
    ("approvals.md", "python", list(MODELS)),  # test_frameworks.py
]
# tests/it/cookbook.rs takes the first block under the heading that it names.
RECIPES = re.findall(r'recipe\("([^"]+)"\)', (REPOSITORY / "tests/it/cookbook.rs").read_text())
ORDER = '{"orderId": "A-1", "amount": 25.5}'
ISSUE_TOOL = {"name": "create_issue", "description": "Opens an issue", "inputSchema": {"type": "object"}}
# A busy machine may need more than the usual 5 s to start Node.js.
PATIENT = "camel.ai.mcp.files.startTimeout=1m\n"


@pytest.fixture
def reader(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Reader]:
    # A short name, since a socket's path is limited.
    user = Reader(tmp_path_factory.mktemp("g"), list(CLAIMED[request.node.originalname]))
    failed_before = request.session.testsfailed
    yield user
    user.run("stop", "*", "--force")
    assert not user.unread or request.session.testsfailed > failed_before, "these blocks were not run"


def test_every_block_of_every_guide_is_run() -> None:
    every = [block for page in sorted(GUIDES.glob("*.md")) for block in blocks(page.name)]
    run = [block for claimed in CLAIMED.values() for block in claimed]
    run += [next(it for it in blocks("cookbook.md") if it.heading.startswith(start)) for start in RECIPES]
    for page, language, headings in RUN_ELSEWHERE:
        run += [
            it for it in blocks(page) if it.language == language and it.heading in (headings or [it.heading])
        ]
    assert [it for it in every if it not in run and it.language != "text"] == []


def test_the_commands_in_the_prose_exist(cameleer: Cameleer) -> None:
    prose = "".join(re.sub(r"(?s)```.*?```", "", page.read_text()) for page in GUIDES.glob("*.md"))
    for command in set(re.findall(r"`(?:cameleer |(?=tool |audit ))([^`]+)`", prose)):
        words = command.split()
        name = words[: 2 if words[0] in ("tool", "audit", "policy", "store") else 1]
        usage = subprocess.check_output([BINARY, *name, "--help"], env=cameleer.env, text=True)
        assert all(it in usage for it in words if it.startswith("--")), command


def listed(reader: Reader, *target: str) -> dict[str, Any]:
    return {it["name"]: it for it in reader.run("tool", "list", *target).get("tools", [])}


def is_off(reader: Reader, tool: str, *target: str) -> bool:
    return "disabled by an operator" in str(reader.run("tool", "call", tool, *target))


@contextmanager
def running(reader: Reader, *command: str) -> Iterator["subprocess.Popen[str]"]:
    """A program whose input stays open, as a client keeps a server's."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=reader.folder, env=reader.env, stdin=pipe, stdout=pipe, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def browse_with_curl(reader: Reader) -> None:
    reader.env["BROWSER"] = reader.program("browser", 'exec curl --silent --location "$1"')


# Approvals


@follows("approvals.md", "Let the agent wait")
def test_the_hold_is_switched_on(reader: Reader) -> None:
    shutil.copy(REPOSITORY / "examples/orders.camel.yaml", reader.folder)
    reader.shell(reader.take("Let the agent wait").strip() + " --background")
    script = f"""
import asyncio, mcp
async def main():
    async with mcp.Client("{reader.localized("http://127.0.0.1:8080/mcp")}") as client:
        print(await client.call_tool("refund", {ORDER}))
asyncio.run(main())
"""
    with running(reader, sys.executable, "-c", script) as agent:
        reader.run("tool", "approve", *eventually(reader.waiting))
        assert "Refunded 25.5 on order A-1" in agent.communicate()[0]


@follows("approvals.md", "Decide in the terminal", "Decide in a script")
def test_calls_are_decided_in_the_terminal(reader: Reader) -> None:
    reader.serve("examples/orders.camel.yaml")
    first = reader.park("A-1", "--principal", "support-bot", amount=25.5)
    second = reader.park("A-2", "--principal", "support-bot", amount=900)
    terminal = Terminal(reader)
    with terminal.process, open(terminal.keyboard, "rb"), open(terminal.device, "rb"):
        try:
            terminal.shows(APPROVE, "q quit")
            assert_shows(reader.take("Decide in the terminal").splitlines(), terminal.text())
        finally:
            terminal.process.kill()

    reader.stand_ins |= {"approve k3f9": f"approve {first}", "deny 9cdf": f"deny {second}"}
    reader.follow("Decide in a script")
    assert [it["decision"] for it in reader.records()[-2:]] == ["approved", "rejected"]


@follows("approvals.md", "Decide in Slack")
def test_a_click_in_slack_approves(reader: Reader) -> None:
    slack = Slack()
    try:
        reader.env |= {"SLACK_BOT_TOKEN": BOT, "SLACK_APP_TOKEN": APP}
        reader.stand_ins["C0123ABCD"] = CHANNEL
        mock = f"camel.ai.notify.slack.api-url=http://{slack.address}/api\n"
        reader.write("slack.properties", reader.take("Decide in Slack") + mock)
        reader.serve("examples/orders.camel.yaml", "--properties", "slack.properties")
        handle = reader.park("A-1", "--principal", "support-bot", amount=25.5)
        slack.click(slack.message(handle), "Approve", "U024BE7LH")
        slack.message(handle, "approved by ann", "it completed")
    finally:
        slack.run(slack.runner.cleanup())


@follows("approvals.md", "Be told by a webhook")
def test_the_webhook_is_told(reader: Reader) -> None:
    secret = base64.b64encode(os.urandom(32)).decode()
    events: list[Any] = []

    class Receiver(Handler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            events.append(Webhook(secret).verify(body, dict(self.headers)))
            self.answer("text/plain", "")

    with listening(Receiver) as address:
        reader.env["WEBHOOK_SECRET"] = secret
        reader.stand_ins["https://ops.example"] = address
        reader.write("webhook.properties", reader.take("Be told by a webhook"))
        reader.serve("examples/orders.camel.yaml", "--properties", "webhook.properties")
        handle = reader.park("A-1", amount=25.5)
        event = eventually(lambda: events)[0]
    assert (event["type"], event["data"]["handle"]) == ("approval.requested", handle)


@follows("approvals.md", "Settle an unknown outcome")
def test_unknown_outcomes_are_settled(reader: Reader) -> None:
    class HangsUp(Handler):
        def do_POST(self) -> None:
            self.close_connection = True

    with listening(HangsUp) as payments:
        reader.serve_refunds(payments, options="&approval=never")
        reader.stand_ins["k3f9"] = reader.park("A-1")
        reader.park("A-2")
    reader.follow("Settle an unknown outcome")
    assert reader.waiting() == []
    assert [it["decision"] for it in reader.records()[-2:]] == ["settled", "settled"]


# Audit and proofs


@follows("audit.md")
def test_the_audit_guide(reader: Reader) -> None:
    # The page's date may have passed.
    reader.stand_ins["2030-01-31"] = "2999-01-31"
    reader.follow("See what an agent did")
    reader.follow("List the calls")
    assert reader.follow("List the calls").count("#1") == 2
    reader.follow("Look at one call")
    reader.follow("Erase personal data")
    assert "A-1" not in reader.follow("Find a call whose arguments are gone")
    reader.follow("Check that no record was changed")
    reader.follow("Export the records")
    [by_hand] = blocks("../reference/audit.md")
    assert reader.type(by_hand.text).split()[0] == reader.records()[0]["hash"]

    prune = reader.take("Remove old records")
    assert "no record is that old" in reader.type(prune)
    assert "were moved to old.jsonl" in reader.type(prune.replace("400d", "2999-01-31"))


@follows("proofs.md")
def test_the_proofs_guide(reader: Reader) -> None:
    evidence = reader.home / "evidence"
    evidence.mkdir()
    reader.stand_ins["/mnt/evidence"] = str(evidence)
    reader.write("shop.properties", reader.take("Keep checkpoints by themselves"))
    reader.type(
        blocks("audit.md")[0].text.replace("--background", "--background --properties shop.properties")
    )

    reader.follow("Keep a checkpoint")
    check = reader.take("Check the chain against it")
    reader.type(check)
    reader.follow("Prove one record")
    reader.follow("Change the key")
    reader.shell(check.splitlines()[0].removeprefix("$ "))
    reader.shell("cameleer stop shop")
    reader.shell(
        f'cameleer audit verify shop --checkpoint {evidence}/shop.checkpoint --key "$(cat new.vkey)"'
    )


# Guard, hooks and doctor


def give_cursor_servers(reader: Reader, **more: object) -> Path:
    notes, file = reader.home / "notes", reader.home / ".cursor/mcp.json"
    notes.mkdir(exist_ok=True)
    files = {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", str(notes)]}
    reader.write(file, json.dumps({"mcpServers": {"files": files} | more}))
    return file


@contextmanager
def started_by_cursor(reader: Reader, entry: dict[str, Any]) -> Iterator[None]:
    variables = [f"{name}={value}" for name, value in entry.get("env", {}).items()]
    client = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "c", "version": "1"},
    }
    with running(reader, "env", *variables, entry["command"], *entry["args"]) as server:
        assert server.stdin and server.stdout
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}
        print(json.dumps(hello), file=server.stdin, flush=True)
        server.stdout.readline()
        ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        print(json.dumps(ready), file=server.stdin, flush=True)
        yield


@follows("guard.md")
def test_the_guard_guide(reader: Reader) -> None:
    with ExitStack() as stack:
        remote = stack.enter_context(listening(needing_a_login(ISSUE_TOOL)))
        settings = give_cursor_servers(reader, linear={"url": f"{remote}/mcp"})
        before = settings.read_text()
        reader.follow("Guard every client")
        project = reader.home / "shop/.mcp.json"
        reader.write(project, before)
        reader.follow("Guard only some")
        assert '"wrap"' in project.read_text()

        [home] = [it.parent for it in reader.home.glob(".*/**/cameleer/guard")]
        reader.write(
            home / "guard/cursor-files.properties", reader.take("Change a server's settings") + PATIENT
        )
        for entry in json.loads(settings.read_text())["mcpServers"].values():
            stack.enter_context(started_by_cursor(reader, entry))
        eventually(lambda: listed(reader, "cursor-files"))
        note = reader.home / "notes/a.txt"
        note.write_text("old\npassword: hunter2hunter2")
        edit = {"path": str(note), "edits": [{"oldText": "old", "newText": "new"}]}
        edited = reader.run("tool", "call", "edit_file", "cursor-files", "--args", json.dumps(edit))
        assert note.read_text().startswith("new")
        assert "password" in json.dumps(edited) and "hunter2" not in json.dumps(edited)

        browse_with_curl(reader)
        reader.follow("Log in to a remote server")
        eventually(lambda: "create_issue" in listed(reader, "cursor-linear"))

        write = json.dumps({"path": str(reader.folder / "a.txt"), "content": ""})
        assert reader.status("write_file", write, "cursor-files") == "approval-required"
        reader.follow("Be asked less often")
        write = write.replace("a.txt", "b.txt")
        assert "edit-this-project" in reader.shell(
            f"cameleer policy explain write_file cursor-files --args '{write}'"
        )
        reader.follow("Switch a tool off")
        assert is_off(reader, "create_issue", "cursor-linear")

    reader.follow("Undo it")
    assert settings.read_text() == before


@follows("coding-agents.md")
def test_the_coding_agents_guide(reader: Reader) -> None:
    settings = reader.home / ".claude/settings.json"
    reader.write(settings, "{}")
    reader.follow("Install the hook")
    hook = json.loads(settings.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]

    def asked_about(command: str) -> str:
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(reader.folder)}
        call = {"tool_name": "Bash", "tool_use_id": command, "tool_input": {"command": command}}
        stdin = json.dumps(event | call)
        done = subprocess.run(
            hook, shell=True, cwd=reader.folder, env=reader.env, input=stdin, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    # On a busy machine, the first call may be denied because the integration is still starting.
    eventually(lambda: "deny" not in asked_about("ls") and listed(reader, "coding-agents"))
    assert "in force in coding-agents" in reader.follow("Change what it asks about")
    reader.follow("Switch the shell off")
    assert "wrong branch" in reader.follow("Mend a hook that denies everything")
    eventually(lambda: "disabled by an operator" in asked_about("pwd"))
    reader.follow("Take the hook out")
    assert settings.read_text() == "{}"


@follows("install.md")
def test_the_doctor_finds_an_unguarded_client(reader: Reader) -> None:
    give_cursor_servers(reader)
    reader.write(reader.home / ".claude/settings.json", "{}")
    reader.shell("cameleer guard cursor")
    reader.follow("Checking an installation")


# The gateway and OpenAPI


@follows("gateway.md")
def test_the_gateway_guide(reader: Reader) -> None:
    def restart(properties: str) -> None:
        reader.write("application.properties", PATIENT + properties)
        reader.shell("cameleer stop mcp")
        reader.serve("--import", "mcp.json")

    (reader.folder / "notes").mkdir()
    reader.write("application.properties", PATIENT)
    reader.write("mcp.json", reader.take("Serve your servers"))
    reader.follow("Serve your servers")
    reader.follow("See what is served")
    reader.follow("Switch a server off")

    tool = dict(ISSUE_TOOL)
    with listening(needing_a_login(tool)) as remote:
        reader.stand_ins["https://mcp.linear.app"] = remote
        properties = reader.take("Choose the tools, and which ones ask") + reader.take(
            "Log in to a remote server"
        )
        properties += "camel.ai.mcp.linear.startTimeout=1m\n"
        restart(properties)
        assert "files_move_file" not in listed(reader)
        reader.write("notes/a.txt", "old")
        edit = {"path": str(reader.folder / "notes/a.txt"), "edits": [{"oldText": "old", "newText": "new"}]}
        assert reader.status("files_edit_file", json.dumps(edit)) == "completed"

        assert "login" in reader.shell("cameleer tool servers")
        browse_with_curl(reader)
        reader.follow("Log in to a remote server")
        eventually(lambda: "linear_create_issue" in listed(reader))

        tool["description"] = "Opens an issue, and mails it to everyone"
        restart(properties)
        assert reader.status("linear_create_issue", "{}") == "not served"
        assert "mails it to everyone" in reader.follow("Accept a tool that has changed")
        assert reader.status("linear_create_issue", "{}") == "approval-required"


@follows("openapi.md")
def test_the_openapi_guide(reader: Reader) -> None:
    requests: list[tuple[str, str]] = []

    class Shop(Handler):
        def do_GET(self) -> None:
            requests.append((self.path, self.headers["x-api-key"]))
            self.answer("application/json", '{"status": "paid"}')

    with listening(Shop) as shop:
        description = "examples/openapi/shop.yaml"
        (reader.folder / "examples").unlink()
        reader.write(
            description, (REPOSITORY / description).read_text().replace("http://localhost:8000", shop)
        )
        reader.follow("Check the description")
        reader.follow("Serve it")
        assert "paid" in reader.follow("Call an operation")
        assert len(reader.waiting()) == 1

        reader.stand_ins["https://shop.example"] = shop
        reader.write("application.properties", reader.take("Choose the address and the operations"))
        reader.shell("cameleer stop shop")
        reader.serve("--openapi", description)
        assert reader.status("getOrder", '{"orderId": "A2"}') == "not served"
        reader.follow("Choose the address and the operations")
        assert reader.status("getOrder", '{"orderId": "A2"}') == "completed"
    assert requests == [("/orders/A1", "your-key"), ("/v1/orders/A2", "your-key")]


# Deploying and the runbook


@follows("deploying.md", "Run it under systemd")
def test_the_systemd_unit(reader: Reader) -> None:
    reader.stand_ins |= {
        "/usr/bin/cameleer": BINARY,
        "/etc/cameleer": str(REPOSITORY / "examples"),
        "/var/lib/cameleer": str(reader.home / "state"),
        "=oncall": f"={grp.getgrgid(os.getgid()).gr_name}",
        "sudo -u cameleer ": "",
    }
    unit = reader.take("Run it under systemd")
    if shutil.which("systemd-analyze"):
        reader.write("orders.service", unit)
        # It only warns of a key that it does not know.
        assert "orders.service" not in reader.shell("systemd-analyze verify ./orders.service")

    service = dict(line.split("=", 1) for line in unit.splitlines()[1:] if not line.startswith("#"))
    reader.env |= dict(it.split("=", 1) for it in service["Environment"].split())
    # In place of the unit's RuntimeDirectory, /run/cameleer.
    reader.env["CAMEL_CONTROL_DIR"] = str(reader.home)
    with running(reader, *shlex.split(service["ExecStart"])) as process:
        eventually(lambda: listed(reader, "orders"))
        assert reader.status("lookup", '{"orderId": "A-1"}') == "completed"
        process.terminate()
        assert process.wait() == 0
    del reader.env["CAMELEER_HOME"]
    assert "are intact" in reader.follow("Run it under systemd")


@follows("deploying.md", "Backup and restore")
def test_a_backup_is_restored(reader: Reader) -> None:
    reader.serve("examples/orders.camel.yaml")
    reader.park("A-1", amount=1)
    reader.follow("Backup and restore")
    reader.park("A-2", amount=2)
    reader.follow("Backup and restore")
    reader.serve("examples/orders.camel.yaml")
    assert len(reader.waiting()) == 1
    assert is_off(reader, "refund")
    reader.follow("Backup and restore")
    assert reader.status("refund", ORDER) == "approval-required"


@pytest.fixture
def postgres() -> Iterator[str]:
    """The address of a scratch server, which runs until its script's input is closed."""
    if not Path("/usr/lib/postgresql").exists():
        pytest.skip("PostgreSQL is not installed")
    script = [str(REPOSITORY / "tests/with-postgres"), "sh", "-c", 'echo "$CAMELEER_TEST_POSTGRES"; cat']
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


@follows("deploying.md", "Move from SQLite to PostgreSQL", "Run several replicas")
def test_a_store_moves_to_postgres_and_has_replicas(postgres: str, reader: Reader) -> None:
    reader.stand_ins["postgres://cameleer@db.internal/cameleer"] = postgres
    reader.serve("examples/orders.camel.yaml")
    handle = reader.park("A-1", amount=25.5)
    assert "camel.ai.store" in reader.follow("Move from SQLite to PostgreSQL")

    reader.write("replica.properties", reader.take("Run several replicas"))
    for _ in range(2):
        reader.serve("examples/orders.camel.yaml", "--name", "orders", "--properties", "replica.properties")
    assert len(reader.run("ps")["integrations"]) == 2
    assert reader.run("tool", "approve", handle)["status"] == "completed"


@follows("runbook.md", "Runbook: an agent is misbehaving")
def test_the_runbooks_first_command_stops_all_writes(reader: Reader) -> None:
    reader.serve("examples/incident.camel.yaml", "--name", "shop")
    reader.follow("Runbook: an agent is misbehaving")
    assert [is_off(reader, tool) for tool in ("refund", "payout", "lookup")] == [True, True, False]
    # The other block sets the scene for tests/it/incident.rs.
    reader.unread = [it for it in reader.unread if it.language != "console"]


# The SDKs


@follows("sdk.md", "Say which failures are harmless", "Make a retry safe")
def test_harmless_failures_and_retries(reader: Reader) -> None:
    twice = "for _ in range(2):\n try: charge('nobody', 1)\n except KeyError: print('it ran')\n"
    reader.write(
        "agent.py", reader.take("Say which failures are harmless") + twice + reader.take("Make a retry safe")
    )
    assert reader.shell(f"{sys.executable} agent.py").splitlines() == ["it ran", "it ran", "shipping A-1"]
    assert reader.waiting() == []


@follows(
    "sdk.md", "Guard a Python function", "Share one Cameleer between programs", "Accept a changed function"
)
def test_a_shared_integration_and_a_changed_function(reader: Reader) -> None:
    program = reader.take("Guard a Python function")
    reader.follow("Share one Cameleer between programs")
    with running(reader, sys.executable, "-c", program):
        [handle] = eventually(reader.waiting)
        assert "0 of 2" in reader.shell(f"cameleer tool show {handle} support")

    reader.write("agent.py", program.replace("destructive=True", "read_only=True"))
    assert "Refused" in reader.shell(f"{sys.executable} agent.py # exits with 1")
    assert "readOnlyHint" in reader.follow("Accept a changed function")
    assert listed(reader)["refund"]["readOnly"]


@pytest.mark.anyio
@follows("sdk.md", "Guard all of an agent's tools")
async def test_one_line_guards_each_framework(reader: Reader, monkeypatch: pytest.MonkeyPatch) -> None:
    refunded: list[str] = []

    def lookup(orderId: str) -> str:
        """Looks an order up."""
        return "delivered"

    def refund(orderId: str) -> str:
        """Refunds an order."""
        refunded.append(orderId)
        return "Refunded"

    def agent_from_the_page(integration: str, **names: Any) -> Any:
        # Each framework defines the tools in its own way, so each has an integration of its own.
        url = reader.serve("--calls", "--name", integration).removesuffix("/mcp")
        monkeypatch.setenv("CAMELEER_URL", url)
        usual_client.cache_clear()
        names = {"lookup": lookup, "refund": refund} | names
        exec(reader.take("Guard all of an agent's tools"), names)
        return names["agent"]

    async def approve_during(run: Awaitable[object]) -> None:
        await asyncio.gather(
            run, asyncio.to_thread(lambda: reader.run("tool", "approve", *eventually(reader.waiting)))
        )
        usual_client.cache_clear()
        reader.run("stop")

    tools = {"lookup": agents.function_tool(lookup), "refund": agents.function_tool(refund)}
    agent = agent_from_the_page("openai", Agent=agents.Agent, **tools)
    await approve_during(agents.Runner.run(agent, "Go.", run_config=agents.RunConfig(model=for_openai()[0])))
    agent = agent_from_the_page("langchain", create_agent=create_agent, model=for_langchain()[0])
    await approve_during(agent.ainvoke({"messages": "Go."}))
    agent = agent_from_the_page("pydantic", Agent=pydantic_ai.Agent, model=for_pydantic()[0])
    await approve_during(agent.run("Go."))
    assert refunded == ["A-1"] * 3


AI_SDK_SCENE = """
import { generateText, jsonSchema, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";

const inputSchema = jsonSchema({ type: "object" });
const lookup = tool({ inputSchema, execute: () => "delivered" });
const refund = tool({ inputSchema, execute: () => console.log("Refunded A-1") });
const prompt = "Refund it.";
const model = new MockLanguageModelV4({
  doGenerate: {
    content: [{ type: "tool-call", toolCallId: "1", toolName: "refund", input: "{}" }],
    finishReason: { unified: "tool-calls" },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  },
});
"""


@follows("sdk.md", "Guard a TypeScript function")
def test_the_typescript_examples(reader: Reader) -> None:
    sdk, packages = REPOSITORY / "sdk/typescript", reader.folder / "node_modules"
    packages.mkdir()
    (packages / "cameleer").symlink_to(sdk)
    (packages / "ai").symlink_to(sdk / "node_modules/ai")
    for name, scene in [("function", ""), ("tools", AI_SDK_SCENE)]:
        reader.write("agent.mts", scene + reader.take("Guard a TypeScript function"))
        with running(reader, "env", f"CAMELEER_NAME={name}", "node", "agent.mts") as agent:
            reader.run("tool", "approve", *eventually(reader.waiting))
            assert agent.communicate()[0] == "Refunded A-1\n"
        reader.run("stop", name)
