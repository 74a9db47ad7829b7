"""`run openapi FILE...`: how much of a JSON description is published, and whether its requests are valid.

Each tool is called once, against a mock on loopback, with its required arguments and the optional ones that
are no lists or objects. openapi-core judges each request.
"""

import json
import os
import re
import sys
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from jsonschema_path import SchemaPath
from openapi_core import V30RequestValidator, V31RequestValidator
from openapi_core.testing import MockRequest
from werkzeug.datastructures import ImmutableMultiDict

from harness import CAMELEER, serving

METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
FORMATS = {
    "date-time": "2027-01-02T03:04:05Z",
    "date": "2027-01-02",
    "uri": "http://127.0.0.1/",
    "email": "a@shop.example",
    "byte": "AAAA",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
AS_JSON: Any = dict.fromkeys(("*/*", "application/merge-patch+json"), lambda body, **_: json.loads(body))
RECEIVED: list[Any] = []


class Mock(BaseHTTPRequestHandler):
    def take(self) -> None:
        address = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = MockRequest("http://127.0.0.1", self.command, address.path, headers=dict(self.headers))
        request.parameters.query = ImmutableMultiDict(parse_qsl(address.query, keep_blank_values=True))
        request.body, request.content_type = body, self.headers.get("content-type", "")
        RECEIVED.append(request)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


for method in METHODS:
    setattr(Mock, f"do_{method.upper()}", Mock.take)


def example(schema: Any, root: Any, is_top: bool = False) -> Any:
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "enum" in schema:
        return next((it for it in schema["enum"] if it), None)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        own = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
        return example(
            choices[0] | own | {"required": choices[0].get("required", []) + own.get("required", [])}, root
        )
    if "allOf" in schema:
        return example(schema["allOf"][0], root)
    kind = schema.get("type", "object" if "properties" in schema else "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        fields = schema.get("properties", {})
        plain = [name for name, it in fields.items() if it.get("type") in ("string", "integer", "boolean")]
        optional = [name for name in plain if is_top and "pattern" not in fields[name]]
        return {name: example(fields.get(name, {}), root) for name in schema.get("required", []) + optional}
    if kind == "array":
        return [example(schema.get("items", {}), root)] * max(1, schema.get("minItems", 1))
    if kind == "string":
        return FORMATS.get(schema.get("format"), "a1".ljust(schema.get("minLength", 0), "x"))
    return True if kind == "boolean" else schema.get("minimum", 1)


def judge(validator: Any, request: Any) -> str:
    errors = list(validator.iter_errors(request))
    causes = (f"{type(it).__name__}: {it.__cause__ or it}" for it in errors)
    return re.sub(r"\s+", " ", next(causes, "accepted"))[:110]


def without_odd_styles(part: dict[str, Any]) -> dict[str, Any]:
    """openapi-core fails at a list or a union in the style `deepObject`, even if it is not sent."""
    return {key: value for key, value in part.items() if (key, value) != ("style", "deepObject")}


def measure(file: str, base: str) -> None:
    description = json.loads(Path(file).read_text(), object_hook=without_odd_styles)
    operations = [item[it] for item in description["paths"].values() for it in METHODS if it in item]
    # The mock is no server of theirs, and takes no credentials.
    for part in (description, *operations):
        part |= {"servers": [{"url": "/"}], "security": []}
    kind = V31RequestValidator if description["openapi"].startswith("3.1") else V30RequestValidator
    validator = kind(SchemaPath.from_dict(description), extra_media_type_deserializers=AS_JSON)

    options = (f"file={file}", f"baseUrl={base}", "approval=never")
    flags = [f"--prop=camel.ai.openapi.api.{option}" for option in options]
    flags += [f"--name={Path(file).stem}", "--prop=camel.server.mcp-page-size=1000000"]
    verdicts: Counter[str] = Counter()
    with serving(CAMELEER, "run", "--mcp", *flags, "--port") as server:
        connection = server.connect()
        tools = server.request(connection, "tools/list", {})["tools"]
        print(f"{Path(file).name}: {len(tools)} of {len(operations)} operations,", end=" ")
        print(f"a start of {server.start_seconds:.2f} s, {server.memory_mib():.0f} MiB", flush=True)
        for tool in tools:
            arguments = example(tool["inputSchema"], tool["inputSchema"], is_top=True)
            server.request(connection, "tools/call", {"name": tool["name"], "arguments": arguments})
            verdicts[judge(validator, RECEIVED.pop()) if RECEIVED else "the example was refused by us"] += 1
    for verdict, count in verdicts.most_common(8):
        print(f"  {count:5} {verdict}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, ThreadingHTTPServer(("127.0.0.1", 0), Mock) as mock:
        os.environ["CAMELEER_HOME"] = home
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        for name in sys.argv[1:]:
            measure(name, f"http://127.0.0.1:{mock.server_port}")
