"""A contract in force."""

import asyncio
import json
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from stipule import _native
from stipule._runner import Runner
from stipule._task import Task
from stipule._tool import Tool
from stipule._types import Caller, Item, Pending


def _close(native: _native.Gate, runner: Runner) -> None:
    runner.abandon_lent()
    native.close()


class Gate:
    """Enforces a contract on functions, and on the MCP servers that the contract names.

    `contract` is the path of a file, or the same keys as a dict. With none, arguments must still
    pass their schemas. Each of `tools` is a function, or the definition of a tool that you run
    yourself through `Task.begin`. `state` is a folder, a `postgres://` URL or `":memory:"`. It
    defaults to `STIPULE_STATE`, and then to where the `stipule` command looks.
    """

    def __init__(
        self,
        contract: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        tools: Iterable[Callable[..., Any] | Mapping[str, Any]] = (),
        *,
        state: str | os.PathLike[str] | None = None,
    ) -> None:
        functions: dict[str, Tool[..., Any]] = {}
        definitions: list[Mapping[str, Any]] = []
        for given in tools:
            if isinstance(given, Mapping):
                definitions.append(dict(given))
                continue
            function = given if isinstance(given, Tool) else Tool(given)
            if functions.setdefault(function.name, function) is not function:
                raise ValueError(f"two tools are named {function.name}")
            definitions.append(function.definition)

        path, keys = (None, contract or {}) if isinstance(contract, Mapping | None) else (contract, {})
        text = json.dumps({"version": 1, **keys}, indent=2, ensure_ascii=False, default=os.fspath)
        state = os.fspath(state) if state else os.environ.get("STIPULE_STATE")
        self._native = _native.Gate(path, text, json.dumps(definitions), state)
        self._runner = Runner(functions)
        self._close = weakref.finalize(self, _close, self._native, self._runner)

    def task(
        self, id: str | None = None, *, outcomes: Sequence[str] | None = None, caller: Caller | None = None
    ) -> Task:
        """A new task, or the one that `caller` has under `id`. Giving `outcomes` starts on the first."""
        return Task(self._native.task(id, caller or {}, outcomes), self._runner, self)

    def pending(self) -> Pending:
        """The calls that wait for approval, and the writes whose outcome is unknown."""
        return self._native.pending()

    def approve(self, proposal: str, *, by: str = "the application") -> Item:
        """Lets a proposed call run once, when it is sent again."""
        return self._native.decide(proposal, True, by)

    def deny(self, proposal: str, *, by: str = "the application") -> Item:
        """Refuses a proposed call."""
        return self._native.decide(proposal, False, by)

    def resolve(self, receipt: str, *, done: bool, by: str = "the application") -> Item:
        """Says whether a write with an unknown outcome happened."""
        return self._native.resolve(receipt, done, by)

    def close(self) -> None:
        """Lets running writes finish, and stops the servers. This also happens at exit."""
        if self._runner.running_here():
            raise _native.GateError(
                "a tool is still running on this event loop; use `async with` or `aclose`"
            )
        self._close()

    async def aclose(self) -> None:
        """`close`, in an event loop."""
        self._runner.abandon_lent()
        await asyncio.to_thread(self._close)

    async def __aenter__(self) -> "Gate":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> "Gate":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
