"""A server at a URL, over streamable HTTP or the older SSE."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from toolreg.net.http import shown
from toolreg.sources.mcp.link import MAX_MESSAGE_BYTES, Link


@dataclass(kw_only=True)
class Http(Link):
    url: str
    headers: dict[str, str]
    #: The transport to use, then any to fall back on.
    transports: tuple[str, ...]
    _refusal: httpx2.Response | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.transports[0] == "sse":
            self.protocol = "legacy"

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        if self.transports[0] == "sse":
            async with sse_client(
                self.url, httpx_client_factory=self._client, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams:
                yield streams
            return
        async with (
            self._client() as client,
            streamable_http_client(
                self.url,
                http_client=client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,  # Or a caller would see a cancellation.
            ) as streams,
        ):
            yield streams

    def _client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        # Connecting and each call have their own deadlines.
        return httpx2.AsyncClient(
            headers=self.headers, timeout=None, event_hooks={"response": [self._note]}
        )

    async def _note(self, response: httpx2.Response) -> None:
        """The SDK reports every error status in the same words."""
        if response.request.method == "POST" or self.transports[0] == "sse":
            self._refusal = response if response.is_error else None

    def findings(self) -> str:
        return self.refusal() or f"Its URL is {shown(self.url)}."

    def refusal(self) -> str:
        if (refusal := self._refusal) is None:
            return ""
        hint = " Check the key in its headers." if refusal.status_code in (401, 403) else ""
        return f"{shown(self.url)} answered {refusal.status_code} {refusal.reason_phrase}.{hint}"

    def fallback(self) -> Link | None:
        status = self._refusal.status_code if self._refusal is not None else None
        if status in (400, 404, 405, 406) and self.transports[1:]:
            return replace(self, transports=self.transports[1:])
        return None
