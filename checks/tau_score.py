"""Replay the recorded tau-bench runs through the example contracts, and score the refusals.

usage: python checks/tau_score.py [STIPULE]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processes import ROOT

DATA = ROOT.parent / "shared" / "data" / "tau"
SETS = {"airline": ("airline-v1", "airline"), "retail": ("retail",)}
CLOCK = "2024-05-15T20:00:00Z"
# Listed here so that a contract cannot improve its score by calling a write a read.
WRITES = ("book_", "cancel_", "exchange_", "modify_", "return_", "send_", "update_")


@dataclass(frozen=True)
class Refusal:
    """A refused write that the backend accepted."""

    run: str
    passed: bool
    expected: bool
    rules: tuple[str, ...]

    @property
    def catches(self) -> bool:
        return not self.passed and not self.expected

    @property
    def asks_for_a_read(self) -> bool:
        return bool(self.rules) and all(".requires." in rule for rule in self.rules)

    @property
    def is_a_repeat(self) -> bool:
        return bool(self.rules) and all(rule.endswith(".repeat") for rule in self.rules)


@dataclass(frozen=True)
class Score:
    failed: int
    passing: int
    refusals: tuple[Refusal, ...]

    @property
    def caught(self) -> int:
        return len({refusal.run for refusal in self.refusals if refusal.catches})

    @property
    def wrongly_refused(self) -> int:
        return len({refusal.run for refusal in self.refusals if refusal.passed})

    def without_reads(self) -> "Score":
        return Score(self.failed, self.passing, tuple(r for r in self.refusals if not r.asks_for_a_read))

    def without_repeats(self) -> "Score":
        return Score(self.failed, self.passing, tuple(r for r in self.refusals if not r.is_a_repeat))


def covers(sent: object, expected: object) -> bool:
    """Equality, except for extra members of an object, which the backend ignores."""
    if isinstance(sent, dict) and isinstance(expected, dict):
        return all(name in sent and covers(sent[name], value) for name, value in expected.items())
    if isinstance(sent, list) and isinstance(expected, list):
        return len(sent) == len(expected) and all(map(covers, sent, expected))
    return sent == expected


def replay(stipule: str, domain: str, name: str) -> dict[tuple[str, str], Any]:
    """The verdicts on one set, by run and call."""
    contract = (ROOT / "examples" / domain / "stipule.yaml").read_text()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tools.json").symlink_to(DATA / f"tools-{name}.json")
        Path(folder, "stipule.yaml").write_text(
            contract.replace("    command:", "    definitions: tools.json\n    command:", 1)
        )
        done = subprocess.run(
            [stipule, "replay", "--json", "--now", CLOCK, DATA / f"runs-{name}.jsonl"],
            cwd=folder,
            env={"STIPULE_STATE": folder, "PATH": os.environ["PATH"]},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr)
    return {(call["run"], call["call_id"]): call for call in json.loads(done.stdout)["calls"]}


def refusals(run: dict[str, Any], verdicts: dict[tuple[str, str], Any]) -> Iterator[Refusal]:
    answered = {message["tool_call_id"] for message in run["messages"] if message["role"] == "tool"}
    accepted = answered - set(run["failed_call_ids"])
    for message in run["messages"]:
        for call in message.get("tool_calls") or []:
            verdict, tool = verdicts[run["id"], call["id"]], call["function"]["name"]
            if verdict["refused"] and call["id"] in accepted and tool.startswith(WRITES):
                sent = json.loads(call["function"]["arguments"])
                expected = any(
                    action["name"] == tool and covers(sent, action["arguments"])
                    for action in run["expected_actions"]
                )
                rules = verdict.get("rules") or [f"{tool}.schema"]
                yield Refusal(run["id"], run["reward"] == 1, expected, tuple(rules))


def score(stipule: str, domain: str) -> Score:
    passed: list[bool] = []
    found: list[Refusal] = []
    for name in SETS[domain]:
        verdicts = replay(stipule, domain, name)
        for line in (DATA / f"runs-{name}.jsonl").read_text().splitlines():
            run = json.loads(line)
            passed.append(run["reward"] == 1)
            found.extend(refusals(run, verdicts))
    return Score(passed.count(False), passed.count(True), tuple(found))


def report(whole: Score) -> str:
    """Two Markdown tables: runs, and then writes by rule."""
    lines = ["| Refusals counted | Failed runs caught | Passing runs wrongly refused |", "|---|---|---|"]
    for label, part in (
        ("All", whole),
        ("Without those that only ask for a read", whole.without_reads()),
        ("Without repeats either", whole.without_reads().without_repeats()),
    ):
        lines.append(
            f"| {label} | {part.caught} of {part.failed} | {part.wrongly_refused} of {part.passing} |"
        )
    lines += [
        "",
        "| Rule | Writes refused | Catches | In passing runs | Precision |",
        "|---|---|---|---|---|",
    ]
    for rule in sorted({rule for refusal in whole.refusals for rule in refusal.rules}):
        own = [refusal for refusal in whole.refusals if rule in refusal.rules]
        catches, wrong = sum(r.catches for r in own), sum(r.passed for r in own)
        lines.append(f"| `{rule}` | {len(own)} | {catches} | {wrong} | {catches / len(own):.0%} |")
    return "\n".join(lines)


def main() -> None:
    stipule = sys.argv[1] if len(sys.argv) > 1 else "stipule"
    # The replay runs in another folder.
    stipule = str(Path(stipule).resolve()) if os.sep in stipule else stipule
    for domain in SETS:
        print(f"### {domain.title()}\n\n{report(score(stipule, domain))}\n")


if __name__ == "__main__":
    main()
