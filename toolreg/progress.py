"""How far a call has come, for whoever is waiting on it."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[float, float | None, str | None], None]

listener: ContextVar[Listener | None] = ContextVar("toolreg_progress", default=None)


def report_progress(done: float, total: float | None = None, message: str | None = None) -> None:
    """From a tool's body, sync or async: tell an MCP client that waits. Otherwise, do nothing."""
    if tell := listener.get():
        tell(done, total, message)
