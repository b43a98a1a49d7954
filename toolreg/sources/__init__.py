"""What brings in many tools at once: MCP servers, clients of your own, and REST APIs."""

from toolreg.kinds.rest.auth import BearerAuthenticator
from toolreg.sources.mcp.clients import HttpClient, StdioClient
from toolreg.sources.remote import ToolClient, ToolInfo

__all__ = ["BearerAuthenticator", "HttpClient", "StdioClient", "ToolClient", "ToolInfo"]
