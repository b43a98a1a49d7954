"""A bicycle shop's assistant: a class tool, a function tool and the built-in calculator."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal

from toolreg import BaseTool, Toolbox, register_tool

STOCK = {"north": {"TYRE-700": 14, "CHAIN-11": 3}, "south": {"TYRE-700": 2}}


@register_tool("stock_level")
class StockLevel(BaseTool):
    description = "Units in stock for one product."
    parameters = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}

    def call(self, params: Any, **kwargs: Any) -> str:
        sku = self._verify_json_format_args(params)["sku"]
        warehouse = self.cfg.get("warehouse", "south")
        return f"{STOCK[warehouse].get(sku, 0)} of {sku} in the {warehouse} warehouse"


@dataclass
class Quote:
    price: Decimal
    arrives: date


@register_tool("shipping_quote")
def shipping_quote(kilos: int, sent: date, speed: Literal["standard", "express"]) -> Quote:
    """Price and arrival date for a parcel.

    Args:
        kilos: The weight, rounded up.
        sent: The day it leaves the warehouse.
        speed: Express arrives the next day.
    """
    rate, days = (Decimal("4.50"), 1) if speed == "express" else (Decimal("1.20"), 4)
    return Quote(rate * kilos, sent + timedelta(days))


# What a Chat Completions endpoint might answer when it is given `tools=box.schemas("openai")`.
STORED_CALLS = [
    ("stock_level", '{"sku": "TYRE-700"}'),
    ("calculator", '{"expression": "4 * 38.5"}'),
    ("shipping_quote", "{'kilos': '3', 'sent': '2027-03-01', 'speed': 'express',}"),
    ("shipping_quote", '{"kilos": 2.5, "sent": "2027-03-01", "speed": "expres"}'),
]
STORED_REPLY = {
    "role": "assistant",
    "tool_calls": [
        {"id": f"call_{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for n, (name, arguments) in enumerate(STORED_CALLS)
    ],
}


def main() -> None:
    function_list = [{"name": "stock_level", "warehouse": "north"}, "shipping_quote", "calculator"]
    with Toolbox(function_list) as box:
        print(f"Tools: {', '.join(box)}")
        print("Running a stored model reply, so no key or network is needed.")
        # `box.respond(reply)` does both steps, and returns the messages for the next request.
        results = box.call_all(box.parse(STORED_REPLY, "openai"))

    for (name, sent), result in zip(STORED_CALLS, results, strict=True):
        verdict = "refused" if not result.success else "repaired" if result.repairs else "good"
        print(f"\n[{verdict}] {name} {sent}")
        for repair in result.repairs:
            print(f"  repair: {repair}")
        print("  ->", (result.error or result.output).replace("\n", "\n     "))


if __name__ == "__main__":
    main()
