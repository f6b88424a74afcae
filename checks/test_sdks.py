"""The providers' own SDKs and three frameworks, each with a gated loop against a scripted endpoint."""

import asyncio
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from agents.tool_context import ToolContext
from google import genai
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, message_chunk_to_message
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import InjectedState, ToolRuntime
from mcp.server.mcpserver import Context
from stipule import Gate, Task, langchain, openai_agents
from stipule import pydantic_ai as pydantic_adapter

from processes import ROOT, listening, output
from scripted import SIGNATURE, Endpoint, Say, calling, endpoint, gemini, in_order

CONTRACT = {
    "tools": {
        "get_order": {"effect": "read", "establishes": {"order": {"key": "args.order_id"}}},
        "refund": {
            "effect": "write",
            "requires": {"order": "args.order_id"},
            "checks": [{"that": "args.amount <= order.total", "else": "The total is only {order.total}."}],
        },
    }
}
TURNS = [
    calling("get_order", order_id="O1"),
    calling("refund", order_id="O1", amount=500),
    calling("refund", order_id="O1", amount=80),
    Say("Refunded 80."),
]


@pytest.fixture
def model(monkeypatch: pytest.MonkeyPatch) -> Iterator[Endpoint]:
    with endpoint(in_order(*TURNS)) as scripted:
        point_at(scripted, monkeypatch)
        yield scripted


def point_at(model: Endpoint, monkeypatch: pytest.MonkeyPatch) -> None:
    for provider, url in [("OPENAI", f"{model.url}/v1"), ("ANTHROPIC", model.url)]:
        monkeypatch.setenv(f"{provider}_BASE_URL", url)
        monkeypatch.setenv(f"{provider}_API_KEY", "none")


def loop(task: Task, messages: list[Any], ask: Callable[[list[Any]], Any]) -> str:
    while not (turn := task.dispatch(ask(messages))).done:
        messages += turn
    return turn.text


def with_chat(task: Task, _: str) -> str:
    create = openai.OpenAI().chat.completions.create
    return loop(task, [], lambda messages: create(model="m", messages=messages, **task.offer("openai")))


def with_responses(task: Task, _: str) -> str:
    create = openai.OpenAI().responses.create
    return loop(task, [], lambda items: create(model="m", input=items, **task.offer("openai-responses")))


def with_anthropic(task: Task, _: str) -> str:
    create = anthropic.Anthropic().messages.create
    return loop(
        task, [], lambda all_: create(model="m", max_tokens=9, messages=all_, **task.offer("anthropic"))
    )


def with_gemini(task: Task, url: str) -> str:
    client = genai.Client(api_key="none", http_options={"base_url": url})

    def ask(contents: list[Any]) -> object:
        config = genai.types.GenerateContentConfig(**task.offer("gemini"))
        return client.models.generate_content(model="m", contents=contents, config=config)

    return loop(task, ["Refund it."], ask)


def with_openai_agents(task: Task, _: str, model: agents.Model | str = "m") -> str:
    agent = agents.Agent(name="support", model=model, tools=openai_agents.tools(task))
    config = agents.RunConfig(tracing_disabled=True)
    return str(asyncio.run(agents.Runner.run(agent, "Refund it.", run_config=config)).final_output)


def with_langchain(task: Task, _: str, model: str = "m") -> str:
    agent = create_agent(ChatOpenAI(model=model), middleware=[langchain.Middleware(task)])
    return str(
        agent.invoke({"messages": [{"role": "user", "content": "Refund it."}]})["messages"][-1].content
    )


def with_async_langchain(task: Task, _: str) -> str:
    agent = create_agent(ChatOpenAI(model="m"), middleware=[langchain.Middleware(task)])
    state = asyncio.run(agent.ainvoke({"messages": [{"role": "user", "content": "Refund it."}]}))
    return str(state["messages"][-1].content)


def with_pydantic_ai(task: Task, _: str, model: str = "m") -> str:
    agent = pydantic_ai.Agent(f"openai-chat:{model}", toolsets=[pydantic_adapter.Toolset(task)])
    return asyncio.run(agent.run("Refund it.")).output


LOOPS = [
    with_chat,
    with_responses,
    with_anthropic,
    with_gemini,
    with_openai_agents,
    with_langchain,
    with_async_langchain,
    with_pydantic_ai,
]


