"""Ranking by words: BM25 on SQLite's FTS5, in a file's table or in memory."""

from __future__ import annotations

import sqlite3
import threading
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from toolreg.index.terms import indexed, query_terms

_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"


@dataclass(frozen=True)
class WordTable:
    """The table `words`, whose rows have a number and one text for each of the `weights`."""

    weights: Sequence[float] = (1.0,)

    @property
    def schema(self) -> str:
        return f'CREATE VIRTUAL TABLE words USING fts5({self._columns}, tokenize="{_TOKENIZER}")'

    @property
    def _columns(self) -> str:
        return ", ".join(f"field{number}" for number in range(len(self.weights)))

    def add(self, db: sqlite3.Connection, rows: Iterable[tuple[int, Sequence[str]]]) -> None:
        db.executemany(
            f"INSERT INTO words (rowid, {self._columns}) VALUES (?{', ?' * len(self.weights)})",
            ((number, *map(indexed, fields)) for number, fields in rows),
        )

    def rank(
        self,
        db: sqlite3.Connection,
        query: str,
        k: int | None = None,
        among: str = "",
        values: Sequence[Any] = (),
    ) -> list[int]:
        """The numbers of the best `k` rows that hold any of the query's terms.

        `among` is SQL that selects the numbers that may be returned, with its `values`.
        """
        if not (terms := query_terms(query)):
            return []
        # Without the `+`, SQLite would run the whole match again for each number.
        narrowed = f"AND +rowid IN ({among})" if among else ""
        rows = db.execute(
            f"SELECT rowid FROM words WHERE words MATCH ? {narrowed} "
            f"ORDER BY bm25(words{', ?' * len(self.weights)}), rowid LIMIT ?",
            (" OR ".join(f'"{t}"' for t in terms), *values, *self.weights, -1 if k is None else k),
        )
        return [number for (number,) in rows]


class WordIndex:
    """Rows of text fields, in memory, to be ranked from any thread."""

    def __init__(self, rows: Iterable[Sequence[str]], weights: Sequence[float] = (1.0,)) -> None:
        self._table = WordTable(weights)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close).atexit = False
        with self._db:
            self._db.execute(self._table.schema)
            self._table.add(self._db, enumerate(rows))

    def rank(self, query: str, k: int | None = None) -> list[int]:
        """The positions of the best `k` rows that hold any of the query's terms."""
        with self._lock:
            return self._table.rank(self._db, query, k)
