"""What brings in many tools at once: MCP servers, clients of your own, and REST APIs."""

from typing import TYPE_CHECKING

from toolreg.importing import lazily

if TYPE_CHECKING:
    from toolreg.kinds.rest.auth import BearerAuthenticator
    from toolreg.sources.mcp.clients import HttpClient, StdioClient
    from toolreg.sources.remote import ToolClient, ToolInfo
else:
    __getattr__ = lazily(
        __name__,
        {
            "BearerAuthenticator": "..kinds.rest.auth",
            "HttpClient": ".mcp.clients",
            "StdioClient": ".mcp.clients",
            "ToolClient": ".remote",
            "ToolInfo": ".remote",
        },
    )

__all__ = ["BearerAuthenticator", "HttpClient", "StdioClient", "ToolClient", "ToolInfo"]
