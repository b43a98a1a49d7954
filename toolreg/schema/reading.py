"""From what a model sent to one JSON object, before any schema is consulted."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from toolreg.errors import ToolArgumentError, clip
from toolreg.rendering import canonical
from toolreg.schema.lenient import CutOff, rewrite
from toolreg.schema.values import (
    ATOMS,
    MAX_DIGITS,
    Limits,
    copy_in,
    lone_surrogate,
    long_integer,
    show,
    survey,
)

#: The text of each float that does not spell it back, by the float's id. The float is kept too,
#: so that its id stays its own.
Digits = dict[int, tuple[float, str]]

#: Text this short cannot nest deeply enough to overflow the C parser's stack.
_SHORT = 16_000

_scan: Callable[[str, int], tuple[Any, int]] = json.JSONDecoder().scan_once  # type: ignore[attr-defined]
_KEY_END = re.compile(r'"\s*+:')
_SPACE = re.compile(r"[\s\ufeff]*")
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_BRACKETS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_FENCE = re.compile(r"(`{3,}+|~{3,}+)[\w+-]*+\s*+")
# What follows one of these is a result that the model made up, not more arguments.
_STOP_WORD = re.compile(r"Observation\s*+:|✿(?:RESULT|RETURN)✿")
# Closing tags, special tokens, and an opening tag with nothing after it.
_MARKER = re.compile(r"<[/|｜][^<>\s]{1,40}>|<\w{1,40}>\s*+\Z|\[/?[A-Z_]{1,40}\]")
_DATA = re.compile(
    r"""[\[{"\d=] | [:\uff1a]\s*+\S | <\w{1,40}[\s>] | (?<!\w)' | '(?!\w) | ^[\s\]}]*+,\s*+\w
    | \b(?:[Tt]rue|[Ff]alse|null|None)\b""",
    re.VERBOSE,
)


def read_arguments(
    given: Any,
    limits: Limits,
    repairs: list[str] | None,
    whole: set[str | None],
    digits: Digits | None,
) -> dict[str, Any]:
    """The object that `given` stands for, within the limits. `repairs=None` turns repair off.

    `whole` is filled as `survey` fills it, and `digits`, if given, as its type describes.
    """
    data: Any
    if type(given) is str and len(given) < _SHORT and len(given) * 4 <= limits.size:
        # The usual case, parsed with no hooks: with as many keys as colons, none was repeated.
        try:
            data, end = _scan(given, 0)
            if (
                type(data) is dict
                and end == len(given)
                and digits is None
                and (given.isascii() or given.encode())
                and ("\\u" not in given or not _SURROGATE_ESCAPE.search(given))
            ):
                flat = ATOMS.issuperset(map(type, data.values()))
                keys = len(data) if flat else survey(data, limits.depth, whole)
                if keys == given.count(":") or keys == len(_KEY_END.findall(given)):
                    return data
        except (StopIteration, ValueError, RecursionError):
            pass
    if isinstance(given, str | bytes):
        data = _read_text(within_size(given, limits.size), limits.depth, repairs, digits)
    else:
        data = {} if given is None else copy_in(given, limits.depth)
    if type(data) is not dict:
        raise _not_an_object(show(data))
    survey(data, limits.depth, whole)
    return data


def read_value(text: str, depth: int, digits: Digits | None = None) -> Any:
    """The one JSON or Python literal that a string spells."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text.startswith(("[", "{")):
        try:
            value = _parse(text, depth, digits)
        except json.JSONDecodeError:
            strict, end = rewrite(text, 0, depth, [])
            value = _parse_or_refuse(strict + text[end:], depth, digits)
    else:
        value = None if text == "None" else _parse_or_refuse(text, depth, digits)
    survey([value], depth + 1, set())
    return value


def within_size(given: str | bytes, limit: int) -> str:
    try:
        if len(given) <= limit:
            text = given if isinstance(given, str) else given.decode()
            if len(text.encode()) <= limit:
                return text
    except UnicodeDecodeError:
        raise ToolArgumentError("The arguments are not UTF-8 text.") from None
    except UnicodeEncodeError:
        raise lone_surrogate() from None
    raise ToolArgumentError(f"The arguments are too large: the limit is {limit:,} bytes.")


def _read_text(text: str, depth: int, repairs: list[str] | None, digits: Digits | None) -> Any:
    if repairs is None:
        return _parse_or_refuse(text, depth, digits)
    try:
        data = _parse(text, depth, digits)
    except json.JSONDecodeError:
        data = _mend(text, depth, repairs, digits)
    if data is None:
        repairs.append("read empty arguments as {}")
        return {}
    if isinstance(data, str):
        repairs.append("decoded arguments that were encoded twice")
        return _read_text(data, depth, repairs, digits)
    return data


def _mend(text: str, depth: int, repairs: list[str], digits: Digits | None) -> Any:
    position = _skip(_SPACE, text, 0)
    if text[position:].rstrip() in ("", "null", "None"):
        return None
    if fence := _FENCE.match(text, position):
        repairs.append("removed a code fence")
        position = fence.end()
        text = text.rstrip()
        if len(text) > position:
            text = text.removesuffix(fence[1])
    if not text.startswith(("{", '"', "'"), position):
        raise _not_an_object(show(text.strip())) if text[position:] else CutOff()

    def read_one() -> Any:
        nonlocal position
        strict, position = rewrite(text, position, depth, repairs)
        return _parse_or_refuse(strict, depth, digits)

    data = read_one()
    for _ in range(3):  # A stream repeats its arguments once or twice, not endlessly.
        if not text.startswith("{", following := _skip(_BETWEEN_OBJECTS, text, position)):
            break
        position = following
        earlier, data = data, read_one()
        if earlier != {} and canonical(earlier) != canonical(data):
            raise ToolArgumentError(
                "The arguments hold two different objects. Make a separate call for each."
            )
        repairs.append("dropped a repeated or empty leading object")
    if noise := text[position:].strip():
        if _DATA.search(_MARKER.sub(" ", _STOP_WORD.split(noise, 1)[0])):
            raise ToolArgumentError(
                f"The arguments end early, and `{clip(noise, 40)}` follows them. "
                "Send one JSON object and nothing else."
            )
        repairs.append("dropped text after the arguments")
    return data


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _parse_or_refuse(text: str, depth: int, digits: Digits | None) -> Any:
    try:
        return _parse(text, depth, digits)
    except json.JSONDecodeError as error:
        excerpt = clip(text[max(0, error.pos - 15) : error.pos + 15])
        raise ToolArgumentError(
            f"The arguments are not valid JSON: {error.msg.lower()} near `{excerpt}`."
        ) from None


def _parse(text: str, depth: int, digits: Digits | None) -> Any:
    """Strict JSON. A syntax error is left to the caller, who may know a repair."""
    if len(text) > depth and _nesting(text) > depth:
        raise json.JSONDecodeError(f"Nested more than {depth} levels deep", text, 0)

    def spelled(numeral: str) -> float:
        number = float(numeral)
        if digits is not None and repr(number) != numeral:
            digits[id(number)] = (number, numeral)
        return number

    data = json.loads(
        text,
        object_pairs_hook=_without_conflicts,
        parse_float=None if digits is None else spelled,
        parse_int=_integer if len(text) > MAX_DIGITS else None,
    )
    if _SURROGATE_ESCAPE.search(text):
        copy_in(data, depth)
    return data


def _nesting(text: str) -> int:
    if text.count("[") + text.count("{") <= 1:
        return 1
    steps = _STRING.sub("", text).encode().translate(_BRACKETS, _NOT_BRACKETS)
    return max(accumulate(memoryview(steps).cast("b")), default=0)


def _integer(numeral: str) -> int:
    if len(numeral.lstrip("-")) > MAX_DIGITS:
        raise long_integer()
    return int(numeral)


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) < len(pairs):
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if key in seen and canonical(seen[key]) != canonical(value):
                raise ToolArgumentError(f"The key {show(key)} is given twice, with two values.")
            seen[key] = value
    return data


def _not_an_object(shown: str) -> ToolArgumentError:
    return ToolArgumentError(f"The arguments must be a JSON object with named fields, got {shown}.")