@pytest.mark.parametrize("run", LOOPS)
def test_the_offer_narrows_and_a_refusal_reaches_the_model(
    run: Callable[[Task, str], str], model: Endpoint
) -> None:
    refunds = []

    def get_order(order_id: str) -> dict[str, int]:
        return {"total": 80}

    def refund(order_id: str, amount: float, note: str = "") -> str:
        refunds.append(amount)
        return "refunded"

    assert run(Gate(CONTRACT, [get_order, refund]).task(), model.url) == "Refunded 80."
    assert refunds == [80]
    choices = [request.get("tool_choice", request.get("toolConfig")) for request in model.requests]
    allowed = [
        json.dumps(choice if isinstance(choice, dict) else request["tools"])
        for choice, request in zip(choices, model.requests, strict=True)
    ]
    # Anthropic has no way to narrow but a shorter list, and the list must not change.
    assert ["refund" in names for names in allowed] == [run is with_anthropic, True, True, True]
    assert ["The total is only 80." in json.dumps(request) for request in model.requests] == [
        False,
        False,
        True,
        True,
    ]
    if run is with_gemini:
        signature = model.requests[1]["contents"][1]["parts"][0]["thoughtSignature"]
        assert signature.replace("-", "+").replace("_", "/") == SIGNATURE


def with_agents_on_chat(task: Task, url: str) -> str:
    return with_openai_agents(task, url, agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI()))


def purging() -> tuple[Task, list[str]]:
    """A task with a write whose argument is optional, and the runs of that write."""
    purged = []

    def purge(folder: str = "/") -> str:
        purged.append(folder)
        return "purged"

    return Gate({"tools": {"purge": {"effect": "write"}}}, [purge]).task(), purged


@pytest.mark.parametrize("arguments", ["", '{"folder": "/tm'])
@pytest.mark.parametrize(
    "run", [with_chat, with_agents_on_chat, with_langchain, with_async_langchain, with_pydantic_ai]
)
def test_a_call_that_was_cut_off_does_not_run(
    run: Callable[[Task, str], str], arguments: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    task, purged = purging()
    turns = [Say(calls=[("purge", arguments)], stop="length"), calling("purge", folder="/tmp"), Say("Done.")]
    with endpoint(in_order(*turns)) as model:
        point_at(model, monkeypatch)
        # A framework may give up on such a response by itself.
        with suppress(pydantic_ai.IncompleteToolCall):
            run(task, model.url)
    assert purged == (["/tmp"] if len(model.requests) > 1 else [])


class Replaying(GenericFakeChatModel):
    def bind_tools(self, *_: object, **__: object) -> "Replaying":
        return self


def langchain_purges(response: AIMessage) -> list[str]:
    task, purged = purging()
    model = Replaying(messages=iter([response, AIMessage("Done.")]))
    create_agent(model, middleware=[langchain.Middleware(task)]).invoke({"messages": []})
    return purged


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"finish_reason": "length"}, ["/a"]),
        ({"stop_reason": "max_tokens"}, ["/a"]),
        ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, ["/a"]),
        ({"stop_reason": "schema_enforcement_failed"}, []),
        ({"finish_reason": "tool_callstool_calls"}, ["/a", "/tm"]),
    ],
)
def test_a_call_that_langchain_completes_does_not_run(metadata: dict[str, Any], expected: list[str]) -> None:
    streamed = AIMessageChunk(
        content="",
        tool_call_chunks=[
            {"name": "purge", "args": '{"folder": "/a"}', "id": "1", "index": 0},
            {"name": "purge", "args": '{"folder": "/tm', "id": "2", "index": 1},
        ],
        response_metadata=metadata,
    )
    response = message_chunk_to_message(streamed)
    assert isinstance(response, AIMessage)
    assert sorted(langchain_purges(response)) == expected


def test_langchain_does_not_run_our_tool_for_a_call_to_a_toolset() -> None:
    block = {"type": "tool_use", "id": "1", "name": "purge", "input": {}, "toolset_name": "browser"}
    assert langchain_purges(AIMessage([block], tool_calls=[{"name": "purge", "args": {}, "id": "1"}])) == []


