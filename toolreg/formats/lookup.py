"""The formats by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from toolreg.base import BaseTool
from toolreg.errors import ToolConfigError, suggest
from toolreg.formats.common import Format, Offer
from toolreg.formats.names import wire_names
from toolreg.formats.openai import Chat

FORMATS: dict[str, Format] = {"openai": Chat()}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise ToolConfigError(
            f"No format named {name!r}.{suggest(name, FORMATS)} There are: {', '.join(FORMATS)}."
        )
    return FORMATS[name]


def definitions(
    tools: Mapping[str, BaseTool], format: str, spelled: Mapping[str, str] | None = None
) -> list[dict[str, Any]]:
    """A definition for each tool. `spelled` gives wire names, where these are only some tools."""
    define, spelled = format_named(format).define, spelled or wire_names(tools)
    return [
        define(Offer(spelled[name], tool.description or "", tool._schema))
        for name, tool in tools.items()
    ]
