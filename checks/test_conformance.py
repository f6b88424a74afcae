"""The official conformance suite: as the client of `stipule serve`, and as the server of `stipule run`."""

import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from clients import REVISIONS, connect, text_of
from processes import CHECKS, Json, listening, write_contract

REQUIREMENTS = CHECKS / "node_modules/@modelcontextprotocol/conformance/requirements"
SCORED_COUNT = {"legacy": 30, "modern": 37}
# The suite does not score these, but Stipule passes them and should go on doing so.
UNSCORED = {
    "legacy": ["json-schema-2020-12", "server-session-lifecycle"],
    "modern": ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"],
}


def scored_scenarios(revision: str, side: str) -> list[str]:
    requirements = (REQUIREMENTS / f"{revision}.yaml").read_text()
    section = re.split(r"^\w", requirements.partition(f"\n{side}:\n")[2], flags=re.MULTILINE)[0]
    return re.findall(r"^  - (\S+)", section, re.MULTILINE)


def checks_of(scenario: str, results: Path) -> list[Json]:
    [report] = results.glob(f"{scenario}-[0-9][0-9][0-9][0-9]-*/checks.json")
    return [check for check in json.loads(report.read_text()) if check["status"] != "INFO"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(
    ("suite_era", "server_era"), [("modern", "modern"), ("legacy", "legacy"), ("legacy", "modern")]
)
def test_every_scored_scenario_passes(
    stipule: Path, tmp_path: Path, suite_era: str, server_era: str, transport: str, counts: Counter[str]
) -> None:
    revision, results = REVISIONS[suite_era], tmp_path / "results"
    fixture = ["node", str(CHECKS / "fixture/main.js"), transport]
    with ExitStack() as stack:
        address: Json = (
            {"url": stack.enter_context(listening(fixture))} if transport == "http" else {"command": fixture}
        )
        contract = write_contract(tmp_path, {**address, "protocol": server_era})
        url = stack.enter_context(listening([stipule, "serve", "-c", contract, "--listen", "127.0.0.1:0"]))
        suite = subprocess.run(
            ["conformance", "server", "--url", url, "--requirements", revision, "--output-dir", results],
            capture_output=True,
            text=True,
            timeout=120,
        )
        with connect(f"python-{suite_era}", url) as client:
            assert text_of(client.call("era")) == server_era

    scored = scored_scenarios(revision, "server")
    assert len(scored) == SCORED_COUNT[suite_era]
    # Stricter than the exit status, which lets warnings and skipped checks by.
    reports = {
        scenario: checks_of(f"server-{scenario}", results) for scenario in scored + UNSCORED[suite_era]
    }
    faults = [
        f"{scenario}: {check['id']}: {check['status']}: {check.get('errorMessage')}"
        for scenario, checks in reports.items()
        for check in checks
        if check["status"] != "SUCCESS"
    ]
    assert not faults, "\n".join(faults)
    assert all(reports.values())
    assert suite.returncode == 0, suite.stdout
    counts[f"scored scenarios passed: {revision} before a {server_era} server on {transport}"] = len(scored)


@pytest.mark.parametrize(
    ("revision", "scenario"),
    [
        (revision, scenario)
        for revision in REVISIONS.values()
        for scenario in scored_scenarios(revision, "client")
    ],
)
def test_a_scored_client_scenario_passes(
    stipule: Path, tmp_path: Path, revision: str, scenario: str, counts: Counter[str]
) -> None:
    client = shlex.join([sys.executable, str(CHECKS / "conformance_client.py"), str(stipule)])
    options = [
        "--command",
        client,
        "--scenario",
        scenario,
        "--spec-version",
        revision,
        "--output-dir",
        str(tmp_path),
    ]
    suite = subprocess.run(["conformance", "client", *options], capture_output=True, text=True, timeout=120)
    statuses = Counter(check["status"] for check in checks_of(scenario, tmp_path))
    told = suite.stdout + suite.stderr
    assert statuses["SUCCESS"], told
    assert (statuses["FAILURE"], statuses["WARNING"], suite.returncode) == (0, 0, 0), told
    counts[f"scored client scenarios passed: {revision}"] += 1
