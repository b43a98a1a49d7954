"""How long the slowest hostile inputs take, building the input included."""

import time

from tests.hostile import CASES


def measure():
    times = {}
    for name, (run, _) in CASES.items():
        start = time.perf_counter()
        run()
        times[name] = time.perf_counter() - start
    for rank, name in enumerate(sorted(times, key=times.get, reverse=True)[:3], 1):
        yield f"slowest {rank} of {len(times)}: {name}", times[name], "s", 2
