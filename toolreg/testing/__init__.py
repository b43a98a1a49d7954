"""Helpers for testing tools and the applications that use them."""

from toolreg.testing.helpers import isolated_registry

__all__ = ["isolated_registry"]
