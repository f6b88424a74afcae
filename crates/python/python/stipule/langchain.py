"""A task's tools for LangChain: `create_agent(model, middleware=[Middleware(task)])`."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain_core.messages import AIMessage, ToolMessage
from stipule._models import needs_constant_tools
from stipule._native import Answer
from stipule._task import Task

T = TypeVar("T")

# Where each provider's integration puts the reason that the model stopped.
STOP_REASON_KEYS = ("stop_reason", "stopReason", "finish_reason", "done_reason", "status")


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
        offer = self._task.offer("anthropic", keep_list=needs_constant_tools(request.model))
        offered = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["input_schema"]}
            for tool in offer.get("tools", [])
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
        if request.tool or _names_a_toolset(request):
            return handler(request)
        refusal = self._refuse_unfinished(request)
        return _message(request, refusal or self._task.call(call["name"], call["args"], format="anthropic"))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[T]]
    ) -> T | ToolMessage:
        call = request.tool_call
        if request.tool or _names_a_toolset(request):
            return await handler(request)
        refusal = self._refuse_unfinished(request)
        return _message(
            request, refusal or await self._task.acall(call["name"], call["args"], format="anthropic")
        )

    def _refuse_unfinished(self, request: ToolCallRequest) -> Answer | None:
        """LangChain closes the JSON of a call that was cut off, so only the metadata shows the cut."""
        response = _response_of(request)
        if response is None:
            return None
        call = request.tool_call
        is_last = response.tool_calls[-1]["id"] == call["id"]
        return self._task.refuse_unfinished(call["name"], _stop_reason(response), is_last=is_last)


def _response_of(request: ToolCallRequest) -> AIMessage | None:
    state = request.state
    messages = state.get("messages", []) if isinstance(state, Mapping) else getattr(state, "messages", state)
    responses = (message for message in reversed(messages) if isinstance(message, AIMessage))
    wanted = request.tool_call["id"]
    return next((one for one in responses if any(call["id"] == wanted for call in one.tool_calls)), None)


def _stop_reason(response: AIMessage) -> str | None:
    metadata = response.response_metadata
    details = metadata.get("incomplete_details") or {}
    reasons = [details.get("reason"), *(metadata.get(key) for key in STOP_REASON_KEYS)]
    reason = next((reason for reason in reasons if isinstance(reason, str) and reason), None)
    # Merging a stream's chunks joins their strings, so a reason that was sent twice reads "stopstop".
    return reason and re.sub(r"^(.+?)\1+$", r"\1", reason)


def _names_a_toolset(request: ToolCallRequest) -> bool:
    """Whether the call is to a provider's toolset or namespace, and so to none of the gate's tools."""
    call = request.tool_call
    response = _response_of(request)
    blocks = [block for block in response.content if isinstance(block, dict)] if response else []
    own = [block for block in blocks if call["id"] in (block.get("id"), block.get("call_id"))]
    fields = [block | block.get("extras", {}) for block in own]
    return any(one.get("toolset_name") or one.get("namespace") not in (None, call["name"]) for one in fields)


def _message(request: ToolCallRequest, answer: Answer) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(
        answer.text, tool_call_id=call["id"], name=call["name"], status="success" if answer.ok else "error"
    )
