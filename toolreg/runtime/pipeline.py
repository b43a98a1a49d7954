"""The steps of every call: check, convert, run, render."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from itertools import islice
from typing import Any

from toolreg.base import BaseTool, Body, Context
from toolreg.errors import ToolArgumentError, ToolError, clip, suggest
from toolreg.messages import ToolCall, ToolResult
from toolreg.runtime.hosts import BLOCKING, Host
from toolreg.runtime.policy import Policy, combine, read_policy
from toolreg.runtime.results import Presenter
from toolreg.schema.reading import read_arguments

__all__ = ["BLOCKING", "Pipeline", "direct_pipeline", "unknown_tool"]


class Pipeline:
    """Runs one tool under one policy."""

    def __init__(self, name: str, body: Body, policy: Policy) -> None:
        self.name = name
        self.body = body
        self.policy = policy
        self._presenter = Presenter(name, policy.max_output)

    async def run(
        self, host: Host, given: Any, context: Context, call: ToolCall | None = None
    ) -> ToolResult:
        """One call, whose every failure is a result. Only an interruption is raised."""
        body = self.body
        repairs = list(call._repairs) if call else []
        try:
            if call and call.error and (body.run or body.arun):
                raise ToolArgumentError(call.error)
            checked = body.check(given, self.policy.limits, repairs)
            arguments = body.convert(checked) if body.convert else checked
            result = self._presenter.success(await host.invoke(body, arguments, context), repairs)
        except BaseException as error:
            if host.is_interruption(error):
                raise
            result = self._presenter.failure(error, repairs)
        if call:
            result.call_id = call.id
        return result

    def prepare(self, call: ToolCall) -> ToolCall:
        """Give a freshly parsed call this tool's name, and repaired arguments or an error."""
        call.name = self.name
        repairs: list[str] = []
        try:
            if not call.error:
                call.arguments = self.body.check(call.arguments, self.policy.limits, repairs)
                call._repairs = tuple(repairs)
        except ToolError as error:
            call.error = str(error)
            with contextlib.suppress(ToolError):
                call.arguments = read_arguments(call.arguments, self.policy.limits, [], set(), None)
        return call

    async def perform(self, host: Host, given: Any, context: Context) -> Any:
        """The application's own call, which returns the body's value or raises."""
        checked = self.body.check(given, self.policy.limits, [])
        arguments = self.body.convert(checked) if self.body.convert else checked
        return await host.invoke(self.body, arguments, context)


def direct_pipeline(tool: BaseTool) -> Pipeline:
    """For the application's own calls: the tool's policy alone, and no approval."""
    policy = combine({}, read_policy(tool.policy, f"tool {tool.name!r}"), {})
    return Pipeline(tool.name, tool._body({}), policy)


class _UnknownTool(ToolError):
    _kind = "unknown_tool"


def unknown_tool(name: object, known: Collection[str]) -> Pipeline:
    """A pipeline that refuses, so that a call to no tool is answered like any other."""
    shown = clip(name if isinstance(name, str) else repr(name), 80)

    def refuse(*_: object) -> None:
        listed = clip(", ".join(islice(known, 100)), 600) or "none"
        hint = suggest(shown, known) or f" The tools are: {listed}."
        raise _UnknownTool(clip(f"No tool named {shown!r}.{hint}", 900))

    return Pipeline(shown, Body(refuse), combine({}, {}, {}))
