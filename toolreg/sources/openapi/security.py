"""Which of the application's credentials an operation is sent, and where."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Container, Mapping
from functools import reduce
from typing import Any, Literal, NamedTuple

from toolreg.errors import ToolConfigError, suggest
from toolreg.kinds.rest.auth import with_key


class Key(NamedTuple):
    place: Literal["header", "query", "cookie"]
    name: str
    value: str


class Keys(list[Key]):
    """An authenticator."""

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        return reduce(lambda keyed, key: with_key(keyed, *key), self, request)


_BEARER = {"type": "http", "scheme": "bearer"}
_BASIC = {"type": "http", "scheme": "basic"}


class Security:
    """The credentials that were given, matched to the schemes that the API declares.

    Args:
        by_kind: The entry's `token`, `api_key` and `login` (`user:password`), where given.
        by_scheme: Its `credentials`, which win.
        asked: The schemes that any of the API's security requirements names.
    """

    def __init__(
        self,
        schemes: dict[str, Any],
        by_kind: dict[str, str],
        by_scheme: Mapping[str, str],
        asked: Container[str],
    ) -> None:
        for name in by_scheme.keys() - schemes.keys():
            hint = suggest(name, schemes) or f" It has {', '.join(schemes) or 'none'}."
            raise ToolConfigError(f"The API has no security scheme {name!r}.{hint}")
        kinds = {name: _kind(scheme) for name, scheme in schemes.items()}
        for given, other in (("token", "api_key"), ("api_key", "token")):
            # People call either by the other's name.
            if given in by_kind and given not in kinds.values() and other in kinds.values():
                by_kind = {other: by_kind.pop(given)} | by_kind
        values = {name: by_kind[kind] for name, kind in kinds.items() if kind in by_kind}
        self._keys = {name: _key(schemes[name], v) for name, v in {**values, **by_scheme}.items()}
        # Many descriptions leave security out, or ask for it nowhere. It then goes everywhere.
        unclaimed = {kind: value for kind, value in by_kind.items() if kind not in kinds.values()}
        if "api_key" in unclaimed:
            raise ToolConfigError(
                "The API does not say where an api_key goes. Give 'headers' or an 'authenticator'."
            )
        self._everywhere = Keys(
            _key(_BEARER if kind == "token" else _BASIC, value) for kind, value in unclaimed.items()
        )
        if not any(name in asked for name in self._keys):
            self._everywhere += self._keys.values()

    def keys_for(self, requirements: list[dict[str, Any]] | None) -> Keys:
        """The first alternative that can be met. `[]` asks for none, and `None` does not say."""
        if requirements == []:
            return Keys()
        for names in requirements or ():
            if names and all(name in self._keys for name in names):
                return Keys(self._keys[name] for name in names)
        return self._everywhere


def _kind(scheme: dict[str, Any]) -> str | None:
    if scheme.get("type") == "apiKey":
        return "api_key"
    if scheme.get("type") in ("oauth2", "openIdConnect"):
        return "token"
    return {"bearer": "token", "basic": "login"}.get(str(scheme.get("scheme")).lower())


def _key(scheme: dict[str, Any], value: str) -> Key:
    kind = _kind(scheme)
    if kind == "api_key":
        return Key(scheme["in"], scheme["name"], value.strip())
    if kind == "login":
        return Key("header", "Authorization", f"Basic {b64encode(value.encode()).decode()}")
    word = "Bearer" if kind else str(scheme.get("scheme")).title()
    return Key("header", "Authorization", f"{word} {value.strip()}")
