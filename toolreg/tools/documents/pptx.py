"""PowerPoint presentations: a page for each slide, with its notes."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from toolreg.tools.documents.drawings import drawn_text, graphic
from toolreg.tools.documents.model import Block, Document, Page, Tally, paragraph
from toolreg.tools.documents.office import Package, attribute, find_within, linked, read_package
from toolreg.tools.documents.tables import table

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
        elif (drawn := next(find_within(shape, "chart", "relIds"), None)) is not None:
            yield from graphic(drawn, package, links)
        elif _role(shape) in _TITLES:
            yield from paragraph(" ".join(drawn_text(shape).split()), "# ")
        else:
            yield from paragraph(drawn_text(shape))
    notes = _shapes(package.xml(linked(links, "notesSlide")))
    yield from paragraph("\n".join(map(drawn_text, notes)), "Notes: ")


def _shapes(slide: Element) -> list[Element]:
    """Those inside groups too."""
    return [s for s in find_within(slide, "sp", "graphicFrame") if _role(s) not in _FURNITURE]


def _role(shape: Element) -> str | None:
    return attribute(shape, "nvSpPr/nvPr/ph", "type")


def _rows(grid: Element) -> Iterator[list[str]]:
    """A cell that spans rows is repeated in each."""
    above: dict[int, str] = {}
    for row in grid.iterfind("tr"):
        above = {
            column: above.get(column, "")
            if cell.get("vMerge") in ("1", "true")
            else drawn_text(cell)
            for column, cell in enumerate(row.iterfind("tc"))
        }
        yield [*above.values()]
