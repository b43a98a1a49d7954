"""Running a reply's calls together."""

from __future__ import annotations

from toolreg.base import Context
from toolreg.messages import ToolCall, ToolResult
from toolreg.runtime.hosts import ASYNC, Host
from toolreg.runtime.pipeline import Pipeline

#: Blocking tools take a thread each, so one batch runs at most this many of them at a time.
_MAX_THREADS = 256


async def run_batch(
    host: Host, calls: list[tuple[Pipeline, ToolCall]], context: Context
) -> list[ToolResult]:
    """Results in call order. A lone call stays on its caller's thread."""
    if len(calls) <= 1:
        return [await pipeline.run(host, call.arguments, context, call) for pipeline, call in calls]
    return await host.finish(_together(calls, context))


async def _together(calls: list[tuple[Pipeline, ToolCall]], context: Context) -> list[ToolResult]:
    import asyncio

    threads = asyncio.Semaphore(_MAX_THREADS)

    async def run(pipeline: Pipeline, call: ToolCall) -> ToolResult:
        if pipeline.body.arun:
            return await pipeline.run(ASYNC, call.arguments, context, call)
        async with threads:
            return await pipeline.run(ASYNC, call.arguments, context, call)

    tasks = [asyncio.create_task(run(pipeline, call)) for pipeline, call in calls]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        raise
