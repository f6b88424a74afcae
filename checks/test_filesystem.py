"""The reference filesystem server, which takes `dry_run` for no argument at all and edits the file."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from clients import Client, connect, faults_of, text_of
from routes import ROUTES, Tap

ORIGINAL = b"retries = 3\n"
EDITED = b"retries = 0\n"
EDIT = {"oldText": "3", "newText": "0"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module")
def tap(tmp_path_factory: pytest.TempPathFactory) -> Tap:
    return Tap(tmp_path_factory.mktemp("tap") / "messages.jsonl")


@pytest.fixture(scope="module", params=ROUTES, ids=str)
def client(request: pytest.FixtureRequest, stipule: Path, folder: Path, tap: Tap) -> Iterator[Client]:
    with request.param.to(stipule, tap.command("mcp-server-filesystem", folder)) as client:
        # A client that has seen the list holds results to their output schemas, refusals included.
        client.do("tools/list")
        yield client


@pytest.fixture
def file(folder: Path, tap: Tap) -> Path:
    tap.clear()
    file = folder / "settings.toml"
    file.write_bytes(ORIGINAL)
    return file


def test_without_the_gate_a_misspelt_dry_run_edits_the_file(file: Path) -> None:
    with connect("typescript-legacy", ["mcp-server-filesystem", file.parent]) as direct:
        result = direct.call("edit_file", path=str(file), edits=[EDIT], dry_run=True)
    assert not result.get("isError")
    assert file.read_bytes() == EDITED


def test_a_misspelt_dry_run_is_refused(client: Client, file: Path, tap: Tap) -> None:
    refusal = client.call("edit_file", path=str(file), edits=[EDIT], dry_run=True)
    assert faults_of(refusal) == ("INVALID_ARGUMENT", ["/dry_run"])
    assert "dryRun" in text_of(refusal)

    preview = client.call("edit_file", path=str(file), edits=[EDIT], dryRun=True)
    assert "+retries = 0" in text_of(preview)
    assert [call["params"]["arguments"] for call in tap.received("tools/call")] == [
        {"path": str(file), "edits": [EDIT], "dryRun": True}
    ]
    assert file.read_bytes() == ORIGINAL


def test_an_unknown_name_inside_an_edit_is_refused(client: Client, file: Path, tap: Tap) -> None:
    refusal = client.call("edit_file", path=str(file), edits=[{**EDIT, "dryRun": True}])
    assert faults_of(refusal) == ("INVALID_ARGUMENT", ["/edits/0/dryRun"])
    assert tap.received("tools/call") == []
    assert file.read_bytes() == ORIGINAL


def test_a_valid_edit_runs_once(client: Client, file: Path, tap: Tap) -> None:
    assert not client.call("edit_file", path=str(file), edits=[EDIT]).get("isError")
    assert len(tap.received("tools/call")) == 1
    assert file.read_bytes() == EDITED
    assert client.call("read_text_file", path=str(file))["structuredContent"] == {"content": EDITED.decode()}


def test_the_servers_own_error_passes(client: Client, folder: Path) -> None:
    result = client.call("read_text_file", path=str(folder / "absent"))
    assert result["isError"]
    assert text_of(result).startswith("ENOENT")
