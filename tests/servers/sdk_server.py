"""The SDK's own server, with sessions, on an inherited socket. Usage: FD sse|http."""

import socket
import sys

import uvicorn
from mcp.server import MCPServer

server = MCPServer("old")


@server.tool()
def double(n: int) -> int:
    """Double."""
    return 2 * n


app = server.sse_app(sse_path="/events") if sys.argv[2] == "sse" else server.streamable_http_app()
config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=0)
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
