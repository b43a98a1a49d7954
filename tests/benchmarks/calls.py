"""The cost of one call, against the floor: `json.loads` and a direct call of the function."""

import asyncio
import json
import time
import timeit

from tests.support import Echo, fields
from toolreg import Toolbox

TEXT = '{"city": "Oslo", "days": 3, "metric": true}'
ROUNDS, CALLS = 25, 4000


def forecast(city: str, days: int, metric: bool = True):
    return f"{city}: {days} days"


def report(city: str, days: int, metric: bool = True):
    return {"city": city, "days": days}


async def aforecast(city: str, days: int, metric: bool = True):
    return f"{city}: {days} days"


class Forecast(Echo):
    def call(self, params, **kwargs):
        return forecast(**self._verify_json_format_args(params))


def best(*timers):
    """Each timer's least time for one call. They take turns, so that noise meets them all alike."""
    rounds = [[timer() / CALLS for timer in timers] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def timer(function):
    return lambda: timeit.timeit(function, number=CALLS)


def measure():
    schema = fields(["city", "days"], city="string", days="integer", metric="boolean")
    box = Toolbox([forecast, report, aforecast, Forecast(schema, "class")])
    arguments = json.loads(TEXT)
    assert all(box.call(name, TEXT).success for name in box)

    async def awaited():
        start = time.perf_counter()
        for _ in range(CALLS):
            await box.acall("aforecast", TEXT)
        return time.perf_counter() - start

    routes = {
        "box.call, function": timer(lambda: box.call("forecast", TEXT)),
        "box.call, function, arguments as a dict": timer(lambda: box.call("forecast", arguments)),
        "box.call, class": timer(lambda: box.call("class", TEXT)),
        "box.call, function that returns a dict": timer(lambda: box.call("report", TEXT)),
        "box.acall, async function": lambda: asyncio.run(awaited()),
    }
    floor, *times = best(timer(lambda: forecast(**json.loads(TEXT))), *routes.values())
    yield "floor, three arguments", floor * 1e6, "µs", None
    for label, seconds in zip(routes, times, strict=True):
        yield label, seconds / floor, "x floor", 3
