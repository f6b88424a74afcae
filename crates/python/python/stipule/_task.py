"""One conversation."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json
from stipule import _native
from stipule._native import Answer, Errand, Job
from stipule._runner import Runner, next_step, report_error, report_value
from stipule._types import Claim, Export, Format, Json, Routing

Arguments = Mapping[str, Any] | str | None
Response = BaseModel | Mapping[str, Any] | str

# What the SDKs' streaming and parsing helpers add to a response, and no API takes back.
CALL_EXTRAS = {"index": True, "function": {"parsed_arguments"}}
SDK_ONLY: Json = {
    "choices": {"__all__": {"message": {"parsed": True, "tool_calls": {"__all__": CALL_EXTRAS}}}},
    "output": {"__all__": {"parsed_arguments": True, "content": {"__all__": {"parsed"}}}},
    "content": {"__all__": {"parsed_output"}},
}


@dataclass(frozen=True)
class Call:
    """One call in a model's response. `arguments` is their JSON."""

    id: str | None
    tool: str
    arguments: str
    answer: Answer


class Turn(list[Any]):
    """The messages to append: the model's own, then the results of its calls."""

    calls: list[Call]
    """In the model's order."""
    done: bool
    """Whether the model has finished. If not, ask it again: it made calls, or its turn was paused."""
    text: str
    """What the model said."""

    def __init__(
        self,
        messages: Iterable[Json],
        calls: Iterable[tuple[str | None, str, str, Answer]],
        done: bool,
        text: str,
    ) -> None:
        super().__init__(messages)
        self.calls = [Call(*call) for call in calls]
        self.done = done
        self.text = text


class Permit:
    """Leave to run one call. Left unfinished, it leaves a write's outcome unknown.

    It is not always the call that was asked for: it may be a retry, or a read that looks into an
    earlier write. So finishing it may give another.
    """

    __slots__ = ("_errand", "_job", "_runner")

    def __init__(self, runner: Runner, job: Job, errand: Errand) -> None:
        if errand.must_finish:
            runner.lent[errand] = threading.get_ident()
        self._runner = runner
        self._job = job
        self._errand = errand

    @property
    def tool(self) -> str:
        return self._errand.tool

    @property
    def arguments(self) -> Json:
        """What to run it with, bound arguments included."""
        return dict(from_json(self._errand.arguments))

    def finish(self, result: object = None) -> "Permit | Answer":
        """Says how the run ended: with this value, or with this exception."""
        self._report(result)
        return _step(self._runner, self._job, self._job.next())

    async def afinish(self, result: object = None) -> "Permit | Answer":
        """`finish`, in an event loop."""
        self._report(result)
        return _step(self._runner, self._job, await next_step(self._job))

    def _report(self, result: object) -> None:
        if isinstance(result, BaseException):
            report_error(self._errand, result)
        else:
            report_value(self._errand, result)


def _step(runner: Runner, job: Job, step: Errand | Answer) -> Permit | Answer:
    return Permit(runner, job, step) if isinstance(step, Errand) else step


def _json_of(response: Response) -> Mapping[str, Any] | str:
    if isinstance(response, BaseModel):
        return response.model_dump_json(by_alias=True, exclude_none=True, exclude=SDK_ONLY, warnings=False)
    return response


class Task:
    """One conversation or job: what its user said, its facts, its outcomes and its calls."""

    def __init__(self, native: _native.Task, runner: Runner, gate: object) -> None:
        self._native = native
        self._runner = runner
        # A gate closes when nothing holds it.
        self._gate = gate

    @property
    def id(self) -> str:
        """Takes the task up again, as `gate.task(id)`, in this process or another."""
        return self._native.id()

    @property
    def outcome(self) -> str | None:
        """The outcome that it is working on."""
        return self._native.outcome()

    @property
    def functions(self) -> set[str]:
        """The names of the gate's functions, hidden ones too."""
        return set(self._runner.tools)

    def hear(self, message: str) -> None:
        """Tells it what the user said, for `from: user` and `said`."""
        self._native.hear(message)

    def supply(self, fact: str, key: str = "", value: object = None) -> None:
        """Establishes a fact that the contract lists under `supplied`."""
        self._native.supply(fact, key, value)

    def offer(self, format: Format, *, keep_list: bool = True) -> Json:
        """The tool fields of the model's next request.

        The list of tools stays the same, so the prompt cache and signed thinking blocks survive. Where
        the provider can be told which are allowed, it is. `keep_list=False` shortens the list instead.
        """
        return self._native.offer(format, keep_list)

    def offered(self, format: Format | None = None) -> list[str]:
        """The names of the tools on offer: the contract's, or those that `format` shows."""
        return self._native.offered(format)

    def export(self, format: Format) -> Export:
        """Every tool that it can ever be offered, and what `format` cannot say about them."""
        return self._native.export(format)

    def dispatch(self, response: Response) -> Turn:
        """Runs the calls in a provider's whole response: the SDK's object, a dict or its JSON."""
        return Turn(*self._runner.drive(self._native.dispatch(_json_of(response))))

    async def adispatch(self, response: Response) -> Turn:
        """`dispatch`, in an event loop. Reads that depend on nothing run together."""
        return Turn(*await self._runner.adrive(self._native.dispatch(_json_of(response))))

    def call(
        self, tool: str, arguments: Arguments = None, *, key: str | None = None, format: Format | None = None
    ) -> Answer:
        """Takes one call to its answer. Give the `format` in which a model was shown the tool, if one was."""
        answer: Answer = self._runner.drive(self._native.call(tool, arguments, key, format))
        return answer

    async def acall(
        self, tool: str, arguments: Arguments = None, *, key: str | None = None, format: Format | None = None
    ) -> Answer:
        """`call`, in an event loop."""
        answer: Answer = await self._runner.adrive(self._native.call(tool, arguments, key, format))
        return answer

    def refuse_unfinished(self, tool: str, stop_reason: str | None, *, is_last: bool) -> Answer | None:
        """The refusal of a call that a framework took out of a response, if the response did not end well.

        `stop_reason` is in any provider's words. `is_last` is whether the response ends with this call.
        """
        return self._native.refuse_unfinished(tool, stop_reason, is_last) if stop_reason else None

    def begin(
        self, tool: str, arguments: Arguments = None, *, key: str | None = None, format: Format | None = None
    ) -> Permit | Answer:
        """Decides a call for you to run. The tools of MCP servers are run for you."""
        job = self._native.call(tool, arguments, key, format)
        return _step(self._runner, job, job.next())

    async def abegin(
        self, tool: str, arguments: Arguments = None, *, key: str | None = None, format: Format | None = None
    ) -> Permit | Answer:
        """`begin`, in an event loop."""
        job = self._native.call(tool, arguments, key, format)
        return _step(self._runner, job, await next_step(job))

    def claims(self) -> list[Claim]:
        """What has been established and still holds, each with its receipt."""
        return self._native.claims()

    def route(self, sentence: str) -> Routing:
        """Binds a user's sentence to a call, if one of the contract's routes says how. Nothing is run."""
        return self._native.route(sentence)
