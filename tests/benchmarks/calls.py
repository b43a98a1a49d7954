"""The cost of one call, against the floor: `json.loads` and a direct call of the function."""

import asyncio
import json
import time
import timeit
from dataclasses import dataclass
from statistics import median

from tests.support import Echo, fields
from toolreg import PythonTool, Toolbox, register_tool
from toolreg.testing import isolated_registry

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


def against_the_first(*timers, rounds=ROUNDS):
    """The first timer's time, and the others' ratios to it, as medians.

    A machine's speed drifts, so each ratio is of two times that were taken one after the other.
    """
    pairs = [[(timers[0](), timer()) for timer in timers[1:]] for _ in range(rounds)]
    ratios = [median(own / first for first, own in each) for each in zip(*pairs, strict=True)]
    return median(each[0][0] for each in pairs), *ratios


def timer(function, calls=CALLS):
    return lambda: timeit.timeit(function, number=calls) / calls


def three_arguments():
    schema = fields(["city", "days"], city="string", days="integer", metric="boolean")
    box = Toolbox([forecast, report, aforecast, Forecast(schema, "class")])
    arguments = json.loads(TEXT)
    assert all(box.call(name, TEXT).success for name in box)

    async def awaited():
        start = time.perf_counter()
        for _ in range(CALLS):
            await box.acall("aforecast", TEXT)
        return (time.perf_counter() - start) / CALLS

    routes = {
        "box.call, function": timer(lambda: box.call("forecast", TEXT)),
        "box.call, function, arguments as a dict": timer(lambda: box.call("forecast", arguments)),
        "box.call, class": timer(lambda: box.call("class", TEXT)),
        "box.call, function that returns a dict": timer(lambda: box.call("report", TEXT)),
        "box.acall, async function": lambda: asyncio.run(awaited()),
    }
    floor, *ratios = against_the_first(
        timer(lambda: forecast(**json.loads(TEXT))), *routes.values()
    )
    yield "floor, three arguments", floor * 1e6, "µs", None
    for label, ratio in zip(routes, ratios, strict=True):
        yield label, ratio, "x floor", 3


@dataclass
class Item:
    sku: str
    quantity: int
    price: float
    gift: bool = False


def order(items: list[Item]):
    return f"{len(items)} items"


def nested_objects():
    text = json.dumps({"items": [vars(Item(f"A-{n}", n, 1 + n / 4)) for n in range(50)]})
    item = fields(
        ["sku", "quantity"], sku="string", quantity="integer", price="number", gift="boolean"
    )
    schema = fields(["items"], items={"type": "array", "items": item})
    box = Toolbox([order, PythonTool(lambda items: order(items), "declared", parameters=schema)])
    assert all(box.call(name, text).output == "50 items" for name in box)
    floor, declared, converted = against_the_first(
        timer(lambda: order(**json.loads(text)), 200),
        timer(lambda: box.call("declared", text), 200),
        timer(lambda: box.call("order", text), 200),
    )
    yield "floor, 50 nested objects", floor * 1e6, "µs", None
    yield "box.call, a declared schema", declared, "x floor", 2
    yield "box.call, dataclasses", converted, "x floor", 3


def ten_of_many():
    def building(registered):
        with isolated_registry():
            for number in range(registered):
                register_tool(f"tool{number}")(lambda city, days=1: city)
            names = [f"tool{number}" for number in range(0, registered, registered // 10)]
            floor = timer(lambda: forecast(**json.loads(TEXT)), 400)
            return against_the_first(floor, timer(lambda: Toolbox(names), 10), rounds=100)[1]

    yield "a toolbox of 10, from 10,000 against from 10", building(10_000) / building(10), "x", 1.2


def measure():
    yield from three_arguments()
    yield from nested_objects()
    yield from ten_of_many()
