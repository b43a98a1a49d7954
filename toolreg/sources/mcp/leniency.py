"""The SDK refuses a whole reply for one fault in it. This keeps what can be used."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from anyio.abc import ObjectReceiveStream
from mcp_types import JSONRPCResponse, Tool


@asynccontextmanager
async def lenient(transport: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    """A transport whose replies are mended before the SDK checks them."""
    async with transport as (incoming, outgoing):
        yield _Mended(incoming), outgoing


class _Mended(ObjectReceiveStream[Any]):
    def __init__(self, incoming: ObjectReceiveStream[Any]) -> None:
        self._incoming = incoming

    async def receive(self) -> Any:
        item = await self._incoming.receive()
        if isinstance(reply := getattr(item, "message", None), JSONRPCResponse):
            if "structuredContent" in reply.result:
                reply.result.setdefault("content", [])
            elif isinstance(tools := reply.result.get("tools"), list):
                named = [tool for tool in tools if isinstance(tool, dict) and tool.get("name")]
                reply.result["tools"] = [*map(_acceptable, named)]
        return item

    async def aclose(self) -> None:
        await self._incoming.aclose()


def schema_of(tool: Tool) -> Any:
    """As the server wrote it. It is checked later, and then costs only its own tool."""
    return (tool.meta or {}).get("schema") or {}


def _acceptable(tool: dict[str, Any]) -> dict[str, Any]:
    schema = tool.get("inputSchema")
    given = schema.get("properties") if isinstance(schema, dict) else None
    # The SDK reads the properties for arguments that must also travel as headers.
    properties = given.items() if isinstance(given, dict) else ()
    return {
        "name": str(tool["name"]),
        "description": str(tool.get("description") or ""),
        "inputSchema": {
            "type": "object",
            "properties": {name: child for name, child in properties if isinstance(child, dict)},
        },
        "_meta": {"schema": schema},
    }
