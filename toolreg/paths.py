"""Keeping a path that a model names inside the folders that the application allows."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from toolreg.errors import ToolError, clip

# Opening a FIFO waits for a writer unless it is told not to.
_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def resolved(path: str | os.PathLike[str]) -> Path:
    """An absolute path with no links in it."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def unlinked(folder: Path, *parts: str) -> Path:
    """A tool's own place in `folder`. Code that runs there may have left a link in the way."""
    place = resolved(folder).joinpath(*parts)
    if resolved(place) != place:
        raise ToolError(
            f"{place} leads through a link, which is not followed. Remove the link, or name the "
            "real place in the tool's settings."
        )
    return place


def path_or_url(source: str | os.PathLike[str]) -> str:
    """A `file:` URL as its path, and anything else as it is."""
    name = os.fspath(source)
    if local := re.match(r"(?i)file://(localhost)?(?=/)", name):
        from urllib.request import url2pathname

        return url2pathname(name[local.end() :])
    return name


def cannot_read(name: str, cause: str) -> ToolError:
    return ToolError(f"Cannot read {clip(name, 300)!r}: {cause}")


def confine(path: str, roots: Sequence[Path], setting: str, start: Sequence[Path] = ()) -> Path:
    """Where `path` really leads, if that is inside one of the resolved `roots` and not hidden.

    A relative path is looked for in `start`, then in the roots; one with `..`, only in the first.
    A refusal names `setting`, and never tells whether anything is at the place refused.
    """
    with _reporting(path):
        given = Path(os.path.expanduser(path))
        bases = [*start, *roots][: 1 if ".." in given.parts else None]
        places = {base: resolved(base / given) for base in bases}
    allowed = [place for place in places.values() if not _fault(place, roots, setting)]
    # Where the path starts at something that is refused, such as a link, that is the better answer.
    begun = [places[b] for b in bases if b in roots and os.path.lexists(Path(b, *given.parts[:1]))]
    place = [*filter(os.path.exists, allowed), *begun, *allowed, *places.values()][0]
    if fault := _fault(place, roots, setting):
        raise cannot_read(path, fault)
    return place


def _fault(place: Path, roots: Sequence[Path], setting: str) -> str | None:
    ways = [place.relative_to(root).parts for root in roots if place.is_relative_to(root)]
    if not ways:
        return f"access is denied, since it leads outside {setting}."
    if all(any(part[0] == "." for part in way) for way in ways):
        return "access to hidden files and folders (dotfiles) is denied."
    return None


@contextmanager
def open_regular(place: Path, name: str) -> Iterator[BinaryIO]:
    """Open a resolved path, if it is an ordinary file. Failures are `ToolError`s about `name`."""
    with _reporting(name):
        _require_regular(os.stat(place), name)  # Even opening a device can have an effect.
        with open(_open_without_links(place), "rb") as file:
            _require_regular(os.fstat(file.fileno()), name)
            yield file


def _require_regular(status: os.stat_result, name: str) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise cannot_read(name, "it is a folder, not a file.")
    if not stat.S_ISREG(status.st_mode):
        raise cannot_read(name, "it is a pipe, socket or device, not a regular file.")


def _open_without_links(place: Path) -> int:
    """Step by step, since running code may swap a folder for a link after the path was checked."""
    if os.open not in os.supports_dir_fd:
        return os.open(place, _READ)
    passing = os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_PATH", os.O_RDONLY)
    folder = os.open(place.anchor, passing)
    try:
        for part in place.parts[1:-1]:
            parent, folder = folder, os.open(part, passing, dir_fd=folder)
            os.close(parent)
        return os.open(place.name, _READ | os.O_NOFOLLOW, dir_fd=folder)
    finally:
        os.close(folder)


@contextmanager
def _reporting(name: str) -> Iterator[None]:
    if "\0" in name:
        raise cannot_read(name, "a path cannot hold a null character.")
    try:
        yield
    except FileNotFoundError:
        raise cannot_read(name, "file not found.") from None
    except OSError as error:
        raise cannot_read(name, f"{error.strerror}.") from None
