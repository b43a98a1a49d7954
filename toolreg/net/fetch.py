"""The guarded fetch, for every URL that a model may choose."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError

from toolreg.bridge import start_thread
from toolreg.errors import ToolError, ToolServiceError, clip
from toolreg.net.addresses import is_allowed

_MAX_REDIRECTS = 5


class Fetched(NamedTuple):
    url: str
    content: bytes
    content_type: str


def fetch(
    url: str,
    *,
    allow_private: bool | Sequence[str] = False,
    max_bytes: int = 50 * 1024 * 1024,
    timeout: float = 30.0,
) -> Fetched:
    """GET an http(s) URL. `timeout` covers the whole fetch, and `max_bytes` the decoded body.

    No proxy, `.netrc` or cookie is used: a proxy would hide the address that is really reached.

    Raises:
        ToolError: The URL, an address or the size is refused.
        ToolServiceError: The server failed, or took too long.
    """
    with contextlib.closing(_GuardedAdapter(allow_private, float(timeout))) as adapter:
        try:
            fetched = _follow(adapter, url, int(max_bytes))
        except (OSError, HTTPError, ValueError) as error:
            if isinstance(error, ToolError):
                raise
            adapter.check_time(url)
            raise ToolServiceError(
                error, message=f"Cannot fetch {_shown(url)}: {_cause(error)}"
            ) from None
        adapter.check_time(url)  # A body cut short by the deadline can look complete.
        return fetched


def _follow(adapter: _GuardedAdapter, url: str, max_bytes: int) -> Fetched:
    trust = os.environ.get("REQUESTS_CA_BUNDLE") or True
    for _ in range(_MAX_REDIRECTS + 1):
        if urlsplit(url).scheme not in ("http", "https"):
            raise ToolError(f"Only http and https URLs are fetched, not {_shown(url)}.")
        request = requests.Request("GET", url, requests.utils.default_headers()).prepare()
        with adapter.send(request, stream=True, timeout=adapter.timeout, verify=trust) as response:
            if not response.is_redirect:
                content_type = response.headers.get("Content-Type", "")
                return Fetched(url, _read(response, url, max_bytes), content_type)
            url = urljoin(
                url, response.headers["Location"].encode("latin-1").decode(errors="replace")
            )
    raise ToolError(f"Gave up after {_MAX_REDIRECTS} redirects, at {_shown(url)}.")


def _read(response: requests.Response, url: str, max_bytes: int) -> bytes:
    if response.status_code >= 300:
        raise ToolServiceError(
            code=response.status_code,
            message=f"Cannot fetch {_shown(url)}: {clip(response.reason or 'refused')}",
            extra={"retry_after": response.headers.get("Retry-After")},
        )
    content = bytearray()
    for chunk in response.iter_content(64 * 1024):
        content += chunk
        if len(content) > max_bytes:
            raise ToolError(f"{_shown(url)} is larger than the limit of {max_bytes:,} bytes.")
    return bytes(content)


def _shown(url: str) -> str:
    """A URL without its credentials and query, where keys travel."""
    scheme, separator, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return clip(f"{scheme}{separator}{host.rpartition('@')[2]}{slash}{path}", 200)


def _cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or type(error).__name__


class _GuardedAdapter(HTTPAdapter):
    """Opens each socket itself, to an address it has checked, and shuts it at the deadline."""

    def __init__(self, allow_private: bool | Sequence[str], timeout: float) -> None:
        super().__init__()
        self.timeout = timeout
        self._allow_private = allow_private
        self._deadline = time.monotonic() + timeout
        self._sockets: list[socket.socket] = []
        self._alarm = threading.Timer(timeout, self._hang_up)
        self._alarm.daemon = True
        self._alarm.start()

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        connect = {"_new_conn": lambda connection: self._connect(connection.host, connection.port)}
        pool.ConnectionCls = type("GuardedConnection", (type(pool).ConnectionCls,), connect)
        return pool

    def _connect(self, host: str, port: int) -> socket.socket:
        host = host.strip("[]")
        lookup = start_thread(
            lambda: socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), blocking=True
        )
        addresses = [str(found[4][0]) for found in lookup.result(self._remaining())]
        for address in addresses:
            if not is_allowed(address, self._allow_private):
                raise ToolError(
                    f"Refused to fetch from {clip(host)}: it is a loopback, private or link-local "
                    "address, and allow_private is not set for it."
                )
        for address in addresses:
            try:
                connected = socket.create_connection((address, port), self._remaining())
            except OSError:
                if address is addresses[-1]:
                    raise
            else:
                self._sockets.append(connected.dup())  # TLS takes the original over.
                break
        return connected

    def _remaining(self) -> float:
        if (remaining := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return remaining

    def check_time(self, url: str) -> None:
        if time.monotonic() >= self._deadline:
            message = f"Fetching {_shown(url)} timed out after {self.timeout:g} seconds."
            raise ToolServiceError(message=message) from None

    def _hang_up(self) -> None:
        for connected in self._sockets:
            with contextlib.suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._alarm.cancel()
        super().close()
        for connected in self._sockets:
            connected.close()
