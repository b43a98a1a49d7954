"""The built-in tools."""

from toolreg.tools.calculator import Calculator

__all__ = ["Calculator"]
