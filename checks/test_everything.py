"""The reference everything server, on stdio and on HTTP: all of MCP works as it does with no gateway."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from clients import ANSWERS, Client, RpcError, connect, faults_of, text_of
from processes import Command, Json, eventually, listening
from routes import ROUTES, Route, Tap

DOCUMENT = "demo://resource/static/document/features.md"
TEMPLATE = "demo://resource/dynamic/text/{resourceId}"
SLOW = "trigger-long-running-operation"
ROOT = ANSWERS["roots/list"]["roots"][0]["uri"]

PATHS = [(route, transport) for route in ROUTES for transport in ("stdio", "http")]
UNSHARED_PATHS = [(route, transport) for route, transport in PATHS if route.front == "run"]
# This server ties no log to a call. On stdio one still comes during its call; on HTTP it comes on a
# stream of its own, and is surely deliverable only to a sole client that has such a stream too.
LOGGED_PATHS = [
    (route, transport)
    for route, transport in PATHS
    if transport == "stdio" or (route.front == "run" and route.client.endswith("legacy"))
]


def name_of(path: tuple[Route, str]) -> str:
    return "{}-{}".format(*path)


def tool_call(name: str, **arguments: object) -> tuple[str, Json]:
    return "tools/call", {"name": name, "arguments": arguments}


def completion(ref: Json, name: str, value: str) -> tuple[str, Json]:
    return "completion/complete", {"ref": ref, "argument": {"name": name, "value": value}}


REPEATABLE: dict[str, tuple[str, Json]] = {
    "resources": ("resources/list", {}),
    "templates": ("resources/templates/list", {}),
    "read": ("resources/read", {"uri": DOCUMENT}),
    "prompts": ("prompts/list", {}),
    "prompt": ("prompts/get", {"name": "args-prompt", "arguments": {"city": "Tromsø"}}),
    "prompt-completion": completion({"type": "ref/prompt", "name": "completable-prompt"}, "department", "S"),
    "template-completion": completion({"type": "ref/resource", "uri": TEMPLATE}, "resourceId", "7"),
    "text": tool_call("echo", message='a "quoted"\nline, ünïcode and 🦀'),
    "numbers": tool_call("get-sum", a=0.1, b=2e21),
    "annotated-image": tool_call("get-annotated-message", messageType="error", includeImage=True),
    "links": tool_call("get-resource-links", count=2),
    "structured": tool_call("get-structured-content", location="Chicago"),
    "sampling": tool_call("trigger-sampling-request", prompt="a prompt"),
}


@pytest.fixture(scope="module")
def direct() -> Iterator[Client]:
    with connect("typescript-legacy", ["mcp-server-everything", "stdio"]) as client:
        yield client


@pytest.fixture(scope="module")
def tap(tmp_path_factory: pytest.TempPathFactory) -> Tap:
    return Tap(tmp_path_factory.mktemp("tap") / "messages.jsonl")


@pytest.fixture(scope="module")
def http_server(tap: Tap) -> Iterator[str]:
    with listening(tap.command("mcp-server-everything", "streamableHttp")) as url:
        yield url


@pytest.fixture(scope="module", params=PATHS, ids=name_of)
def connection(request: pytest.FixtureRequest, stipule: Path, tap: Tap, http_server: str) -> Iterator[Client]:
    route, transport = request.param
    server = http_server if transport == "http" else tap.command("mcp-server-everything", "stdio")
    with route.to(stipule, server) as client:
        client.do("tools/list")
        yield client


@pytest.fixture
def client(connection: Client, tap: Tap) -> Client:
    tap.clear()
    connection.forget()
    return connection


def without_envelope(result: Json) -> Json:
    """Leaves out what revision 2026-07-28 adds to every result."""
    kept = {
        key: value
        for key, value in result.items()
        if key not in ("resultType", "ttlMs", "cacheScope", "_meta")
    }
    meta = {key: value for key, value in result.get("_meta", {}).items() if not key.endswith("/serverInfo")}
    return {**kept, "_meta": meta} if meta else kept


@pytest.mark.parametrize("case", REPEATABLE)
def test_the_answer_is_the_direct_one(client: Client, direct: Client, case: str) -> None:
    method, params = REPEATABLE[case]
    expected, answer = direct.do(method, **params), client.do(method, **params)
    assert not expected.get("isError")
    assert (without_envelope(answer) if client.era == "modern" else answer) == expected


def test_tools_differ_only_in_being_closed(client: Client, direct: Client) -> None:
    shown = {tool["name"]: tool for tool in client.do("tools/list")["tools"]}
    for tool in direct.do("tools/list")["tools"]:
        # The gateway offers no tasks, and need not offer roots to a server that clients share.
        if tool.pop("execution")["taskSupport"] == "required" or tool["name"] == "get-roots-list":
            continue
        tool["inputSchema"]["additionalProperties"] = False
        shown[tool["name"]].pop("execution", None)
        assert shown[tool["name"]] == tool


def test_a_templated_resource_is_read(client: Client) -> None:
    uri = TEMPLATE.format(resourceId=7)
    [content] = client.do("resources/read", uri=uri)["contents"]
    assert content["uri"] == uri
    assert content["text"].startswith("Resource 7:")


def test_a_missing_resource_is_an_error(client: Client) -> None:
    with pytest.raises(RpcError, match="demo://absent") as raised:
        client.do("resources/read", uri="demo://absent")
    assert raised.value.code == -32602


def test_bad_calls_never_reach_the_server(client: Client, tap: Tap) -> None:
    refusal = client.call("get-structured-content", location="Oslo")
    assert faults_of(refusal) == ("INVALID_ARGUMENT", ["/location"])
    with pytest.raises(RpcError, match="get-sum") as raised:
        client.call("get_sum", a=1, b=2)
    assert raised.value.code == -32602
    assert tap.received("tools/call") == []


def test_progress_arrives_in_order(client: Client) -> None:
    assert "completed" in text_of(client.call(SLOW, duration=0.2, steps=4))
    steps = [(step["progress"], step["total"]) for step in client.heard("notifications/progress")]
    # The SDKs may drop the last step, which comes together with the result.
    assert steps in ([(1, 4), (2, 4), (3, 4)], [(1, 4), (2, 4), (3, 4), (4, 4)])


def test_a_cancellation_names_the_servers_own_request(client: Client, tap: Tap) -> None:
    arguments = {"duration": 1, "steps": 20}
    client.do("abandon", name=SLOW, arguments=arguments)
    # The tap is shared, so a late message of an earlier test may be in it.
    [call] = [call for call in tap.received("tools/call") if call["params"].get("arguments") == arguments]

    def is_cancelled() -> bool:
        return call["id"] in [
            notice["params"]["requestId"] for notice in tap.received("notifications/cancelled")
        ]

    eventually(is_cancelled, "the cancellation")
    assert text_of(client.call("echo", message="still here")) == "Echo: still here"


def test_sampling_reaches_the_client(client: Client, tap: Tap) -> None:
    result = client.call("trigger-sampling-request", prompt="a prompt", maxTokens=7)
    [question] = client.heard("sampling/createMessage")
    assert question["maxTokens"] == 7
    assert ANSWERS["sampling/createMessage"]["content"]["text"] in text_of(result)
    assert len(tap.received("tools/call")) == 1


def test_elicitation_reaches_the_client(client: Client, direct: Client, tap: Tap) -> None:
    direct.forget()
    expected = direct.call("trigger-elicitation-request")
    assert ANSWERS["elicitation/create"]["content"]["name"] in text_of(expected)
    assert text_of(client.call("trigger-elicitation-request")) == text_of(expected)
    [form], [direct_form] = client.heard("elicitation/create"), direct.heard("elicitation/create")
    assert form["requestedSchema"] == direct_form["requestedSchema"]
    assert len(tap.received("tools/call")) == 1


@pytest.mark.parametrize("connection", UNSHARED_PATHS, ids=name_of, indirect=True)
def test_roots_reach_the_server(client: Client) -> None:
    assert ROOT in text_of(client.call("get-roots-list"))


@pytest.mark.parametrize("connection", LOGGED_PATHS, ids=name_of, indirect=True)
def test_logs_reach_the_client(client: Client) -> None:
    client.call("toggle-simulated-logging")
    client.call("toggle-simulated-logging")

    def simulated() -> list[Json]:
        return [entry for entry in client.heard("notifications/message") if "logger" not in entry]

    [entry] = eventually(simulated, "a log")
    assert entry["data"].lower().startswith(entry["level"])


def test_a_subscription_begins_and_ends_at_the_server(client: Client, tap: Tap) -> None:
    client.do("subscribe", uri=DOCUMENT)
    client.call("toggle-subscriber-updates")
    client.call("toggle-subscriber-updates")
    assert [update["uri"] for update in client.hears("notifications/resources/updated")] == [DOCUMENT]

    client.do("unsubscribe", uri=DOCUMENT)
    [ended] = eventually(lambda: tap.received("resources/unsubscribe"), "the subscription to end")
    assert ended["params"]["uri"] == DOCUMENT


@pytest.mark.parametrize("name", ["typescript-legacy", "typescript-modern"])
def test_a_cancelled_call_does_not_fail_the_next_question(stipule: Path, tap: Tap, name: str) -> None:
    # A gateway of its own, which has not yet learnt that the slow tool asks nothing.
    with Route(name, "serve").to(stipule, tap.command("mcp-server-everything", "stdio")) as client:
        tap.clear()
        client.do("abandon", name=SLOW, arguments={"duration": 1, "steps": 20})
        eventually(lambda: tap.received("notifications/cancelled"), "the cancellation")
        result = client.call("trigger-sampling-request", prompt="a prompt")
    assert ANSWERS["sampling/createMessage"]["content"]["text"] in text_of(result)


def test_one_clients_roots_are_not_taken_for_anothers(stipule: Path) -> None:
    command: Command = [stipule, "serve", "--listen", "127.0.0.1:0", "--", "mcp-server-everything", "stdio"]
    with listening(command) as url:
        for _ in range(2):
            with connect("python-legacy", url) as client:
                offered = any(tool["name"] == "get-roots-list" for tool in client.do("tools/list")["tools"])
                answer = text_of(client.call("get-roots-list")) if offered else ""
                # The server keeps the first answer, so a client that was not asked has another's.
                assert (ROOT in answer) == bool(client.heard("roots/list"))
