"""Checks one tool's arguments: read, validate, repair where that fails, and refuse the rest."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from toolreg.errors import ToolArgumentError
from toolreg.schema.faults import Explainer, Fault, refusal
from toolreg.schema.nodes import Budget, Graph, OutOfTime
from toolreg.schema.patterns import try_patterns
from toolreg.schema.reading import Digits, read_arguments
from toolreg.schema.repair import Mend, Settle
from toolreg.schema.tree import Schema
from toolreg.schema.values import Limits, show_path, survey

_SECONDS = 1.0


class Checker:
    """The compiled form of a standard schema.

    With `decimals`, a number whose schema has `"format": "decimal"` keeps every digit sent.
    """

    def __init__(self, schema: Schema, tool: str, *, decimals: bool = False) -> None:
        self._graph = Graph(schema, tool)
        self._decimals = decimals
        self._accepts = self._accepts_in_time if self._graph.may_backtrack else self._graph.accepts

    def check(self, given: Any, limits: Limits, repairs: list[str] | None) -> dict[str, Any]:
        """Valid arguments, or `ToolArgumentError`. `repairs` is added to; `None` forbids any."""
        whole: set[str | None] = set()
        digits: Digits | None = {} if self._decimals else None
        arguments = read_arguments(given, limits, repairs, whole, digits)
        try:
            budget = None
            if not self._accepts(arguments):
                budget = Budget(_SECONDS)
                arguments = self._mend(arguments, limits, repairs, digits, budget)
                survey(arguments, limits.depth, whole)
            if digits or (whole and self._may_want_integer(whole)):
                settle = Settle(budget or Budget(_SECONDS), digits, self._integer_keys)
                arguments, faults = settle.visit(self._graph.root, arguments)
                if faults:
                    raise refusal(Fault(path, f"{problem}.") for path, problem in faults)
        except (OutOfTime, RecursionError):
            raise ToolArgumentError(
                "The arguments hold too many values that need converting to the schema's types. "
                "Send fewer at a time."
            ) from None
        return arguments

    def _mend(
        self,
        arguments: Any,
        limits: Limits,
        repairs: list[str] | None,
        digits: Digits | None,
        budget: Budget,
    ) -> Any:
        root = self._graph.root
        if repairs is not None:
            mend = Mend(budget, digits, limits.depth, self._graph.may_backtrack)
            arguments, notes = mend.visit(root, arguments)
            if notes and self._accepts(arguments):
                repairs += [f"{show_path(path)}: {note}" for path, note in notes]
                return arguments
        raise refusal(Explainer(budget).faults(root, arguments))

    def _accepts_in_time(self, arguments: dict[str, Any]) -> bool:
        try_patterns(self._graph.root, arguments)
        return self._graph.accepts(arguments)

    def _may_want_integer(self, keys: set[str | None]) -> bool:
        return self._integer_keys is None or not self._integer_keys.isdisjoint(keys)

    @cached_property
    def _integer_keys(self) -> set[str | None] | None:
        return self._graph.root.integer_keys()
