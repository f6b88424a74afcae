"""`stipule check` on a real server's definitions."""

import json
import subprocess
from pathlib import Path

from processes import CHECKS, Json, read_lines

FIRECRAWL = CHECKS.parent.parent / "shared/data/catalogs/firecrawl@3.26.0.json"
TOOL = "firecrawl_extract"
ARGUMENTS = {
    "urls": ["https://example.com"],
    "schema": {"type": "object", "properties": {"price": {"type": "number"}}},
}


def run(stipule: Path, contract: Path, *words: str) -> Json:
    command = [str(stipule), "--json", "-c", str(contract), *words]
    return dict(json.loads(subprocess.run(command, capture_output=True, check=False).stdout))


def closed_maps(stipule: Path, contract: Path) -> list[str]:
    findings = run(stipule, contract, "check")["findings"]
    return [
        found["message"] for found in findings if (found["rule"], found["tool"]) == ("empty-only-map", TOOL)
    ]


def test_a_map_closed_by_mistake_is_found_and_a_patch_mends_it(stipule: Path, tmp_path: Path) -> None:
    log, contract = tmp_path / "calls.jsonl", tmp_path / "stipule.yaml"
    command = ["node", str(CHECKS / "programs/catalog.js"), str(FIRECRAWL), str(log)]
    plain = {"version": 1, "servers": {"firecrawl": {"command": command}}}

    contract.write_text(json.dumps(plain))
    [message] = closed_maps(stipule, contract)
    assert message.startswith("`schema` admits only `{}`")
    refusal = run(stipule, contract, "call", TOOL, json.dumps(ARGUMENTS))
    assert refusal["_meta"]["stipule/verdict"]["status"] == "INVALID_ARGUMENT"
    assert not log.exists()

    mend = {"effect": "read", "args": {"schema": {"schema": {"additionalProperties": True}}}}
    contract.write_text(json.dumps(plain | {"tools": {TOOL: mend}}))
    assert closed_maps(stipule, contract) == []
    run(stipule, contract, "call", TOOL, json.dumps(ARGUMENTS))
    assert [call["params"]["arguments"] for call in read_lines(log)] == [ARGUMENTS]
