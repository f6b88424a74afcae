"""A task's tools for Pydantic AI: `Agent(model, toolsets=[Toolset(task)])`."""

from typing import Any

from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema
from stipule._task import Task

# The gate judges the arguments, and its refusal says more than a validation error would.
UNCHECKED = SchemaValidator(core_schema.any_schema())


class Toolset(AbstractToolset[Any]):
    """The tools that the task offers at each step. Every call passes the gate, in the model's order."""

    def __init__(self, task: Task) -> None:
        self._task = task

    @property
    def id(self) -> str:
        return "stipule"

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        # The agent picks the provider. Anthropic's schemas are those that every other takes too.
        offer = self._task.offer("anthropic", keep_list=False)
        definitions = [
            ToolDefinition(
                name=tool["name"],
                description=tool["description"],
                parameters_json_schema=tool["input_schema"],
                strict=False,
                sequential=True,
            )
            for tool in offer.get("tools", [])
        ]
        return {
            definition.name: ToolsetTool(
                toolset=self, tool_def=definition, max_retries=ctx.max_retries, args_validator=UNCHECKED
            )
            for definition in definitions
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        return (await self._task.acall(name, tool_args, format="anthropic")).text
