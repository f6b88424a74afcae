"""`stipule diff` on pairs of real releases, scored against the labels in changes.jsonl."""

import json
import subprocess
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.validators import validator_for

from processes import Json, read_lines
from test_catalogs import CATALOGS, catalog_names

FAILING = {"breaking", "undecided"}
REMOVALS = {"tool_removed", "tool_renamed"}
INPUT_BREAKS = {"argument_removed", "argument_renamed", "argument_required", "input_narrowed", "null_dropped"}


@cache
def tools_of(catalog: str) -> Mapping[str, Json]:
    return {tool["name"]: tool for tool in json.loads((CATALOGS / catalog).read_text())["tools"]}


def diff(stipule: Path, old: Path, new: Path) -> list[Json]:
    ran = subprocess.run([stipule, "diff", "--json", old, new], capture_output=True, text=True, check=False)
    assert ran.returncode in (0, 1), ran.stderr
    changes: list[Json] = json.loads(ran.stdout)["changes"]
    assert ran.returncode == any(change["severity"] in FAILING for change in changes)
    return changes


@dataclass
class Tool:
    """One tool across one pair of releases: what the labels say, and what `diff` says."""

    old: str
    new: str
    name: str
    labels: list[Json]
    changes: list[Json]

    def __str__(self) -> str:
        return f"{self.name} ({self.old} to {self.new})"

    def is_labelled(self, *kinds: str) -> bool:
        return any(label["kind"] in kinds for label in self.labels)

    def has_labelled_witness(self) -> bool:
        return any(label["breaking"] and "witness" in label for label in self.labels)

    def is_labelled_breaking(self) -> bool:
        return self.is_labelled(*REMOVALS) or self.has_labelled_witness()

    def failures(self) -> list[Json]:
        """Less changed defaults, since the labels say only which calls pass."""
        return [c for c in self.changes if c["severity"] in FAILING and c["kind"] != "default_changed"]

    def witnessed(self) -> list[Json]:
        return [change for change in self.changes if change["witness"] is not None]

    def schemas(self, key: str) -> tuple[Json, Json]:
        renames = (change["renamed_to"] for change in self.changes if change["kind"] == "tool_renamed")
        return tools_of(self.old)[self.name][key], tools_of(self.new)[next(renames, self.name)][key]