def test_a_paused_turn_goes_on(monkeypatch: pytest.MonkeyPatch) -> None:
    with endpoint(in_order(Say("Searching.", stop="pause_turn"), Say("Found it."))) as model:
        point_at(model, monkeypatch)
        assert with_anthropic(purging()[0], model.url) == "Found it."
    assert model.requests[1]["messages"][-1]["role"] == "assistant"


@pytest.mark.parametrize("run", [with_openai_agents, with_langchain, with_pydantic_ai])
def test_a_framework_keeps_claudes_list_of_tools_the_same(
    run: Callable[[Task, str, str], str], model: Endpoint
) -> None:
    def get_order(order_id: str) -> dict[str, int]:
        return {"total": 80}

    def refund(order_id: str, amount: float) -> str:
        return "refunded"

    assert run(Gate(CONTRACT, [get_order, refund]).task(), model.url, "claude-opus-5") == "Refunded 80."
    assert [request["tools"] for request in model.requests] == [model.requests[0]["tools"]] * len(TURNS)


@pytest.mark.parametrize(
    "hint",
    [
        agents.RunContextWrapper[str],
        agents.RunContextWrapper[str] | None,
        ToolContext[str],
        pydantic_ai.RunContext[str],
        ToolRuntime,
        RunnableConfig,
        Annotated[str, InjectedToolArg],
        Annotated[str, InjectedToolCallId],
        Annotated[str, InjectedState("user")],
        Context,
    ],
    ids=str,
)
def test_a_frameworks_context_is_not_the_models_to_set(hint: object) -> None:
    def whoami(user: object) -> object:
        return user

    whoami.__annotations__["user"] = hint
    with pytest.raises(TypeError, match="`user` is a framework's context"):
        Gate(tools=[whoami])
    assert Gate(tools=[partial(whoami, user="ann")]).task().call("whoami").text == "ann"


def test_langchain_is_not_given_a_way_round_the_gate(model: Endpoint) -> None:
    def refund(amount: float) -> None:
        """Pay money back."""

    middleware = langchain.Middleware(Gate(tools=[refund]).task())
    with pytest.raises(ValueError, match="to the gate alone"):
        create_agent(ChatOpenAI(model="m"), [refund], middleware=[middleware]).invoke({"messages": []})


def test_a_dump_of_geminis_response_keeps_its_calls() -> None:
    def ping() -> None:
        pass

    response = genai.types.GenerateContentResponse.model_validate(gemini(calling("ping")))
    assert [call.answer.ok for call in Gate(tools=[ping]).task().dispatch(response.to_json_dict()).calls] == [
        True
    ]


README_LOOPS = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("package", ["openai", "anthropic"])
def test_the_loops_in_the_readme_run_as_printed(package: str, monkeypatch: pytest.MonkeyPatch) -> None:
    [program] = [program for program in README_LOOPS if f"import {package}" in program]
    assert len(program.splitlines()) < 25
    with endpoint(in_order(calling("refund", order_id="O1", amount=500), Say("I cannot."))) as model:
        point_at(model, monkeypatch)
        printed = output(sys.executable, "-c", program)
    assert re.fullmatch(
        r"FAILED_PRECONDITION: refund did not run\. Refunds stop at 100\..*\nI cannot\.\n", printed
    )
    assert "Refunds stop at 100." in json.dumps(model.requests[1]["messages"])


def test_the_typescript_example_runs_over_http(
    stipule: Path, model: Endpoint, monkeypatch: pytest.MonkeyPatch
) -> None:
    example = ROOT / "examples/typescript"
    with listening([stipule, "serve", "--listen", "127.0.0.1:0", "-c", example / "stipule.yaml"]) as url:
        monkeypatch.setenv("STIPULE_URL", url.removesuffix("/mcp"))
        lines = output("node", example / "agent.ts", "Refund 500 on order O1.").splitlines()
    assert lines[1].startswith("refund: FAILED_PRECONDITION: refund did not run. The total is only 80.")
    assert lines[2:] == ['refund: {"refunded":80}', "Refunded 80.", "established: order O1, refund O1"]
    types = ["--types", "node", "--typeRoots", str(ROOT / "checks/node_modules/@types")]
    output(
        "tsc",
        "--noEmit",
        "--strict",
        "--module",
        "esnext",
        "--moduleDetection",
        "force",
        *types,
        example / "agent.ts",
    )
