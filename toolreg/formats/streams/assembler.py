"""`StreamAssembler`: the deltas of a streamed reply, as the reply."""

from __future__ import annotations

import importlib
from typing import Any

from toolreg.errors import ToolConfigError
from toolreg.formats.common import Message
from toolreg.formats.streams.base import Stream
from toolreg.messages import ToolCall

DROPPED = "The reply broke off before its end, so this call was not run. Send it again."

_STREAMS = {
    "openai": "chat.ChatStream",
    "openai-responses": "blocks.ResponsesStream",
    "anthropic": "blocks.AnthropicStream",
    "bedrock": "blocks.BedrockStream",
    "text": "text.TextStream",
}


class StreamAssembler:
    """Feed it a stream's events, then give it to `Toolbox.parse` or `respond` as the reply.

    It yields the same calls as the whole reply would. If the stream broke off, none of them runs.
    """

    def __init__(self, format: str = "openai") -> None:
        if format not in _STREAMS:
            raise ToolConfigError(
                f"There is no stream of the format {format!r}. There are: {', '.join(_STREAMS)}."
            )
        self.format = format
        module, _, kind = _STREAMS[format].partition(".")
        self._stream: Stream = getattr(importlib.import_module(f"{__package__}.{module}"), kind)()

    def feed(self, event: Any) -> str:
        """Take one event, as an SDK object or a dict, and return any text to show for it."""
        return self._stream.feed(event)

    def flush(self) -> str:
        """At the end of a `text` stream: the prose that `feed` held back in case it was a call."""
        return self._stream.flush()

    @property
    def finished(self) -> bool:
        """Whether the provider has marked the reply's end."""
        return self._stream.finished

    @property
    def messages(self) -> list[Message]:
        """The model's turn for the history: reasoning kept, and arguments always valid JSON."""
        return self._stream.messages()

    def _vetted(self, calls: list[ToolCall]) -> list[ToolCall]:
        errors = self._stream.errors()
        for position, call in enumerate(calls):
            call.error = errors.get(position, call.error) if self.finished else DROPPED
        return calls
