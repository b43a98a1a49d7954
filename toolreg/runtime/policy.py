"""A tool's policy: the keys, what each accepts, and how three levels combine."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from toolreg.errors import ToolConfigError, clip, report, suggest
from toolreg.schema.values import Limits


@dataclass(frozen=True, slots=True)
class Policy:
    """The policy in force for one tool of one toolbox."""

    limits: Limits
    max_output: int = 100_000


def _number(kind: type, least: float, most: float = math.inf) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        number = kind(value)  # Text is allowed, since a config file's variables give text.
        if isinstance(value, bool) or number != float(value) or not least <= number < most:
            raise ValueError
        return number

    return read


_COUNT = ("a whole number above 0", _number(int, 1))

POLICY_KEYS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "max_output": _COUNT,
    "max_argument_bytes": _COUNT,
    "max_argument_depth": ("a whole number from 1 to 200", _number(int, 1, 201)),
}


def read_policy(given: Any, owner: str) -> dict[str, Any]:
    """The values of one level, checked. `None` for a key unsets what an earlier level set."""
    if not isinstance(given, Mapping | None):
        raise ToolConfigError(f"The policy of {owner} must be a mapping, got {clip(repr(given))}.")
    values, faults = {}, []
    for key, value in (given or {}).items():
        if key not in POLICY_KEYS:
            hint = suggest(key, POLICY_KEYS) or f" The keys are {', '.join(POLICY_KEYS)}."
            faults.append(f"unknown key {key!r}.{hint}")
            continue
        expected, read = POLICY_KEYS[key]
        try:
            values[key] = None if value is None else read(value)
        except ToolConfigError as error:
            faults.append(f"{key}: {error}")
        except (TypeError, ValueError, OverflowError):
            faults.append(f"{key} must be {expected}, got {clip(repr(value))}.")
    if faults:
        raise ToolConfigError(report(f"In the policy of {owner}", faults))
    return values


def combine(toolbox: dict[str, Any], tool: dict[str, Any], entry: dict[str, Any]) -> Policy:
    """Later levels win, key by key."""
    merged = toolbox | tool | entry
    values = {k: v for k, v in merged.items() if v is not None and not k.startswith("max_argument")}
    return Policy(Limits.of(merged), **values)
