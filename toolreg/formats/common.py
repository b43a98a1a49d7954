"""What every format implements, and the helpers that they share."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple

from toolreg.errors import ToolError
from toolreg.messages import ToolCall, ToolResult
from toolreg.schema.tree import Schema

CUT_OFF = "The call was cut off before its end, so it was not run. Send it again, shorter."


class Offer(NamedTuple):
    """One tool as it is offered to a model, under a name that every provider accepts."""

    name: str
    description: str
    schema: Schema


class Answer(NamedTuple):
    """One result, with the name and id that the model knows its call by."""

    name: str
    id: str
    result: ToolResult


class ReplyError(ToolError, ValueError):
    """The application passed something that is not a reply in this format."""


class Format(abc.ABC):
    label: str

    @abc.abstractmethod
    def define(self, offer: Offer) -> dict[str, Any]:
        """One tool's definition."""

    @abc.abstractmethod
    def read(self, reply: Any) -> list[ToolCall]:
        """The calls in a whole response or its message, as the model wrote them."""

    @abc.abstractmethod
    def write(self, answers: list[Answer]) -> list[dict[str, Any]]:
        """The messages that carry results back. There is at least one answer."""

    def not_a_reply(self, reply: Any) -> ReplyError:
        return ReplyError(
            f"This {type(reply).__name__} is not a response or a message from {self.label}. "
            "Check the format's name."
        )


def get(source: Any, *names: str) -> Any:
    """A field of a dict or of an SDK object, under the first of its spellings that is set."""
    for name in names:
        value = source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
        if value is not None:
            return value
    return None


def make_call(name: Any, arguments: Any, call_id: Any) -> ToolCall:
    call = ToolCall(name if isinstance(name, str) else "", {} if arguments is None else arguments)
    if call_id:
        call.id = str(call_id)
    return call
