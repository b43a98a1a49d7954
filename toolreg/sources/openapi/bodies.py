"""An operation's request body: as flat fields where it is a plain object, or else whole."""

from __future__ import annotations

from typing import Any

from urllib3 import encode_multipart_formdata

from toolreg.errors import ToolArgumentError
from toolreg.formats.portable import Inexpressible
from toolreg.kinds.rest import wire
from toolreg.rendering import compact
from toolreg.schema.tree import Schema
from toolreg.sources.openapi.parameters import Parameter
from toolreg.sources.openapi.schemas import Schemas

_MULTIPART = "multipart/form-data"


class RequestBody:
    """The one content type, of those that an operation takes, that suits a model best.

    Attributes:
        fields: The schema of each argument that it takes.
        required: Those that a call cannot do without.
    """

    def __init__(self, given: dict[str, Any], schemas: Schemas) -> None:
        self._schemas = schemas
        self._is_needed = given.get("required") is True
        content = given["content"]
        self._type = min(content, key=_preference)
        if _preference(self._type) == _UNSUPPORTED:
            raise Inexpressible(f"its body is {' or '.join(content)}, not JSON or a form")
        media = content[self._type] or {}
        self._encodings = media.get("encoding") or {}
        if "*" in self._type:
            self._type = wire.JSON
        schema = media.get("schema", {})
        self._is_form = self._type.startswith((wire.FORM, _MULTIPART))
        self.fields: dict[str, Any] = {}
        self._needs: list[str] = []
        self._is_flat = self._gather(schema, 20) and bool(self.fields)
        if not self._is_flat:
            if self._is_form and schemas.follow(schema).get("type", "object") != "object":
                raise Inexpressible("its body is a form with no fields")
            about = {"description": given["description"]} if given.get("description") else {}
            kind = {"type": "object"} if self._is_form else {}
            self.fields = {"body": kind | schema | about if isinstance(schema, dict) else schema}
            self._needs = ["body"]
        self.fields = {k: v for k, v in self.fields.items() if not schemas.is_read_only(v)}
        self._needs = [name for name in dict.fromkeys(self._needs) if name in self.fields]
        self._drop_files()
        self.required = self._needs if self._is_needed else []

    def _gather(self, schema: Any, depth: int) -> bool:
        """Collect an object's fields through `allOf`, and say whether they are all there is."""
        schema = self._schemas.follow(schema)
        if not depth or not isinstance(schema, dict):
            return False
        for name, child in (schema.get("properties") or {}).items():
            earlier = self.fields.get(name, child)
            self.fields[name] = child if earlier == child else {"allOf": [earlier, child]}
        if isinstance(schema.get("required"), list):
            self._needs += schema["required"]
        branches = [*map(self._schemas.follow, schema.get("oneOf") or schema.get("anyOf") or ())]
        is_open = schema.get("additionalProperties") not in (None, False, True, {})
        # A branch that only says which fields go together leaves the rule to the server.
        varies = any(branch.keys() - {"required", "description", "title"} for branch in branches)
        parts = [self._gather(part, depth - 1) for part in schema.get("allOf") or ()]
        return all(parts) and not varies and not is_open

    def _drop_files(self) -> None:
        files = [
            name for name, child in self.fields.items() if self._is_form and self._is_file(child)
        ]
        if set(files) & set(self._needs) or (files and len(files) == len(self.fields)):
            raise Inexpressible(f"it uploads a file, {files[0]!r}")
        self.fields = {name: child for name, child in self.fields.items() if name not in files}

    def _is_file(self, schema: Schema) -> bool:
        schema = self._schemas.follow(schema)
        if isinstance(schema, dict) and schema.get("type") == "array":
            schema = self._schemas.follow(schema.get("items"))
        return isinstance(schema, dict) and (
            schema.get("format") == "binary"
            or schema.get("type") == "file"
            or "contentMediaType" in schema
        )

    def write(self, values: dict[str, Any], spelled: dict[str, str]) -> tuple[bytes, str] | None:
        """The content and its type. `spelled` gives each field's name as an argument."""
        if not values and not self._is_needed:
            return None
        if missing := [spelled[name] for name in self._needs if name not in values]:
            given = spelled[next(iter(values))]
            raise ToolArgumentError(f"{', '.join(missing)}: required when {given} is given.")
        value = values if self._is_flat else values["body"]
        if not self._is_form:
            return (
                compact(value) if "json" in self._type else wire.text(value)
            ).encode(), self._type
        fields = [pair for field in (value or {}).items() for pair in self._pairs(*field)]
        if self._type.startswith(_MULTIPART):
            return encode_multipart_formdata(fields)
        return wire.encoded(fields).encode(), self._type

    def _pairs(self, name: str, value: Any) -> wire.Pairs:
        encoding = self._encodings.get(name) or {}
        if "style" not in encoding and "explode" not in encoding:
            return wire.pairs(name, value)
        style = encoding.get("style", "form")
        explode = encoding.get("explode", style == "form")
        return Parameter(name, "query", style, explode).pairs(value, self.fields)


_UNSUPPORTED = 9


def _preference(content_type: str) -> int:
    kind = content_type.partition(";")[0].strip().lower()
    order = (wire.JSON, "+json", "/json", wire.FORM, _MULTIPART, "*/*", "text/plain")
    return next((rank for rank, end in enumerate(order) if kind.endswith(end)), _UNSUPPORTED)
