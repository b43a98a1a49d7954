"""Word documents, as they read with every tracked change accepted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from toolreg.tools.documents.model import Block, Document, Page, Tally, paragraph
from toolreg.tools.documents.office import Package, attribute, find_within, linked, read_package
from toolreg.tools.documents.tables import check_size, inline, table

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
#: The parts that hold notes, and what goes before a note's number.
_NOTES = {"footnote": "", "endnote": "e"}
_NOTE_MARKS = {f"{kind}Reference": prefix for kind, prefix in _NOTES.items()}
_HEADING = re.compile(r"title|heading ([1-6])", re.IGNORECASE)


def read_docx(content: bytes) -> Document:
    return read_package(content, "DOCX", lambda package, main: [_Reader(package, main).page()])


class _Reader:
    def __init__(self, package: Package, main: str) -> None:
        self._package, self._main = package, main
        self._links = package.links(main)
        self._styles = {s.get(":styleId"): s for s in self._part("styles").iter("style")}
        numbering = self._part("numbering")
        kinds = {kind.get(":abstractNumId"): kind for kind in numbering.iter("abstractNum")}
        self._lists = {
            listed.get(":numId"): kinds.get(attribute(listed, "abstractNumId"))
            for listed in numbering.iter("num")
        }
        self._link_text = Tally()
        self._counts: dict[str | None, dict[int, int]] = {}

    def page(self) -> Page:
        """Page headers, the body, notes, and page footers."""
        body = Tally().counted(self._blocks(self._package.xml(self._main)))
        for kind, prefix in _NOTES.items():
            for note in self._part(f"{kind}s"):
                body += paragraph(self._line(note), f"[^{prefix}{note.get(':id')}]: ")
        return [*self._margins("header"), *body, *self._margins("footer")]

    def _part(self, kind: str) -> Element:
        return self._package.xml(linked(self._links, kind))

    def _margins(self, kind: str) -> list[Block]:
        parts = [link.target for link in self._links.values() if link.kind == kind]
        blocks = (block for part in parts for block in self._blocks(self._package.xml(part)))
        return [block for block in dict.fromkeys(blocks) if not block.text.isdigit()]

    def _blocks(self, parent: Element, nested: bool = False) -> Iterator[Block]:
        for element in find_within(parent, "p", "tbl"):
            if element.tag == "tbl":
                rows = self._rows(element)
                yield from paragraph(inline(rows)) if nested else table(rows)
                continue
            if (text := self._text(element)).strip():
                yield from paragraph(text, "" if nested else self._marker(element))
            for box in find_within(element, "txbxContent"):
                yield from self._blocks(box, nested)

    def _line(self, parent: Element) -> str:
        return " ".join(block.text for block in self._blocks(parent, nested=True))

    def _text(self, parent: Element) -> str:
        parts = []
        # The last three are named so that what they hold is passed over.
        wanted = ("t", "hyperlink", *_CHARACTERS, *_NOTE_MARKS, "pPr", "txbxContent", "rt")
        for element in find_within(parent, *wanted):
            if element.tag == "t":
                parts.append(element.text or "")
            elif element.tag == "hyperlink":
                parts.append(self._hyperlink(element))
            elif element.tag in _NOTE_MARKS:
                parts.append(f"[^{_NOTE_MARKS[element.tag]}{element.get(':id')}]")
            else:
                parts.append(_CHARACTERS.get(element.tag, ""))
        return "".join(parts)

    def _hyperlink(self, element: Element) -> str:
        text, link = self._text(element), self._links.get(element.get(":id", ""))
        if not link or link.target == text:
            return text
        self._link_text.add(len(link.target))
        return f"[{text}]({link.target})"

    def _marker(self, element: Element) -> str:
        """What makes a paragraph a heading or a list's item in Markdown."""
        style = self._styles.get(attribute(element, "pPr/pStyle"), Element(""))
        if heading := _HEADING.fullmatch(attribute(style, "name") or ""):
            return "#" * int(heading[1] or 1) + " "
        listed = attribute(element, "pPr/numPr/numId") or attribute(style, "pPr/numPr/numId")
        if (kind := self._lists.get(listed)) is None:
            return ""
        level = min(int(attribute(element, "pPr/numPr/ilvl") or 0), 8)
        if attribute(kind, f"lvl[{abs(level) + 1}]/numFmt") in ("bullet", "none"):
            return "  " * level + "- "
        counts = {depth: n for depth, n in self._counts.get(listed, {}).items() if depth <= level}
        first = int(attribute(kind, f"lvl[{abs(level) + 1}]/start") or 1)
        counts[level] = counts.get(level, first - 1) + 1
        self._counts[listed] = counts
        return "  " * level + f"{counts[level]}. "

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
