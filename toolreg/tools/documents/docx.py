"""Word documents, as they read with every tracked change accepted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from toolreg.tools.documents.drawings import graphic
from toolreg.tools.documents.lists import Lists
from toolreg.tools.documents.model import Block, Document, Page, Tally, paragraph
from toolreg.tools.documents.office import Package, attribute, find_within, linked, read_package
from toolreg.tools.documents.runs import equation, run_text
from toolreg.tools.documents.tables import check_size, inline, table

#: The parts that hold notes, and what goes before a note's number.
_NOTES = {"footnote": "", "endnote": "e"}
_NOTE_MARKS = {f"{kind}Reference": prefix for kind, prefix in _NOTES.items()}
_HEADING = re.compile(r"title|heading ([1-6])", re.IGNORECASE)


def read_docx(content: bytes) -> Document:
    return read_package(content, "DOCX", lambda package, main: [_Reader(package, main).page()])


class _Reader:
    def __init__(self, package: Package, main: str) -> None:
        self._package, self._main = package, main
        self._parts = package.links(main)
        self._links = self._parts  # Those of the part being read: each numbers its own.
        self._styles: dict[str | None, Element] = {
            style.get(":styleId", ""): style for style in self._part("styles").iter("style")
        }
        self._lists = Lists(self._part("numbering"))
        self._link_text = Tally()

    def page(self) -> Page:
        """Page headers, the body, notes, and page footers."""
        body = Tally().counted(self._blocks(self._open(self._main)))
        for kind, prefix in _NOTES.items():
            for note in self._part(f"{kind}s"):
                body += paragraph(self._line(note), f"[^{prefix}{note.get(':id')}]: ")
        return [*self._margins("header"), *body, *self._margins("footer")]

    def _part(self, kind: str) -> Element:
        return self._open(linked(self._parts, kind))

    def _open(self, part: str | None) -> Element:
        self._links = self._package.links(part) if part else {}
        return self._package.xml(part)

    def _margins(self, kind: str) -> list[Block]:
        parts = [link.target for link in self._parts.values() if link.kind == kind]
        blocks = (block for part in parts for block in self._blocks(self._open(part)))
        return [block for block in dict.fromkeys(blocks) if not block.text.isdigit()]

    def _blocks(self, parent: Element, nested: bool = False) -> Iterator[Block]:
        for element in find_within(parent, "p", "tbl"):
            if element.tag == "tbl":
                rows = self._rows(element)
                yield from paragraph(inline(rows)) if nested else table(rows)
                continue
            marker, text = self._marker(element, nested), self._text(element)
            # In a table, a cell may hold nothing but its row's number.
            yield from paragraph(marker + text) if nested else paragraph(text, marker)
            for inner in find_within(element, "txbxContent", "chart", "relIds"):
                if inner.tag == "txbxContent":
                    yield from self._blocks(inner, nested)
                else:
                    yield from graphic(inner, self._package, self._links)

    def _line(self, parent: Element) -> str:
        return " ".join(block.text for block in self._blocks(parent, nested=True))

    def _text(self, parent: Element) -> str:
        parts = []
        for element in find_within(parent, "r", "hyperlink", "oMath"):
            if element.tag == "r":
                parts.append(run_text(element))
                marks = (mark for mark in element if mark.tag in _NOTE_MARKS)
                parts += [f"[^{_NOTE_MARKS[mark.tag]}{mark.get(':id')}]" for mark in marks]
            else:
                parts.append((equation if element.tag == "oMath" else self._hyperlink)(element))
        return "".join(parts)

    def _hyperlink(self, element: Element) -> str:
        text, link = self._text(element), self._links.get(element.get(":id", ""))
        if not link or link.target == text:
            return text
        self._link_text.add(len(link.target))
        return f"[{text}]({link.target})"

    def _marker(self, element: Element, nested: bool) -> str:
        """A paragraph's number, and what makes it a heading or a list's item in Markdown."""
        styles = [self._styles.get(attribute(element, "pPr/pStyle"), Element(""))]
        while len(styles) < 10 and (base := attribute(styles[-1], "basedOn")) in self._styles:
            styles.append(self._styles[base])
        name, level = (
            next(filter(None, (attribute(e, f"pPr/numPr/{tag}") for e in (element, *styles))), "0")
            for tag in ("numId", "ilvl")
        )
        depth = min(abs(int(level)), 8)
        label = self._lists.label(name, depth)
        label += " " * bool(label)
        if nested:
            return label
        if heading := _HEADING.fullmatch(attribute(styles[0], "name") or ""):
            return f"{'#' * int(heading[1] or 1)} {label}"
        return label and "  " * depth + label

    def _rows(self, element: Element) -> Iterator[list[str]]:
        """Each cell in its own column. One that spans rows is repeated in each."""
        above: list[str] = []
        for height, row in enumerate(find_within(element, "tr"), 1):
            if row.find("trPr/del") is not None:
                continue
            cells = [""] * _columns(attribute(row, "trPr/gridBefore"))
            for cell in find_within(row, "tc"):
                continues = attribute(cell, "tcPr/vMerge") in ("", "continue")
                text = above[len(cells)] if continues and len(cells) < len(above) else ""
                cells.append(text or self._line(cell))
                cells += [""] * (_columns(attribute(cell, "tcPr/gridSpan")) - 1)
                check_size(height, len(cells))
            yield (above := cells)


def _columns(count: str | None) -> int:
    return min(int(count or 0), 64)  # Word's own limit is 63.
