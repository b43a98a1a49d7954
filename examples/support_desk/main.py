"""A refund that waits for approval, with stored model calls: no key or network is needed."""

import json
import tempfile
from pathlib import Path

from shop import Shop

from toolreg import AuditLog, Toolbox, ToolCall

CONFIG = Path(__file__).with_name("agent.yaml")
CUSTOMER = "customer@example.com"


def main(folder: Path) -> None:
    shop = Shop.with_sample_orders(folder / "shop.db")
    options = {"provide": {Shop: shop}, "observers": [AuditLog(folder / "audit.jsonl")]}
    calls = [ToolCall("list_orders"), ToolCall("refund", '{"order_id": 1002, "amount": 18.50}')]

    print("Running stored model calls.")
    waiting = []
    with Toolbox.from_file(CONFIG, **options) as box:
        for call, result in zip(calls, box.call_all(calls, customer=CUSTOMER), strict=True):
            print(f"{call.name}: {result.error or result.output}")
            if result.error_kind == "needs_approval":
                waiting.append(json.dumps(call.to_dict()))

    print("\nLater, perhaps in another process, an operator approves it.")
    with Toolbox.from_file(CONFIG, **options) as box:
        calls = [ToolCall.from_dict(json.loads(stored)) for stored in waiting]
        approved = [call.approval_key for call in calls]
        for result in box.call_all(calls, approved=approved, customer=CUSTOMER):
            print(f"{result.tool_name}: {result.error or result.output}")

    print("\nThe audit log:")
    for line in map(json.loads, (folder / "audit.jsonl").read_text().splitlines()):
        print(f"  {line['name']} {line['arguments']} {line['outcome']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
