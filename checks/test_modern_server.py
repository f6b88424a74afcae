"""A server on the official SDK that speaks only revision 2026-07-28, with clients of both eras."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from clients import ANSWERS, Client, connect, faults_of, text_of
from processes import CHECKS, Command, eventually, read_lines
from routes import ROUTES


@pytest.fixture(scope="module")
def effects(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("modern") / "effects.jsonl"


@pytest.fixture(scope="module")
def server(effects: Path) -> Command:
    return ["node", CHECKS / "programs/modern.js", effects]


@pytest.fixture(scope="module", params=ROUTES, ids=str)
def connection(request: pytest.FixtureRequest, stipule: Path, server: Command) -> Iterator[Client]:
    with request.param.to(stipule, server) as client:
        client.do("tools/list")
        yield client


@pytest.fixture
def client(connection: Client, effects: Path) -> Client:
    effects.write_text("")
    connection.forget()
    return connection


def test_without_the_gate_a_legacy_client_is_turned_away(server: Command) -> None:
    turned_away = pytest.RaisesExc(match="(?i)protocol version")
    with pytest.RaisesGroup(turned_away, flatten_subgroups=True), connect("python-legacy", server):
        pass


def test_a_question_is_asked_once_and_the_effect_happens_once(client: Client, effects: Path) -> None:
    assert text_of(client.call("publish", title="the report")) == "Published."
    assert [form["message"] for form in client.heard("elicitation/create")] == ["Who wrote the report?"]
    author = ANSWERS["elicitation/create"]["content"]["name"]
    assert read_lines(effects) == [{"published": "the report", "by": author}]


def test_an_unknown_name_is_refused_before_any_question(client: Client, effects: Path) -> None:
    refusal = client.call("publish", title="the report", draft=True)
    assert faults_of(refusal) == ("INVALID_ARGUMENT", ["/draft"])
    assert client.heard("elicitation/create") == []
    assert read_lines(effects) == []


def test_structured_output_that_is_no_object_suits_the_clients_era(client: Client) -> None:
    result = client.call("primes")
    assert json.loads(text_of(result)) == [2, 3, 5]
    if client.era == "modern":
        assert result["structuredContent"] == [2, 3, 5]
    else:
        assert isinstance(result.get("structuredContent", {}), dict)


def test_cancelling_stops_the_tool(client: Client, effects: Path) -> None:
    client.do("abandon", name="wait", arguments={})
    assert eventually(lambda: read_lines(effects), "the tool to stop") == [{"cancelled": "wait"}]


def test_a_log_reaches_the_caller(client: Client) -> None:
    client.call("touch")
    assert [entry["data"] for entry in client.hears("notifications/message")] == ["touching the note"]


def test_an_update_reaches_a_subscriber(client: Client) -> None:
    client.do("subscribe", uri="note://today")
    client.call("touch")
    assert [update["uri"] for update in client.hears("notifications/resources/updated")] == ["note://today"]
    client.do("unsubscribe", uri="note://today")
