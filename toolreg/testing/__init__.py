"""Helpers for testing tools and the applications that use them."""

from toolreg.runtime.retries import skip_backoff
from toolreg.testing.helpers import call_tool, isolated_registry, override_tool

__all__ = ["call_tool", "isolated_registry", "override_tool", "skip_backoff"]
