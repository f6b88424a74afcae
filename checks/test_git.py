"""The reference git server, which is built on the Python SDK."""

import os
import subprocess
from pathlib import Path

import pytest

from clients import faults_of, text_of
from routes import ROUTES, Route


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_only_the_valid_commit_is_made(
    stipule: Path, route: Route, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", "-C", tmp_path, *arguments], text=True)

    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git("init", "--quiet")
    git("config", "user.name", "checks")
    git("config", "user.email", "checks@example.com")
    git("commit", "--quiet", "--allow-empty", "--message", "Start")
    (tmp_path / "notes.txt").write_text("notes\n")
    repo = str(tmp_path)

    with route.to(stipule, ["mcp-server-git", "--repository", repo]) as client:
        schemas = {tool["name"]: tool["inputSchema"] for tool in client.do("tools/list")["tools"]}
        assert schemas["git_commit"]["additionalProperties"] is False
        assert "notes.txt" in text_of(client.call("git_status", repo_path=repo))
        assert not client.call("git_add", repo_path=repo, files=["notes.txt"]).get("isError")

        refusal = client.call("git_commit", repo_path=repo, message="Amended", amend=True)
        assert faults_of(refusal) == ("INVALID_ARGUMENT", ["/amend"])

        made = client.call("git_commit", repo_path=repo, message="Add notes")
        assert git("rev-parse", "HEAD").strip() in text_of(made)

    assert git("log", "--format=%s").splitlines() == ["Add notes", "Start"]
