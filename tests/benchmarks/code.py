"""The code interpreter's first and later results through a toolbox, and one shell command."""

import shutil
import statistics
import time
from importlib.util import find_spec

from toolreg import Toolbox


def milliseconds(box, name, arguments, output):
    start = time.perf_counter()
    result = box.call(name, arguments)
    elapsed = time.perf_counter() - start
    assert output in result.output, result
    return elapsed * 1000


def interpreter(sandbox):
    """Medians: of ten new workers' first results, and of their later ones."""
    first, warm = [], []
    for _ in range(10):
        with Toolbox([{"name": "code_interpreter", "sandbox": sandbox}]) as box:
            call = (box, "code_interpreter", {"code": "x = 6\nprint(x * 7)"}, "42")
            first.append(milliseconds(*call))
            warm += [milliseconds(*call) for _ in range(200)]
    yield f"code_interpreter, {sandbox}: first result", statistics.median(first), "ms", 300
    yield f"code_interpreter, {sandbox}: warm call", statistics.median(warm), "ms", 2


def measure():
    if shutil.which("bwrap"):
        yield from interpreter("bubblewrap")
    if find_spec("pydantic_monty"):
        yield from interpreter("monty")
    with Toolbox([{"name": "shell", "allowed_commands": ["echo"]}]) as box:
        times = [milliseconds(box, "shell", {"command": "echo 42"}, "42") for _ in range(200)]
    yield "shell: an allowed echo", statistics.median(times), "ms", None
