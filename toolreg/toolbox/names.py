"""The ways to spell the names of one toolbox's tools."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from toolreg.base import BaseTool
from toolreg.formats.names import wire_names


class Names:
    def __init__(self, tools: Mapping[str, BaseTool]) -> None:
        self._tools = tools
        #: What providers are sent, by each tool's own name.
        self.wire = wire_names(tools)

    def spelling(self, name: str) -> str:
        """The name on the wire, even for a call to no tool."""
        return self.wire.get(name) or (name and wire_names([name])[name])

    @cached_property
    def own(self) -> dict[str, str]:
        """`wire` the other way round, in the toolbox's order."""
        return {self.wire[name]: name for name in self._tools}

    @cached_property
    def accepted(self) -> dict[str, str]:
        """`own`, and each other spelling that only one tool claims."""
        others = [(other, name) for name, t in self._tools.items() for other in t._other_names]
        claims = Counter(other for other, _ in others)
        return {other: name for other, name in others if claims[other] == 1} | self.own
