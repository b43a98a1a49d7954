"""A toolbox as tools for the OpenAI Agents SDK."""

from __future__ import annotations

from typing import Any

from toolreg.adapters.common import Offered, Part, Tools, offered, requiring, self_explaining

with requiring("openai-agents"):
    from agents import FunctionTool, Tool, ToolOutputImage, ToolOutputText
    from agents.tool_context import ToolContext

__all__ = ["to_openai_agents"]


def to_openai_agents(toolbox: Tools, /, **context: Any) -> list[Tool]:
    """A `FunctionTool` for each tool, for an `Agent`. Keywords are each call's context."""
    return [*map(_tool, offered(toolbox, context))]


def _tool(tool: Offered) -> FunctionTool:
    async def invoke(ctx: ToolContext[Any], text: str) -> Any:
        shown = self_explaining(await tool.acall(text, getattr(ctx, "tool_call_id", None)))
        return shown if isinstance(shown, str) else [*map(_output, shown)]

    # The SDK's strict mode would make every optional argument required.
    return FunctionTool(tool.name, tool.description, tool.schema, invoke, strict_json_schema=False)


def _output(part: Part) -> ToolOutputText | ToolOutputImage:
    if isinstance(part, str):
        return ToolOutputText(text=part)
    return ToolOutputImage(image_url=part.url)
