"""What every check shares: the binary, and an environment that holds nothing of the user's."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Page, sync_playwright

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
    monkeypatch.setenv("STIPULE_LOGINS", str(folder / "logins"))
    return folder


@pytest.fixture
def page() -> Iterator[Page]:
    """A tab of the Chromium on PATH."""
    chromium = shutil.which("chromium") or pytest.fail("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield browser.new_page(viewport={"width": 1200, "height": 760})
        browser.close()


@pytest.fixture
def screenshot(page: Page) -> Callable[[str], None]:
    """Saves the page under a name, if SCREENSHOTS names a folder."""

    def save(name: str) -> None:
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)

    return save


@pytest.fixture
def counts(pytestconfig: pytest.Config) -> Counter[str]:
    """Figures to print at the end of the run."""
    return pytestconfig.stash.setdefault(COUNTS, Counter())


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    for what, count in config.stash.get(COUNTS, Counter[str]()).items():
        terminalreporter.write_line(f"{count:6} {what}")
