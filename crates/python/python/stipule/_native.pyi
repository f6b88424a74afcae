from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, final

from stipule._types import Binding, Caller, Claim, Export, Item, Json, Pending, Problem, Routing, Status

__all__ = ["Answer", "Errand", "Gate", "GateError", "Job", "Task"]

class GateError(Exception):
    """The contract, a server or the state cannot be used."""

@final
class Answer:
    """The end of a call."""

    @property
    def ok(self) -> bool:
        """Whether the status is `OK`, `EMPTY` or `PARTIAL`."""
    @property
    def status(self) -> Status: ...
    @property
    def stage(self) -> Literal["selection", "dispatch", "result"]:
        """Where it was decided. Only at `result` has the tool run."""
    @property
    def text(self) -> str:
        """What a model is shown."""
    @property
    def value(self) -> Any:  # noqa: ANN401
        """The result as JSON's values, or None if it is only text."""
    @property
    def problems(self) -> list[Problem]: ...
    @property
    def bound(self) -> list[Binding]:
        """How the gate computed arguments for the run."""
    @property
    def call_first(self) -> list[str]:
        """Tools that would supply what is missing."""
    @property
    def retry_after(self) -> int | None:
        """Seconds to wait before trying again."""
    @property
    def proposal(self) -> str | None:
        """What a person has to approve."""
    @property
    def receipt(self) -> str | None:
        """Names the run."""
    @property
    def replayed(self) -> bool:
        """Whether this is the stored result of an earlier run."""

@final
class Errand:
    @property
    def tool(self) -> str: ...
    @property
    def arguments(self) -> str: ...
    @property
    def timeout(self) -> float | None: ...
    @property
    def must_finish(self) -> bool: ...
    @property
    def is_write(self) -> bool: ...
    def succeed(self, value: object) -> None: ...
    def fail(self, status: str, message: str, field: str | None, retry_after: float | None) -> None: ...
    def crash(self, detail: str) -> None: ...

@final
class Job:
    def next(self) -> Any: ...  # noqa: ANN401
    def poll(self, wake: Callable[[], object]) -> Any: ...  # noqa: ANN401
    def cancel(self) -> None: ...

@final
class Task:
    def id(self) -> str: ...
    def outcome(self) -> str | None: ...
    def hear(self, message: str) -> None: ...
    def supply(self, fact: str, key: str, value: object) -> None: ...
    def offer(self, name: str, keeps_list: bool) -> Json: ...
    def offered(self, name: str | None) -> list[str]: ...
    def export(self, name: str) -> Export: ...
    def claims(self) -> list[Claim]: ...
    def route(self, sentence: str) -> Routing: ...
    def call(
        self, tool: str, arguments: Mapping[str, Any] | str | None, key: str | None, shown_as: str | None
    ) -> Job: ...
    def refuse_unfinished(self, tool: str, stop_reason: str, is_last: bool) -> Answer | None: ...
    def dispatch(self, response: Mapping[str, Any] | str) -> Job: ...

@final
class Gate:
    def __new__(
        cls, path: str | PathLike[str] | None, text: str, functions: str, state: str | None
    ) -> Gate: ...
    def task(self, id: str | None, caller: Caller, outcomes: Sequence[str] | None) -> Task: ...
    def pending(self) -> Pending: ...
    def decide(self, proposal: str, approves: bool, by: str) -> Item: ...
    def resolve(self, receipt: str, done: bool, by: str) -> Item: ...
    def close(self) -> None: ...
