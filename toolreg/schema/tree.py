"""Walking and rewriting a JSON Schema. Keys of `properties` and `$defs` are names, not keywords."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

Schema = dict[str, Any]

_NAMED = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_DEFINITIONS = {"$defs", "definitions"}
_DIRECT = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_WITH_CHILDREN = _NAMED | _DEFINITIONS | _DIRECT
_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$comment"}

#: Past this many copies in one schema, references stay references: inlining can be exponential.
_MAX_COPIES = 500


def map_children(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """A copy of a schema with `change` applied to each subschema directly inside it."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _DIRECT:
            copy[keyword] = [*map(change, value)] if isinstance(value, list) else change(value)
        elif (keyword in _NAMED or keyword in _DEFINITIONS) and isinstance(value, dict):
            copy[keyword] = {name: change(child) for name, child in value.items()}
    return copy


def transform(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Rebuild a schema from the leaves up. `change` may edit the copy that it is given."""
    if not isinstance(schema, dict):
        return schema
    if _WITH_CHILDREN.isdisjoint(schema):
        return change(dict(schema))
    return change(map_children(schema, lambda child: transform(child, change)))


def walk(schema: Any) -> Iterator[Schema]:
    """A schema and every subschema written inside it."""
    pending = [schema]
    while pending:
        if isinstance(current := pending.pop(), dict):
            yield current
            map_children(current, pending.append)


def types_of(schema: Schema) -> list[str]:
    declared = schema.get("type", [])
    return [declared] if isinstance(declared, str) else declared


def escape(key: str | int) -> str:
    """One segment of a JSON pointer."""
    return str(key).replace("~", "~0").replace("/", "~1")


def resolve(root: Schema, reference: str) -> Any:
    """The target of a local pointer or anchor, or `None`."""
    from urllib.parse import unquote

    base, _, fragment = reference.partition("#")
    if base not in ("", root.get("$id")):
        return None
    if fragment and not fragment.startswith("/"):
        return next((s for s in walk(root) if s.get("$anchor") == fragment), None)
    target: Any = root
    for segment in unquote(fragment).split("/")[1:]:
        key = segment.replace("~1", "/").replace("~0", "~")
        try:
            target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return target


def inline_references(root: Schema) -> Schema:
    """A copy with local references written out. Those that cannot be move into `$defs`."""
    kept: dict[str, str] = {}
    names: Counter[str] = Counter()
    is_recursive = cache(partial(_is_recursive, root))
    copies = 0

    def expand(schema: Any) -> Any:
        nonlocal copies
        if not isinstance(schema, dict):
            return schema
        rest = {k: v for k, v in schema.items() if k not in _DEFINITIONS and k != "$anchor"}
        rest = map_children(rest, expand)
        reference = rest.get("$ref")
        target = resolve(root, reference) if isinstance(reference, str) else None
        if reference is None or target is None:
            return rest
        # A reference at the root is always written out, so that the root shows its properties.
        if target is root or (
            schema is not root and (copies >= _MAX_COPIES or is_recursive(reference))
        ):
            return rest | {"$ref": f"#/$defs/{keep(reference)}"}
        copies += 1
        del rest["$ref"]
        return _merge(expand(target), rest)

    def keep(reference: str) -> str:
        if reference not in kept:
            last = reference.rpartition("/")[2]
            name = "".join(c for c in last if c.isascii() and (c.isalnum() or c == "_")) or "Root"
            names[name] += 1
            kept[reference] = name if names[name] == 1 else f"{name}-{names[name]}"
        return kept[reference]

    result: Schema = expand(root)
    definitions: Schema = {}
    while len(definitions) < len(kept):
        reference, name = list(kept.items())[len(definitions)]
        definitions[name] = expand(resolve(root, reference))
    return result | {"$defs": definitions} if definitions else result


def _is_recursive(root: Schema, reference: str) -> bool:
    seen: set[str] = set()
    pending = [reference]
    while pending:
        for schema in walk(resolve(root, pending.pop())):
            if isinstance(found := schema.get("$ref"), str) and found not in seen:
                seen.add(found)
                pending.append(found)
    return reference in seen


def _merge(target: Any, siblings: Schema) -> Any:
    """A reference's target together with the keywords that stood beside the reference."""
    if not siblings:
        return target
    if isinstance(target, dict):
        shared = (target.keys() & siblings.keys()) - _ANNOTATIONS
        if all(target[key] == siblings[key] for key in shared):
            return target | siblings
    return siblings | {"allOf": [*siblings.get("allOf", []), target]}
