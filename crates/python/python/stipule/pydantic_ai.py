"""A task's tools for Pydantic AI: `Agent(model, toolsets=[Toolset(task)])`."""

from typing import Any

from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.messages import ModelResponse
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema
from stipule._models import needs_constant_tools
from stipule._native import Answer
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
        offer = self._task.offer("anthropic", keep_list=needs_constant_tools(ctx.model))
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
        refusal = self._refuse_unfinished(name, ctx)
        return (refusal or await self._task.acall(name, tool_args, format="anthropic")).text

    def _refuse_unfinished(self, name: str, ctx: RunContext[Any]) -> Answer | None:
        responses = (message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
        response = next(responses, None)
        if response is None or not response.tool_calls:
            return None
        # A reason that Pydantic AI has no word for is left in the provider's own.
        reason = response.finish_reason or (response.provider_details or {}).get("finish_reason")
        is_last = response.tool_calls[-1].tool_call_id == ctx.tool_call_id
        return self._task.refuse_unfinished(name, reason, is_last=is_last)
