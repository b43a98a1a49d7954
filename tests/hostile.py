"""Input meant to stall or crash a tool layer. Tests check outcomes; the benchmark times them."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from tests.support import fields, send, use
from toolreg import PythonTool, Toolbox, register_tool

INTEGERS = fields(x={"type": "array", "items": {"type": "integer"}})
BACKTRACKING = r"^(?=a)(a+)+\1$"
BRANCHES = [fields(next={"$ref": "#"}, kind={"const": kind}) for kind in ("a", "b")]


def nest(depth, leaf=1, key="x"):
    for _ in range(depth):
        leaf = {key: leaf}
    return leaf


def circular():
    value = {}
    value["self"] = value
    return value


def doubling():
    value = ["x"]
    for _ in range(60):
        value = [value, value]
    return value


class Unprintable:
    def __repr__(self):
        raise RuntimeError


def total(x: list[Decimal]):
    return sum(x)


def returning(value):
    return use(PythonTool(lambda: value, name="t"))


def in_sixteen_threads():
    def work(thread):
        for n in range(25):
            register_tool(f"t{thread}_{n}")(lambda: 1)
            result = Toolbox([f"t{thread}_{n}", "calculator"]).call(f"t{thread}_{n}")
            assert result.success
        return result

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(work, range(16)))[-1]


#: Each case's name, what runs it, and a part of its refusal, or None if it must succeed.
CASES = {
    "10 MB of text": (lambda: send({}, json.dumps({"x": "a" * 10**7})), "too large"),
    "10 MB in a dict": (lambda: send({}, {"x": "a" * 10**7}), None),
    "4 MB, malformed": (lambda: send({}, "{'x': [" + "'a'," * 10**6 + "]}"), "too long to repair"),
    "4 MB of quotes": (lambda: send({}, '{"x": "' + '\\"' * 2 * 10**6), "cut off"),
    "4 MB of spaces": (lambda: send({}, "{x: [1," + " " * 4 * 10**6 + "2],}"), None),
    "100,000 levels": (lambda: send({}, '{"x":' + "[" * 10**5 + "]" * 10**5 + "}"), "100 levels"),
    "100,000 levels, open": (lambda: send({}, '{"x":' * 10**5), "100 levels"),
    "100,000 levels in a dict": (lambda: send({}, nest(10**5)), "100 levels"),
    "100,000 levels in a string": (lambda: send(INTEGERS, {"x": "[" * 10**5}), "expected array"),
    "a circular dict": (lambda: send({}, circular()), "100 levels"),
    "5,000 digits": (lambda: send({}, '{"x": ' + "9" * 5000 + "}"), "digits"),
    "5,000 digits in a dict": (lambda: send({}, {"x": 10**5000}), "digits"),
    "5,000 digits in a string": (lambda: send(INTEGERS, {"x": ["9" * 5000]}), "expected integer"),
    "1e999": (lambda: send({}, '{"x": 1e999}'), "finite"),
    "a lone surrogate, escaped": (lambda: send({}, r'{"x": "\ud800"}'), "surrogate"),
    "a lone surrogate, raw": (lambda: send({}, '{"x": "\ud800"}'), "surrogate"),
    "a lone surrogate in a key": (lambda: send({}, {"\udc00": 1}), "surrogate"),
    "nested quantifiers": (
        lambda: send(fields(x={"pattern": "^(a+)+$"}), {"x": "a" * 10**5 + "!"}),
        "matching",
    ),
    "a backtracking pattern": (
        lambda: send(fields(x={"pattern": BACKTRACKING}), {"x": "a" * 50 + "!"}),
        "too long to match",
    ),
    "a quadratic lookahead": (
        lambda: send(fields(x={"pattern": r"(?=.*\d)x"}), {"x": "a" * 10**6}),
        "too long to match",
    ),
    "many slow matches": (
        lambda: send(fields(x={"items": {"pattern": r"(?=.*\d)|$"}}), {"x": ["a" * 9000] * 400}),
        "too long to match",
    ),
    "a backtracking pattern in a string": (
        lambda: send(
            fields(x={"type": "array", "items": {"pattern": r"(?=.*\d)x"}}),
            {"x": json.dumps(["a" * 10**6])},
        ),
        "too long to match",
    ),
    "backtracking patternProperties": (
        lambda: send(
            {"patternProperties": {BACKTRACKING: {"type": "integer"}}},
            {f"{'a' * 50}!{n}": "x" for n in range(10_000)},
        ),
        "too long to match",
    ),
    "one bad item in 100,000": (lambda: send(INTEGERS, {"x": [1] * 99_999 + ["x"]}), "x[99999]"),
    "one repair in 100,000": (lambda: send(INTEGERS, {"x": [1] * 99_999 + ["2"]}), None),
    "a million bad items": (lambda: send(INTEGERS, '{"x": [' + '"x",' * 10**6 + "1]}"), "x[0]"),
    "unique items": (
        lambda: send(fields(x={"uniqueItems": True}), {"x": [{"n": n} for n in range(10**5)]}),
        None,
    ),
    "unique large integers": (
        lambda: send(fields(x={"uniqueItems": True}), {"x": [2**70 + n for n in range(10**5)]}),
        None,
    ),
    "one whole float in 100,000 objects": (
        lambda: send(
            fields(x={"items": fields(n="integer")}),
            {"x": [{"n": 1, "y": 2.0}] * 10**5 + [{"n": 1.0}]},
        ),
        None,
    ),
    "100,000 decimals": (lambda: use(total, '{"x": [' + "1.10," * 10**5 + "1]}"), None),
    "a recursive union": (lambda: send({"anyOf": BRANCHES}, nest(60, key="next")), "expected"),
    "SystemExit": (lambda: use(PythonTool(lambda: sys.exit(3), name="t")), "SystemExit"),
    "an unprintable result": (lambda: returning([Unprintable(), circular(), 10**5000]), None),
    "an exponential result": (lambda: returning(doubling()), None),
    "a 100 MB string": (lambda: returning("é" * 10**8), None),
    "a 100 MB list": (lambda: returning(["0123456789"] * 10**7), None),
    "100 MB in a dict": (lambda: returning({"x": "a" * 10**8}), None),
    "16 threads": (in_sixteen_threads, None),
}
