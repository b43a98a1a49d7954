"""One operation: its flat arguments, and the request that they make."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs

from toolreg.formats.portable import Inexpressible
from toolreg.kinds.rest import wire
from toolreg.schema.tree import Schema
from toolreg.sources.openapi.bodies import RequestBody
from toolreg.sources.openapi.parameters import Parameter
from toolreg.sources.openapi.schemas import Schemas

_VARIABLE = re.compile(r"\{([^{}]+)\}")
#: Some descriptions write a query into the path, as in `/search?q={words}`.
_QUERY_VARIABLE = re.compile(r"([^&=]+)=\{([^{}]+)\}(?:&|$)")
#: OpenAPI says to ignore the first three as parameters. The rest would redirect or reframe.
_RESERVED_HEADERS = {
    *("accept", "content-type", "authorization"),
    *("host", "content-length", "transfer-encoding", "connection"),
}


class Operation:
    """Raises `Inexpressible` if it cannot be a tool.

    Args:
        declared: The parameters of the path and then those of the operation, which win.
        filled: The place and lower-case name of each parameter that the application supplies.
    """

    def __init__(
        self,
        method: str,
        base_url: str,
        path: str,
        declared: list[Any],
        body: Any,
        headers: dict[str, str],
        filled: Container[tuple[str, str]],
        schemas: Schemas,
    ) -> None:
        base_url, _, base_query = base_url.partition("?")
        self._method, self._base_url, self._headers = method, base_url.rstrip("/"), headers
        self._path, _, own_query = path.partition("#")[0].partition("?")
        moved = {variable: name for name, variable in _QUERY_VARIABLE.findall(own_query)}
        own_query = _QUERY_VARIABLE.sub("", own_query).rstrip("&")
        self._fixed_query = "&".join(filter(None, [base_query, own_query]))
        if _VARIABLE.search(own_query):
            raise Inexpressible("a variable is only part of a field in its path's query")
        if not self._path.startswith("/"):
            raise Inexpressible("its path does not start with '/'")
        read = [Parameter.read(schemas.follow(given)) for given in declared]
        read = [Parameter(name, schema={"type": "string"}) for name in moved.values()] + [
            replace(p, name=moved[p.name], place="query")
            if p.name in moved
            and p.place in ("path", "query")
            and f"{{{p.name}}}" not in self._path
            else p
            for p in read
        ]
        by_place = {
            ("path", name): Parameter(name, "path", "simple", False, {"type": "string"}, True)
            for name in _VARIABLE.findall(self._path)
        }
        by_place |= {
            (p.place, p.name): p
            for p in read
            if p.name
            and (p.place, p.name.lower()) not in filled
            and (p.place != "path" or (p.place, p.name) in by_place)
            and (p.place != "header" or p.name.lower() not in _RESERVED_HEADERS)
        }
        self._in_query = {name for place, name in by_place if place == "query"}
        self._in_query |= parse_qs(self._fixed_query, keep_blank_values=True).keys()
        self._properties: Schema = {}
        self._parameters = {self._claim(p.name, p.place, p.schema): p for p in by_place.values()}
        self._defaults = {
            argument: schema["default"]
            for argument, parameter in self._parameters.items()
            if parameter.required
            and isinstance(schema := schemas.follow(parameter.schema), dict)
            and schema.get("default") not in (None, "")
        }
        required = [
            k for k, p in self._parameters.items() if p.required and k not in self._defaults
        ]
        body = schemas.follow(body)
        self._body = RequestBody(body, schemas) if body and body.get("content") else None
        fields = self._body.fields if self._body else {}
        self._fields = {name: self._claim(name, "body", child) for name, child in fields.items()}
        required += [self._fields[name] for name in self._body.required] if self._body else []
        self.schema = schemas.complete(
            {
                "type": "object",
                "properties": self._properties,
                "required": required,
                "additionalProperties": False,
            }
        )

    def _claim(self, name: str, place: str, schema: Any) -> str:
        """The argument's name: the API's own or, if that is taken, one such as `body_id`."""
        while name in self._properties:
            name = f"{place}_{name}"
        self._properties[name] = schema
        return name

    def build(self, arguments: dict[str, Any]) -> wire.Request:
        values = self._defaults | {k: v for k, v in arguments.items() if v is not None}
        in_path: dict[str, str] = {}
        query: wire.Pairs = []
        headers, cookies = dict(self._headers), []
        for argument, parameter in self._parameters.items():
            if (value := values.get(argument)) is None:
                continue
            if parameter.place == "path":
                in_path[parameter.name] = wire.in_path(parameter.simple(value))
            elif parameter.place == "header":
                headers[parameter.name] = wire.in_header(parameter.simple(value), argument)
            elif parameter.place == "cookie":
                cookies.append(f"{parameter.name}={wire.in_path(parameter.simple(value))}")
            else:
                query += parameter.pairs(value, self._in_query)
        if cookies:
            headers["Cookie"] = "; ".join(filter(None, [wire.header(headers, "Cookie"), *cookies]))
        content = None
        fields = {name: arguments[key] for name, key in self._fields.items() if key in arguments}
        if self._body and (written := self._body.write(fields, self._fields)):
            content, headers["Content-Type"] = written
        path = "/".join(_filled(piece, in_path) for piece in self._path.split("/"))
        url = wire.with_query(self._base_url + path, self._fixed_query)
        return wire.Request(
            self._method, wire.with_query(url, wire.encoded(query)), headers, content
        )


def _filled(piece: str, values: dict[str, str]) -> str:
    if not (names := _VARIABLE.findall(piece)):
        return piece
    filled = _VARIABLE.sub(lambda match: values.get(match[1], ""), piece)
    return wire.segment(filled, names, [name for name in names if not values.get(name)])
