"""A task's tools for LangChain: `create_agent(model, middleware=[Middleware(task)])`."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain_core.messages import ToolMessage
from stipule._native import Answer
from stipule._task import Task

T = TypeVar("T")


class Middleware(AgentMiddleware[Any, Any]):
    """Shows the model the tools that the task offers, beside the agent's own, and gates their calls."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task = task
        self._names = {tool["name"] for tool in task.export("anthropic")["tools"]} | task.functions

    def _with_offer(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        own = {getattr(tool, "name", None) for tool in request.tools}
        if twins := own & self._names:
            raise ValueError(
                f"give {min(map(str, twins))} to the gate alone; the agent's own would not be checked"
            )
        # LangChain picks the provider. Anthropic's schemas are those that every other takes too.
        offered = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["input_schema"]}
            for tool in self._task.offer("anthropic", keep_list=False).get("tools", [])
        ]
        return request.override(tools=[*request.tools, *offered])

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], T]) -> T:
        return handler(self._with_offer(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[T]]
    ) -> T:
        return await handler(self._with_offer(request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], T]
    ) -> T | ToolMessage:
        call = request.tool_call
        if request.tool:
            return handler(request)
        return _message(request, self._task.call(call["name"], call["args"], format="anthropic"))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[T]]
    ) -> T | ToolMessage:
        call = request.tool_call
        if request.tool:
            return await handler(request)
        return _message(request, await self._task.acall(call["name"], call["args"], format="anthropic"))


def _message(request: ToolCallRequest, answer: Answer) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(
        answer.text, tool_call_id=call["id"], name=call["name"], status="success" if answer.ok else "error"
    )
