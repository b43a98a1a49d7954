"""What travels between a model and its tools: calls, results and content parts."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from toolreg.errors import ErrorKind, ToolConfigError, ToolError, clip
from toolreg.rendering import canonical, to_data

PartType = Literal["text", "image", "audio", "file"]
_MADE_UP = re.compile(r"(made\d+)_[0-9a-f]{24}")
_PROMPT_MARKUP = (
    r"(?i:<(?=\s{0,9}/?\s{0,9}(?:tool|function=|function>|parameter[= >]|arg_|invoke"
    r"|(?:seed:)?think|[|｜]))|<(?=/s>))|\[(?=/?(?:TOOL_|THINK|INST))|✿(?=[A-Z]+✿)|`(?=``tool_call)"
    r"|(?<=Action) (?=Input\**[ \t]?:)"
)


def new_call_id() -> str:
    return f"call_{os.urandom(12).hex()}"


def made_up_id(position: int) -> str:
    """An id for a call that came without one: unique, but with its place in the reply kept."""
    return f"made{position}_{os.urandom(12).hex()}"


def is_made_up(call_id: str) -> bool:
    return bool(_MADE_UP.fullmatch(call_id))


def defuse(text: str) -> str:
    """Text that can neither close a prompt's tags nor spell a call. Other markup is untouched."""
    return re.sub(
        _PROMPT_MARKUP, lambda match: "&lt;" if match[0] == "<" else f"&#{ord(match[0])};", text
    )


class Untyped(dict[str, str]):
    """Arguments from a format in which every value is text, so giving them types is no repair."""


@dataclass(frozen=True, slots=True)
class ContentItem:
    """One part of a result. Set exactly one field; media is a URL, a path or a `data:` URL."""

    text: str | None = None
    image: str | None = None
    audio: str | None = None
    file: str | None = None

    def __post_init__(self) -> None:
        given = (self.text, self.image, self.audio, self.file)
        if given.count(None) != 3 or not isinstance(self.value, str):
            raise ValueError("A ContentItem takes one string: text, image, audio or file.")

    @classmethod
    def from_bytes(cls, data: bytes, mime_type: str) -> Self:
        """An image, audio or file part, as the MIME type says."""
        import base64

        family = mime_type.partition("/")[0]
        url = f"data:{mime_type};base64,{base64.b64encode(data).decode()}"
        return cls(**{family if family in ("image", "audio") else "file": url})

    @property
    def type(self) -> PartType:
        if self.text is not None:
            return "text"
        return "image" if self.image is not None else "audio" if self.audio is not None else "file"

    @property
    def value(self) -> str:
        value: str = getattr(self, self.type)
        return value

    def __str__(self) -> str:
        """The text, or a short placeholder for media."""
        if self.text is not None:
            return self.text
        value = self.value
        if value.startswith("data:"):
            value = value[5:100].partition(",")[0].partition(";")[0]
        return f"[{self.type}: {clip(value, 2000)}]"


@dataclass(slots=True)
class ToolCall:
    """A model's request to run one tool.

    `arguments` is a dict, or the model's own text where that was not valid. A call with `error`
    set never runs.
    """

    name: str
    arguments: Any = field(default_factory=dict)
    id: str = field(default_factory=new_call_id)
    error: str | None = None
    _repairs: tuple[str, ...] = field(default=(), init=False, repr=False, compare=False)

    @property
    def approval_key(self) -> str:
        """A digest of the id, name and arguments. It is the same in every process and release."""
        import hashlib

        # Parsing one reply twice makes up two ids, and the key must still be the same.
        made_up = _MADE_UP.fullmatch(self.id)
        call_id = made_up[1] if made_up else self.id
        return hashlib.sha256(canonical([call_id, self.name, self.arguments]).encode()).hexdigest()

    def to_dict(self) -> dict[str, Any]:
        """The call as JSON data, to be stored until it is approved."""
        fields = {
            "name": self.name,
            "arguments": self.arguments,
            "id": self.id,
            "error": self.error,
        }
        data: dict[str, Any] = json.loads(json.dumps({"version": 1} | fields, default=to_data))
        return data

    @classmethod
    def parse_from_response(cls, text: str) -> list[ToolCall]:
        """The calls in a model's raw text. `Toolbox.parse(text, "text")` also checks them."""
        from toolreg.formats.reading import unchecked_calls

        return unchecked_calls(text)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        if not isinstance(data, Mapping) or not isinstance(data.get("name"), str):
            raise ToolConfigError("A stored call is a mapping with a 'name', as to_dict gives it.")
        if data.get("version", 1) != 1:
            raise ToolConfigError(
                f"This call was stored in format {data['version']!r}, which needs a newer toolreg."
            )
        return cls(
            **{key: data[key] for key in ("name", "arguments", "id", "error") if key in data}
        )


@dataclass(slots=True)
class ToolResult:
    """How a call ended.

    Attributes:
        output: What the model is shown: the tool's string, or its value as compact JSON.
        structured_output: The value as JSON data, when it is an object that was shown whole.
        error: What the model is shown of a failure. It never holds a traceback.
        value: What the tool returned, whole and unmasked.
        repairs: What had to be mended in the arguments.
    """

    tool_name: str
    success: bool = True
    output: str = ""
    structured_output: dict[str, Any] | None = None
    error: str | None = None
    value: Any = field(default=None, repr=False)
    call_id: str | None = None
    repairs: list[str] = field(default_factory=list)
    error_kind: ErrorKind | None = None
    _parts: list[ContentItem] | None = field(default=None, repr=False)

    @property
    def content(self) -> list[ContentItem]:
        """The result as parts, in order. Anything but media is a single text part."""
        if self._parts:
            return self._parts if self.success else [ContentItem(self.error or ""), *self._parts]
        return [ContentItem(text=self._text())]

    def to_message(self) -> str:
        """The result in a tag, for a text prompt. Its text cannot close the tag or forge a call."""
        from html import escape

        tag = "tool_result" if self.success else "tool_error"
        name = defuse(escape(" ".join(self.tool_name.split())))
        return f'<{tag} name="{name}">\n{defuse(self._text())}\n</{tag}>'

    def _text(self) -> str:
        """All that a text-only model should read."""
        if self.success:
            return self.output
        return "\n".join(filter(None, [self.error or "The tool failed.", self.output]))

    def _unwrap(self) -> Any:
        """The value, or the failure as an exception."""
        if not self.success:
            raise ToolError(self._text())
        return self.output if self.value is None else self.value
