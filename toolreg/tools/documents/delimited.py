"""CSV and TSV. Every value stays the text that it is in the file."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from toolreg.tools.documents.model import Document, Unreadable
from toolreg.tools.documents.tables import titled_table

#: The first wins a tie: a comma is the likeliest to be part of a value.
_SEPARATORS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)
#: One heading over numbers such as 1,5: where the comma is decimal, it is saved without quotes.
_DECIMAL_COLUMN = re.compile(r"[^,;\t|\n]+(?:\n++-?[0-9.]++(?:,[0-9]++)?)++\n*")
_SAMPLE = 64_000


def read_delimited(text: str) -> Document:
    if hint := _EXCEL_HINT.match(text):
        # The line is left blank, so that the others keep their numbers.
        separator, text = hint[1], text[hint.end() - 1 :]
    elif _DECIMAL_COLUMN.fullmatch(text):
        separator = ";"
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(text[:_SAMPLE], candidate))
    return Document("", [titled_table(_rows(text, separator))])


def _reader(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _fit(sample: str, separator: str) -> tuple[int, int]:
    """The longest run of rows that the separator splits, then how many it splits alike.

    `csv.Sniffer` is misled by a title above the header, and by decimal commas.
    """
    widths = [len(row) for row in _reader(sample, separator) if row]
    runs = [len([*run]) for is_split, run in groupby(widths, lambda width: width > 1) if is_split]
    alike = Counter(width for width in widths if width > 1)
    return max(runs, default=0), max(alike.values(), default=0)


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    line = start = 1
    row: list[str] = []
    try:
        # The blank line that is added comes back as an empty row, unless a quote is still open.
        for row in _reader(text + "\n\n", separator):
            start, line = line, line + 1 + "".join(row).count("\n")
            yield row
    except csv.Error:
        raise Unreadable(
            f"a value on line {line} is longer than {csv.field_size_limit():,} characters, or "
            "opens a quote that is never closed."
        ) from None
    if row:
        raise Unreadable(f"a value on line {start} opens a quote that is never closed.")
