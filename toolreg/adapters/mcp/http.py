"""Serving over streamable HTTP, behind a token and a check of Host and Origin."""

from __future__ import annotations

import hmac
import os
from collections.abc import Sequence
from typing import Any

from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from toolreg.adapters.mcp.server import to_mcp
from toolreg.errors import ToolConfigError
from toolreg.markers import Secret
from toolreg.toolbox.box import Toolbox

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def asgi_app(
    toolbox: Toolbox,
    *,
    token: str | None = None,
    allow_anonymous: bool = False,
    allowed_hosts: Sequence[str] = (),
    allowed_origins: Sequence[str] = (),
    path: str = "/mcp",
    name: str = "toolreg",
    **context: Any,
) -> Starlette:
    """An app that keeps no sessions, so any worker can answer any request.

    Args:
        token: What clients send as a bearer token. By default, `TOOLREG_TOKEN`.
        allow_anonymous: Serve without one.
        allowed_hosts: The names by which clients reach it, besides loopback.
        allowed_origins: The web pages that may call it, besides those on loopback.
    """
    token = (token or os.environ.get("TOOLREG_TOKEN") or "").strip()
    if not token and not allow_anonymous:
        raise ToolConfigError(
            "The MCP app needs a bearer token: set TOOLREG_TOKEN, or pass token=. "
            "Where something in front of it checks callers, pass allow_anonymous=True."
        )
    local = [f"{host}{port}" for host in _LOOPBACK for port in ("", ":*")]
    guard = TransportSecuritySettings(
        allowed_hosts=[*local, *(h + port for h in _listed(allowed_hosts) for port in ("", ":*"))],
        allowed_origins=[*(f"http://{host}" for host in local), *_listed(allowed_origins)],
    )
    app = to_mcp(toolbox, name, **context).streamable_http_app(
        streamable_http_path=path, stateless_http=True, transport_security=guard
    )
    if token:
        app.add_middleware(_RequireToken, Secret(token))
    return app


def _listed(given: Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


class _RequireToken:
    def __init__(self, app: ASGIApp, token: Secret) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http":
            scheme, _, sent = Headers(scope=scope).get("Authorization", "").partition(" ")
            matches = hmac.compare_digest(sent.strip().encode("latin-1"), self._token.encode())
            if scheme.lower() != "bearer" or not matches:
                challenge = {"WWW-Authenticate": "Bearer"}
                answer = PlainTextResponse("The bearer token is missing or wrong.", 401, challenge)
        await answer(scope, receive, send)
