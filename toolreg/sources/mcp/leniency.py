"""The SDK refuses a whole reply for one fault in it. This keeps what can be used."""

from __future__ import annotations

from typing import Any

from mcp.client import MCPMessage, SendNext
from mcp_types import Tool


async def lenient(message: MCPMessage[Any], send: SendNext) -> Any:
    """A middleware, which sees a reply before the SDK checks it."""
    reply = await send(message)
    if message.method == "tools/list" and isinstance(tools := reply.get("tools"), list):
        named = [tool for tool in tools if isinstance(tool, dict) and tool.get("name")]
        return reply | {"tools": [*map(_acceptable, named)]}
    if message.method == "tools/call" and "structuredContent" in reply:
        return {"content": []} | reply
    return reply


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
