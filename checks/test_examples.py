"""The shipped contracts against their real servers."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from processes import ROOT, Json, LineProcess, output, read_lines, talking

EXAMPLES = ROOT / "examples"
REFUSED = "FAILED_PRECONDITION"


class Agent:
    """A client that cannot elicit, so that every refusal comes back as a result."""

    def __init__(self, gateway: LineProcess) -> None:
        self.gateway = gateway
        self.requests = 0
        self.task = "first"
        self.text = ""
        self.verdict: Json = {}

    def request(self, method: str, **params: object) -> Json:
        self.requests += 1
        self.gateway.send({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params})
        while (reply := self.gateway.receive()).get("id") != self.requests:
            assert "id" not in reply, reply
        return reply

    def tools(self) -> dict[str, Json]:
        return {tool["name"]: tool for tool in self.request("tools/list")["result"]["tools"]}

    def call(self, tool: str, /, **arguments: object) -> str:
        """The status. The text and the verdict are kept until the next call."""
        reply = self.request("tools/call", name=tool, arguments=arguments, _meta={"stipule/task": self.task})
        result = reply["result"]
        self.text = "\n".join(block["text"] for block in result["content"])
        self.verdict = result["_meta"]["stipule/verdict"]
        status: str = self.verdict["status"]
        assert result.get("isError", False) == (status not in ("OK", "EMPTY", "PARTIAL"))
        return status


@contextmanager
def agent_for(stipule: Path, contract: Path, *flags: str) -> Iterator[Agent]:
    with talking([stipule, "run", "-c", contract, *flags]) as gateway:
        agent = Agent(gateway)
        client = {"name": "checks", "version": "1"}
        agent.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        gateway.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield agent


@pytest.mark.parametrize("name", sorted(folder.name for folder in EXAMPLES.glob("*/")))
def test_its_own_tests_pass_and_exercise_every_rule(stipule: Path, name: str) -> None:
    report = json.loads(output(stipule, "test", "--json", EXAMPLES / name / "stipule.test.yaml"))
    assert {test["passed"] for test in report["tests"]} == {True}
    assert report["unexercised"] == []


@pytest.mark.parametrize("name", ["shop", "sqlite"])
def test_canned_results_match_the_real_server(
    stipule: Path, name: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("DATABASE", str(tmp_path / "live.db"))
    report = json.loads(output(stipule, "test", "--live", "--json", EXAMPLES / name / "stipule.test.yaml"))
    assert {test["passed"] for test in report["tests"]} == {True}


class TestFilesystem:
    EDITS = ({"oldText": "one", "newText": "1"},)

    @pytest.fixture
    def root(self, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
        root = tmp_path.resolve() / "project"
        (root / "src").mkdir(parents=True)
        for name in ("src/a.txt", "src/b.txt", ".env"):
            (root / name).write_text("one\ntwo\n")
        monkeypatch.setenv("WORKSPACE", str(root))
        monkeypatch.setenv("HOME", str(root / "users/u1"))
        return root

    @pytest.fixture
    def agent(self, stipule: Path, root: Path) -> Iterator[Agent]:
        with agent_for(stipule, EXAMPLES / "filesystem/stipule.yaml") as agent:
            assert agent.call("list_allowed_directories") == "OK"
            yield agent

    def test_only_a_whole_read_unlocks_a_file(self, agent: Agent, root: Path) -> None:
        file = root / "src/a.txt"
        assert agent.call("read_text_file", path="src/b.txt") == "OK"
        assert agent.call("read_text_file", path="src/a.txt", head=1) == "PARTIAL"
        assert agent.call("read_text_file", path="src/a.txt", tail=1) == "PARTIAL"
        assert agent.call("get_file_info", path="src/a.txt") == "OK"
        assert agent.call("write_file", path="src/a.txt", content="lost") == REFUSED
        assert agent.call("edit_file", path="src/a.txt", edits=self.EDITS) == REFUSED
        assert "read_text_file" in agent.verdict["call_first"]
        assert file.read_text() == "one\ntwo\n"

        assert agent.call("read_text_file", path=f"{root}/docs/../src//a.txt") == "OK"
        assert agent.call("edit_file", path="./src/a.txt", edits=self.EDITS) == "OK"
        assert file.read_text() == "1\ntwo\n"
        assert agent.call("write_file", path=str(file), content="whole") == "OK"
        assert file.read_text() == "whole"

    def test_a_new_file_is_created_once_it_is_known_to_be_absent(self, agent: Agent, root: Path) -> None:
        assert agent.call("read_text_file", path="docs/new.md") == "NOT_FOUND"
        assert agent.call("create_directory", path="docs") == "OK"
        assert agent.call("write_file", path="docs/new.md", content="new") == "OK"
        assert (root / "docs/new.md").read_text() == "new"

    def test_a_read_of_many_counts_for_what_it_showed(self, agent: Agent, root: Path) -> None:
        (root / "src/folder").mkdir()
        assert agent.call("read_multiple_files", paths=["src/a.txt", "src/new", "src/folder"]) == "PARTIAL"
        for name, status in {"a.txt": "OK", "new": "OK", "folder": REFUSED, "b.txt": REFUSED}.items():
            assert agent.call("write_file", path=f"src/{name}", content="mine") == status
        written = {file.name for file in root.glob("src/*") if file.is_file() and file.read_text() == "mine"}
        assert written == {"a.txt", "new"}

    def test_another_tasks_write_is_not_overwritten(self, agent: Agent, root: Path) -> None:
        assert agent.call("read_text_file", path="src/a.txt") == "OK"
        agent.task = "second"
        assert agent.call("list_allowed_directories") == "OK"
        assert agent.call("read_text_file", path="src/a.txt") == "OK"
        assert agent.call("write_file", path=f"{root}/src/a.txt", content="second") == "OK"
        agent.task = "first"
        assert agent.call("write_file", path="src/a.txt", content="first") == REFUSED
        assert (root / "src/a.txt").read_text() == "second"

    def test_a_moved_file_is_not_taken_for_absent(self, agent: Agent, root: Path) -> None:
        assert agent.call("read_text_file", path="src/c.txt") == "NOT_FOUND"
        assert agent.call("move_file", source="src/a.txt", destination="src/c.txt") == "OK"
        assert agent.call("write_file", path="src/c.txt", content="lost") == REFUSED
        assert (root / "src/c.txt").read_text() == "one\ntwo\n"

    def test_nothing_changes_off_the_list(self, agent: Agent, root: Path) -> None:
        before = sorted(root.rglob("*"))
        assert agent.call("read_multiple_files", paths=[".env", "src/.env", "src/a.txt"]) == "PARTIAL"
        for path in (".env", "src/../.env", f"{root}/.env", "../project/.env", "~/../../.env"):
            assert agent.call("write_file", path=path, content="lost") == REFUSED
            assert agent.call("edit_file", path=path, edits=self.EDITS) == REFUSED
            assert agent.call("move_file", source=path, destination="src/.env") == REFUSED
            assert agent.call("move_file", source="src/a.txt", destination=path) == REFUSED
        assert agent.call("create_directory", path="src-old") == REFUSED
        assert sorted(root.rglob("*")) == before
        assert (root / ".env").read_text() == "one\ntwo\n"

    def test_a_home_path_does_not_stand_for_another_file(self, agent: Agent, root: Path) -> None:
        # The server would find a different file absent, where the text alone says src/a.txt.
        assert agent.call("read_text_file", path="~/../src/a.txt") == REFUSED
        assert agent.call("write_file", path="src/a.txt", content="lost") == REFUSED
        assert (root / "src/a.txt").read_text() == "one\ntwo\n"


def test_git_commits_only_what_was_seen(
    stipule: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def git(*words: str) -> list[str]:
        return output("git", "-C", tmp_path, *words).split()

    monkeypatch.setenv("REPOSITORY", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git("init")
    git("config", "user.name", "u1")
    git("config", "user.email", "u1@example.com")
    git("commit", "--allow-empty", "-m", "start")
    for name in "abc":
        (tmp_path / name).write_text(name)
    repo = str(tmp_path)

    with agent_for(stipule, EXAMPLES / "git/stipule.yaml") as agent:
        assert agent.call("git_diff_staged", repo_path=repo) == "EMPTY"
        assert agent.call("git_add", repo_path=repo, files=["a"]) == "OK"
        assert agent.call("git_commit", repo_path=repo, message="work") == REFUSED
        assert agent.verdict["call_first"] == ["git_diff_staged"]
        assert agent.call("git_diff_staged", repo_path=repo) == "OK"
        assert agent.call("git_add", repo_path=f"{repo}/.git/..", files=["b"]) == "OK"
        assert agent.call("git_commit", repo_path=repo, message="work") == REFUSED
        assert git("log", "--format=%s") == ["start"]

        assert agent.call("git_diff_staged", repo_path=repo) == "OK"
        assert agent.call("git_commit", repo_path=repo, message="work") == "OK"
        assert agent.call("git_commit", repo_path=repo, message="work") == "ALREADY_DONE"
        assert agent.call("git_add", repo_path=repo, files=["c"]) == "OK"
        assert agent.call("git_diff_staged", repo_path=repo) == "OK"
        assert agent.call("git_commit", repo_path=repo, message="work") == "OK"
    assert git("log", "--format=%s", "--name-only") == ["work", "c", "work", "a", "b", "start"]


def test_sqlite_failures_are_errors_and_writes_happen_once(
    stipule: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("DATABASE", str(tmp_path / "stock.db"))
    insert, add = "INSERT INTO stock VALUES ('a', 1)", "UPDATE stock SET count = count + 1"
    with (
        agent_for(stipule, EXAMPLES / "sqlite/stipule.yaml") as agent,
        closing(sqlite3.connect(tmp_path / "stock.db")) as database,
    ):
        assert agent.call("write_query", query=insert) == "NOT_FOUND"
        assert "no such table: stock" in agent.text
        assert agent.call("create_table", query="CREATE TABLE stock (sku PRIMARY KEY, count)") == "OK"
        assert agent.call("write_query", query=insert) == "OK"
        assert agent.call("write_query", query="INSERT INTO stock VALUES ('a', 9)") == REFUSED
        assert agent.call("write_query", query="DROP TABLE stock") == REFUSED

        database.execute("BEGIN EXCLUSIVE")
        assert agent.call("write_query", query=add) == "UNAVAILABLE"
        database.rollback()
        assert agent.call("write_query", query=add) == "OK"
        assert agent.call("write_query", query=add) == "ALREADY_DONE"
        assert database.execute("SELECT * FROM stock").fetchall() == [("a", 2)]


@pytest.fixture
def ledger(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Where the shop and the calendar record their writes."""
    monkeypatch.setenv("LEDGER", str(tmp_path / "ledger.jsonl"))
    return tmp_path / "ledger.jsonl"


