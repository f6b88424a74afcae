"""The same contract tests, through every interface.

`stipule test` plays them through the Rust library. Here they go through MCP on stdio and on HTTP, the
HTTP API and Python, before a server that gives the canned results. Each must give the expected
verdict, in the same words as the others.
"""

import json
import re
import sys
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pytest
import yaml
from jsonschema import Draft202012Validator
from stipule import Gate

from processes import CHECKS, ROOT, Json, listening, output, read_lines, talking

FOLDER = ROOT / "crates/cli/tests/contracts"
OPENAPI = json.loads((ROOT / "schemas/openapi.json").read_text())
# A running gateway's clock cannot be set, and MCP has no word for what a user said or what is on offer.
BEYOND_MCP = {"now", "wait", "caller", "outcomes", "say", "offer", "route", "supply"}

# Ids, ages, and the words that a tool result has around what MCP gives as a protocol error.
VARYING = re.compile(
    r"\b[rp][0-9a-f]{16,}|just now|\d+ seconds? ago|^NOT_FOUND: .*(?=Unknown tool)|Use only the tools.*"
)

Caller = Callable[[str, str, object, str | None], Json]
"""From a task, a tool, its arguments and a key, to a verdict with its `text`."""


class Loader(yaml.SafeLoader):
    """Leaves dates as text, as YAML 1.2 does."""


Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def load(path: Path) -> Json:
    return dict(yaml.load(path.read_text(), Loader))


@dataclass(frozen=True)
class Case:
    contract: Path
    test: Json

    def __str__(self) -> str:
        return f"{self.contract.stem}: {self.test['name']}"


CASES = [
    Case(FOLDER / file.name.replace(".test", ""), test)
    for file in sorted(FOLDER.glob("*.test.yaml"))
    for test in load(file)["tests"]
    if not BEYOND_MCP & {key for part in [test, *test["steps"]] for key in part}
    # MCP carries arguments as a value, not as text.
    and not any(isinstance(step.get("args"), str) for step in test["steps"])
]


def post(url: str, body: object) -> Any:  # noqa: ANN401
    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
        return json.loads(response.read())


