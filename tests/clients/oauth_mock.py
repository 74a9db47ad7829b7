"""A remote MCP server with one tool, which is its own authorization server and lets everyone log in."""

import json
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from conftest import Handler

TOKEN = "made-up-token"


def needing_a_login(tool: dict[str, Any]) -> type[Handler]:
    """It lists `tool` as that is at the time."""

    class Server(Handler):
        def reply(self, document: object) -> None:
            self.answer("application/json", json.dumps(document))

        def empty(self, status: int, *header: str) -> None:
            self.send_response(status)
            if header:
                self.send_header(*header)
            self.end_headers()

        def do_GET(self) -> None:
            base = f"http://{self.headers['host']}"
            if self.path.startswith("/.well-known/oauth-protected-resource"):
                self.reply({"resource": f"{base}/mcp", "authorization_servers": [base]})
            elif self.path.startswith("/.well-known/oauth-authorization-server"):
                endpoints = {
                    f"{it}_endpoint": f"{base}/{it}" for it in ("authorization", "token", "registration")
                }
                self.reply({"issuer": base, "code_challenge_methods_supported": ["S256"]} | endpoints)
            elif self.path.startswith("/authorization"):
                asked = parse_qs(urlsplit(self.path).query)
                answer = urlencode({"code": "made-up", "state": asked["state"][0]})
                self.empty(302, "location", f"{asked['redirect_uri'][0]}?{answer}")
            else:
                self.empty(405)

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            if self.path == "/registration":
                self.reply(json.loads(body) | {"client_id": "made-up"})
            elif self.path == "/token":
                self.reply({"access_token": TOKEN, "token_type": "Bearer"})
            elif self.headers["authorization"] != f"Bearer {TOKEN}":
                self.empty(401, "www-authenticate", "Bearer")
            else:
                self.serve(json.loads(body))

        def serve(self, request: dict[str, Any]) -> None:
            results = {
                "initialize": {
                    "protocolVersion": "2025-11-25",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "issues", "version": "1"},
                },
                "tools/list": {"tools": [tool]},
            }
            if "id" not in request:
                self.empty(202)
            elif request["method"] in results:
                self.reply({"jsonrpc": "2.0", "id": request["id"], "result": results[request["method"]]})
            else:
                unknown = {"code": -32601, "message": "Method not found"}
                self.reply({"jsonrpc": "2.0", "id": request["id"], "error": unknown})

    return Server
