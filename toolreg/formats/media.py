"""The bytes or the link behind a content part, for the providers that take media."""

from __future__ import annotations

import base64
import contextlib
import os
from collections.abc import Collection
from typing import NamedTuple

from toolreg.messages import ContentItem

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"

_MAX_BYTES = 20 * 1024 * 1024


class Media(NamedTuple):
    mime_type: str
    data: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"


def link_of(part: ContentItem) -> str | None:
    """An image's web address. The provider fetches it; toolreg does not."""
    return part.image if part.image and part.image.startswith(("http://", "https://")) else None


def media_of(part: ContentItem, accepted: Collection[str] | None = None) -> Media | None:
    """A `data:` URL or a local file of an accepted type. Anything else is left as a placeholder."""
    import mimetypes

    value = part.value
    mime_type = mimetypes.guess_type(value[:200] if value.startswith("data:") else value)[0]
    mime_type = mime_type or ("image/webp" if value.endswith(".webp") else "")  # Before 3.13.
    if part.text is not None or (accepted is not None and mime_type not in accepted):
        return None
    data = b""
    with contextlib.suppress(OSError, ValueError):
        if value.startswith("data:"):
            data = base64.b64decode(value.partition(";base64,")[2], validate=True)
        elif os.path.isfile(value):
            with open(value, "rb") as file:
                data = file.read(_MAX_BYTES + 1)
    return (
        Media(mime_type or "application/octet-stream", data)
        if 0 < len(data) <= _MAX_BYTES
        else None
    )
