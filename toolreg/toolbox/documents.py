"""Reading YAML, TOML and JSON strictly: nothing is dropped, or read as what it was not meant."""

from __future__ import annotations

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from toolreg.errors import ToolConfigError

_MAX_BYTES = 4 * 1024 * 1024
# Copied from a web page, it looks like indentation or a separator, but is read as text.
_PASTED_SPACE = re.compile(r"""^[ -]*(?:["']?\w+["']? ?[:=] ?)?\xa0""", re.MULTILINE)


class Ambiguous(str):
    """A bare YAML scalar that YAML 1.1 and 1.2 read differently, such as `no`, `007` or `1:30`."""


def read_document(path: Path) -> Any:
    parse = _PARSERS.get(path.suffix.lower())
    try:
        if parse is None:
            raise ValueError("its name must end in .yaml, .yml, .toml or .json")
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {_MAX_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        if pasted := _PASTED_SPACE.search(text):
            line = text.count("\n", 0, pasted.end()) + 1
            raise ValueError(f"line {line} has a no-break space where a plain one should be")
        return parse(text)
    except OSError as error:
        cause = error.strerror
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"it is not UTF-8 (see line {line}); save it with that encoding"
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    raise ToolConfigError(f"Cannot read {path}: {cause}.")


def _unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is given twice")
    return dict(pairs)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unique) if text.strip() else None
    except json.JSONDecodeError as error:
        before, after = text[: error.pos].rstrip(), text[error.pos :]
        cause = error.msg.lower()
        if after.startswith(("//", "/*", "#")):
            cause = "JSON has no comments"
        elif before.endswith(",") and after.startswith(("]", "}")):
            cause = "JSON allows no comma after the last item"
        raise ValueError(f"{cause} (line {error.lineno}, column {error.colno})") from None


def _parse_yaml(text: str) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        def compose_mapping_node(self, anchor: Any) -> Any:
            node = super().compose_mapping_node(anchor)
            try:
                _unique([(key.value, None) for key, _ in node.value if key.id == "scalar"])
            except ValueError as error:
                raise yaml.MarkedYAMLError(
                    problem=f"{error} in the mapping", problem_mark=node.start_mark
                ) from None
            return node

        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            if kind is yaml.ScalarNode and implicit[0]:
                if re.fullmatch(r"(?i)yes|no|on|off|[-+]?0\d+|[-+]?\d+(:[0-5]?\d)+", value):
                    return "!ambiguous"
                if re.fullmatch(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+", value):
                    return "tag:yaml.org,2002:float"
            return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    Loader.add_constructor("!ambiguous", lambda loader, node: Ambiguous(node.value))
    Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a secret.
        mark, cause = error.problem_mark, error.problem or ""
        if "'\\t'" in cause:
            cause = "YAML is indented with spaces, and this is a tab"
        elif mark and text[: mark.index].endswith("$"):
            cause = "inside {...} or [...], a ${VARIABLE} ends early: put it in quotes"
        elif re.search("alias|anchor|the tag|tag handle", cause):  # These quote the value.
            cause = "a value that starts with !, * or & is a tag or an alias; put it in quotes"
        elif "another document" in cause:
            cause = "it holds more than one YAML document"
        place = f" (line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        raise ValueError(f"{cause}{place}") from None
    except KeyError:
        raise ValueError("a value does not fit its !!tag") from None
    except yaml.YAMLError:
        raise ValueError("it holds control characters; save it as UTF-8 text") from None


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
    ".toml": tomllib.loads,
    ".json": _parse_json,
}
