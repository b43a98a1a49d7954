"""Calls written as JSON or as Python, wherever a family's markers put them."""

from __future__ import annotations

import json
import re

from toolreg.formats.common import CUT_OFF
from toolreg.formats.text.spans import Found, python_as_json, skip_space, span_at

Read = tuple[list[Found], int]
"""The calls that were found, and where reading goes on."""

NAME = r"[\w.:/\-]{1,200}+"
MALFORMED = 'The call could not be read. Write it as {"name": ..., "arguments": {...}}.'

_MEMBER = re.compile(r"""(["']?)(\w+)\1\s*:\s*(.*)""", re.DOTALL)
_QUOTED = re.compile(r"""(["'])([^"'\\\n]{1,200})\1""")
_NAMED = re.compile(rf"""["']?name["']?\s*:\s*["']({NAME})["']""")
_FENCE = re.compile(r"\s*+(?:```[\w-]*+\s*+|`(?=\{))?")
_BETWEEN = re.compile(r"[\s;,]*+(?=\{)")
# More of the arguments, after a brace that closed them too early.
_LEFTOVER = re.compile(r"""[\s}\]]*+,\s*+(?:["']|\w+\s*:)|[^<\[`✿\n]{0,200}?"\s*[}\]]""")
_CALL = re.compile(rf"({NAME})\(")
_PYTHON = re.compile(rf"[\s;,]*+(\[\s*+)?({NAME})\(")
_KEYWORD = re.compile(r"([\w\-]+)\s*=(?!=)\s*(.+)", re.DOTALL)
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_END_OF_TEXT = re.compile(r"\n(?=Observation|Action\s*:|Thought\s*:)|✿|<[/|｜]|\[TOOL_|\Z")


def _past_fence(text: str, position: int) -> int:
    match = _FENCE.match(text, position)
    return match.end() if match else position


def _unclosed(text: str, start: int, end: int, name: str) -> Read:
    # A draft in reasoning that began before this text may never have been finished.
    thought = text.find("\n</think>", start, end)
    error = CUT_OFF if end == len(text) else MALFORMED
    return [Found(name, text[start:end], error=error)], end if thought < 0 else thought


def _spoilt_by_leftovers(text: str, found: list[Found], end: int) -> Read:
    if found and _LEFTOVER.match(text, end):
        error = "The call ends early, and more follows it. Check its quotes and braces."
        found[-1] = found[-1]._replace(error=error)
    return found, end


def envelopes_at(text: str, position: int) -> Read | None:
    """One or more `{"name": ..., "arguments": ...}`, in an array or one after another."""
    start = _past_fence(text, position)
    if not text.startswith(("{", "["), start):
        return None
    found: list[Found] = []
    end = start
    if text[start] == "[":
        start = skip_space(text, start + 1)
        if not text.startswith("{", start):
            return ([Found("", error=CUT_OFF)], start) if start == len(text) else None
    while True:
        end, members = span_at(text, start)
        if members is None:
            named = _NAMED.search(text, start, min(end, start + 300))
            broken, end = _unclosed(text, start, end, named[1] if named else "")
            return found + broken, end
        found.append(_envelope(members))
        if not (following := _BETWEEN.match(text, end)):
            return _spoilt_by_leftovers(text, found, end)
        start = following.end()


def _envelope(members: list[str], depth: int = 0) -> Found:
    matches = [match for member in members if (match := _MEMBER.match(member))]
    fields = {match[2]: match[3] for match in matches}
    call_id = _QUOTED.fullmatch(fields.get("id", ""))
    if fields.get("function", "").startswith("{") and not depth:  # As OpenAI's API nests it.
        inner = _envelope(span_at(fields["function"], 0).members or [], 1)
        return inner._replace(id=call_id and call_id[2])
    name = _QUOTED.fullmatch(fields.get("name", ""))
    given = [key for key in _ARGUMENT_KEYS if key in fields]
    whole = len(fields) == len(members) and len(given) <= 1
    if not name or not whole or fields.keys() - {"name", "id", "type", *given}:
        return Found(name[2] if name else "", error=MALFORMED)
    return Found(name[2], fields[given[0]] if given else None, call_id and call_id[2])


def arguments_at(text: str, position: int, name: str, call_id: str | None = None) -> Read:
    """The arguments of a call whose name a marker has already given."""
    start = _past_fence(text, position)
    if not text.startswith("{", start):
        stop = _END_OF_TEXT.search(text, position)
        end = stop.start() if stop else len(text)
        unfinished = start == len(text) or (end == len(text) and text[start] == "`")
        return [
            Found(name, text[position:end].strip(), call_id, CUT_OFF if unfinished else None)
        ], end
    end = start
    while following := _BETWEEN.match(text, end):
        end, members = span_at(text, following.end())
        if members is None:
            return _unclosed(text, start, end, name)
    return _spoilt_by_leftovers(text, [Found(name, text[start:end], call_id)], end)


def python_calls_at(text: str, position: int) -> Read | None:
    """`[name(key=value, ...), ...]`, or such calls without the brackets, one after another."""
    found: list[Found] = []
    while first := _PYTHON.match(text, position):
        listed = bool(first[1])
        start = first.start(1 if listed else 2)
        position, members = span_at(text, start if listed else first.end() - 1)
        if members is None:
            broken, position = _unclosed(text, start, position, first[2])
            return found + broken, position
        found += map(_python_call, members if listed else [text[start:position]])
    return (found, position) if found else None


def _python_call(source: str) -> Found:
    call = _CALL.match(source)
    if not call:
        return Found("", error=MALFORMED)
    end, members = span_at(source, call.end() - 1)
    keywords = [match for member in members or () if (match := _KEYWORD.fullmatch(member))]
    if members is None or end != len(source) or len(keywords) != len(members):
        return Found(call[1], error="The call could not be read. Give each argument as name=value.")
    pairs = (f"{json.dumps(match[1])}: {python_as_json(match[2])}" for match in keywords)
    return Found(call[1], f"{{{', '.join(pairs)}}}")
