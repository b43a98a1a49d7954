"""Text, charts and SmartArt as Office draws them, on slides and in Word."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

from toolreg.tools.documents.model import Block, paragraph
from toolreg.tools.documents.numbers import number_writer
from toolreg.tools.documents.office import Link, Package, attribute, find_within
from toolreg.tools.documents.runs import equation, run_text
from toolreg.tools.documents.tables import check_size, table

_READERS = {"r": run_text, "fld": run_text, "oMath": equation}

#: A series' labels or values, by their places in it.
_Points = dict[int, str]


def drawn_text(parent: Element) -> str:
    lines = (
        "".join(
            "\n" if part.tag == "br" else _READERS[part.tag](part)
            for part in find_within(line, "br", *_READERS)
        )
        for line in find_within(parent, "p")
    )
    return "\n".join(filter(str.strip, lines))


def graphic(element: Element, package: Package, links: dict[str, Link]) -> Iterator[Block]:
    """What a `chart` or a SmartArt's `relIds` refers to."""
    if not (link := links.get(element.get(":id") or element.get(":dm", ""))):
        return
    part = package.xml(link.target)
    yield from _chart(part) if element.tag == "chart" else paragraph(drawn_text(part))


def _chart(chart: Element) -> Iterator[Block]:
    """Its titles, and a table for the series that share each set of labels."""
    yield from paragraph("; ".join(filter(None, map(drawn_text, chart.iter("title")))))
    from_1904 = attribute(chart, "date1904", "val") in ("1", "true")
    groups: dict[tuple[tuple[int, str], ...], list[_Points]] = {}
    for series in chart.iter("ser"):
        labels, values = (
            _points(next(find_within(series, *tags), Element("")), from_1904)
            for tags in (("cat", "xVal"), ("val", "yVal"))
        )
        name = {-1: series.findtext("tx//v") or ""}
        groups.setdefault((*labels.items(),), []).append(name | values)
    for shared, columns in groups.items():
        places = sorted({place for column in columns for place in column})
        check_size(len(places), len(columns))
        columns.insert(0, dict(shared))
        yield from table([column.get(place, "") for column in columns] for place in places)


def _points(axis: Element, from_1904: bool) -> _Points:
    """Nested categories are given outermost first, each where its group starts."""
    code = axis.findtext(".//formatCode")
    write = number_writer(code or "", from_1904)
    points: dict[int, list[str]] = {}
    for point in axis.iter("pt"):
        place, text = int(point.attrib["idx"]), point.findtext("v") or ""
        with suppress(OverflowError, ValueError):
            text = write(float(text)) if code else text
        points.setdefault(place, []).append(text)
    return {place: " ".join(reversed(texts)) for place, texts in points.items()}
