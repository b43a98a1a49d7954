"""Annotations for the parameters that a model must neither see nor set."""

from __future__ import annotations

import enum
import json
import re
import weakref
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any, Self, TypeAlias, TypeVar

T = TypeVar("T")

MASK = "***"
#: Shorter strings turn up in ordinary text too often to be masked on a hunch.
MIN_SECRET_LENGTH = 8


class Hidden(enum.Enum):
    INJECT = "Inject"
    SETTING = "Setting"


Inject: TypeAlias = Annotated[T, Hidden.INJECT]
"""Filled from the toolbox's `provide={T: value}`, or from a call's keyword of the same name."""

Setting: TypeAlias = Annotated[T, Hidden.SETTING]
"""Filled from the tool's cfg, and checked against `T`."""

#: The spellings of every `Secret` alive in the process, by the object's id.
live_secrets: dict[int, tuple[str, ...]] = {}


def spellings(secret: str) -> tuple[str, ...]:
    """A secret, then the other ways it appears: in a URL, in JSON and in a `repr`."""
    from urllib.parse import quote, quote_plus

    data = secret.encode(errors="replace")
    encoded = [quote(data), quote(data, safe=""), quote_plus(data), quote(data, "!$&'()*+,/:;=?@")]
    lower = [re.sub("%..", lambda escape: escape[0].lower(), form) for form in encoded]
    escaped = [json.dumps(secret)[1:-1], repr(secret)[1:-1]]
    return tuple(dict.fromkeys([secret, *encoded, *lower, *escaped]))


class Secret(str):
    """A string with a masked `repr`, which is also masked in results, errors and logs."""

    def __new__(cls, value: str = "") -> Self:
        secret = super().__new__(cls, value)
        if len(secret) >= MIN_SECRET_LENGTH:
            live_secrets[id(secret)] = spellings(str(secret))
            weakref.finalize(secret, live_secrets.pop, id(secret), None).atexit = False
        return secret

    def __repr__(self) -> str:
        return f"Secret({MASK!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


#: For a key that nothing else holds as a `Secret`: it stays masked after the call that used it.
lasting_secret = lru_cache(maxsize=128)(Secret)


def masked(text: str, known: Iterable[str] = ()) -> str:
    """Text without any live `Secret`, nor the spellings that are `known`."""
    found = {f for forms in (known, *live_secrets.copy().values()) for f in forms if f in text}
    # The longest first, so that a secret inside another leaves nothing of the outer one.
    for form in sorted(found, key=len, reverse=True):
        text = text.replace(form, MASK)
    return text
