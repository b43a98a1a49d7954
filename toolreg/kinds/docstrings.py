"""Descriptions of a function and its parameters, from Google, NumPy or Sphinx docstrings."""

from __future__ import annotations

import ast
import re
from typing import Any, NamedTuple

_MORE_ARGUMENTS = re.compile(
    r"^(?:(?:Keyword |Other )?(?:Arg(?:ument)?s|Param(?:eter)?s)|Kwargs):\s*$",
    re.MULTILINE | re.IGNORECASE,
)
_HAS_SECTIONS = re.compile(r":\s*$|^\s*(?:---|[:@]\w)", re.MULTILINE)
_CHOICES = re.compile(r"\s*\(choices:\s*(\[.*\])\s*\)", re.IGNORECASE)


class Docs(NamedTuple):
    description: str
    parameters: dict[str, str]


def read_docs(texts: list[str]) -> Docs:
    """Combine docstrings, the earlier winning."""
    description, parameters = "", {}
    for text in reversed(texts):
        summary, described = _read(text)
        description = summary or description
        parameters.update(described)
    return Docs(description, parameters)


def _read(text: str) -> Docs:
    if not _HAS_SECTIONS.search(text):
        return Docs(text.strip(), {})
    import docstring_parser

    # The parser lets a later section of one title replace an earlier one, so each is read apart.
    head, *sections = _MORE_ARGUMENTS.split(text)
    parsed = [docstring_parser.parse(f"\n{head}")]
    parsed += [docstring_parser.parse(f"\nArgs:{_indented(section)}") for section in sections]
    parameters = {
        name.strip(" *\\"): " ".join((entry.description or "").split())
        for part in parsed
        for entry in part.params
        if entry.args[0] != "attribute"
        for name in entry.arg_name.split(",")
    }
    return Docs((parsed[0].description or "").strip(), parameters)


def _indented(section: str) -> str:
    """A heading on a docstring's first line loses the indentation of its entries."""
    return (
        section if section.lstrip("\n").startswith((" ", "\t")) else section.replace("\n", "\n    ")
    )


def split_choices(text: str) -> tuple[str, list[Any] | None]:
    """A description without its `(choices: [...])`, and those choices."""
    if match := _CHOICES.search(text):
        try:
            choices = ast.literal_eval(match[1])
        except (ValueError, SyntaxError):
            return text, None
        return (text[: match.start()] + text[match.end() :]).strip(), list(choices)
    return text, None
