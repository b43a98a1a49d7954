"""A toolbox as an MCP server."""

from toolreg.errors import needing

with needing("mcp", "Serving MCP"):
    from toolreg.adapters.mcp.http import asgi_app
    from toolreg.adapters.mcp.server import to_mcp

__all__ = ["asgi_app", "to_mcp"]
