"""The Python package, as installed from its wheel. Effects are counted in the functions and servers."""

import asyncio
import contextvars
import datetime
import json
import os
import shutil
import threading
import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field
from stipule import Answer, Gate, GateError, NotFound, Permit, RateLimited, tool

from processes import ROOT, Json, eventually, output, read_lines
from scripted import Say, chat


def gate_for(function: Callable[..., object], **entry: object) -> Gate:
    return Gate({"tools": {function.__name__: entry}}, [function])


class Line(BaseModel):
    sku: str
    price: Decimal


def is_even(number: int) -> int:
    if number % 2:
        raise ValueError("it must be even")
    return number


@tool
def order(
    lines: list[Line],
    day: Annotated[datetime.date, Field(description="When to deliver.")],
    speed: Literal["slow", "fast"] = "slow",
    schema: Annotated[int, AfterValidator(is_even)] = 0,
) -> Line:
    """Place an order."""
    assert (day, speed) == (datetime.date(2030, 1, 2), "slow")
    return lines[0]


def test_type_hints_give_the_schema_and_the_function_gets_those_types() -> None:
    task = Gate(tools=[order]).task()
    [shown] = task.offer("anthropic")["tools"]
    assert (shown["name"], shown["description"]) == ("order", "Place an order.")
    assert shown["input_schema"]["properties"]["day"]["description"] == "When to deliver."

    arguments = {"lines": [{"sku": "a", "price": "0.10"}], "day": "2030-01-02"}
    assert task.call("order", arguments).value == {"sku": "a", "price": "0.10"}
    typo = task.call("order", arguments | {"sped": "fast"})
    assert typo.problems == [{"field": "/sped", "reason": "unknown argument", "did_you_mean": "speed"}]
    odd = task.call("order", arguments | {"schema": 1})
    assert (odd.status, odd.problems[0]["field"]) == ("INVALID_ARGUMENT", "/schema")
    assert task.call("oder").text.startswith("NOT_FOUND")


@pytest.mark.parametrize(
    ("effect", "status", "runs"), [("read", "INTERNAL", 2), ("write", "OUTCOME_UNKNOWN", 1)]
)
def test_an_exception_is_kept_from_the_model_and_the_journal(
    effect: str, status: str, runs: int, stipule: Path, caplog: pytest.LogCaptureFixture
) -> None:
    calls = []

    def act() -> None:
        calls.append(1)
        raise KeyError("hunter2")

    with gate_for(act, effect=effect) as gate:
        task = gate.task()
        answers = [task.call("act"), task.call("act")]
    assert ([answer.status for answer in answers], len(calls)) == ([status] * 2, runs)
    journal = output(stipule, "log")
    assert "it raised KeyError" in journal
    assert "hunter2" not in journal + answers[0].text
    assert "hunter2" in caplog.text


def test_a_typed_error_frees_the_write_and_a_read_is_retried() -> None:
    errors = [NotFound("no order O9", field="order_id"), RateLimited("slow down", retry_after=0)]

    def act(order_id: str) -> str:
        if errors:
            raise errors.pop(0)
        return "done"

    task = gate_for(act, effect="irreversible", approve=False).task()
    assert task.call("act", {"order_id": "O9"}).text.startswith("NOT_FOUND: `order_id`: no order O9.")
    assert gate_for(act, effect="read", retries=1).task().call("act", {"order_id": "O9"}).text == "done"
    assert task.call("act", {"order_id": "O9"}).ok


def test_approval_and_resolving() -> None:
    paid = []

    def pay(amount: int) -> None:
        paid.append(amount)
        raise TimeoutError

    gate = gate_for(pay, effect="irreversible")
    task = gate.task()
    proposal = task.call("pay", {"amount": 5}).proposal
    assert proposal
    assert [item["arguments"] for item in gate.pending()["proposals"]] == [{"amount": 5}]
    gate.approve(proposal)
    receipt = task.call("pay", {"amount": 5}).receipt
    assert receipt
    assert [item["receipt"] for item in gate.pending()["unknown"]] == [receipt]
    gate.resolve(receipt, done=True)
    assert (task.call("pay", {"amount": 5}).status, paid) == ("ALREADY_DONE", [5])
    with pytest.raises(GateError, match="no proposal"):
        gate.deny(proposal)


