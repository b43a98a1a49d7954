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
from statistics import median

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


def in_turns(rounds, libraries, timer):
    """Each library's time in each round. One with no way to do the task is left out."""
    times = [[timer(library) for library in libraries] for _ in range(rounds)]
    each = zip(libraries, zip(*times, strict=True), strict=True)
    return {library: own for library, own in each if own[0]}


def ratio(times, others):
    """A machine's speed drifts, so times are compared within a round."""
    return median(own / other for own, other in zip(times, others, strict=True))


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
    order = sorted(times, key=lambda library: median(times[library]))
    for library in order:
        yield f"{task}: {library}", median(times[library]) * scale, unit, None
    fastest = next(library for library in order if library in PEERS)
    yield f"{task}: toolreg against {fastest}", ratio(times["toolreg"], times[fastest]), "x", limit


def measure():
    """On one core, since a shared machine's cores differ in speed."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield from figures()
    finally:
        os.sched_setaffinity(0, cores)


def figures():
    with ExitStack() as stack:
        ask = {library: stack.enter_context(running(library)) for library in ["floor", *EVERYONE]}
        blocking = in_turns(11, [*ask], lambda library: ask[library]("sync"))
        awaited = in_turns(21, [*ask], lambda library: ask[library]("async"))
    yield from compared("sync call", blocking, 1e6, "µs", None)
    yield (
        "sync call: toolreg against the floor",
        ratio(blocking["toolreg"], blocking["floor"]),
        "x",
        3,
    )
    yield from compared("async call", awaited, 1e6, "µs", 1 / 3)
    starts = in_turns(7, EVERYONE, lambda library: started(library)[0])
    yield from compared("start", starts, 1e3, "ms", 0.5)
    yield "start: toolreg's peak memory", started("toolreg")[1], "MB", 30
    yield from compared("1,000 functions", in_turns(5, EVERYONE, defined), 1e3, "ms", 0.5)
    growth = in_turns(11, [1000, 10_000], lambda count: defined("toolreg", count))
    yield "10,000 functions against 1,000: toolreg", ratio(growth[10_000], growth[1000]), "x", 11
