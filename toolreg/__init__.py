"""Declare a tool once, name it in a config, and run it safely behind any model."""

from toolreg.agent.loop import Agent, Assistant
from toolreg.base import BaseTool
from toolreg.errors import (
    DuplicateToolError,
    ToolArgumentError,
    ToolConfigError,
    ToolDefinitionError,
    ToolError,
    ToolNotFoundError,
    ToolServiceError,
    ToolTimeoutError,
)
from toolreg.formats.streams.assembler import StreamAssembler
from toolreg.kinds.files import BaseToolWithFileAccess
from toolreg.kinds.function import FunctionWrapper, PythonTool
from toolreg.kinds.rest.auth import BearerAuthenticator
from toolreg.kinds.typed import Tool
from toolreg.markers import Inject, Secret, Setting
from toolreg.messages import ContentItem, ToolCall, ToolResult
from toolreg.progress import report_progress
from toolreg.registry.catalogue import TOOL_REGISTRY
from toolreg.registry.decorators import register_tool, tool
from toolreg.runtime.observers import AuditLog, CallEvent, LoggingObserver
from toolreg.runtime.otel import OpenTelemetryObserver
from toolreg.sources.function_tool import FunctionTool
from toolreg.toolbox.box import Toolbox
from toolreg.toolbox.registry import ToolRegistry, get_registry

__all__ = [
    "TOOL_REGISTRY",
    "Agent",
    "Assistant",
    "AuditLog",
    "BaseTool",
    "BaseToolWithFileAccess",
    "BearerAuthenticator",
    "CallEvent",
    "ContentItem",
    "DuplicateToolError",
    "FunctionTool",
    "FunctionWrapper",
    "Inject",
    "LoggingObserver",
    "OpenTelemetryObserver",
    "PythonTool",
    "Secret",
    "Setting",
    "StreamAssembler",
    "Tool",
    "ToolArgumentError",
    "ToolCall",
    "ToolConfigError",
    "ToolDefinitionError",
    "ToolError",
    "ToolNotFoundError",
    "ToolRegistry",
    "ToolResult",
    "ToolServiceError",
    "ToolTimeoutError",
    "Toolbox",
    "get_registry",
    "register_tool",
    "report_progress",
    "tool",
]
