"""Running a reply's calls together."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext

from toolreg.base import Context
from toolreg.messages import ToolCall, ToolResult
from toolreg.runtime.hosts import ASYNC, Host
from toolreg.runtime.pipeline import Pipeline

#: Blocking tools take a thread each, so one batch runs at most this many of them at a time.
_MAX_THREADS = 256


Routed = tuple[Pipeline, ToolCall, Context]


async def run_batch(host: Host, calls: list[Routed], approved: Iterable[str]) -> list[ToolResult]:
    """Results in call order. A lone call stays on its caller's thread."""
    keys = [approved] if isinstance(approved, str) else list(approved)
    if len(calls) > 1:
        return await host.finish(_together(calls, keys))
    return [
        await one.run(host, call.arguments, context, call, keys) for one, call, context in calls
    ]


async def _together(calls: list[Routed], keys: list[str]) -> list[ToolResult]:
    import asyncio

    threads = asyncio.Semaphore(_MAX_THREADS)

    async def run(pipeline: Pipeline, call: ToolCall, context: Context) -> ToolResult:
        async with nullcontext() if pipeline.body.arun else threads:
            return await pipeline.run(ASYNC, call.arguments, context, call, keys)

    tasks = [asyncio.create_task(run(*routed)) for routed in calls]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        raise
