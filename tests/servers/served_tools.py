"""What the tests serve. The names that start with `test_` are the conformance runner's."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

from toolreg import BaseTool, ContentItem, Secret, register_tool, report_progress

print("printed at import")
os.write(1, b"written at import")

KEY = Secret("served-secret-key")
IMAGE = ContentItem.from_bytes(b"\x89PNG", "image/png")
NOTE = ContentItem.from_bytes(b"a note", "text/plain")


@register_tool("math.add")
def add(a: int, b: int):
    """Add."""
    print("printed in a tool")
    print("held in a buffer", end="", file=sys.__stdout__)
    subprocess.run([sys.executable, "-c", "import sys; print(sys.stdin.read(), 'child')"])
    return {"sum": a + b}


@register_tool("two words")
def listed(anything=None):
    """A list."""
    return [1, 2]


@register_tool(approval=True)
def erase(path: str):
    """Erase."""
    Path(path).unlink()


@register_tool(idempotent=True)
def pid():
    """The process."""
    return os.getpid()


@register_tool
async def wait(marker: str):
    """Wait to be cancelled."""
    Path(marker).write_text("started")
    try:
        await asyncio.sleep(60)
    finally:
        Path(marker).write_text("ended")


@register_tool
def large(size: int):
    """An image."""
    return ContentItem.from_bytes(bytes(size), "image/png")


@register_tool("test_simple_text")
def simple_text():
    """Text."""
    return "plain"


@register_tool("test_image_content")
def image():
    """An image."""
    return IMAGE


@register_tool("test_audio_content")
def audio():
    """A sound."""
    return ContentItem.from_bytes(b"RIFF", "audio/wav")


@register_tool("test_embedded_resource")
def resource():
    """A file."""
    return NOTE


@register_tool("test_multiple_content_types")
def mixed():
    """Several parts."""
    return ["first", IMAGE, NOTE, ContentItem(file="https://example.org/a.pdf")]


@register_tool("test_error_handling")
def failing():
    """A failure."""
    raise RuntimeError(f"refused {KEY}")


@register_tool("test_tool_with_progress")
def progressing():
    """Progress."""
    for done in (0, 50, 100):
        report_progress(done, 100, f"using {KEY}")
        time.sleep(0.01)
    return "done"


@register_tool("json_schema_2020_12_tool")
class WithDefinitions(BaseTool):
    description = "A schema with definitions."
    parameters = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "extra": True},
        "additionalProperties": False,
    }

    def call(self, params, **kwargs):
        return "stored"

    def close(self):
        if marker := os.environ.get("CLOSED_MARKER"):
            Path(marker).write_text("closed")
