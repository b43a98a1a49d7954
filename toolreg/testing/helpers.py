"""Calling, isolating and replacing tools in a test."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager

from toolreg.base import BaseTool
from toolreg.registry.catalogue import TOOL_REGISTRY


@contextmanager
def isolated_registry() -> Iterator[MutableMapping[str, type[BaseTool]]]:
    """Discard what the block registers, replaces or removes.

    Tools registered by a module first imported inside it stay, since it will not run again.
    """
    with TOOL_REGISTRY.isolated():
        yield TOOL_REGISTRY
