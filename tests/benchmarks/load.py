"""Batches, timeouts, workers, and what a long run leaves behind."""

import asyncio
import gc
import logging
import os
import resource
import statistics
import threading
import time

from toolreg import AuditLog, Toolbox, ToolCall, ToolError


def nap(seconds: float):
    time.sleep(seconds)


async def anap(seconds: float):
    await asyncio.sleep(seconds)


def refuse():
    raise ToolError("No.")


def milliseconds(action, times):
    def once():
        start = time.perf_counter()
        action()
        return (time.perf_counter() - start) * 1000

    return statistics.median(once() for _ in range(times))


def growth(calls):
    """How live objects, peak memory (MB), threads and descriptors grow, after a warm-up."""
    policy = {"timeout": 30, "retries": 1, "max_concurrency": 2, "rate_limit": "100/0.001s"}
    box = Toolbox([nap, anap, refuse], policy=policy, observers=[AuditLog(os.devnull)])
    mix = [
        ("nap", '{"seconds": 0}'),
        ("anap", "{seconds: '0'}"),
        ("refuse", ""),
        ("nap", "{"),
        ("gone", ""),
    ]

    def after(count):
        for n in range(count):
            box.call(*mix[n % len(mix)])
        gc.collect()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return len(gc.get_objects()), peak, threading.active_count(), len(os.listdir("/dev/fd"))

    logging.disable(logging.DEBUG)  # A test runner's handler would keep every record.
    try:
        before = after(500)
        return [late - early for early, late in zip(before, after(calls), strict=True)]
    finally:
        logging.disable(logging.NOTSET)


def measure():
    objects, memory, threads, descriptors = growth(100_000)
    yield "100,000 mixed calls under policy: live objects", objects, "more", 300
    yield "  peak memory", memory, "MB more", 2
    yield "  threads", threads, "more", 3
    yield "  descriptors", descriptors, "more", 0

    box = Toolbox([nap, anap])
    sync, waiting = ([ToolCall(name, {"seconds": 0.05}) for _ in range(200)] for name in box)
    assert all(result.success for result in box.call_all(waiting))
    yield (
        "200 sync calls of 50 ms, threads not yet started",
        milliseconds(lambda: box.call_all(sync), 1),
        "ms",
        300,
    )
    yield (
        "200 sync calls of 50 ms, median of 5",
        milliseconds(lambda: box.call_all(sync), 5),
        "ms",
        300,
    )
    yield (
        "200 async calls of 50 ms, median of 5",
        milliseconds(lambda: box.call_all(waiting), 5),
        "ms",
        100,
    )

    timed = Toolbox([nap], policy={"timeout": 0.2})
    yield (
        "a hung sync tool with a timeout of 200 ms",
        milliseconds(lambda: timed.call("nap", {"seconds": 60}), 5),
        "ms",
        250,
    )
    with Toolbox([nap], policy={"executor": "process"}) as pooled:
        for label, times in (("first", 1), ("warm", 200)):
            yield (
                f"a {label} call in a worker process",
                milliseconds(lambda: pooled.call("nap", {"seconds": 0}), times),
                "ms",
                None,
            )
