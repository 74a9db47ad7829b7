"""What a collector is sent, read by OpenTelemetry's own protobuf definitions."""

import json
import threading
from collections.abc import Iterator
from typing import Any

import pytest
from mcp import Client
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from conftest import Cameleer, Handler, eventually, listening

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
META: Any = {"traceparent": f"00-{TRACE}-{PARENT}-01"}


class Collector:
    def __init__(self) -> None:
        self.spans: list[Any] = []
        self.logs: list[Any] = []
        self.bodies = b""
        self.parents: list[str] = []
        self.url = ""
        self.is_up = threading.Event()
        self.is_up.set()

    def take(self, path: str, body: bytes) -> None:
        self.bodies += body
        if path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        else:
            for logs in ExportLogsServiceRequest.FromString(body).resource_logs:
                assert attributes(logs.resource)["service.name"] in ("orders", "front")
                self.logs += [log for scope in logs.scope_logs for log in scope.log_records]

    def span(self, name: str, kind: int) -> Any:
        return eventually(lambda: [it for it in self.spans if (it.name, it.kind) == (name, kind)])[0]


def attributes(of: Any) -> dict[str, Any]:
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in of.attributes}


@pytest.fixture
def collector(cameleer: Cameleer) -> Iterator[Collector]:
    """It also stands in for the payments service, and notes the parents that this is told."""
    collector = Collector()

    class Endpoint(Handler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if not self.path.startswith("/v1/"):
                collector.parents.append(self.headers["traceparent"])
            elif collector.is_up.is_set():
                collector.take(self.path, body)
            else:
                collector.is_up.wait()
                return self.send_error(400)
            return self.answer("application/x-protobuf", "")

    with listening(Endpoint) as collector.url:
        cameleer.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
        yield collector
        collector.is_up.set()


@pytest.mark.anyio
async def test_one_trace_runs_from_the_client_through_a_gateway_to_the_service(
    cameleer: Cameleer, collector: Collector
) -> None:
    orders = cameleer.serve_refunds(collector.url, options="&approval=never")
    (cameleer.folder / "front.json").write_text(json.dumps({"mcpServers": {"shop": {"url": orders}}}))
    front = cameleer.serve("--import", "front.json", "--prop", "camel.ai.mcp.shop.approval=never")
    async with Client(front) as client:
        assert not (await client.call_tool("shop_refund", {"orderId": "PRIVATE-7"}, meta=META)).is_error

    chain = [
        collector.span("tools/call shop_refund", Span.SPAN_KIND_SERVER),
        collector.span("tools/call refund", Span.SPAN_KIND_CLIENT),
        collector.span("tools/call refund", Span.SPAN_KIND_SERVER),
        collector.span("POST", Span.SPAN_KIND_CLIENT),
    ]
    assert {span.trace_id.hex() for span in chain} == {TRACE}
    assert [it.parent_span_id.hex() for it in chain] == [PARENT, *(it.span_id.hex() for it in chain[:-1])]
    assert collector.parents == [f"00-{TRACE}-{chain[-1].span_id.hex()}-01"]
    expected = {"mcp.method.name": "tools/call", "gen_ai.tool.name": "refund", "cameleer.status": "completed"}
    assert expected.items() <= attributes(chain[2]).items()
    eventually(lambda: sum(log.trace_id.hex() == TRACE for log in collector.logs) == 2)
    assert b"PRIVATE" not in collector.bodies


@pytest.mark.anyio
async def test_a_wait_is_told_apart_and_its_run_joins_the_trace(
    cameleer: Cameleer, collector: Collector
) -> None:
    url = cameleer.serve_refunds(collector.url, "--prop=camel.ai.telemetry.arguments=true")
    async with Client(url) as client:
        await client.call_tool("refund", {"orderId": "A-1", "note": "ghp_" + "a1B2" * 9}, meta=META)
    cameleer.run("tool", "approve", cameleer.waiting()[0])

    waited = collector.span("tools/call refund", Span.SPAN_KIND_SERVER)
    ran = collector.span("execute_tool refund", Span.SPAN_KIND_INTERNAL)
    assert {"error.type": "tool_error", "cameleer.status": "approval-required"}.items() <= attributes(
        waited
    ).items()
    assert ran.parent_span_id == waited.span_id
    assert collector.span("POST", Span.SPAN_KIND_CLIENT).parent_span_id == ran.span_id
    assert json.loads(attributes(waited)["gen_ai.tool.call.arguments"])["orderId"] == "A-1"
    assert [record["traceId"] for record in cameleer.records()] == [TRACE, TRACE]
    assert b"ghp_" not in collector.bodies


def test_a_collector_that_hangs_holds_no_call_and_misses_no_record(
    cameleer: Cameleer, collector: Collector
) -> None:
    collector.is_up.clear()
    cameleer.serve_refunds(collector.url)
    assert all(cameleer.park(str(order)) for order in range(20))
    cameleer.run("stop")

    collector.is_up.set()
    cameleer.serve_refunds(collector.url)
    records = cameleer.records()
    eventually(lambda: len(collector.logs) >= len(records))
    assert [json.loads(log.body.string_value) for log in collector.logs] == records
