"""Each page's examples run as printed, in a folder that holds a copy of examples/.

A block after "Save this as `NAME`" is written to that file. In a console block, `…` stands for any text.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from processes import ROOT, output
from test_examples import REFUSED, agent_for

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [page for page in MANUAL if "```console" in page.read_text()]
PROGRAMS = [
    code for page in MANUAL for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.fixture
def checkout(stipule: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/stipule").symlink_to(stipule)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    return tmp_path


def follow(page: str, checkout: Path) -> list[str]:
    # One shell runs it all, so that `cd` holds. A NUL ends each command's output.
    script, printed = [f"cd '{checkout}'"], []
    for prose, language, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", page, re.DOTALL):
        script += [f"cat > {name} <<'END'\n{block}END" for name in re.findall(r"Save this as `(.+?)`", prose)]
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:] if language == "console" else []:
            command, _, shown = step.partition("\n")
            script.append(f"{command}; printf '\\0'")
            printed.append(shown.strip())
    outputs = output("bash", "-c", "\n".join(script)).split("\0")[:-1]
    assert len(outputs) == page.count("\n$ ")
    for shown, actual in zip(printed, outputs, strict=True):
        assert re.fullmatch(".*".join(map(re.escape, shown.split("…"))), actual.strip(), re.DOTALL), actual
    return outputs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_as_printed(page: Path, checkout: Path) -> None:
    assert follow(page.read_text(), checkout)


@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_program_runs_as_printed(program: str, checkout: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(checkout)
    assert "assert " in program
    output(sys.executable, "-c", program)


def test_the_tutorial_ends_with_a_tested_contract_in_a_client(stipule: Path, checkout: Path) -> None:
    page = (ROOT / "docs/tutorial.md").read_text()
    assert "No test exercised" not in "".join(follow(page, checkout))

    settings = json.loads(page.split("```json\n")[1].split("```")[0].replace("/path/to", str(checkout)))
    server = settings["mcpServers"]["shop"]
    assert [server["command"], *server["args"][:2]] == ["stipule", "run", "-c"]
    with agent_for(stipule, *server["args"][2:]) as agent:
        assert agent.call("refund", order_id="O2", amount=5) == REFUSED


@pytest.mark.parametrize("page", [ROOT / "README.md", *MANUAL], ids=lambda page: page.name)
def test_links_lead_somewhere(page: Path) -> None:
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_contract_in_the_readme_holds(stipule: Path, checkout: Path) -> None:
    contract = checkout / "stipule.yaml"
    contract.write_text((ROOT / "README.md").read_text().split("```yaml\n")[1].split("```")[0])
    with agent_for(stipule, contract) as agent:
        assert agent.call("refund", order_id="O1", amount=5) == REFUSED
        assert agent.call("get_order", order_id="O1") == "OK"
        statuses = [agent.call("refund", order_id="O1", amount=amount) for amount in (81, 5, 5)]
        assert statuses == [REFUSED, "OK", "ALREADY_DONE"]