def test_begin_and_finish_serve_your_own_executor() -> None:
    definition = {"name": "send", "input_schema": {"type": "object", "properties": {"to": {}, "by": {}}}}
    gate = Gate({"tools": {"send": {"effect": "write", "args": {"by": {"bind": "caller.id"}}}}}, [definition])
    task = gate.task(caller={"id": "a"})
    permit = task.begin("send", {"to": 10**30})
    assert isinstance(permit, Permit)
    assert (permit.tool, permit.arguments) == ("send", {"to": 10**30, "by": "a"})
    answer = permit.finish("sent")
    assert isinstance(answer, Answer)
    assert (answer.text, answer.bound[0]["expression"]) == ("sent", "caller.id")
    with pytest.raises(GateError, match="already"):
        permit.finish("again")

    assert isinstance(task.begin("send", {"to": "dropped"}), Permit)
    assert eventually(lambda: gate.pending()["unknown"], "the dropped permit to become unknown")


def test_a_time_limit_holds_for_a_function_and_its_late_answer_counts() -> None:
    release, who = threading.Event(), contextvars.ContextVar[str]("who")

    def slow() -> str:
        release.wait()
        return who.get()

    who.set("the caller's context")
    gate = gate_for(slow, effect="write", timeout="50ms")
    task = gate.task()
    assert task.call("slow").status == "OUTCOME_UNKNOWN"
    release.set()
    eventually(lambda: not gate.pending()["unknown"], "the late answer")
    assert "the caller's context" in task.call("slow").text


def test_async_reads_run_together_and_a_cancelled_write_is_seen_through() -> None:
    async def main() -> None:
        everyone, begun, release = asyncio.Barrier(3), asyncio.Event(), asyncio.Event()
        sent = []

        async def read(n: int) -> int:
            await everyone.wait()
            return n

        async def send() -> str:
            begun.set()
            await release.wait()
            sent.append(1)
            return "sent"

        task = Gate({"tools": {"read": {"effect": "read"}, "send": {"effect": "write"}}}, [read, send]).task()
        turn = await task.adispatch(chat(Say(calls=[("read", {"n": n}) for n in range(3)])))
        assert [call.answer.value for call in turn.calls] == [0, 1, 2]

        sending = asyncio.ensure_future(task.acall("send"))
        await begun.wait()
        sending.cancel()
        release.set()
        assert ((await task.acall("send")).status, sent) == ("ALREADY_DONE", [1])

    asyncio.run(asyncio.wait_for(main(), 20))


def test_either_kind_of_function_runs_from_either_kind_of_loop() -> None:
    async def later() -> int:
        await asyncio.sleep(0)
        return 1

    def now() -> int:
        return 2

    task = Gate(tools=[later, now]).task()

    async def inside_a_loop() -> list[object]:
        return [task.call("later").value, (await task.acall("now")).value]

    assert [task.call("later").value, *asyncio.run(inside_a_loop())] == [1, 1, 2]


