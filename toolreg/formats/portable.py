"""A copy of a schema that providers accept. Calls are still checked against the original."""

from __future__ import annotations

from collections.abc import Container
from copy import deepcopy
from typing import Any

from toolreg.rendering import compact
from toolreg.schema.tree import Schema, inline_references, transform, types_of

_ROOT_RULES = ("anyOf", "oneOf", "allOf", "not", "enum", "const", "if", "then", "else", "$ref")
_DATA = {"required", "enum", "type", "default", "const", "examples"}
_RULES = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "default"),
    *("minItems", "maxItems", "uniqueItems", "contains", "prefixItems"),
    *("minProperties", "maxProperties", "propertyNames", "dependentRequired", "not"),
}


def portable(schema: Schema) -> Schema:
    """References written out, `items` on every array, and a plain object at the root."""
    # Most schemas have no reference, which their text shows far sooner than a walk would.
    may_refer = "'$" in (text := repr(schema)) or "'definitions'" in text
    plain = plain_object(inline_references(schema) if may_refer else schema)
    result: Schema = transform(plain, _own_copy_with_items)
    result.pop("$schema", None)
    return result


def _own_copy_with_items(schema: Schema) -> Schema:
    for keyword in _DATA.intersection(schema):
        if type(data := schema[keyword]) in (list, dict):
            schema[keyword] = [*data] if keyword == "required" else deepcopy(data)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        schema["items"] = schema.pop("additionalItems", {})
    if "array" in types_of(schema) and not isinstance(schema.get("items"), dict):
        leading = schema.get("prefixItems", [])
        if schema.get("items") is False:
            schema.setdefault("maxItems", len(leading))
        closed = leading and schema.get("maxItems") == len(leading)
        schema["items"] = _any_of(leading) if closed else {}
    return schema


def _any_of(options: list[Any]) -> Any:
    distinct = list({compact(option): option for option in options}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def plain_object(schema: Any) -> Schema:
    """Fold an object's unions into its properties. The rule itself is enforced locally."""
    if not isinstance(schema, dict):
        return {}
    if schema.keys().isdisjoint(_ROOT_RULES):
        return schema
    options: dict[str, list[Any]] = {}
    required = list(schema.get("required", []))
    for keyword in ("allOf", "anyOf", "oneOf"):
        branches = [plain_object(branch) for branch in schema.get(keyword, [])]
        needs = [branch.get("required", []) for branch in branches]
        required += [
            n for names in needs for n in names if keyword == "allOf" or all(n in o for o in needs)
        ]
        for branch in branches:
            for name, child in branch.get("properties", {}).items():
                options.setdefault(name, []).append(child)
    for keyword in ("then", "else"):
        for name, child in plain_object(schema.get(keyword)).get("properties", {}).items():
            options.setdefault(name, []).append(child)
    properties = {name: _any_of(found) for name, found in options.items()}
    plain = {k: v for k, v in schema.items() if k not in _ROOT_RULES}
    plain["properties"] = properties | schema.get("properties", {})
    return plain | {"required": list(dict.fromkeys(required))} if required else plain


class Inexpressible(Exception):
    """A schema cannot be put in the form that a provider needs. The message says why."""


def keep_only(schema: Schema, kept: Container[str]) -> Schema:
    """Drop the keywords that a provider refuses or ignores, and tell the model of them in words."""
    told = {k: v for k, v in schema.items() if k not in kept and k in _RULES and v is not None}
    result = {k: v for k, v in schema.items() if k in kept}
    if told:
        result["description"] = f"{schema.get('description', '')} {compact(told)}".strip()
    return result
