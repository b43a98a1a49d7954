"""toolreg against other libraries, which take turns. Linux only.

Each runs in an environment of its own under `.peers/`, made on first use, since what else is
installed changes how quickly some of them start.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from tests.support import ROOT

PEERS = {
    "toolregistry": [],
    "smolagents": [],
    "autogen-core": [],
    "openai-agents": [],
    "pydantic-ai-slim": [],
    "langchain-core": [],
    "qwen-agent": ["soundfile", "python-dateutil", "numpy", "tqdm"],  # It imports them undeclared.
}
EVERYONE = ["toolreg", *PEERS]
QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}


@cache
def command(library):
    if library == "floor":
        return [*command("toolreg")[:-1], library]
    folder = ROOT / ".peers" / library
    # toolreg is installed afresh, and like the others: with its bytecode.
    if library not in PEERS or not (folder / "ready").exists():
        wanted = [library, *PEERS[library]] if library in PEERS else [ROOT]
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "-q", *wanted], check=True)
        (folder / "ready").touch()
    return [folder / "bin" / "python", "-P", Path(__file__).with_name("routes.py"), library]


@contextmanager
def running(library):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(library), env=os.environ | QUIET, **pipes) as process:

        def ask(task):
            print(task, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def best(rounds, libraries, timer):
    """Each library's least time. One with no way to do the task is left out."""
    times = [[timer(library) for library in libraries] for _ in range(rounds)]
    each = zip(libraries, zip(*times, strict=True), strict=True)
    return {library: min(own) for library, own in each if own[0]}


def started(library):
    """The seconds and megabytes of a program that imports, defines, exports and calls."""
    program, began = [*command(library), "start"], time.perf_counter()
    printed = subprocess.check_output(program, env=os.environ | QUIET)
    return time.perf_counter() - began, float(printed)


def defined(library, count=1000):
    with running(library) as ask:
        ask(1)  # Imports are not part of it.
        return ask(count)


def compared(task, times, scale, unit, limit):
    for library, seconds in sorted(times.items(), key=lambda item: item[1]):
        yield f"{task}: {library}", seconds * scale, unit, None
    fastest = min(seconds for library, seconds in times.items() if library in PEERS)
    yield f"{task}: toolreg against the fastest peer", times["toolreg"] / fastest, "x", limit


def measure():
    with ExitStack() as stack:
        ask = {library: stack.enter_context(running(library)) for library in ["floor", *EVERYONE]}
        blocking = best(10, [*ask], lambda library: ask[library]("sync"))
        awaited = best(10, [*ask], lambda library: ask[library]("async"))
    yield from compared("sync call", blocking, 1e6, "µs", None)
    yield "sync call: toolreg against the floor", blocking["toolreg"] / blocking["floor"], "x", 3
    yield from compared("async call", awaited, 1e6, "µs", 1 / 3)
    yield from compared("start", best(7, EVERYONE, lambda name: started(name)[0]), 1e3, "ms", 0.5)
    yield "start: toolreg's peak memory", started("toolreg")[1], "MB", 30
    yield from compared("1,000 functions", best(3, EVERYONE, defined), 1e3, "ms", 0.5)
    growth = best(5, [1000, 10_000], lambda count: defined("toolreg", count))
    yield "10,000 functions against 1,000: toolreg", growth[10_000] / growth[1000], "x", 11
