"""A spreadsheet's numbers, as their formats say that they are meant."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal

#: A code of the same kind for each built-in format that matters, East Asian ones included.
BUILT_IN_FORMATS = {
    **dict.fromkeys([*range(14, 18), 22, *range(27, 32), 36, *range(50, 55), 57, 58], "d"),
    **dict.fromkeys([*range(18, 22), *range(32, 36), 45, 47, 55, 56], "h"),
    9: "0%",
    10: "0%",
    46: "[h]",
}
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|e[+-]')
_ZEROS = re.compile(r"0[0 ()\-]*0")


def number_writer(code: str, from_1904: bool) -> Callable[[float], str]:
    """Dates become ISO dates, `000` keeps its zeros and `0%` its sign. Nothing is rounded away."""
    code = code[:255].lower()
    bare = _LITERALS.sub("", code).partition(";")[0]
    if "[" in bare:
        return _duration
    if re.search("[hs]", bare) and not re.search("[dy]", bare):
        return lambda days: _duration(days) if days < 1 else _date(days, from_1904)
    if re.search("[dmy]", bare):
        return lambda days: _date(days, from_1904)
    if "%" in bare:
        return lambda value: f"{_plain(value * 100)}%"
    if _ZEROS.fullmatch(bare):
        return lambda value: _plain(value).zfill(bare.count("0"))
    return _plain


def _plain(value: float) -> str:
    # A spreadsheet shows 15 digits, which hides the noise in 0.1 + 0.2.
    text = f"{value:.15g}"
    return str(int(Decimal(text))) if value.is_integer() and abs(value) < 1e21 else text


def _duration(days: float) -> str:
    minutes, seconds = divmod(round(abs(days) * 86_400), 60)
    return f"{'-' * (days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


def _date(days: float, from_1904: bool) -> str:
    # Excel counts a 29 February 1900, which there was not.
    start = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 31 if days < 60 else 30)
    return str(start + timedelta(seconds=round(days * 86_400))).removesuffix(" 00:00:00")
