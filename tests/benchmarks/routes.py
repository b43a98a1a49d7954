"""Each library's ordinary public route from a function to a checked call on a model's JSON text.

This file runs alone, under the Python of one library's environment: `routes.py LIBRARY [TASK]`.
With no task, it times each one that it reads from standard input.
"""

import json
import sys
import time

TEXT = '{"city": "Oslo", "days": 3, "metric": true}'
SOURCE = '''
{kind} {name}(city: str, days: int, metric: bool = True) -> str:
    """The weather for the coming days.

    Args:
        city: Where to look.
        days: How far ahead.
        metric: Whether to use Celsius.
    """
    return f"{{city}}: {{days}} days"
'''
CALLS = 1000


# Each takes functions, and gives their definitions, and a sync and an async way to call the first.
def floor(functions):
    first = functions[0]
    return functions, lambda text: first(**json.loads(text)), None


def toolreg(functions):
    from toolreg import Toolbox, register_tool

    names = [register_tool(function).__name__ for function in functions]
    box, name = Toolbox(names), names[0]
    return (
        box.schemas("transformers"),
        lambda text: box.call(name, text),
        lambda text: box.acall(name, text),
    )


def toolregistry(functions):
    from toolregistry import ToolRegistry

    registry = ToolRegistry()
    for function in functions:
        registry.register(function)
    first = registry.get_tool(functions[0].__name__)
    run, arun = first.run, first.arun
    return registry.get_schemas(), lambda t: run(json.loads(t)), lambda t: arun(json.loads(t))


def smolagents(functions):
    from smolagents import tool
    from smolagents.models import get_tool_json_schema
    from smolagents.tools import validate_tool_arguments

    tools = [*map(tool, functions)]

    def call(text):
        validate_tool_arguments(tools[0], arguments := json.loads(text))
        return tools[0](**arguments)

    return [*map(get_tool_json_schema, tools)], call, None


def autogen_core(functions):
    from autogen_core import CancellationToken
    from autogen_core.tools import FunctionTool

    tools, token = [FunctionTool(f, f.__doc__) for f in functions], CancellationToken()
    return [t.schema for t in tools], None, lambda text: tools[0].run_json(json.loads(text), token)


def openai_agents(functions):
    from agents import function_tool
    from agents.tool_context import ToolContext

    tools = [*map(function_tool, functions)]
    context = ToolContext(None, tool_name=tools[0].name, tool_call_id="1", tool_arguments=TEXT)
    schemas = [tool.params_json_schema for tool in tools]
    return schemas, None, lambda text: tools[0].on_invoke_tool(context, text)


def pydantic_ai_slim(functions):
    import asyncio

    from pydantic_ai import FunctionToolset, RunContext, RunUsage, ToolCallPart
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.tool_manager import ToolManager

    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    manager = asyncio.run(ToolManager(FunctionToolset(functions)).for_run_step(context))
    name = functions[0].__name__
    return manager.tool_defs, None, lambda text: manager.handle_call(ToolCallPart(name, text, "1"))


def langchain_core(functions):
    from langchain_core.tools import tool
    from langchain_core.utils.function_calling import convert_to_openai_tool

    tools = [tool(function, parse_docstring=True) for function in functions]
    run, arun = tools[0].invoke, tools[0].ainvoke
    schemas = [*map(convert_to_openai_tool, tools)]
    return schemas, lambda text: run(json.loads(text)), lambda text: arun(json.loads(text))


def qwen_agent(functions):
    from qwen_agent.tools.base import BaseTool

    kinds = {"city": "string", "days": "integer", "metric": "boolean"}

    class Forecast(BaseTool):
        name = "forecast"
        parameters = {
            "type": "object",
            "properties": {name: {"type": kind} for name, kind in kinds.items()},
            "required": ["city", "days"],
        }

        def call(self, params, **kwargs):
            return functions[0](**self._verify_json_format_args(params))

    tools = [Forecast() for _ in functions]
    return [tool.function for tool in tools], tools[0].call, None


def written(count, kind="def"):
    """New functions, each with source that a library can look up."""
    import linecache

    functions, stamp = [], time.perf_counter_ns()
    for number in range(count):
        name = f"forecast_{stamp}_{number}"
        source, names = SOURCE.format(kind=kind, name=name), {"__name__": __name__}
        linecache.cache[name] = (0, None, source.splitlines(True), name)
        exec(compile(source, name, "exec"), names)
        functions.append(names[name])
    return functions


def start(route):
    """A whole short program, which its caller times. Gives its peak memory in MB."""
    _, call, acall = route(written(1))
    if call:
        assert "Oslo: 3" in str(call(TEXT))
    else:
        import asyncio

        assert "Oslo: 3" in str(asyncio.run(acall(TEXT)))
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) / 1024


def seconds(route, task):
    """For one call, or for defining and exporting that many functions. None if it has no way."""
    if task.isdigit():
        functions = written(int(task))
        began = time.perf_counter()
        assert len(route(functions)[0]) == len(functions)
        return time.perf_counter() - began
    if task == "async":
        import asyncio

        acall = route(written(1))[2] and route(written(1, "async def"))[2]
        return acall and asyncio.run(awaited(acall))
    if not (call := route(written(1))[1]):
        return None
    assert "Oslo: 3" in str(call(TEXT))
    began = time.perf_counter()
    for _ in range(CALLS):
        call(TEXT)
    return (time.perf_counter() - began) / CALLS


async def awaited(acall):
    assert "Oslo: 3" in str(await acall(TEXT))
    began = time.perf_counter()
    for _ in range(CALLS):
        await acall(TEXT)
    return (time.perf_counter() - began) / CALLS


if __name__ == "__main__":
    chosen = globals()[sys.argv[1].replace("-", "_")]
    if sys.argv[2:] == ["start"]:
        print(start(chosen))
    else:
        for line in sys.stdin:
            print(json.dumps(seconds(chosen, line.strip())), flush=True)
