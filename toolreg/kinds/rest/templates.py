"""A request with `${name}` or `{name}` placeholders.

Its structure is parsed once, before any argument is seen, so no argument can change it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from html import escape
from typing import Any
from urllib.parse import urlsplit

from toolreg.errors import suggest
from toolreg.kinds.rest import wire
from toolreg.rendering import compact
from toolreg.schema.tree import Schema

Values = Mapping[str, Any]
#: Gives a part of a body, or `_OMITTED`.
Part = Callable[[Values], Any]

_PLACEHOLDER = re.compile(r"(\$?)\{([^{}\s\"':,]+)\}")
_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:\\.|[^"\\])*"|{_PLACEHOLDER.pattern}')
_JSON_START = re.compile(r'\s*[\[{][\s\[{]*"')
_FRAMING = ("host", "content-length", "transfer-encoding")
_OMITTED: Any = object()


class _Text:
    """Text with placeholders. Braces around anything but a parameter's name are just text.

    JSON inside a field, a header or a string keeps its structure too.
    """

    def __init__(self, source: str, declared: Mapping[str, Any], strict: bool = False) -> None:
        self._source = source
        self.names: list[str] = []
        for dollar, name in _PLACEHOLDER.findall(source):
            if name in declared:
                self.names.append(name)
            elif dollar or strict:
                raise ValueError(f"{{{name}}} is not a parameter.{suggest(name, declared)}")
        self.is_whole = bool(self.names and _PLACEHOLDER.fullmatch(source))
        self._is_json = bool(_JSON_START.match(source))

    def is_omitted(self, values: Values) -> bool:
        return bool(self.names) and all(values.get(name) is None for name in self.names)

    def fill(self, values: Values, write: Callable[[Any], str] = wire.text) -> str:
        def one(match: re.Match[str], write: Callable[[Any], str] = write) -> str:
            if match[2] not in self.names:
                return match[0]
            return "" if (value := values.get(match[2])) is None else write(value)

        def quoted(value: Any) -> str:
            return write(compact(wire.text(value))[1:-1])

        def in_json(match: re.Match[str]) -> str:
            if match[2] in self.names:
                return write(compact(values.get(match[2])))
            return _PLACEHOLDER.sub(lambda inner: one(inner, quoted), match[0])

        if self._is_json:
            return _STRING_OR_PLACEHOLDER.sub(in_json, self._source)
        return _PLACEHOLDER.sub(one, self._source)


class Template:
    """Arguments with a placeholder go there, and the rest go in the query.

    Raises:
        ValueError: With what is wrong in the definition.
    """

    def __init__(
        self, method: str, url: str, headers: Mapping[str, Any], body: Any, schema: Schema
    ) -> None:
        self._method = method
        self._declared: dict[str, Any] = schema["properties"]
        self._placed: set[str] = set()
        parts = urlsplit(url)
        if _PLACEHOLDER.search(parts.netloc):
            raise ValueError("a placeholder cannot be part of the host; put a '/' before it")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("baseURL must start with http:// or https:// and a host")
        self._origin = f"{parts.scheme}://{parts.netloc}"
        self._path = [self._text(piece, strict=True) for piece in parts.path.split("/")]
        self._query = self._fields(parts.query)
        headers = {name: value for name, value in headers.items() if value is not None}
        self._headers = {self._fixed(k): self._text(wire.text(v)) for k, v in headers.items()}
        if any(value.names and k.lower() in _FRAMING for k, value in self._headers.items()):
            raise ValueError(f"the headers {', '.join(_FRAMING)} cannot hold a placeholder")
        self._body: Callable[[Values], str] | None = None
        if body not in (None, ""):
            self._read_body(body, wire.header(headers, "Content-Type"))
        self._defaults = {
            name: child["default"]
            for name, child in self._declared.items()
            if name in self._placed and isinstance(child, dict) and child.get("default") is not None
        }

    def required(self, listed: list[str]) -> list[str]:
        """A path cannot do without its parameters, unless they have defaults."""
        in_path = [name for piece in self._path for name in piece.names]
        optional = self._defaults.keys() & in_path
        return [name for name in dict.fromkeys([*listed, *in_path]) if name not in optional]

    def build(self, arguments: dict[str, Any]) -> wire.Request:
        values = self._defaults | arguments
        given = {name: value for name, value in arguments.items() if value is not None}
        path = "/".join(self._segment(piece, self._defaults | given) for piece in self._path)
        rest = [p for k, v in arguments.items() if k not in self._placed for p in wire.pairs(k, v)]
        query = "&".join(filter(None, [self._query(values), wire.encoded(rest)]))
        headers = {
            name: wire.in_header(
                value.fill(values, _in_cookie if name.lower() == "cookie" else wire.text),
                ", ".join(value.names) or name,
            )
            for name, value in self._headers.items()
            if not value.is_omitted(values)
        }
        body = self._body(values).encode() if self._body else None
        return wire.Request(
            self._method, wire.with_query(self._origin + path, query), headers, body
        )

    def _segment(self, piece: _Text, values: Values) -> str:
        filled = piece.fill(values, wire.in_path)
        may_be_empty = [name for name in piece.names if self._defaults.get(name) == ""]
        empty = [
            n for n in piece.names if values.get(n) in (None, "", []) and n not in may_be_empty
        ]
        return wire.segment(filled, piece.names, empty) if piece.names else filled

    def _text(self, source: str, strict: bool = False) -> _Text:
        text = _Text(source, self._declared, strict)
        self._placed.update(text.names)
        return text

    def _fixed(self, name: Any) -> str:
        if _Text(str(name), self._declared).names:
            raise ValueError(f"a placeholder can stand for a value, but not in the name {name!r}")
        return str(name)

    def _fields(self, source: str) -> Callable[[Values], str]:
        """`a=${a}&b=1`, for a query or a form. A field whose value is omitted is left out."""
        fields = [
            (self._fixed(name) + sign, self._text(value))
            for name, sign, value in (field.partition("=") for field in source.split("&") if field)
        ]
        return lambda values: "&".join(
            start + value.fill(values, wire.in_path)
            for start, value in fields
            if not value.is_omitted(values)
        )

    def _read_body(self, body: Any, declared_type: str | None) -> None:
        kind = (declared_type or self._type_of(body)).lower()
        if declared_type is None:
            self._headers["Content-Type"] = self._text(kind)
        if isinstance(body, Mapping) and wire.FORM in kind:
            fields = self._part(body, typed=True)
            self._body = lambda values: wire.encoded(
                [pair for field in fields(values).items() for pair in wire.pairs(*field)]
            )
        elif not isinstance(body, str) or "json" in kind:
            root = self._json(body) if isinstance(body, str) else self._part(body, typed=True)
            self._body = lambda values: "" if (v := root(values)) is _OMITTED else compact(v)
        elif wire.FORM in kind:
            self._body = self._fields(body)
        elif kind.startswith("multipart/"):
            raise ValueError("a multipart body cannot be written as a template")
        else:
            text = self._text(body)
            is_markup = "xml" in kind or "html" in kind or body.lstrip().startswith("<")
            write = (lambda value: escape(wire.text(value))) if is_markup else wire.text
            self._body = lambda values: text.fill(values, write)

    @staticmethod
    def _type_of(body: Any) -> str:
        if not isinstance(body, str) or _PLACEHOLDER.fullmatch(body := body.strip()):
            return wire.JSON
        if body.startswith(("{", "[")) and not _PLACEHOLDER.match(body):
            return wire.JSON
        if body.startswith("<"):
            return "application/xml"
        return wire.FORM if re.match(r"[\w.\[\]%-]+=", body) else "text/plain; charset=utf-8"

    def _json(self, source: str) -> Part:
        """In JSON text, a bare placeholder keeps its value's type, and one in quotes is text."""

        def mark(match: re.Match[str]) -> str:
            return json.dumps({"\0": match[2]}) if match[2] else match[0]

        try:
            return self._part(json.loads(_STRING_OR_PLACEHOLDER.sub(mark, source)), typed=False)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"the body is not JSON with placeholders for values: {error.msg.lower()}"
            ) from None

    def _part(self, node: Any, typed: bool) -> Part:
        if isinstance(node, Mapping) and "\0" in node:
            node, typed = "${" + node["\0"] + "}", True
        if isinstance(node, Mapping):
            fields = {self._fixed(key): self._part(item, typed) for key, item in node.items()}
            return lambda values: {
                key: value
                for key, part in fields.items()
                if (value := part(values)) is not _OMITTED
            }
        if isinstance(node, list):
            items = [self._part(item, typed) for item in node]
            return lambda values: [v for part in items if (v := part(values)) is not _OMITTED]
        if not isinstance(node, str):
            return lambda values: node
        text = self._text(node)
        if text.is_whole and typed:
            return lambda values: values.get(text.names[0], _OMITTED)
        return lambda values: (
            _OMITTED if text.is_whole and text.is_omitted(values) else text.fill(values)
        )


def _in_cookie(value: Any) -> str:
    return wire.text(value).replace(";", "%3B")
