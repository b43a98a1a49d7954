"""Requests to the services that an application has configured, and their errors."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import requests
from urllib3.exceptions import HTTPError

from toolreg.errors import ToolError, ToolServiceError, clip

_CHUNK = 64 * 1024


def shown(url: str) -> str:
    """A URL without its credentials and query, where keys travel."""
    scheme, separator, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return clip(f"{scheme}{separator}{host.rpartition('@')[2]}{slash}{path}", 200)


@contextmanager
def network_errors(url: str) -> Iterator[None]:
    """Report a failure by its root cause: the outer messages quote the URL and headers whole."""
    try:
        yield
    except ToolError:
        raise
    except (OSError, HTTPError, ValueError) as error:
        root: BaseException = error
        while inner := root.__cause__ or root.__context__:
            root = inner
        cause = getattr(root, "strerror", None) or type(root).__name__
        raise ToolServiceError(error, message=f"Cannot reach {shown(url)}: {cause}") from None


def post_json(
    session: requests.Session, url: str, body: Any, headers: Mapping[str, str], timeout: float
) -> requests.Response:
    """A response whose body is still to be read. Redirects are not followed, so keys stay put."""
    with network_errors(url):
        response = session.post(
            url,
            json=body,
            headers=headers,
            auth=lambda request: request,  # Or requests would look in `.netrc`.
            timeout=timeout,
            stream=True,
            allow_redirects=False,
        )
        check_status(response, url)
        return response


def check_status(response: requests.Response, url: str) -> None:
    if response.status_code >= 300:
        with response:
            body = next(response.iter_content(_CHUNK), b"")
        is_page = body.lstrip().startswith((b"<", b"{"))
        plain = "" if is_page else clip(body.decode(errors="replace").strip(), 300)
        detail = error_text(body) or plain or response.reason
        raise ToolServiceError(
            code=response.status_code,
            message=f"{shown(url)} answered: {detail or 'an error'}",
            extra={"retry_after": response.headers.get("Retry-After")},
        )


def error_text(body: bytes | str) -> str:
    """The message in a JSON error, wherever the service puts it."""
    try:
        found = json.loads(body)
    except ValueError:
        return ""
    for _ in range(3):
        found = found[0] if isinstance(found, list) and found else found
        if isinstance(found, dict):
            found = next(filter(None, map(found.get, ("error", "message", "detail"))), "")
    return clip(str(found), 1000)


def read_body(response: requests.Response, url: str, max_bytes: int) -> bytes:
    content = bytearray()
    for chunk in response.iter_content(_CHUNK):
        content += chunk
        if len(content) > max_bytes:
            raise ToolError(f"{shown(url)} is larger than the limit of {max_bytes:,} bytes.")
    return bytes(content)


def server_events(response: requests.Response) -> Iterator[str]:
    """The data of each server-sent event, as soon as its line is whole."""
    pending = bytearray()
    while chunk := response.raw.read1(_CHUNK, decode_content=True):
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            yield from (line[5:].decode().strip() for line in lines if line.startswith(b"data:"))
    if pending.startswith(b"data:"):
        yield pending[5:].decode().strip()
