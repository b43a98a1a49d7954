"""Which endpoint an `llm` config means, and which key may be sent to it."""

from __future__ import annotations

import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from toolreg.errors import ToolConfigError

_OPENAI = "https://api.openai.com/v1"
_DASHSCOPE = "https://dashscope.aliyuncs.com/compatible-mode/v1"
_DASHSCOPE_HOST = re.compile(r"dashscope(?:-\w+)?\.aliyuncs\.com")
_QWEN = re.compile(r"qwen|qwq|qvq", re.IGNORECASE)


class Endpoint(NamedTuple):
    url: str
    key: str | None


def find_endpoint(model: str, base_url: str | None, api_key: str | None) -> Endpoint:
    openai_url = os.environ.get("OPENAI_BASE_URL", "").strip()
    openai_key = os.environ.get("OPENAI_API_KEY", "").strip()
    dashscope_key = os.environ.get("DASHSCOPE_API_KEY", "").strip()
    base = _DASHSCOPE if base_url == "dashscope" else base_url or openai_url
    if not base and _QWEN.match(model) and (dashscope_key or api_key):
        base = _DASHSCOPE
    if not base and not (openai_key or api_key):
        raise ToolConfigError(
            f"There is no endpoint for the model {model!r}. Give llm a 'base_url', or set "
            "OPENAI_BASE_URL, OPENAI_API_KEY or, for a Qwen model, DASHSCOPE_API_KEY."
        )
    parts = urlsplit((base or _OPENAI).strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ToolConfigError("The model's base_url must start with http:// or https://.")
    if not api_key and parts.scheme == "https" and _DASHSCOPE_HOST.fullmatch(parts.netloc):
        api_key = dashscope_key
    if not api_key and parts[:2] == urlsplit(openai_url or _OPENAI)[:2]:
        api_key = openai_key
    path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    return Endpoint(parts._replace(path=path).geturl(), api_key.strip() if api_key else None)
