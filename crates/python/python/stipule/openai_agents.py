"""A task's tools for the OpenAI Agents SDK: `Agent(name="…", tools=tools(task))`."""

from typing import Any

from agents import AgentBase, FunctionTool, Tool
from agents.tool_context import ToolContext
from stipule._models import needs_constant_tools
from stipule._task import Task
from stipule._types import Json


def tools(task: Task) -> list[Tool]:
    """Each is enabled only while the task offers it, and every call passes the gate."""

    def adapt(definition: Json) -> FunctionTool:
        name = definition["name"]

        takes_arguments = bool(definition["parameters"].get("properties", {}).keys() - {"repeat_of"})

        async def invoke(context: ToolContext[Any], arguments: str) -> str:
            # The SDK drops Chat Completions' `finish_reason`. A call cut off right after its name has
            # no arguments, and one cut off later has arguments that the gate cannot parse.
            status = context.tool_call.status if context.tool_call else None
            reason = "length" if takes_arguments and not arguments.strip() else status
            refusal = task.refuse_unfinished(name, reason, is_last=True)
            return (refusal or await task.acall(name, arguments, format="openai-responses")).text

        def is_enabled(_: object, agent: AgentBase[Any]) -> bool:
            return needs_constant_tools(getattr(agent, "model", None)) or name in task.offered(
                "openai-responses"
            )

        return FunctionTool(
            name=name,
            description=definition["description"],
            params_json_schema=definition["parameters"],
            strict_json_schema=definition["strict"],
            on_invoke_tool=invoke,
            is_enabled=is_enabled,
        )

    return [adapt(definition) for definition in task.export("openai-responses")["tools"]]
