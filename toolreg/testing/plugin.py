"""The pytest plugin. Installing toolreg makes its fixtures available."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping

import pytest

from toolreg.base import BaseTool
from toolreg.testing import isolated_registry, skip_backoff


@pytest.fixture
def tool_registry() -> Iterator[MutableMapping[str, type[BaseTool]]]:
    """`TOOL_REGISTRY`, with what the test registers discarded afterwards."""
    with isolated_registry() as registry:
        yield registry


@pytest.fixture
def no_backoff() -> Iterator[None]:
    """Retries do not wait."""
    with skip_backoff():
        yield