def test_threads_that_send_one_write_cause_one_effect() -> None:
    effects: list[int] = []

    def send() -> None:
        time.sleep(0.05)
        effects.append(1)

    task, statuses = gate_for(send, effect="write").task(), []
    threads = [threading.Thread(target=lambda: statuses.append(task.call("send").status)) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (sorted(statuses), effects) == (["ALREADY_DONE"] * 7 + ["OK"], [1])


def test_mcp_servers_and_functions_share_one_loop_and_a_lock(
    stipule: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    contract = shutil.copytree(ROOT / "examples/shop", tmp_path / "shop") / "stipule.yaml"
    monkeypatch.setenv("LEDGER", str(tmp_path / "ledger"))
    output(stipule, "lock", "-c", contract)

    def ping() -> str:
        return "pong"

    with Gate(contract, [ping]) as gate:
        task = gate.task()
        assert "refund" not in task.offered()
        calls: list[tuple[str, Json]] = [
            ("get_order", {"order_id": "O2"}),
            ("refund", {"order_id": "O2", "amount": 150}),
            ("ping", {}),
        ]
        turn = task.dispatch(chat(Say(calls=calls)))
        assert [call.answer.status for call in turn.calls] == ["OK", "APPROVAL_REQUIRED", "OK"]
        output(stipule, "approve", "-c", contract, str(turn.calls[1].answer.proposal))
        assert gate.task(task.id).call(*calls[1]).ok

        steered = gate.task(outcomes=["set_reminder"])
        assert (steered.offered(), gate.task(steered.id).outcome) == (["get_event"], "set_reminder")
        steered.call("get_event", {"event_id": "E1"})
        routed = steered.route("Remind me half an hour before E1 to leave")
        assert routed["route"] == "bound"
        assert steered.call(routed["tool"], routed["args"]).ok
        event, reminder = steered.claims()
        assert reminder["bound"][0]["sources"] == [["event", event["receipt"]]]
    assert [entry.get("amount") or entry["due"] for entry in read_lines(tmp_path / "ledger")] == [
        150,
        "2030-03-01T08:30:00Z",
    ]
    with pytest.raises(GateError, match="closed"):
        task.call("ping")


def test_the_application_supplies_facts() -> None:
    def show() -> str:
        return "shown"

    task = Gate(
        {"supplied": ["user_ok"], "tools": {"show": {"effect": "read", "requires": {"user_ok": "any"}}}},
        [show],
    ).task()
    assert (task.offer("gemini", keep_list=False), task.call("show").ok) == ({}, False)
    task.supply("user_ok")
    assert task.call("show").ok
    with pytest.raises(GateError, match="the facts are user_ok"):
        task.supply("user_okay")


def test_a_partials_arguments_are_neither_shown_nor_set() -> None:
    def send(account: "Line", to: "list[str]", api_key: str, **_: object) -> str:
        """Send it."""
        return api_key

    task = Gate(tools=[partial(send, Line(sku="a", price=Decimal(1)), api_key="hunter2")]).task()
    [shown] = task.offer("anthropic")["tools"]
    assert (shown["description"], list(shown["input_schema"]["properties"])) == ("Send it.", ["to"])
    assert task.call("send", {"to": []}).text == "hunter2"
    assert task.call("send", {"to": [], "api_key": "mine"}).status == "INVALID_ARGUMENT"


def test_no_ending_of_a_function_hangs_a_call_or_loses_a_write() -> None:
    def stops() -> object:
        return next(iter(()))

    async def muddled() -> None:
        raise RateLimited("slow down", retry_after="soon")  # type: ignore[arg-type]

    def opaque() -> object:
        return object()

    task = Gate({"tools": {"opaque": {"effect": "write"}}}, [stops, muddled, opaque]).task()
    calls = [
        asyncio.run(asyncio.wait_for(task.acall(name), 20))
        for name in ["stops", "muddled", "opaque", "opaque"]
    ]
    assert [answer.status for answer in calls] == ["INTERNAL", "INTERNAL", "OK", "ALREADY_DONE"]


def test_a_time_limit_starts_when_the_function_does() -> None:
    def slow() -> None:
        time.sleep(0.6)

    def quick() -> None:
        pass

    rules = {"slow": {"effect": "read"}, "quick": {"effect": "read", "timeout": "500ms"}}
    turn = (
        Gate({"tools": rules}, [slow, quick]).task().dispatch(chat(Say(calls=[("slow", {}), ("quick", {})])))
    )
    assert [call.answer.status for call in turn.calls] == ["OK", "OK"]


def test_closing_in_an_event_loop_waits_for_a_write_whose_caller_left() -> None:
    steps = []

    async def move() -> None:
        steps.append("debit")
        await asyncio.sleep(0.3)
        steps.append("credit")

    async def main() -> None:
        async with gate_for(move, effect="write") as gate:
            calling = asyncio.ensure_future(gate.task().acall("move"))
            while not steps:
                await asyncio.sleep(0.01)
            calling.cancel()
            with pytest.raises(GateError, match="async with"):
                gate.close()

    asyncio.run(main())
    assert (steps, gate_for(move, effect="write").pending()["unknown"]) == (["debit", "credit"], [])


def test_mistakes_are_named() -> None:
    with pytest.raises(GateError, match="did you mean `order`"):
        Gate({"tools": {"ordr": {"effect": "read"}}}, [order])
    with pytest.raises(GateError, match=r"cannot read missing\.yaml"):
        Gate("missing.yaml", [order])
    with pytest.raises(GateError, match="`bad` cannot be used"):
        Gate(tools=[{"name": "bad", "parameters": {"type": "array"}}])
    with pytest.raises(ValueError, match="whole response"):
        Gate(tools=[order]).task().dispatch({"role": "assistant"})
    endless: Json = {}
    endless["again"] = endless
    with pytest.raises(ValueError, match="nested"):
        Gate(tools=[order]).task().call("order", endless)


@pytest.mark.parametrize("value", [{1: (2.5, None)}, [True, "é\n", -(2**70), {"a": []}], 1e300])
def test_values_are_written_as_the_json_module_writes_them(value: object) -> None:
    def give() -> object:
        return value

    assert Gate(tools=[give]).task().call("give").value == json.loads(json.dumps(value))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_gate_from_before_a_fork_says_so_instead_of_hanging() -> None:
    task = gate_for(order, effect="write").task()
    if not (child := os.fork()):
        try:
            task.call("order", {"lines": [], "day": "2030-01-02"})
        except GateError as error:
            os._exit(7 if "before a fork" in str(error) else 1)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_write_that_returns_an_exception_has_still_happened() -> None:
    @tool
    def send() -> object:
        """Send it."""
        return NotFound("returned, and not raised")

    task = gate_for(send, effect="write").task()
    assert [task.call("send").status for _ in range(2)] == ["OK", "ALREADY_DONE"]
