"""A call through our MCP client against the bare SDK's, and loading a large OpenAPI description."""

import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

import yaml
from mcp import Client, StdioServerParameters

from tests.mcp_support import SERVE, Scripted, npm_program, serving
from tests.support import fields
from toolreg import Toolbox

ROUNDS, CALLS = 45, 20


async def ratios(target, server, name, arguments):
    """Ours over the SDK's, from async and from sync code. They take turns."""

    async def timed(call):
        start = time.perf_counter()
        for _ in range(CALLS):
            await call()
        return time.perf_counter() - start

    def blocking():
        start = time.perf_counter()
        assert all(box.call(f"s.{name}", arguments).success for _ in range(CALLS))
        return time.perf_counter() - start

    async with Client(target) as bare, Toolbox([{"mcpServers": {"s": server}}]) as box:
        await bare.list_tools()
        rounds = [
            (
                await timed(lambda: bare.call_tool(name, arguments)),
                await timed(lambda: box.acall(f"s.{name}", arguments)),
                blocking(),
            )
            for _ in range(ROUNDS)
        ]
    in_pairs = [(sdk, awaited / sdk, blocked / sdk) for sdk, awaited, blocked in rounds]
    floor, awaited, blocked = map(statistics.median, zip(*in_pairs, strict=True))
    return floor / CALLS * 1e6, awaited, blocked


def description(operations):
    text = {"type": "string", "description": "A field of this record, described at usual length."}
    schemas, paths = {}, {}
    for n in range(operations):
        parent = {"$ref": f"#/components/schemas/Record{n // 2}"}
        schemas[f"Record{n}"] = fields(parent=parent, **{f"field{i}": dict(text) for i in range(8)})
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/Record{n}"}}}
        paths[f"/records{n}/{{id}}"] = {
            "put": {
                "operationId": f"putRecord{n}",
                "parameters": [{"name": "id", "in": "path", "schema": dict(text)}],
                "requestBody": {"content": content},
                "responses": {"200": {"description": "The record, as it was stored."}},
            }
        }
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}


def measure():
    with tempfile.TemporaryDirectory() as folder, serving() as http:
        ours = {"command": SERVE[0], "args": SERVE[1:]}
        node = {"command": npm_program("mcp-server-everything"), "args": ["stdio"]}
        instant = Scripted(folder).server()
        for label, server, name, arguments, limit in [
            ("toolreg serve, stdio", ours, "pid", {}, 1.3),
            ("toolreg serve, HTTP", {"url": http.url}, "pid", {}, 1.3),
            ("server-everything, text", node, "echo", {"message": "hello"}, 1.3),
            ("server-everything, an image", node, "get-tiny-image", {}, 1.3),
            ("a server that answers at once", instant, "pid", {}, None),
        ]:
            target = server.get("url") or StdioServerParameters(**server)
            floor, awaited, blocked = asyncio.run(ratios(target, server, name, arguments))
            yield f"MCP, {label}: the bare SDK", floor, "µs", None
            yield f"MCP, {label}: acall", awaited, "x SDK", limit
            yield f"MCP, {label}: call", blocked, "x SDK", limit
        document = description(940)
        for kind, text in {"yaml": yaml.dump(document), "json": json.dumps(document)}.items():
            (path := Path(folder, f"api.{kind}")).write_text(text)
            start = time.perf_counter()
            box = Toolbox([{"openapi": path, "base_url": "http://127.0.0.1"}])
            label = f"OpenAPI: {len(box)} operations, {len(text) / 1e6:.1f} MB of {kind.upper()}"
            yield label, time.perf_counter() - start, "s", 3
