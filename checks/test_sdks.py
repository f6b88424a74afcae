"""The providers' own SDKs and three frameworks, each with a gated loop against a scripted endpoint."""

import asyncio
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from google import genai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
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
    while (turn := task.dispatch(ask(messages))).calls:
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


def with_openai_agents(task: Task, _: str) -> str:
    agent = agents.Agent(name="support", model="m", tools=openai_agents.tools(task))
    config = agents.RunConfig(tracing_disabled=True)
    return str(asyncio.run(agents.Runner.run(agent, "Refund it.", run_config=config)).final_output)


def with_langchain(task: Task, _: str) -> str:
    agent = create_agent(ChatOpenAI(model="m"), middleware=[langchain.Middleware(task)])
    return str(
        agent.invoke({"messages": [{"role": "user", "content": "Refund it."}]})["messages"][-1].content
    )


def with_async_langchain(task: Task, _: str) -> str:
    agent = create_agent(ChatOpenAI(model="m"), middleware=[langchain.Middleware(task)])
    state = asyncio.run(agent.ainvoke({"messages": [{"role": "user", "content": "Refund it."}]}))
    return str(state["messages"][-1].content)


def with_pydantic_ai(task: Task, _: str) -> str:
    agent = pydantic_ai.Agent("openai-chat:m", toolsets=[pydantic_adapter.Toolset(task)])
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
    assert ["refund" in names for names in allowed] == [False, True, True, True]
    assert ["The total is only 80." in json.dumps(request) for request in model.requests] == [
        False,
        False,
        True,
        True,
    ]
    if run is with_gemini:
        signature = model.requests[1]["contents"][1]["parts"][0]["thoughtSignature"]
        assert signature.replace("-", "+").replace("_", "/") == SIGNATURE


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
