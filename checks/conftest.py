"""What every check shares: the binary, and an environment that holds nothing of the user's."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest

from processes import ROOT

COUNTS = pytest.StashKey[Counter[str]]()


@pytest.fixture(scope="session")
def stipule() -> Path:
    """The binary under test."""
    binary = Path(os.environ.get("STIPULE", ROOT / "target/release/stipule")).resolve()
    if not binary.is_file():
        pytest.fail(f"{binary} is missing: run `cargo build --release`, or set STIPULE")
    return binary


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Covers the processes that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        # Stipule would take it for the task's id.
        patch.delenv("CLAUDE_CODE_SESSION_ID", raising=False)
        patch.setenv("STIPULE_STATE", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def state(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A fresh state folder for the processes that one test starts."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("STIPULE_STATE", str(folder))
    return folder


@pytest.fixture
def counts(pytestconfig: pytest.Config) -> Counter[str]:
    """Figures to print at the end of the run."""
    return pytestconfig.stash.setdefault(COUNTS, Counter())


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    for what, count in config.stash.get(COUNTS, Counter[str]()).items():
        terminalreporter.write_line(f"{count:6} {what}")
