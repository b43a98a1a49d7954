"""The exceptions, and the wording that their messages share."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Literal

ErrorKind = Literal[
    "unknown_tool",
    "invalid_arguments",
    "needs_approval",
    "denied",
    "rate_limited",
    "timeout",
    "failed",
]


class ToolError(Exception):
    """The base of all toolreg errors. Raise it in a tool to fail with a message for the model."""

    _kind: ClassVar[ErrorKind] = "failed"


class ToolArgumentError(ToolError, ValueError):
    """A call's arguments cannot be read, or do not fit the tool."""

    _kind = "invalid_arguments"


class ToolDefinitionError(ToolError, ValueError):
    """A tool's own declaration is broken."""


class ToolConfigError(ToolError, ValueError):
    """A `function_list`, a policy or a tool's settings are wrong."""


class DuplicateToolError(ToolError, ValueError):
    """Two different definitions claim one name."""


class ToolNotFoundError(ToolError, ValueError, KeyError):
    """No tool has that name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


class ToolTimeoutError(ToolError, TimeoutError):
    """A call ran past its policy's `timeout`."""

    _kind = "timeout"


class ToolServiceError(ToolError):
    """A service behind a tool failed.

    `code` is usually an HTTP status. `extra["retry_after"]` may hold a `Retry-After` header.
    """

    def __init__(
        self,
        exception: Exception | None = None,
        code: str | int | None = None,
        message: str | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(exception, code, message, extra)
        self.exception = exception
        self.code = code
        self.message = message
        self.extra = extra

    def __str__(self) -> str:
        text = self.message or str(self.exception or "") or "The service failed."
        return text if self.code is None else f"{text} (code {self.code})"

    @property
    def _is_transient(self) -> bool:
        code = str(self.code)
        return code == "429" or (len(code) == 3 and code.startswith("5"))

    @property
    def retry_after(self) -> float | None:
        """Seconds that the service asked callers to wait, if it said."""
        from email.utils import mktime_tz, parsedate_tz

        header = str((self.extra or {}).get("retry_after"))
        try:
            return max(0.0, float(header))
        except ValueError:
            date = parsedate_tz(header)
            return max(0.0, mktime_tz(date) - time.time()) if date else None


class ServiceTimeout(ToolServiceError):
    """A service did not answer in time. It may still have acted."""

    _kind = "timeout"


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Around the imports that only an extra makes possible."""
    try:
        yield
    except ImportError as error:
        raise ToolConfigError(
            f"{what} needs toolreg's extra {extra!r} ({error}). Install it from toolreg's folder "
            f'or git URL: pip install "./path/to/toolreg[{extra}]"'
        ) from None


def clip(text: str, limit: int = 60) -> str:
    """Shorten text for a message, and make it safe to encode."""
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    return text.encode(errors="backslashreplace").decode()


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence naming the closest known names, with a leading space, or nothing."""
    from difflib import get_close_matches

    by_lower = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(str(name)[:200].lower(), by_lower)
    return f" Did you mean {' or '.join(repr(by_lower[c]) for c in close)}?" if close else ""


def describe(error: BaseException) -> str:
    """An exception in one message: ours as written, others with their type."""
    if isinstance(error, BaseExceptionGroup):  # Its own text only counts them.
        return "; ".join(map(describe, error.exceptions[:5]))
    try:
        text = str(error)
    except Exception:
        text = ""
    if isinstance(error, ToolError) and text:
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def report(heading: str, faults: list[str]) -> str:
    """One message for any number of faults."""
    if len(faults) == 1:
        return f"{heading}: {faults[0]}"
    return "\n- ".join([f"{heading}:", *(fault.replace("\n", "\n  ") for fault in faults)])
