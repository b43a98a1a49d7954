"""An operation's path, query, header and cookie parameters."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from toolreg.errors import ToolArgumentError
from toolreg.formats.portable import Inexpressible
from toolreg.kinds.rest import wire
from toolreg.rendering import compact
from toolreg.schema.tree import Schema

_STYLES = {
    "path": ("simple",),
    "header": ("simple",),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "cookie": ("form",),
}
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


@dataclass(slots=True)
class Parameter:
    """`name` is the API's. A form's fields are written as a query's are."""

    name: str
    place: str = "query"
    style: str = "form"
    explode: bool = True
    schema: Any = None
    required: bool = False
    is_json: bool = False

    @classmethod
    def read(cls, given: dict[str, Any]) -> Parameter:
        name, place = str(given["name"]), given["in"]
        if place not in _STYLES:
            raise Inexpressible(f"its parameter {name!r} is in {place!r}, which is not OpenAPI 3")
        if (style := given.get("style", _STYLES[place][0])) not in _STYLES[place]:
            if place == "path" and style in ("label", "matrix"):
                raise Inexpressible(f"its parameter {name!r} has the style {style!r}")
            style = _STYLES[place][0]
        content = given.get("content") or {}
        schema: Schema = next(iter(content.values()), given).get("schema", {})
        if given.get("description") and isinstance(schema, dict):
            schema = schema | {"description": given["description"]}
        explode = given.get("explode", style == "form")
        required = place == "path" or given.get("required") is True
        is_json = any("json" in kind for kind in content)
        return cls(name, place, style, explode, schema, required, is_json)

    def simple(self, value: Any) -> Any:
        """For a path or a header: the value, with an object as a list of keys and values."""
        if self.is_json:
            return compact(value)
        if not isinstance(value, dict):
            return value
        if self.explode:
            return [f"{key}={wire.text(item)}" for key, item in value.items()]
        return [part for pair in value.items() for part in pair]

    def pairs(self, value: Any, taken: Container[str]) -> wire.Pairs:
        """An object's keys may become fields, but not those whose names are `taken`."""
        if self.is_json or not isinstance(value, dict | list):
            return wire.pairs(self.name, self.simple(value))
        if self.style == "deepObject":
            return [*_bracketed(self.name, value)]
        if not self.explode:
            separator = _SEPARATORS.get(self.style, ",")
            return (
                [(self.name, separator.join(map(wire.text, self.simple(value))))] if value else []
            )
        if isinstance(value, dict):
            for key in value:
                if key != self.name and key in taken:
                    raise ToolArgumentError(f"{self.name}: cannot have a field named {key!r}.")
            return [pair for field in value.items() for pair in wire.pairs(*field)]
        return wire.pairs(self.name, value)


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, wire.text(value)
