"""Alipay's RSA2 signatures: making a request's, and checking a reply's."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from toolreg.errors import ToolConfigError, ToolServiceError, needing

with needing("alipay", "Alipay"):
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

#: All of a PEM but its base64. In an env file, its line breaks are often spelt out.
_ARMOUR = re.compile(r"-----[A-Z ]+-----|\\[rn]")
_PUNCTUATION = re.compile(r"[ \t\r\n]*(.?)[ \t\r\n]*")
_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm)


@lru_cache(maxsize=16)
def private_key(text: str) -> rsa.RSAPrivateKey:
    with suppress(*_UNREADABLE):
        key = serialization.load_der_private_key(_der(text), password=None)
        if isinstance(key, rsa.RSAPrivateKey):
            return key
    raise ToolConfigError(
        "ALIPAY_PRIVATE_KEY (the setting 'private_key') must be the text of an RSA private key "
        "without a password: PKCS#1 or PKCS#8, as PEM or bare base64."
    )


def public_key(text: str) -> rsa.RSAPublicKey:
    with suppress(*_UNREADABLE):
        key = serialization.load_der_public_key(_der(text))
        if isinstance(key, rsa.RSAPublicKey):
            return key
    raise ToolConfigError(
        "ALIPAY_PUBLIC_KEY (the setting 'public_key') must be the text of Alipay's RSA public "
        "key, as PEM or bare base64. A certificate will not do."
    )


def _der(text: str) -> bytes:
    return base64.b64decode(_ARMOUR.sub("", text).encode("ascii", "ignore"))


def signature(parameters: Mapping[str, str], key: rsa.RSAPrivateKey) -> str:
    content = "&".join(f"{name}={parameters[name]}" for name in sorted(parameters))
    signed = key.sign(content.encode(), padding.PKCS1v15(), hashes.SHA256())
    return base64.b64encode(signed).decode()


def verified(content: bytes, charset: str, method: str, key: rsa.RSAPublicKey) -> dict[str, Any]:
    """The one response in a reply, read from the very bytes that its signature covers.

    Raises:
        ToolServiceError: The reply is malformed, unsigned or changed, or answers another method.
    """
    try:
        members = [*_members(content.decode(charset, "surrogateescape"))]
    except (ValueError, ArithmeticError, RecursionError):
        raise _refused("it is malformed" if content.strip() else "it is empty") from None
    responses = [member for member in members if member[0].endswith("_response")]
    signs = [value for name, value, _ in members if name == "sign"]
    if len(responses) != 1 or len(signs) > 1 or not isinstance(responses[0][1], dict):
        raise _refused("it does not hold exactly one response")
    name, response, source = responses[0]
    # The name lies outside the signature, so a success counts only under the method's own.
    is_error = name == "error_response" and str(response.get("code")) != "10000"
    if name != f"{method.replace('.', '_')}_response" and not is_error:
        raise _refused("it answers another request")
    if not any(signs):
        # Alipay cannot sign for an app that it does not know, and only this code says so.
        code = re.fullmatch(r"[\w.-]{1,64}", str(response.get("sub_code", "")), re.ASCII)
        raise _refused("it has no signature" + (f" (it claims {code[0]})" if code else ""))
    try:
        signed = source.encode(charset, "surrogateescape")
        key.verify(base64.b64decode(signs[0]), signed, padding.PKCS1v15(), hashes.SHA256())
    except (InvalidSignature, ValueError, TypeError):
        raise _refused(
            "its signature does not match. It was changed on the way, or ALIPAY_PUBLIC_KEY is "
            "not Alipay's key for this environment (the app's own public key is a different one)"
        ) from None
    fields: dict[str, Any] = response
    return fields


def _refused(reason: str) -> ToolServiceError:
    return ToolServiceError(message=f"The reply was refused: {reason}.")


def _members(text: str) -> Iterator[tuple[str, Any, str]]:
    """Each name, value and value's source text in a JSON object, repeated names included."""

    def take(position: int, *allowed: str) -> tuple[str, int]:
        found = _PUNCTUATION.match(text, position)
        if not found or found[1] not in allowed:
            raise ValueError
        return found[1], found.end()

    mark, position = take(0, "{")
    while mark != "}":
        name, position = _DECODER.raw_decode(text, position)
        _, start = take(position, ":")
        value, end = _DECODER.raw_decode(text, start)
        yield str(name), value, text[start:end]
        mark, position = take(end, ",", "}")
    take(position, "")
