"""The two ways to wait. The pipeline is one coroutine that awaits nothing but its host.

The blocking host never suspends, so sync callers drive the pipeline with no event loop.
"""

from __future__ import annotations

import abc
from collections.abc import Awaitable
from inspect import isawaitable
from typing import Any, TypeVar

from toolreg.base import Body, Context
from toolreg.bridge import run_in_thread, run_sync

T = TypeVar("T")

_NEVER_AWAITABLE = frozenset({str, dict, list, int, float, bool, type(None)})


class Host(abc.ABC):
    @abc.abstractmethod
    async def invoke(self, body: Body, arguments: Any, context: Context) -> Any:
        """Run a tool's body to its end, in the cheapest way that suits the caller."""

    @abc.abstractmethod
    async def finish(self, awaitable: Awaitable[T]) -> T:
        """Wait for something that needs an event loop."""

    @abc.abstractmethod
    def is_interruption(self, error: BaseException) -> bool:
        """Whether an exception is meant for the caller, rather than a failure of the tool."""


class _Blocking(Host):
    async def invoke(self, body: Body, arguments: Any, context: Context) -> Any:
        run: Any = body.run or body.arun
        value = run(arguments, context)
        if type(value) not in _NEVER_AWAITABLE and isawaitable(value):
            return run_sync(value)
        return value

    async def finish(self, awaitable: Awaitable[T]) -> T:
        return run_sync(awaitable)

    def is_interruption(self, error: BaseException) -> bool:
        return isinstance(error, KeyboardInterrupt)


class _Async(Host):
    async def invoke(self, body: Body, arguments: Any, context: Context) -> Any:
        if body.arun:
            return await body.arun(arguments, context)
        run: Any = body.run
        value = await run_in_thread(lambda: run(arguments, context))
        return await value if isawaitable(value) else value

    async def finish(self, awaitable: Awaitable[T]) -> T:
        return await awaitable

    def is_interruption(self, error: BaseException) -> bool:
        import asyncio

        if isinstance(error, asyncio.CancelledError):
            # A tool can leak the cancellation of a task of its own, which is merely a failure.
            task = asyncio.current_task()
            return task is None or task.cancelling() > 0
        return isinstance(error, KeyboardInterrupt)


BLOCKING: Host = _Blocking()
ASYNC: Host = _Async()
