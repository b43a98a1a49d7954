"""The formats by name."""

from __future__ import annotations

from toolreg.errors import ToolConfigError, suggest
from toolreg.formats.common import Format
from toolreg.formats.openai import Chat

FORMATS: dict[str, Format] = {"openai": Chat()}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise ToolConfigError(
            f"No format named {name!r}.{suggest(name, FORMATS)} There are: {', '.join(FORMATS)}."
        )
    return FORMATS[name]