@pytest.fixture(scope="module")
def tools(stipule: Path) -> list[Tool]:
    pairs: dict[tuple[str, str], dict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for label in read_lines(CATALOGS / "changes.jsonl"):
        pairs[label["old"], label["new"]][label["tool"]].append(label)
    found = []
    for (old, new), labels in pairs.items():
        changes = diff(stipule, CATALOGS / old, CATALOGS / new)
        for name in tools_of(old):
            found.append(Tool(old, new, name, labels[name], [c for c in changes if c["tool"] == name]))
    return found


def test_every_labelled_break_is_breaking(tools: list[Tool], counts: Counter[str]) -> None:
    broken = [tool for tool in tools if tool.is_labelled_breaking()]
    missed = [str(tool) for tool in broken if all(c["severity"] != "breaking" for c in tool.changes)]
    counts["diff: tools labelled removed or broken"] = len(broken)
    counts["diff:   called breaking"] = len(broken) - len(missed)
    assert (len(broken), missed) == (140, [])


def test_witnessed_breaks_get_a_witness(tools: list[Tool], counts: Counter[str]) -> None:
    labelled = [tool for tool in tools if tool.has_labelled_witness()]
    ours = [tool for tool in labelled if any(c["kind"] in INPUT_BREAKS for c in tool.witnessed())]
    counts["diff: tools labelled with a witness"] = len(labelled)
    counts["diff:   given a witness"] = len(ours)
    assert len(ours) >= 0.95 * len(labelled) > 0


def test_a_labelled_removal_is_a_removal(tools: list[Tool]) -> None:
    for tool in (tool for tool in tools if tool.is_labelled(*REMOVALS)):
        assert any(change["kind"] in REMOVALS for change in tool.failures()), str(tool)


def test_compatible_changes_pass(tools: list[Tool], counts: Counter[str]) -> None:
    """A label that a witness proves wrong still counts against the 3%."""
    changed = [tool for tool in tools if tool.labels and not tool.is_labelled_breaking()]
    inputs = [tool for tool in changed if tool.is_labelled("input_compatible")]
    for what, group in [("input changed compatibly", inputs), ("changed with no break", changed)]:
        failed = [tool for tool in group if tool.failures()]
        counts[f"diff: tools labelled {what}"] = len(group)
        counts[f"diff:   of those {len(group)}, called breaking or undecided"] = len(failed)
        assert len(failed) <= 0.03 * len(group), [(str(tool), tool.failures()) for tool in failed]


def test_a_changed_default_fails(tools: list[Tool], counts: Counter[str]) -> None:
    def has_one(tool: Tool) -> bool:
        return any(c["kind"] == "default_changed" and c["severity"] in FAILING for c in tool.changes)

    failed = [tool for tool in tools if has_one(tool)]
    counts["diff: tools that fail for a default"] = len(failed)
    names = {tool.name for tool in failed}
    # The first went from all fields to a few. The second only lost a default of "".
    assert "jira_get_board_issues" in names
    assert "confluence_update_page" not in names


def test_a_break_that_the_labels_lack_is_proved(tools: list[Tool], counts: Counter[str]) -> None:
    for tool in (tool for tool in tools if not tool.is_labelled_breaking()):
        for change in tool.failures():
            assert change["witness"] is not None, (str(tool), change)
            counts[f"diff: label proved wrong: {tool} {change['path']} {json.dumps(change['witness'])}"] = 1


def passes(schema: Json, value: Json) -> bool:
    """Formats are checked where that needs no further package."""
    validator = validator_for(schema, default=Draft202012Validator)
    return bool(validator(schema, format_checker=FormatChecker()).is_valid(value))


def test_another_validator_confirms_the_witnesses(tools: list[Tool], counts: Counter[str]) -> None:
    for tool in tools:
        for change in tool.witnessed():
            witness, is_input = change["witness"], change["kind"] in INPUT_BREAKS
            taker, refuser = tool.schemas("inputSchema") if is_input else tool.schemas("outputSchema")[::-1]
            assert passes(taker, witness), (str(tool), change)
            if not passes(refuser, witness):
                verdict = "confirmed"
            elif 'format: "uri"' in change["message"] and "uri" not in FormatChecker.checkers:
                verdict = "refused for `format: uri`, which it does not check"
            else:
                assert is_input, (str(tool), change)
                assert "name" in change["message"], (str(tool), change)
                verdict = "refused only by closing"
            counts[f"diff: witnesses, by Python's jsonschema: {verdict}"] += 1


def test_renames_are_recognised(tools: list[Tool], counts: Counter[str]) -> None:
    for theirs, ours in [("tool_renamed", "tool_renamed"), ("property_renamed", "argument_renamed")]:
        labelled, guessed = (
            {
                (str(tool), row.get("path"), row["renamed_to"].rsplit("/")[-1])
                for tool in tools
                for row in getattr(tool, rows)
                if row["kind"] == kind
            }
            for rows, kind in [("labels", theirs), ("changes", ours)]
        )
        counts[f"diff: {ours}: labelled"] = len(labelled)
        counts[f"diff: {ours}: guessed"] = len(guessed)
        counts[f"diff: {ours}: both"] = len(labelled & guessed)
        assert len(labelled & guessed) > len(labelled | guessed) / 2


def test_a_catalog_equals_itself_with_its_keys_reordered(stipule: Path, tmp_path: Path) -> None:
    for name in catalog_names():
        (tmp_path / name).write_text(json.dumps(json.loads((CATALOGS / name).read_text()), sort_keys=True))
        assert diff(stipule, CATALOGS / name, tmp_path / name) == []
