"""From a body's value or exception to the `ToolResult` that a model is shown."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from toolreg.errors import ToolError, ToolServiceError, describe
from toolreg.messages import ContentItem, ToolResult
from toolreg.rendering import Flattener, compact

logger = logging.getLogger("toolreg")

_MAX_ERROR = 2000


class Presenter:
    """Renders and caps the results of one tool."""

    def __init__(self, name: str, max_output: int) -> None:
        self.name = name
        self.max_output = max_output

    def success(self, value: Any, repairs: list[str]) -> ToolResult:
        limit = self.max_output
        if type(value) is not dict:
            if isinstance(value, str):
                output = self._shown(value if type(value) is str else str.__str__(value), limit)
                return ToolResult(self.name, True, output, None, None, value, None, repairs)
            if isinstance(value, ToolResult):
                return self._restate(value, repairs)
            if parts := _as_parts(value):
                shown = self._parts(parts)
                output = self._shown("\n".join(map(str, shown)), 2 * limit + _MAX_ERROR)
                return ToolResult(
                    self.name, output=output, value=value, repairs=repairs, _parts=shown
                )
        flattener = Flattener(limit + 100)
        data = flattener.flatten(value)
        output = compact(data)
        if type(data) is not dict or len(output) > limit:
            data = None
        if len(output) > limit or not output.isascii():
            output = self._shown(output, limit, complete=flattener.room >= 0)
        return ToolResult(self.name, True, output, data, None, value, None, repairs)

    def failure(self, error: BaseException, repairs: list[str]) -> ToolResult:
        self._log(error)
        kind = error._kind if isinstance(error, ToolError) else "failed"
        text = self._shown(describe(error), _MAX_ERROR)
        return ToolResult(self.name, False, error=text, repairs=repairs, error_kind=kind)

    def _log(self, error: BaseException) -> None:
        expected = isinstance(error, ToolError) and not isinstance(error, ToolServiceError)
        level = logging.INFO if expected else logging.WARNING
        logger.log(level, "Tool %r failed", self.name, exc_info=error)

    def _restate(self, own: ToolResult, repairs: list[str]) -> ToolResult:
        """A result that the body made itself, held to the same rules."""
        shown = self.success(own._parts or own.output, repairs)
        data = Flattener(self.max_output).flatten(own.structured_output)
        if data and not shown.output:
            shown.output = self.success(own.structured_output, repairs).output
        error = None if own.success else str(own.error or "The tool failed.")
        return replace(
            shown,
            success=own.success,
            structured_output=data if len(compact(data)) < self.max_output else None,
            error=error and self._shown(error, max(self.max_output, _MAX_ERROR)),
            error_kind=None if own.success else own.error_kind or "failed",
            value=own.output if own.value is None else own.value,
        )

    def _parts(self, parts: Sequence[ContentItem | str]) -> list[ContentItem]:
        """The parts in order, their text sharing one cap."""
        shown = []
        room = self.max_output
        for part in parts:
            if isinstance(part, ContentItem) and part.text is None:
                shown.append(part)
            elif room >= 0:
                text = str(part)
                shown.append(ContentItem(text=self._shown(text, room)))
                room -= len(text) + 1
        return shown

    def _shown(self, text: str, limit: int, complete: bool = True) -> str:
        if len(text) > limit:
            total = f" of {len(text):,}" if complete else ""
            text = f"{text[:limit]}\n[Output truncated: cut at {limit:,}{total} characters.]"
        # A lone surrogate, from a file name for instance, would break the next request.
        return text if text.isascii() else text.encode(errors="replace").decode()


def _as_parts(value: Any) -> Sequence[ContentItem | str]:
    """A value's content parts, if it is one or a list of them. Strings may be mixed in."""
    if type(value) is ContentItem:
        return [value]
    if type(value) in (list, tuple) and value and type(value[0]) in (ContentItem, str):
        kinds = set(map(type, value))
        return value if ContentItem in kinds and kinds <= {ContentItem, str} else ()
    return ()
