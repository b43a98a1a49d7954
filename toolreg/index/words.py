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
_MATCHING = "SELECT rowid FROM words WHERE words MATCH ?"
#: Finding the best few among many rows takes a bounded time, since only so much is scored.
_SCORED_ROWS, _SCORED_TERMS = 1500, 24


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
        return [*self.scores(db, query_terms(query), k, among, values)]

    def scores(
        self,
        db: sqlite3.Connection,
        terms: list[str],
        k: int | None,
        among: str,
        values: Sequence[Any],
    ) -> dict[int, float]:
        """By row number, the highest first."""
        if not terms:
            return {}
        # Without the `+`, SQLite would run the whole match again for each number.
        narrowed = f"AND +rowid IN ({among})" if among else ""
        rows = db.execute(
            f"SELECT rowid, -bm25(words{', ?' * len(self.weights)}) AS score FROM words "
            f"WHERE words MATCH ? {narrowed} ORDER BY score DESC, rowid LIMIT ?",
            (*self.weights, _any_of(terms), *values, -1 if k is None else k),
        )
        return dict(rows)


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
        [(self._size,)] = self._db.execute("SELECT count(*) FROM words")

    def rank(self, query: str, k: int | None = None) -> list[int]:
        """The positions of the best `k` rows that hold any of the query's terms."""
        return [*self.scores(query, k)]

    def scores(self, query: str, k: int | None = None) -> dict[int, float]:
        """The same, with their scores."""
        terms = query_terms(query)
        with self._lock:
            if not k or self._size <= _SCORED_ROWS:
                return self._table.scores(self._db, terms, k, "", ())
            terms, rarest = self._telling(terms, k)
            return self._table.scores(self._db, terms, k, _MATCHING, [_any_of(rarest)])

    def _telling(self, terms: list[str], k: int) -> tuple[list[str], list[str]]:
        """The terms to score by, and the rarest of them, whose rows are the only ones scored."""
        count = f"SELECT count(*) FROM ({_MATCHING})"
        rows = {term: self._db.execute(count, [_any_of([term])]).fetchone()[0] for term in terms}
        terms = sorted(filter(rows.get, terms), key=rows.__getitem__)[:_SCORED_TERMS]
        total = 0
        for taken, term in enumerate(terms):
            if total >= k and total + rows[term] > _SCORED_ROWS:
                return terms, terms[:taken]
            total += rows[term]
        return terms, terms


def _any_of(terms: list[str]) -> str:
    return " OR ".join(f'"{term}"' for term in terms)
