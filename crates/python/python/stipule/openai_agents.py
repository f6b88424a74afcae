"""A task's tools for the OpenAI Agents SDK: `Agent(name="…", tools=tools(task))`."""

from agents import FunctionTool, Tool
from stipule._task import Task
from stipule._types import Json


def tools(task: Task) -> list[Tool]:
    """Each is enabled only while the task offers it, and every call passes the gate."""

    def adapt(definition: Json) -> FunctionTool:
        name = definition["name"]

        async def invoke(_: object, arguments: str) -> str:
            return (await task.acall(name, arguments, format="openai-responses")).text

        return FunctionTool(
            name=name,
            description=definition["description"],
            params_json_schema=definition["parameters"],
            strict_json_schema=definition["strict"],
            on_invoke_tool=invoke,
            is_enabled=lambda *_: name in task.offered("openai-responses"),
        )

    return [adapt(definition) for definition in task.export("openai-responses")["tools"]]
