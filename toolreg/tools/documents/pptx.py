"""PowerPoint presentations: a page for each slide, with its notes."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from toolreg.tools.documents.model import Block, Document, Page, Tally, paragraph
from toolreg.tools.documents.office import Package, attribute, find_within, linked, read_package
from toolreg.tools.documents.tables import check_size, table

_TITLES = ("title", "ctrTitle")
_FURNITURE = ("sldNum", "dt", "ftr", "hdr")


def read_pptx(content: bytes) -> Document:
    return read_package(content, "PPTX", _slides)


def _slides(package: Package, main: str) -> list[Page]:
    links, tally = package.links(main), Tally()
    listed = package.xml(main).iterfind("sldIdLst/sldId")
    return [tally.counted(_slide(package, links[slide.attrib[":id"]].target)) for slide in listed]


def _slide(package: Package, part: str) -> Iterator[Block]:
    links = package.links(part)
    shapes = _shapes(package.xml(part))
    for shape in sorted(shapes, key=lambda shape: _role(shape) not in _TITLES):
        if (grid := shape.find(".//tbl")) is not None:
            yield from table(_rows(grid))
        elif chart := attribute(shape, ".//chart", ":id"):
            yield from _chart(package.xml(links[chart].target))
        elif diagram := attribute(shape, ".//relIds", ":dm"):
            yield from paragraph(_text(package.xml(links[diagram].target)))
        elif _role(shape) in _TITLES:
            yield from paragraph(" ".join(_text(shape).split()), "# ")
        else:
            yield from paragraph(_text(shape))
    notes = _shapes(package.xml(linked(links, "notesSlide")))
    yield from paragraph("\n".join(map(_text, notes)), "Notes: ")


def _shapes(slide: Element) -> list[Element]:
    """Those inside groups too."""
    return [s for s in find_within(slide, "sp", "graphicFrame") if _role(s) not in _FURNITURE]


def _role(shape: Element) -> str | None:
    return attribute(shape, "nvSpPr/nvPr/ph", "type")


def _text(parent: Element) -> str:
    lines = (
        "".join(run.text or "" if run.tag == "t" else "\n" for run in find_within(line, "t", "br"))
        for line in find_within(parent, "p")
    )
    return "\n".join(filter(str.strip, lines))


def _rows(grid: Element) -> Iterator[list[str]]:
    """A cell that spans rows is repeated in each."""
    above: dict[int, str] = {}
    for row in grid.iterfind("tr"):
        above = {
            column: above.get(column, "") if cell.get("vMerge") in ("1", "true") else _text(cell)
            for column, cell in enumerate(row.iterfind("tc"))
        }
        yield [*above.values()]


def _chart(chart: Element) -> list[Block]:
    """Its title, and the values that it shows: a row for each category."""
    labels: dict[int, str] = {}
    names, columns = [""], []
    for series in chart.iter("ser"):
        names.append(series.findtext("tx//v") or "")
        labels |= _points(series, "cat") | _points(series, "xVal")
        columns.append(_points(series, "val") | _points(series, "yVal"))
    places = sorted({place for column in columns for place in column})
    check_size(len(places), len(names))
    rows = [[column.get(place, "") for column in (labels, *columns)] for place in places]
    titles = map(_text, chart.iterfind("chart/title"))
    return paragraph(" ".join(titles)) + table([names, *rows])


def _points(series: Element, tag: str) -> dict[int, str]:
    points = reversed(series.findall(f"{tag}//pt"))  # Of nested categories, the innermost is first.
    return {int(point.attrib["idx"]): point.findtext("v") or "" for point in points}