def over_mcp(exchange: Callable[[Json], Json]) -> Caller:
    def call(task: str, tool: str, arguments: object, key: str | None) -> Json:
        params = {
            "name": tool,
            "arguments": arguments,
            "_meta": {"stipule/task": task, "stipule/idempotency-key": key},
        }
        response = exchange({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        if "error" in response:
            return {"status": "NOT_FOUND", "stage": "selection", "text": response["error"]["message"]}
        result = response["result"]
        plain = {"status": "TOOL_ERROR" if result.get("isError") else "OK", "stage": "result"}
        text = "\n".join(block["text"] for block in result["content"])
        return dict(result.get("_meta", {}).get("stipule/verdict", plain), text=text)

    return call


@contextmanager
def stdio(stipule: Path, contract: Path) -> Iterator[Caller]:
    with talking([stipule, "run", "-c", contract]) as gateway:

        def exchange(request: Json) -> Json:
            gateway.send(request)
            return next(message for message in iter(gateway.receive, None) if "id" in message)

        exchange(
            {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}
        )
        yield over_mcp(exchange)


@contextmanager
def http(stipule: Path, contract: Path) -> Iterator[Caller]:
    with listening([stipule, "serve", "--listen", "127.0.0.1:0", "-c", contract]) as url:
        yield over_mcp(lambda request: post(url, request))


@contextmanager
def api(stipule: Path, contract: Path) -> Iterator[Caller]:
    progress = Draft202012Validator(OPENAPI | {"$ref": "#/components/schemas/Progress"})
    with listening([stipule, "serve", "--listen", "127.0.0.1:0", "-c", contract]) as url:
        tasks = url.replace("/mcp", "/v1/tasks")
        opened = cache(lambda _: post(tasks, {})["task"])

        def call(task: str, tool: str, arguments: object, key: str | None) -> Json:
            reply = post(f"{tasks}/{opened(task)}/calls", {"tool": tool, "arguments": arguments, "key": key})
            progress.validate(reply)
            return dict(reply["answer"])

        yield call


@contextmanager
def python(_: Path, contract: Path) -> Iterator[Caller]:
    with Gate(contract) as gate:

        def call(task: str, tool: str, arguments: object, key: str | None) -> Json:
            answer = gate.task(task).call(tool, json.dumps(arguments), key=key)
            parts = ["status", "stage", "text", "problems", "call_first", "proposal", "receipt"]
            return {part: getattr(answer, part) for part in parts}

        yield call


def canned(step: Json) -> Json | None:
    if step.get("lost"):
        return None
    value = step.get("result", "")
    text = step.get("error", step.get("text", value if isinstance(value, str) else json.dumps(value)))
    structured = {"structuredContent": value} if isinstance(value, dict) else {}
    return {"content": [{"type": "text", "text": text}], "isError": "error" in step, **structured}


def play(
    case: Case, stipule: Path, folder: Path, interface: Callable[[Path, Path], AbstractContextManager[Caller]]
) -> Iterator[str]:
    """Checks each step, and gives what the model read."""
    folder.mkdir()
    contract, plan, log = folder / "stipule.yaml", folder / "plan", folder / "log"
    keys = load(case.contract)
    for server in keys["servers"].values():
        definitions = FOLDER / server.pop("definitions")
        server["command"] = [
            sys.executable,
            "-S",
            *map(str, [CHECKS / "programs/canned.py", definitions, plan, log]),
        ]
    contract.write_text(json.dumps(keys))
    probes = [
        entry["reconcile"] for entry in keys["tools"].values() if isinstance(entry.get("reconcile"), dict)
    ]
    latest: dict[str, Json] = {}
    with interface(stipule, contract) as call:
        for step in case.test["steps"]:
            if "approve" in step:
                verb = "approve" if step["approve"] else "deny"
                output(stipule, verb, "-c", contract, latest["APPROVAL_REQUIRED"]["proposal"])
                continue
            if "resolve" in step:
                output(
                    stipule, "resolve", "-c", contract, latest["OUTCOME_UNKNOWN"]["receipt"], step["resolve"]
                )
                continue
            finding = canned({"result": step["reconcile"]} if "reconcile" in step else {"error": "no answer"})
            asked = {probe["call"] for probe in probes} - {step["call"]}
            plan.write_text(json.dumps({"*": canned(step)} | dict.fromkeys(asked, finding)))
            log.write_text("")
            again = {"repeat_of": latest["repeated"]["receipt"]} if step.get("repeat") else {}
            verdict = call(
                step.get("task", "test"), step["call"], step.get("args", {}) | again, step.get("key")
            )
            latest[verdict["status"]] = verdict
            if verdict["status"] in {"ALREADY_DONE", "OUTCOME_UNKNOWN"}:
                latest["repeated"] = verdict

            expect = step.get("expect", {})
            expect = {"status": expect} if isinstance(expect, str) else {"status": "OK"} | expect
            for part in expect.keys() & {"status", "stage", "call_first"}:
                assert verdict.get(part, []) == expect[part], (step, verdict)
            sent = [params["arguments"] for params in read_lines(log) if params["name"] not in asked]
            assert "sent" not in expect or [None, *sent][-1] == expect["sent"]
            yield VARYING.sub("", verdict["text"]).strip()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_interface_gives_the_same_verdicts(
    case: Case, stipule: Path, tmp_path: Path, counts: Counter[str]
) -> None:
    first, *others = [
        list(play(case, stipule, tmp_path / way.__name__, way)) for way in (stdio, http, api, python)
    ]
    assert others == [first] * 3
    counts["calls judged alike through five interfaces"] += len(first)


def test_the_rust_library_passes_them_too(stipule: Path) -> None:
    results = json.loads(output(stipule, "test", "--json", *FOLDER.glob("*.test.yaml")))["tests"]
    assert {case.test["name"] for case in CASES} <= {test["name"] for test in results if test["passed"]}
    assert len(CASES) >= 15
