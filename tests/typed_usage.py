"""Ordinary use, for mypy to read. An ignore comment that is not needed fails the check."""

from typing import Any, assert_type

from pydantic import BaseModel

from toolreg import (
    BaseTool,
    Inject,
    Secret,
    Setting,
    Tool,
    Toolbox,
    ToolResult,
    register_tool,
    tool,
)


@register_tool("refund", max_output=500)
def refund(order: int, db: Inject[dict[int, str]], token: Setting[Secret]) -> bytes:
    assert_type(db, dict[int, str])
    assert_type(token, Secret)
    return token.encode()


@tool
async def bare(n: int) -> str:
    return str(n)


@register_tool
class Properties(BaseTool):
    @property
    def name(self) -> str:
        return "properties"

    @property
    def parameters_schema(self) -> dict[str, Any]:
        return {}

    def execute(self, **kwargs: Any) -> ToolResult:
        return ToolResult(self.name)


class Number(BaseModel):
    n: int


class Same(Tool[Number, Number]):
    async def _arun(self, args: Number, **kwargs: Any) -> Number:
        return args


async def use() -> None:
    assert_type(refund(1, {}, Secret("s")), bytes)
    refund("one", {}, Secret("s"))  # type: ignore[arg-type]
    assert_type(await bare(1), str)
    await bare()  # type: ignore[call-arg]
    assert_type(register_tool(Properties()), Properties)
    assert_type(Same().run(Number(n=1)), Number)
    with Toolbox([refund]) as box:
        assert_type(await box.acall("refund", "{}"), ToolResult)
