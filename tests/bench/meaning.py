"""`run meaning CATALOG QUERIES`: search by words alone, and with a small real model on loopback.

CATALOG is a JSON list of MCP tools, or an OpenAPI description. QUERIES is as for `discovery`. The weight of
meaning was chosen on the even lines of a set, so the odd ones are reported apart.
"""

import json
import os
import sys
import tempfile
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean
from typing import Any

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

from discovery import CAMELEER_RUN, DISCOVERY, write_routes
from harness import Server, serving

# sentence-transformers/all-MiniLM-L6-v2, converted to ONNX.
MODEL = "Xenova/all-MiniLM-L6-v2"
onnxruntime.disable_telemetry_events()
SETTINGS = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
SETTINGS.truncation, SETTINGS.padding = Truncation(max_length=256), None
TOKENIZER = SETTINGS.compile()
SESSION = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


@cache
def embed(text: str) -> list[float]:
    ids = numpy.array([TOKENIZER.encode(text).ids], dtype=numpy.int64)
    inputs = {
        "input_ids": ids,
        "attention_mask": numpy.ones_like(ids),
        "token_type_ids": numpy.zeros_like(ids),
    }
    return list(SESSION.run(None, inputs)[0][0].mean(axis=0).tolist())


class Embeddings(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    texts = 0

    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        data = [{"index": index, "embedding": embed(text)} for index, text in enumerate(texts)]
        body = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        Embeddings.texts += len(texts)

    def log_message(self, *_: Any) -> None:
        pass


def wait_for_vectors() -> None:
    seen = -1
    while seen != Embeddings.texts:
        seen = Embeddings.texts
        time.sleep(4)


def report(name: str, server: Server, queries: list[Any]) -> float:
    """Returns the CPU time of one search."""
    connection, places, before = server.connect(), [], server.cpu_seconds()
    for query in queries:
        call = {"name": "search_tools", "arguments": {"query": query["query"]}}
        found = server.request(connection, "tools/call", call)["structuredContent"]["tools"]
        hits = (place for place, tool in enumerate(found) if tool["name"] in query["relevant"])
        places.append(next(hits, 5))
    cpu = (server.cpu_seconds() - before) / len(queries)
    parts = {"all": places, "even": places[::2], "odd": places[1::2]}
    recalls = (
        f"{it} {mean(p < 1 for p in some):.3f}, {mean(p < 5 for p in some):.3f}" for it, some in parts.items()
    )
    print(f"{name:12} recall at 1 and 5: {'; '.join(recalls)}. CPU {cpu * 1e3:.2f} ms", flush=True)
    return cpu


def main(catalog_file: str, queries_file: str, scratch: Path, endpoint: str) -> None:
    os.environ["CAMELEER_HOME"] = str(scratch)
    catalog = json.loads(Path(catalog_file).read_text())
    queries = [json.loads(line) for line in Path(queries_file).read_text().splitlines()]
    by_meaning = f"--prop=camel.ai.search.embeddings=openai:embeddings?model=m&apiKey=k&baseUrl={endpoint}"
    if isinstance(catalog, list):
        tools = [write_routes(catalog, 1, scratch / "tools.yaml")]
    else:
        tools = [
            f"--prop=camel.ai.openapi.api.{it}" for it in (f"file={catalog_file}", f"baseUrl={endpoint}")
        ]

    with serving(*CAMELEER_RUN, *DISCOVERY, *tools, "--port") as server:
        report("by words", server, queries)

    def with_meaning(name: str, *sources: str) -> float:
        with serving(*CAMELEER_RUN, *DISCOVERY, *sources, by_meaning, "--port") as server:
            wait_for_vectors()
            return report(name, server, queries)

    with_meaning("by meaning", *tools)
    if isinstance(catalog, list) and len(catalog) >= 1000:
        many = with_meaning("10,000 tools", write_routes(catalog[:1000], 10, scratch / "many.yaml"))
        # Among so few, a search is all embedding and transport.
        few = with_meaning("10 tools", write_routes(catalog[:10], 1, scratch / "few.yaml"))
        print(f"ranking 10,000 tools: {(many - few) * 1e3:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        main(sys.argv[1], sys.argv[2], Path(folder), f"http://127.0.0.1:{model.server_port}")
