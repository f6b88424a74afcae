"""The official clients behind one blocking interface, so that each check is written once."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import anyio
import mcp
from anyio.abc import TaskStatus
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import types
from pydantic import BaseModel

from processes import CHECKS, PATIENCE, Command, Json, LineProcess, eventually, talking

CLIENTS = ["typescript-legacy", "typescript-modern", "python-legacy", "python-modern"]
REVISIONS = {"legacy": "2025-11-25", "modern": "2026-07-28"}

# What every client says when a server asks.
ANSWERS: dict[str, Json] = {
    "roots/list": {"roots": [{"uri": "file:///checks/no-such-folder", "name": "project"}]},
    "sampling/createMessage": {
        "role": "assistant",
        "model": "canned",
        "content": {"type": "text", "text": "a sampled reply"},
    },
    "elicitation/create": {"action": "accept", "content": {"name": "an elicited name"}},
}


class RpcError(Exception):
    def __init__(self, code: int | None, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class Client(ABC):
    """Every client asks for all logs, and for progress on each call."""

    def __init__(self, era: str) -> None:
        self.era = era
        self._heard: list[Json] = []

    @abstractmethod
    def do(self, operation: str, /, **params: object) -> Json:
        """Runs an MCP method, or one of the operations that differ by era or SDK.

        `subscribe` and `unsubscribe` take a `uri`. `abandon` calls a tool and cancels at its first
        progress. `events` hands over the notifications and questions that came since it last did.
        """

    def call(self, tool: str, /, **arguments: object) -> Json:
        return self.do("tools/call", name=tool, arguments=arguments)

    def heard(self, method: str) -> list[Json]:
        """The params of each notification or question of one kind, since `forget`."""
        self._heard += self.do("events")["events"]
        return [event["params"] for event in self._heard if event["method"] == method]

    def hears(self, method: str) -> list[Json]:
        return eventually(lambda: self.heard(method), method)

    def forget(self) -> None:
        self.do("events")
        self._heard.clear()


class TypeScriptClient(Client):
    def __init__(self, era: str, driver: LineProcess) -> None:
        super().__init__(era)
        self._driver = driver

    def do(self, operation: str, /, **params: object) -> Json:
        self._driver.send({"operation": operation, "params": params})
        reply = self._driver.receive()
        if "error" in reply:
            raise RpcError(**reply["error"])
        return dict(reply["result"])


def as_json(model: BaseModel | None) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True) if model else {}


class PythonClient(Client):
    def __init__(self, era: str, target: str | list[str], portal: BlockingPortal) -> None:
        super().__init__(era)
        self._portal = portal
        self._events: list[Json] = []
        self._subscriptions: dict[str, Future[None]] = {}
        self.sdk = mcp.Client(
            target
            if isinstance(target, str)
            else mcp.StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ)),
            mode="auto" if era == "modern" else "legacy",
            read_timeout_seconds=PATIENCE,
            log_level="debug",
            list_roots_callback=self._list_roots,
            sampling_callback=self._sample,
            elicitation_callback=self._elicit,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            message_handler=self._notice,
        )

    def _answer(self, method: str, params: BaseModel | None) -> Json:
        self._events.append({"method": method, "params": as_json(params)})
        return ANSWERS[method]

    async def _list_roots(self, context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate(self._answer("roots/list", None))

    async def _sample(self, context: object, params: BaseModel) -> types.CreateMessageResult:
        return types.CreateMessageResult.model_validate(self._answer("sampling/createMessage", params))

    async def _elicit(self, context: object, params: BaseModel) -> types.ElicitResult:
        return types.ElicitResult.model_validate(self._answer("elicitation/create", params))

    async def _notice(self, message: types.ServerNotification | Exception) -> None:
        # Progress counts only if the SDK can match it to its call.
        if not isinstance(message, Exception | types.ProgressNotification):
            self._events.append({"method": message.method, "params": as_json(message.params)})

    async def _progress(self, progress: float, total: float | None, message: str | None) -> None:
        self._events.append(
            {"method": "notifications/progress", "params": {"progress": progress, "total": total}}
        )

    async def _listen(self, uri: str, *, task_status: TaskStatus[None]) -> None:
        async with self.sdk.listen(resource_subscriptions=[uri]):
            task_status.started()
            await anyio.sleep_forever()

    async def _abandon(self, name: str, arguments: Json) -> None:
        with anyio.CancelScope() as scope:

            async def cancel(progress: float, total: float | None, message: str | None) -> None:
                scope.cancel()

            await self.sdk.call_tool(name, arguments, progress_callback=cancel)

    async def _request(self, method: str, params: dict[str, Any]) -> BaseModel | None:
        match method:
            case "tools/list":
                return await self.sdk.list_tools()
            case "tools/call":
                return await self.sdk.call_tool(**params, progress_callback=self._progress)
            case "prompts/list":
                return await self.sdk.list_prompts()
            case "prompts/get":
                return await self.sdk.get_prompt(**params)
            case "resources/list":
                return await self.sdk.list_resources()
            case "resources/templates/list":
                return await self.sdk.list_resource_templates()
            case "resources/read":
                return await self.sdk.read_resource(**params)
            case "completion/complete":
                ref = params["ref"]
                kind = types.PromptReference if "name" in ref else types.ResourceTemplateReference
                return await self.sdk.complete(kind.model_validate(ref), params["argument"])
            case "logging/setLevel":
                return await self.sdk.set_logging_level(**params)
            case "subscribe":
                return await self.sdk.subscribe_resource(**params)
            case "unsubscribe":
                return await self.sdk.unsubscribe_resource(**params)
            case "abandon":
                await self._abandon(**params)
                return None
        raise NotImplementedError(method)

    def do(self, operation: str, /, **params: object) -> Json:
        match operation, self.era:
            case "events", _:
                return {"events": [self._events.pop(0) for _ in range(len(self._events))]}
            case "subscribe", "modern":
                uri = str(params["uri"])
                self._subscriptions[uri], _ = self._portal.start_task(self._listen, uri)
                return {}
            case "unsubscribe", "modern":
                self._subscriptions.pop(str(params["uri"])).cancel()
                return {}
        try:
            return as_json(self._portal.call(self._request, operation, params))
        except mcp.MCPError as error:
            raise RpcError(error.code, error.message) from error


@contextmanager
def connect(name: str, server: str | Command) -> Iterator[Client]:
    """Connects one of `CLIENTS` to a URL, or to a command that it starts."""
    language, era = name.split("-")
    target = server if isinstance(server, str) else [str(word) for word in server]
    if language == "typescript":
        settings = json.dumps({"era": era, "target": target, "answers": ANSWERS})
        with talking(["node", CHECKS / "programs/client.js", settings]) as driver:
            yield TypeScriptClient(era, driver)
        return
    with start_blocking_portal() as portal:
        client = PythonClient(era, target, portal)
        with portal.wrap_async_context_manager(client.sdk):
            assert client.sdk.protocol_version == REVISIONS[era]
            if era == "legacy" and client.sdk.server_capabilities.logging:
                client.do("logging/setLevel", level="debug")
            yield client


def text_of(result: Json) -> str:
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def faults_of(result: Json) -> tuple[str, list[str]]:
    """The status of a refusal, and the fields that it names."""
    assert result["isError"]
    verdict = result["_meta"]["stipule/verdict"]
    assert text_of(result).startswith(verdict["status"])
    return verdict["status"], [problem["field"] for problem in verdict["problems"]]