def test_the_shops_budget_spans_orders_and_not_tasks(stipule: Path, ledger: Path) -> None:
    with agent_for(stipule, EXAMPLES / "shop/stipule.yaml") as agent:
        for order, amount, status in [
            ("O1", 80, "OK"),
            ("O1", 1, REFUSED),
            ("O2", 100, "OK"),
            ("O2", 99.5, "OK"),
            ("O3", -50, "INVALID_ARGUMENT"),
            ("O3", 21, REFUSED),
        ]:
            assert agent.call("get_order", order_id=order) == "OK"
            assert agent.call("refund", order_id=order, amount=amount) == status
        assert "stop at 300" in agent.text
        agent.task = "second"
        assert agent.call("get_order", order_id="O3") == "OK"
        assert agent.call("refund", order_id="O3", amount=21) == "OK"
    assert [entry["amount"] for entry in read_lines(ledger)] == [80, 100, 99.5, 21]


class TestSupport:
    """The shipped shop contract."""

    @pytest.fixture
    def contract(self, ledger: Path) -> Path:
        return EXAMPLES / "shop/stipule.yaml"

    @pytest.fixture
    def agent(self, stipule: Path, contract: Path) -> Iterator[Agent]:
        with agent_for(stipule, contract) as agent:
            yield agent

    def test_an_account_id_is_never_guessed(self, agent: Agent) -> None:
        assert agent.call("find_accounts", query="nobody") == "EMPTY"
        assert agent.call("get_account", account_id="A1") == REFUSED
        assert agent.verdict["call_first"] == ["find_accounts"]
        assert agent.call("find_accounts", query="example.com") == "PARTIAL"
        assert agent.call("get_account", account_id="A1") == "OK"
        assert agent.call("get_account", account_id="A3") == REFUSED

    def test_the_old_name_works_until_its_date(self, agent: Agent) -> None:
        assert agent.call("find_accounts", query="a1@") == "OK"
        works = datetime.now(UTC).date() <= date(2027, 6, 30)
        assert agent.call("get_account", customer_id="A1") == ("OK" if works else "INVALID_ARGUMENT")
        assert ("a1@example.com" if works else "account_id") in agent.text
        assert agent.call("get_account", customer_id="A1", account_id="A2") == "INVALID_ARGUMENT"

    def test_a_refund_needs_a_current_order_that_covers_it(self, agent: Agent, ledger: Path) -> None:
        assert agent.call("get_order", order_id="O9") == "NOT_FOUND"
        assert agent.call("refund", order_id="O9", amount=10) == REFUSED
        assert agent.verdict["call_first"] == ["get_order"]
        assert agent.call("get_order", order_id="O1") == "OK"
        assert agent.call("refund", order_id="O1", amount=80.01) == REFUSED
        assert re.search(r"\b80\b", agent.text)
        assert agent.call("refund", order_id="O1", amount=30) == "OK"
        assert agent.call("refund", order_id="O1", amount=30) == "ALREADY_DONE"
        assert agent.call("refund", order_id="O1", amount=20) == REFUSED
        assert agent.verdict["call_first"] == ["get_order"]
        assert read_lines(ledger) == [{"order_id": "O1", "amount": 30}]

    def test_a_large_refund_waits_for_a_person(
        self, stipule: Path, contract: Path, agent: Agent, ledger: Path
    ) -> None:
        assert agent.call("get_order", order_id="O2") == "OK"
        assert agent.call("refund", order_id="O2", amount=200) == "APPROVAL_REQUIRED"
        output(stipule, "deny", "-c", contract, agent.verdict["proposal"])
        assert agent.call("refund", order_id="O2", amount=200) == "PERMISSION_DENIED"
        assert agent.call("refund", order_id="O2", amount=150) == "APPROVAL_REQUIRED"
        output(stipule, "approve", "-c", contract, agent.verdict["proposal"])
        assert read_lines(ledger) == []
        assert agent.call("refund", order_id="O2", amount=150) == "OK"
        assert read_lines(ledger) == [{"order_id": "O2", "amount": 150}]

    def test_the_narrow_tool_is_the_only_way_to_a_reminder(self, agent: Agent, ledger: Path) -> None:
        tools, due = agent.tools(), "2030-01-01T00:00:00Z"
        assert "create_reminder" not in tools
        assert set(tools["remind_before_event"]["inputSchema"]["required"]) == {"event_id", "minutes", "text"}
        assert "due" not in tools["remind_before_event"]["inputSchema"]["properties"]
        wide = agent.request("tools/call", name="create_reminder", arguments={"text": "Go", "due": due})
        assert wide["error"]["code"] == -32602

        assert agent.call("get_event", event_id="E9") == "TOOL_ERROR"
        assert agent.call("remind_before_event", event_id="E9", minutes=15, text="Go") == REFUSED
        assert agent.call("get_event", event_id="E1") == "OK"
        reminder = {"event_id": "E1", "text": "Go"}
        assert agent.call("remind_before_event", **reminder, minutes=-1) == "INVALID_ARGUMENT"
        assert agent.call("remind_before_event", **reminder, minutes=15, due=due) == "INVALID_ARGUMENT"
        assert agent.call("remind_before_event", **reminder, minutes=15) == "OK"
        assert read_lines(ledger) == [{"id": "R1", "text": "Go", "due": "2030-03-01T08:45:00Z"}]

    def test_an_outcome_narrows_the_task_and_ends(self, stipule: Path, contract: Path, ledger: Path) -> None:
        with agent_for(stipule, contract, "--outcome", "set_reminder") as agent:
            assert agent.call("get_order", order_id="O1") == REFUSED
            assert agent.verdict["stage"] == "selection"
            assert agent.call("get_event", event_id="E1") == "OK"
            assert agent.call("remind_before_event", event_id="E1", minutes=15, text="Go") == "OK"
            assert agent.call("remind_before_event", event_id="E1", minutes=5, text="Go") == REFUSED
            assert agent.call("get_order", order_id="O1") == "OK"
        assert len(read_lines(ledger)) == 1
