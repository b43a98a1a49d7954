"""From the entries of a `function_list` to tool instances."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolreg.base import BaseTool, ToolSource
from toolreg.errors import ToolConfigError, ToolError, describe, suggest
from toolreg.importing import load_object
from toolreg.registry.catalogue import TOOL_REGISTRY
from toolreg.registry.entries import Entry, require_name
from toolreg.runtime.policy import read_policy


@dataclass(slots=True)
class Resolved:
    """One tool of a toolbox. `cfg` is `None` for an instance that the toolbox does not own."""

    name: str
    tool: BaseTool
    cfg: dict[str, Any] | None = None
    policy: dict[str, Any] = field(default_factory=dict)


def resolve(entry: Any) -> list[Resolved]:
    """The tools that one entry stands for."""
    if not isinstance(entry, Mapping):
        return _instantiate(entry, {})
    if "name" not in entry:
        stray = next(
            (f" It has {k!r}.{close}" for k in entry if (close := suggest(k, ["name"]))), ""
        )
        keys = f" Its keys are {', '.join(map(repr, entry))}." if entry else ""
        raise ToolConfigError(f"An entry needs a 'name'.{stray or keys}")
    cfg = dict(entry)
    alias = cfg.pop("as", None)
    given = cfg["name"] if isinstance(cfg["name"], str) else cfg.pop("name")
    if alias is not None and not (isinstance(alias, str) and alias.strip()):
        raise ToolConfigError(f"'as' must be a name, got {alias!r}.")
    policy = read_policy(cfg.pop("policy", None), f"tool {alias or cfg.get('name', given)!r}")
    found = _instantiate(given, cfg)
    if alias and len(found) != 1:
        raise ToolConfigError(f"'as' renames one tool, but {alias!r} would be {len(found)}.")
    for resolved in found:
        resolved.policy = policy
        if alias:
            _rename(resolved, alias)
    return found


def _instantiate(given: Any, cfg: dict[str, Any]) -> list[Resolved]:
    name = None
    if isinstance(given, str):
        if ":" in given and given not in TOOL_REGISTRY:
            return _instantiate(load_object(given), cfg)
        name, entry = given, TOOL_REGISTRY.entry(given)
    elif isinstance(given, ToolSource):
        return [found for tool in given._tools() for found in _instantiate(tool, cfg)]
    else:
        entry = Entry.of(given)
    try:
        tool = entry.create(cfg)
    except ToolError:
        raise
    except Exception as error:
        raise ToolConfigError(
            f"Cannot build {name or entry.origin!r}: {describe(error)}"
        ) from error
    resolved = Resolved(tool.name, tool, None if entry.pinned else cfg)
    _rename(resolved, name or require_name(tool.name, entry.origin))
    return [resolved]


def _rename(resolved: Resolved, name: str) -> None:
    resolved.name = name
    if resolved.cfg is not None and resolved.tool.name != name:
        vars(resolved.tool)["name"] = name  # Where `name` is a property, that still wins.
