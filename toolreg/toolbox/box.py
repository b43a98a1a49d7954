"""`Toolbox`: one agent's tools, and the only door through which a model reaches them."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from inspect import isawaitable
from typing import Any, Self

from toolreg.base import BaseTool, Provided
from toolreg.bridge import drive
from toolreg.errors import (
    ToolConfigError,
    ToolError,
    ToolNotFoundError,
    report,
    suggest,
)
from toolreg.formats.common import Answer, Offer
from toolreg.formats.lookup import format_named
from toolreg.formats.names import wire_names
from toolreg.messages import ToolCall, ToolResult
from toolreg.runtime.batch import run_batch
from toolreg.runtime.hosts import ASYNC, BLOCKING, Host
from toolreg.runtime.pipeline import Pipeline, unknown_tool
from toolreg.runtime.policy import combine, read_policy
from toolreg.toolbox.resolve import Resolved, resolve

logger = logging.getLogger("toolreg")


class Toolbox(Mapping[str, BaseTool]):
    """A read-only mapping from name to tool, fixed when it is built.

    It runs only what `function_list` names, and closes what it created.

    Args:
        function_list: Names, import paths, config dicts, instances, classes and functions.
        provide: The value for each `Inject[T]`, by `T`.
        policy: The policy that every tool starts from.
    """

    def __init__(
        self,
        function_list: Iterable[Any] = (),
        *,
        provide: Provided | None = None,
        policy: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(function_list, str | Mapping):
            raise ToolConfigError("function_list must be a list; put a single entry in [...].")
        self._provided = dict(provide or {})
        self._policy = read_policy(policy, "the toolbox")
        self._tools: dict[str, BaseTool] = {}
        self._pipelines: dict[str, Pipeline] = {}
        self._owned: list[BaseTool] = []
        try:
            self._add_all(function_list or ())
        except BaseException:
            self.close()
            raise

    def _add_all(self, function_list: Iterable[Any]) -> None:
        faults: dict[int, ToolError] = {}
        for position, entry in enumerate(function_list):
            try:
                found = resolve(entry)
                self._owned += [resolved.tool for resolved in found if resolved.cfg is not None]
                for resolved in found:
                    self._add(resolved)
            except ToolError as error:
                faults[position] = error
        if len(faults) == 1:
            raise faults.popitem()[1]
        if faults:
            kinds = {type(error) for error in faults.values()}
            kind = ToolNotFoundError if kinds == {ToolNotFoundError} else ToolConfigError
            lines = [f"function_list[{position}]: {error}" for position, error in faults.items()]
            raise kind(report("Cannot build the toolbox", lines))

    def _add(self, resolved: Resolved) -> None:
        name, tool = resolved.name, resolved.tool
        policy = combine(self._policy, read_policy(tool.policy, f"tool {name!r}"), resolved.policy)
        pipeline = Pipeline(name, tool._body(self._provided), policy)
        if name in self._tools:
            logger.warning("The function_list repeats the name %r; the last one wins", name)
        self._tools[name] = tool
        self._pipelines[name] = pipeline

    def call(self, name: str, arguments: Any = None, /, **context: Any) -> ToolResult:
        """Run one call. Arguments are JSON text or a dict; keywords are the host's own.

        Nothing that a model or a tool does raises here; `KeyboardInterrupt` does.
        """
        return drive(self._route(name).run(BLOCKING, arguments, context))

    async def acall(self, name: str, arguments: Any = None, /, **context: Any) -> ToolResult:
        """`call`, from async code. A blocking tool runs on a thread. Cancellation propagates."""
        return await self._route(name).run(ASYNC, arguments, context)

    def call_all(self, calls: Iterable[ToolCall], /, **context: Any) -> list[ToolResult]:
        """Run calls concurrently. Results are in call order, and one failure costs no other."""
        return drive(run_batch(BLOCKING, self._routed(calls), context))

    async def acall_all(self, calls: Iterable[ToolCall], /, **context: Any) -> list[ToolResult]:
        """`call_all`, from async code. Cancelling it cancels its calls."""
        return await run_batch(ASYNC, self._routed(calls), context)

    def schemas(self, format: str = "openai") -> list[dict[str, Any]]:
        """A definition for each tool, in order, under a name that the provider accepts."""
        define = format_named(format).define
        return [
            define(Offer(self._wire_names[name], tool.description or "", tool._schema))
            for name, tool in self._tools.items()
        ]

    def parse(self, reply: Any, format: str = "openai") -> list[ToolCall]:
        """The calls in a response or its message, from an SDK object or a dict.

        They carry the tools' own names and repaired arguments. One that cannot run has `error` set.
        """
        return [self._route(call.name).prepare(call) for call in format_named(format).read(reply)]

    def respond(self, reply: Any, format: str = "openai", **context: Any) -> list[dict[str, Any]]:
        """Run the calls in a reply, and return the messages to append after it."""
        calls = self.parse(reply, format)
        return self._messages(calls, self.call_all(calls, **context), format)

    async def arespond(
        self, reply: Any, format: str = "openai", **context: Any
    ) -> list[dict[str, Any]]:
        """`respond`, from async code."""
        calls = self.parse(reply, format)
        return self._messages(calls, await self.acall_all(calls, **context), format)

    def _messages(
        self, calls: list[ToolCall], results: list[ToolResult], format: str
    ) -> list[dict[str, Any]]:
        answers = [
            Answer(self._wire_names.get(call.name, call.name), call.id, result)
            for call, result in zip(calls, results, strict=True)
        ]
        return format_named(format).write(answers) if answers else []

    def _route(self, name: Any) -> Pipeline:
        try:
            return self._pipelines[name]
        except (KeyError, TypeError):
            own = self._own_names.get(name) if isinstance(name, str) else None
        return self._pipelines[own] if own else unknown_tool(name, self._own_names)

    def _routed(self, calls: Iterable[ToolCall]) -> list[tuple[Pipeline, ToolCall]]:
        return [(self._route(call.name), call) for call in calls]

    @cached_property
    def _wire_names(self) -> dict[str, str]:
        return wire_names(self._tools)

    @cached_property
    def _own_names(self) -> dict[str, str]:
        return {self._wire_names[name]: name for name in self._tools}

    def close(self) -> None:
        """Close the tools that this toolbox created, last first. A failure is logged."""
        drive(self._close(BLOCKING))

    async def aclose(self) -> None:
        await self._close(ASYNC)

    async def _close(self, host: Host) -> None:
        while self._owned:
            tool = self._owned.pop()
            try:
                # Called here and not on a thread: a connection may belong to the one that made it.
                if isawaitable(closing := tool.close()):
                    await host.finish(closing)
            except Exception:
                logger.warning("Closing the tool %r failed", tool.name, exc_info=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __getitem__(self, name: str) -> BaseTool:
        if name not in self._tools:
            raise ToolNotFoundError(f"No tool named {name!r} in this toolbox.{suggest(name, self)}")
        return self._tools[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def __repr__(self) -> str:
        return f"Toolbox({list(self)})"
