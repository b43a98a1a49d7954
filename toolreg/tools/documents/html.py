"""The main content of a web page, as Markdown."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urljoin

from toolreg.errors import needing
from toolreg.tools.documents.model import Document, Tally, Unreadable, raised
from toolreg.tools.documents.tables import check_size, inline, table
from toolreg.tools.documents.text import blocks_of

with needing("documents", "Reading HTML"):
    # Python's own parser would nest every <p> and <li> that is left open.
    import lxml  # type: ignore[import-untyped]  # noqa: F401
    from bs4 import BeautifulSoup, Tag
    from bs4.dammit import EncodingDetector
    from markdownify import MarkdownConverter

_NEVER_CONTENT = {"title", "script", "style", "noscript", "template", "svg", "iframe", "select"}
_FURNITURE = {"nav", "footer", "dialog"}
_FURNITURE_ROLES = {"navigation", "banner", "contentinfo", "search", "dialog", "complementary"}
_FURNITURE_NAMES = {"nav", "navbar", "navigation", "footer", "site-footer", "cookie-banner"}
#: These belong to the site, except inside the content, where they hold its heading or a note.
_AROUND_CONTENT = {"header", "aside"}
_INVISIBLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_MAX_DEPTH = 80
_MAX_TAGS = 1_000_000
_URL_PUNCTUATION = "%/:?#[]@!$&'*+,;="


def declared_encoding(content: bytes) -> str | None:
    declared = EncodingDetector.find_declared_encoding(content[:8192], True, True)
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return None if declared and declared.startswith(("utf-16", "unicode")) else declared


def read_html(text: str, url: str) -> Document:
    """Links are made absolute if there is a `url`."""
    if text.count("<") > _MAX_TAGS:
        raise Unreadable(f"it is too large: over {_MAX_TAGS:,} HTML tags.")
    # After a tag, text is never taken for a file name or for XML, which would bring a warning.
    soup = BeautifulSoup(f"<!DOCTYPE html>{text}", "lxml")
    named = soup.select_one("head > title") or soup.find("h1")
    title = named.get_text() if named else ""
    if base := soup.select_one("base[href]"):
        url = _absolute(url, str(base["href"]))
    _prune(soup)
    mains = soup.select("main, [role=main]")
    content = mains[0] if mains and mains[0].get_text().strip() else soup
    return Document(title, [blocks_of(_Converter(url).convert_soup(content))])


def _prune(parent: Tag, depth: int = 0) -> None:
    """Empty what is not content, and flatten what is nested too deeply to convert."""
    for tag in parent.children:
        if not isinstance(tag, Tag):
            continue
        if _is_furniture(tag):
            tag.clear()  # Taking it out would search all its siblings.
            tag.name, tag.attrs = "span", {}
        elif depth == _MAX_DEPTH:
            tag.string = tag.get_text(" ")
        else:
            _prune(tag, depth + 1)


def _is_furniture(tag: Tag) -> bool:
    if tag.name in ("html", "body", "main"):
        return False
    if tag.name in _NEVER_CONTENT or tag.name in _FURNITURE or tag.get("role") in _FURNITURE_ROLES:
        return True
    if tag.get("hidden") not in (None, "until-found") or _INVISIBLE.search(str(tag.get("style"))):
        return True
    names = {tag.get("id"), *tag.get_attribute_list("class")}
    if tag.name in _AROUND_CONTENT or not names.isdisjoint(_FURNITURE_NAMES):
        holds_content = tag.find(["h1", "main", "article"])
        return not (holds_content or tag.find_parent(["main", "article", "section", "table"]))
    return False


def _absolute(base: str, link: str) -> str:
    """A link that cannot break out of Markdown's brackets. One that leads nowhere is empty."""
    with contextlib.suppress(ValueError):
        if not link.strip().lower().startswith(("javascript:", "data:")):
            return quote(urljoin(base, link.strip()), _URL_PUNCTUATION)
    return ""


class _Converter(MarkdownConverter):
    def __init__(self, url: str) -> None:
        super().__init__(
            heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False
        )
        self._url = url
        self._tally = Tally()  # Of what can be far longer than its source: links and tables.

    def _link(self, link: object) -> str:
        self._tally.add(len(self._url))
        return _absolute(self._url, str(link)) if link else ""

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        el.attrs = {"href": self._link(el.get("href"))}
        return super().convert_a(el, text, parent_tags)  # type: ignore[misc, no-any-return]

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        words = " ".join(str(el.get("alt", "")).split())
        source = self._link(el.get("src"))
        return f"![{words}]({source})" if words and source and "a" not in parent_tags else words

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return text if el.find("a") else raised(text)  # A link's address must stay as it is.

    def process_tag(self, node: Tag, parent_tags: set[str]) -> str:
        if node.name == "table":
            return self._table(node, parent_tags)
        if node.name == "ol":  # markdownify counts the items again for each one.
            return self._numbered(node, parent_tags)
        return super().process_tag(node, parent_tags)  # type: ignore[misc, no-any-return]

    def _inside(self, node: Tag, parent_tags: set[str]) -> str:
        node.name = "div"
        return self.process_tag(node, parent_tags).strip()

    def _numbered(self, node: Tag, parent_tags: set[str]) -> str:
        number, lines = _number(node.get("start")), []
        for child in node.children:
            if isinstance(child, Tag) and child.name == "li":
                text = self._inside(child, parent_tags | {"li"}).replace("\n", "\n   ")
                lines.append(f"{number}. {text}")
                number += 1
            elif isinstance(child, Tag):
                lines.append(self.process_tag(child, parent_tags).strip())
            else:
                lines.append(child.get_text().strip())
        return "\n\n{}\n\n".format("\n".join(filter(None, lines)))

    def _table(self, node: Tag, parent_tags: set[str]) -> str:
        rows = [row for row in node.find_all("tr") if row.find_parent("table") is node]
        cells = [row.find_all(["td", "th"], recursive=False) for row in rows]
        has_header = any(cell.name == "th" for row in cells[:1] for cell in row)
        is_layout = len(rows) < 2 or node.find(["table", "h1", "h2", "pre"])
        if not any(cells) or node.get("role") == "presentation" or (is_layout and not has_header):
            for part in (*rows, *(cell for row in cells for cell in row)):
                part.name = "div"
            return f"\n\n{self._inside(node, parent_tags)}\n\n"
        grid = self._spread(cells, parent_tags | {"td", "_inline"})
        if "td" in parent_tags:
            return f" {inline(grid)} "
        caption = node.find("caption", recursive=False)
        parts = [self._inside(caption, parent_tags)] if caption else []
        parts += [block.text for block in self._tally.counted(table(grid))]
        return "\n\n".join(["", *parts, ""])

    def _spread(self, rows: list[Any], parent_tags: set[str]) -> Iterator[list[str]]:
        """Each cell in its own column. One that spans rows is repeated in each."""
        above: dict[int, tuple[int, str]] = {}
        for index, cells in enumerate(rows):
            above = {column: held for column, held in above.items() if held[0] > index}
            column = 0
            for cell in cells:
                while column in above:
                    column += 1
                until, text = index + _number(cell.get("rowspan")), self._inside(cell, parent_tags)
                for offset in range(min(_number(cell.get("colspan")), 100)):
                    above[column + offset] = (until, "" if offset else text)
            width = max(above, default=-1) + 1
            check_size(index + 1, width)
            yield [above.get(column, (0, ""))[1] for column in range(width)]


def _number(attribute: object) -> int:
    digits = re.match(r"[1-9][0-9]{0,8}", str(attribute).strip())
    return int(digits[0]) if digits else 1
