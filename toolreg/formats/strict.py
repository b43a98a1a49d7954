"""Strict mode: schemas that a provider enforces while the model writes.

A rule that the provider refuses moves into the description, and is still checked locally. What
would stop the model from sending valid arguments at all is `Inexpressible`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from toolreg.formats.portable import Inexpressible, keep_only, plain_object
from toolreg.schema.tree import Schema, types_of, walk

_ALWAYS = {
    *("type", "description", "enum", "anyOf", "items", "$ref"),
    *("properties", "required", "additionalProperties"),
}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_FANCY_PATTERN = re.compile(r"\(\?[^:]|\\[1-9bBkAZ]")
_TYPE_OF = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_NULL = {"type": "null"}


@dataclass(frozen=True)
class Dialect:
    """One provider's strict mode.

    Attributes:
        keeps: Whether the provider takes a keyword with a value, beyond the structural ones.
        all_required: Optional fields must be spelled as required and nullable.
        recursion: It takes references.
        excesses: Why a request's schemas, by tool, are too much.
    """

    keeps: Callable[[str, Any], bool]
    all_required: bool
    recursion: bool
    excesses: Callable[[Mapping[str, Schema]], Iterator[str]]

    def convert(self, schema: Schema) -> Schema:
        """The strict form of a portable schema."""
        if "$defs" in schema and not self.recursion:
            raise Inexpressible("it is recursive")
        root = self._node(schema, "")
        definitions = {k: self._node(v, k) for k, v in schema.get("$defs", {}).items()}
        return root | {"$defs": definitions} if definitions else root

    def _node(self, given: Any, place: str) -> Schema:
        schema = _simplified(given, place)
        if "$ref" in schema:
            return {"$ref": schema["$ref"]}
        if "anyOf" in schema:
            beside = {
                k: v for k, v in schema.items() if k not in ("anyOf", "description", "default")
            }
            branches = [
                self._node(beside | b, place) for b in schema["anyOf"] if isinstance(b, dict)
            ]
            schema = {k: v for k, v in schema.items() if k not in beside} | {"anyOf": branches}
        elif not types_of(schema):
            raise Inexpressible(f"{place!r} takes any value")
        if "object" in types_of(schema):
            schema |= self._closed(schema, place)
        if "array" in types_of(schema):
            schema["items"] = self._node(schema.get("items"), f"{place}[]")
        return keep_only(schema, _ALWAYS | {k for k, v in schema.items() if self.keeps(k, v)})

    def _closed(self, schema: Schema, place: str) -> Schema:
        declared = {k: v for k, v in schema.get("properties", {}).items() if v is not False}
        required, others = schema.get("required", []), schema.get("additionalProperties")
        shapeless = not declared and others is not False and bool(place or others)
        if shapeless or (isinstance(others, dict) and others) or schema.get("patternProperties"):
            raise Inexpressible(f"{place or 'the root'!r} is a free-form map")
        if undeclared := [name for name in required if name not in declared]:
            raise Inexpressible(f"{undeclared[0]!r} is required but not declared")
        properties = {}
        for name, child in declared.items():
            properties[name] = node = self._node(child, f"{place}.{name}".lstrip("."))
            if self.all_required and name not in required:
                properties[name] = _nullable(node)
        required = list(properties) if self.all_required else required
        return {"properties": properties, "required": required, "additionalProperties": False}


def _simplified(given: Any, place: str) -> Schema:
    """The same schema, or a wider one, in the few forms that strict mode knows."""
    schema: Schema = dict(given) if isinstance(given, dict) else {}
    parts = [_simplified(part, place) for part in schema.get("allOf", ())]
    if "properties" in schema or any("properties" in part for part in parts):
        schema = {"type": "object"} | plain_object(schema) if "$ref" not in schema else schema
    elif parts:
        del schema["allOf"]
        schema = {k: v for part in (*parts, schema) for k, v in part.items()}
    if "oneOf" in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    kinds = [_TYPE_OF.get(type(option)) for option in schema.get("enum", ())]
    if None in kinds:
        raise Inexpressible(f"{place!r} has an enum of arrays or objects")
    if kinds and "type" not in schema:
        distinct = list(dict.fromkeys(kinds))
        schema["type"] = distinct[0] if len(distinct) == 1 else distinct
    return schema


def _nullable(schema: Schema) -> Schema:
    """A null is read back as "left out", by the repair that drops it."""
    branches = schema.get("anyOf", [{k: v for k, v in schema.items() if k != "description"}])
    if any("null" in types_of(b) and None in b.get("enum", [None]) for b in branches):
        return schema
    return {"anyOf": [*branches, dict(_NULL)]} | {
        k: schema[k] for k in schema.keys() & {"description"}
    }


def _is_plain(keyword: str, value: Any, formats: set[str]) -> bool:
    if keyword == "pattern":
        return not _FANCY_PATTERN.search(value)
    return keyword == "format" and value in formats


def _openai_keeps(keyword: str, value: Any) -> bool:
    bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
    return keyword in (*bounds, "minItems", "maxItems") or _is_plain(keyword, value, _FORMATS)


def _anthropic_keeps(keyword: str, value: Any) -> bool:
    return (keyword == "minItems" and value <= 1) or _is_plain(keyword, value, _FORMATS | {"uri"})


def _over(owner: str, counts: list[tuple[str, int, int]]) -> Iterator[str]:
    for what, count, limit in counts:
        if count > limit:
            yield f"{owner} has {count:,} {what}, and the limit is {limit:,}."


def _openai_excesses(schemas: Mapping[str, Schema]) -> Iterator[str]:
    for tool, schema in schemas.items():
        nodes = list(walk(schema))
        names = [name for node in nodes for name in node.get("properties", ())]
        enums = [[*map(str, node["enum"])] for node in nodes if "enum" in node]
        values = [value for enum in enums for value in enum]
        longest = max((len("".join(enum)) for enum in enums if len(enum) > 250), default=0)
        counts = [
            ("properties", len(names), 5000),
            ("levels of nesting", _depth(schema), 10),
            ("enum values", len(values), 1000),
            ("characters of names and values", len("".join(names + values)), 120_000),
            ("characters in one large enum", longest, 15_000),
        ]
        yield from _over(f"Tool {tool!r}", counts)


def _depth(schema: Schema) -> int:
    below = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    below += [schema["items"]] if "items" in schema else []
    return ("properties" in schema) + max(map(_depth, below), default=0)


def _anthropic_excesses(schemas: Mapping[str, Schema]) -> Iterator[str]:
    nodes = [node for schema in schemas.values() for node in walk(schema)]
    optional = sum(
        len(node["properties"]) - len(node["required"]) for node in nodes if "properties" in node
    )
    unions = sum("anyOf" in node or len(types_of(node)) > 1 for node in nodes)
    counts = [
        ("tools", len(schemas), 20),
        ("optional parameters", optional, 24),
        ("parameters with a union type", unions, 16),
    ]
    return _over("The request", counts)


OPENAI = Dialect(_openai_keeps, all_required=True, recursion=True, excesses=_openai_excesses)
ANTHROPIC = Dialect(
    _anthropic_keeps, all_required=False, recursion=False, excesses=_anthropic_excesses
)
