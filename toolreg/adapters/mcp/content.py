"""Our result as MCP's."""

from __future__ import annotations

import mimetypes
import os
import sys
from contextlib import suppress

import mcp_types as types

from toolreg.formats.media import Media, media_of
from toolreg.messages import ContentItem, ToolResult
from toolreg.rendering import Flattener


def as_outcome(result: ToolResult) -> types.CallToolResult:
    parts = result.content
    if result.error_kind not in (None, "failed"):
        parts = [ContentItem(f"{result.error_kind}: {parts[0]}"), *parts[1:]]
    blocks = [_block(part, position) for position, part in enumerate(parts)]
    outcome = types.CallToolResult(content=blocks, is_error=not result.success)
    if result.structured_output is not None:  # Set to null, it would be the result itself.
        outcome.structured_content = Flattener(sys.maxsize, sendable).flatten(
            result.structured_output
        )
    return outcome


def sendable(text: str) -> str:
    """A lone surrogate, as in an undecodable file name, would end the SDK's writer."""
    return text.encode(errors="replace").decode()


def _block(part: ContentItem, position: int) -> types.ContentBlock:
    if media := media_of(part):
        if part.image:
            return types.ImageContent(data=media.base64, mime_type=media.mime_type)
        if part.audio:
            return types.AudioContent(data=media.base64, mime_type=media.mime_type)
        return types.EmbeddedResource(resource=_resource(media, f"toolreg://result/{position}"))
    if part.text is None and "://" in part.value[:100] and not part.value.startswith("data:"):
        place = sendable(part.value).partition("?")[0]
        return types.ResourceLink(
            uri=sendable(part.value),
            name=os.path.basename(place) or part.type,
            mime_type=mimetypes.guess_type(place)[0],
        )
    return types.TextContent(text=sendable(str(part)))


def _resource(media: Media, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
    if media.mime_type.startswith("text/") or media.mime_type.endswith(("json", "xml")):
        with suppress(UnicodeDecodeError):
            text = media.data.decode()
            return types.TextResourceContents(uri=uri, mime_type=media.mime_type, text=text)
    return types.BlobResourceContents(uri=uri, mime_type=media.mime_type, blob=media.base64)
