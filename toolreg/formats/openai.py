"""OpenAI's Chat Completions, and the many servers that copy it."""

from __future__ import annotations

from typing import Any

from toolreg.formats.common import CUT_OFF, Answer, Format, Offer, get, make_call
from toolreg.formats.portable import portable
from toolreg.messages import ToolCall


class Chat(Format):
    label = "OpenAI Chat"

    def define(self, offer: Offer) -> dict[str, Any]:
        function = {"name": offer.name, "description": offer.description}
        return {"type": "function", "function": function | {"parameters": portable(offer.schema)}}

    def read(self, reply: Any) -> list[ToolCall]:
        if (choices := get(reply, "choices")) is not None and not choices:
            return []
        choice = choices[0] if choices else reply
        message = get(choice, "message") or choice
        if get(message, "role", "tool_calls", "content") is None:
            raise self.not_a_reply(reply)
        calls = [
            make_call(get(function, "name"), get(function, "arguments"), get(item, "id"))
            for item in get(message, "tool_calls") or ()
            for function in [get(item, "function", "custom")]
        ]
        # Any other cut shows in the text; this one would read as a call with no arguments.
        if calls and not calls[-1].arguments and get(choice, "finish_reason") == "length":
            calls[-1].error = CUT_OFF
        return calls

    def write(self, answers: list[Answer]) -> list[dict[str, Any]]:
        return [
            {"role": "tool", "tool_call_id": answer.id, "content": answer.result._text()}
            for answer in answers
        ]
