"""Clients of MCP servers. Only `clients` and `servers` can be imported without the SDK."""
