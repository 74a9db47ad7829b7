"""A real FastAPI service, published from the description that it serves."""

import base64
import json
import socket
import threading
from collections.abc import Iterator
from typing import Annotated, Any

import pytest
import uvicorn
from fastapi import Depends, FastAPI, Form, Header, HTTPException, Query, UploadFile
from fastapi.openapi.models import OAuthFlowClientCredentials, OAuthFlows
from fastapi.security import HTTPBasic, HTTPBasicCredentials, OAuth2
from mcp import Client
from pydantic import BaseModel

from conftest import Cameleer, eventually

TOKENS: list[str] = []
api = FastAPI(generate_unique_id_function=lambda route: route.name)
oauth = OAuth2(flows=OAuthFlows(clientCredentials=OAuthFlowClientCredentials(tokenUrl="/token")))


class Part(BaseModel):
    name: str
    note: str | None = "none given"
    parts: list["Part"] = []


def signed_in(authorization: Annotated[str, Depends(oauth)]) -> None:
    if authorization != f"Bearer {TOKENS[-1]}":
        raise HTTPException(401)


@api.post("/token", include_in_schema=False)
def token(client: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())]) -> dict[str, Any]:
    assert (client.username, client.password) == ("agent", "secret-of-the-agent")
    TOKENS.append(f"token-number-{len(TOKENS)}")
    return {"access_token": TOKENS[-1], "token_type": "Bearer", "expires_in": 3600}


@api.get("/shelves/{shelf}", dependencies=[Depends(signed_in)])
def look(shelf: str, size: Annotated[list[int] | None, Query()] = None, page: int = 1) -> dict[str, Any]:
    if shelf == "attic":
        raise HTTPException(404, "The shelves are named A to F.")
    return {"shelf": shelf, "size": size, "page": page}


@api.post("/parts")
def build(part: Part, idempotency_key: Annotated[str, Header()]) -> dict[str, Any]:
    return part.model_dump() | {"keyed": bool(idempotency_key)}


@api.post("/remarks")
def remark(text: Annotated[str, Form()], labels: Annotated[list[str], Form()]) -> dict[str, Any]:
    return {"text": text, "labels": labels}


@api.post("/photos")
async def upload(photo: UploadFile, title: Annotated[str, Form()]) -> dict[str, Any]:
    return {"title": title, "name": photo.filename, "bytes": list(await photo.read())}


@pytest.fixture
def url(cameleer: Cameleer) -> Iterator[str]:
    """The MCP endpoint of an integration in front of the service."""
    server = uvicorn.Server(uvicorn.Config(api, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        eventually(lambda: server.started)
        (cameleer.folder / "store.json").write_text(json.dumps(api.openapi()))
        options = [
            f"baseUrl=http://127.0.0.1:{listener.getsockname()[1]}",
            "clientId=agent",
            "clientSecret=secret-of-the-agent",
            "tools.remark.approval=never",
            "tools.upload.approval=never",
        ]
        properties = [f"--prop=camel.ai.openapi.store.{option}" for option in options]
        try:
            yield cameleer.serve("--openapi", "store.json", *properties)
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.anyio
async def test_a_read_signs_in_again_when_its_token_is_revoked(url: str) -> None:
    async with Client(url) as client:
        first = await client.call_tool("look", {"shelf": "é ?#", "size": [1, 2]})
        TOKENS.append("that of another client")
        second = await client.call_tool("look", {"shelf": "A"})
        missing = await client.call_tool("look", {"shelf": "attic"})
    assert first.structured_content == {"shelf": "é ?#", "size": [1, 2], "page": 1}
    assert second.structured_content == {"shelf": "A", "size": None, "page": 1}
    assert missing.is_error
    assert "named A to F" in missing.model_dump_json()


@pytest.mark.anyio
async def test_forms_and_files_arrive_whole(url: str) -> None:
    photo = {"filename": "a.png", "base64": base64.b64encode(bytes([0, 255, 13, 10])).decode()}
    async with Client(url) as client:
        remarked = await client.call_tool("remark", {"text": "a&b=c +é", "labels": ["x", "y"]})
        uploaded = await client.call_tool("upload", {"title": "One\r\n--two", "photo": photo})
    assert remarked.structured_content == {"text": "a&b=c +é", "labels": ["x", "y"]}
    assert uploaded.structured_content == {
        "title": "One\r\n--two",
        "name": "a.png",
        "bytes": [0, 255, 13, 10],
    }


@pytest.mark.usefixtures("url")
def test_a_write_waits_and_null_is_not_the_same_as_omitted(cameleer: Cameleer) -> None:
    arguments = json.dumps({"name": "cart", "note": None, "parts": [{"name": "wheel"}]})
    handle = cameleer.run("tool", "call", "build", "--args", arguments)["handle"]
    built = json.loads(cameleer.run("tool", "approve", handle)["text"])
    wheel = {"name": "wheel", "note": "none given", "parts": []}
    assert built == {"name": "cart", "note": None, "parts": [wheel], "keyed": True}
