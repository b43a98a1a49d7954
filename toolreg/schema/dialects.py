"""Tool parameters as people write them, turned into standard JSON Schema."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from toolreg.errors import ToolDefinitionError
from toolreg.rendering import simplify
from toolreg.schema.tree import Schema, types_of, walk

_PYTHON_TYPES = {
    "dict": "object",
    "float": "number",
    "int": "integer",
    "str": "string",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
}


def standard_schema(parameters: Any, tool: str) -> Schema:
    """A private, standard copy of a JSON Schema or of Qwen-Agent's list of parameters."""
    try:
        schema = json.loads(json.dumps(parameters or {}, default=_as_json, allow_nan=False))
        if isinstance(schema, list):
            schema = _from_list(schema)
        if not isinstance(schema, dict):
            raise ValueError(f"expected a JSON Schema or a list, got {type(parameters).__name__}")
        _check_root(schema)
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolDefinitionError(f"Tool {tool!r} has broken parameters: {error}.") from None
    old_draft = "draft-0" in (dialect := str(schema.get("$schema"))) or "2019" in dialect
    for node in walk(schema):
        standardise(node, old_draft)
    return {"type": "object", "properties": {}} | schema


def _as_json(value: Any) -> Any:
    if (simpler := simplify(value)) is NotImplemented:
        raise TypeError(f"{value!r} is not a JSON value")
    return simpler


def _check_root(schema: Schema) -> None:
    if schema.get("type", "object") not in ("object", "dict"):
        raise ValueError(f"the root's type must be 'object', not {schema['type']!r}")
    # Bare properties would otherwise pass as unknown keywords, and nothing would be checked.
    if schema.keys().isdisjoint({"type", "properties", "$ref", "allOf", "anyOf", "oneOf"}):
        for key, value in schema.items():
            if isinstance(value, dict) and "type" in value and not key.endswith("Properties"):
                raise ValueError(f"{key!r} looks like a parameter; put it inside 'properties'")


def _from_list(entries: list[Any]) -> Schema:
    properties: Schema = {}
    for position, entry in enumerate(entries):
        if not isinstance(entry, Mapping) or not isinstance(entry.get("name"), str):
            raise ValueError(f"parameters[{position}] needs a 'name'")
        if entry["name"] in properties:
            raise ValueError(f"parameters[{position}] repeats the name {entry['name']!r}")
        properties[entry["name"]] = {k: v for k, v in entry.items() if k != "name"}
    return {"type": "object", "properties": properties, "required": []}


def standardise(schema: Schema, old_draft: bool = False) -> None:
    """One level of a schema, in place."""
    _lift_required(schema)
    declared = types_of(schema)
    if isinstance(declared, list) and declared and all(isinstance(t, str) for t in declared):
        names = list(dict.fromkeys(_PYTHON_TYPES.get(name, name) for name in declared))
        if "any" in names:
            del schema["type"]
        else:
            schema["type"] = names[0] if isinstance(schema["type"], str) else names
    if isinstance(schema.get("items"), list) and not old_draft:
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")


def _lift_required(schema: Schema) -> None:
    """Move `"required": true` from each property to its object's list."""
    properties = schema.get("properties")
    for name, child in properties.items() if isinstance(properties, dict) else ():
        flagged = isinstance(child, dict) and isinstance(child.get("required"), bool)
        if flagged and child.pop("required"):
            listed = schema.setdefault("required", [])
            if isinstance(listed, list) and name not in listed:
                listed.append(name)
