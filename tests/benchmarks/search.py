"""How often a search finds the right tool, and how long it takes among ten thousand."""

import statistics
import time

from tests.support import Echo, read_lines, shared
from toolreg import Toolbox


def catalogue(copies=1):
    tools = read_lines(shared("data/bfcl/catalog.jsonl"))
    return [
        Echo(tool["parameters"], tool["name"] + f".v{copy}" * bool(copy), tool["description"])
        for copy in range(copies)
        for tool in tools
    ]


def recall(box, requests, **options):
    return statistics.mean(r["tool"]["name"] in box.search(r["query"], **options) for r in requests)


def seconds(box, query, **options):
    start = time.perf_counter()
    box.search(query, **options)
    return time.perf_counter() - start


def measure():
    requests, box = read_lines(shared("data/bfcl/calls.jsonl")), Toolbox(catalogue())
    yield "missed at 5, by words", 100 * (1 - recall(box, requests)), "%", 11
    yield (
        "the first search by meaning, for each tool",
        1000 * seconds(box, "rain", semantic=True) / len(box),
        "ms",
        None,
    )
    yield "missed at 5, with MiniLM", 100 * (1 - recall(box, requests, semantic=True)), "%", 7
    box = Toolbox(catalogue(15)[:10_000])
    yield "10,000 tools: the first search, which indexes", seconds(box, "weather"), "s", None
    times = [1000 * min(seconds(box, r["query"]) for _ in range(3)) for r in requests]
    yield "10,000 tools: the median search", statistics.median(times), "ms", 20
    yield "10,000 tools: the slowest search", max(times), "ms", 20
