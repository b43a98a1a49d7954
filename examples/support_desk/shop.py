"""The application's own code: a shop's orders, in SQLite. It knows nothing of tools."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

SAMPLE = """
create table orders (id integer primary key, email text, item text, paid integer, refunded integer);
insert into orders values
    (1001, 'customer@example.com', 'Floor pump', 4990, 0),
    (1002, 'customer@example.com', 'Rear light', 1850, 0),
    (1003, 'other@example.com', 'Saddle', 7500, 0);
"""


@dataclass
class Order:
    id: int
    item: str
    paid: Decimal
    refunded: Decimal


class Shop:
    """Amounts are stored in cents. Each method connects anew, so any thread may call it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def with_sample_orders(cls, path: Path) -> "Shop":
        shop = cls(path)
        with shop._connect() as db:
            db.executescript(SAMPLE)
        return shop

    def orders(self, email: str) -> list[Order]:
        with self._connect() as db:
            rows = db.execute(
                "select id, item, paid, refunded from orders where email = ?", [email]
            )
            return [Order(n, item, _money(paid), _money(back)) for n, item, paid, back in rows]

    def refund(self, email: str, order_id: int, amount: Decimal) -> bool:
        """Record a refund, unless it is more than is left or the order is someone else's."""
        with self._connect() as db:
            changed = db.execute(
                "update orders set refunded = refunded + :cents"
                " where id = :id and email = :email and refunded + :cents <= paid",
                {"cents": int(amount * 100), "id": order_id, "email": email},
            )
            return changed.rowcount == 1

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path)) as db, db:
            yield db


def _money(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)
