"""The airline and retail contracts, on tau-bench's recorded runs."""

from pathlib import Path

import pytest

from processes import ROOT
from tau_score import SETS, Score, refusals, report, score


@pytest.fixture(scope="module")
def scores(stipule: Path) -> dict[str, Score]:
    return {domain: score(str(stipule), domain) for domain in SETS}


def test_airline_beats_scripted_rules(scores: dict[str, Score]) -> None:
    airline = scores["airline"]
    assert (airline.failed, airline.passing) == (303, 281)
    assert airline.caught >= 80
    assert airline.without_reads().without_repeats().caught > 52
    assert airline.wrongly_refused <= 10


def test_retail_seldom_refuses_a_passing_run(scores: dict[str, Score]) -> None:
    assert scores["retail"].passing == 164
    assert scores["retail"].wrongly_refused <= 2


@pytest.mark.parametrize("domain", SETS)
def test_the_docs_give_the_measured_figures(scores: dict[str, Score], domain: str) -> None:
    assert report(scores[domain]) in (ROOT / "docs/examples.md").read_text(), "run checks/tau_score.py"


@pytest.mark.parametrize(
    ("tool", "reward", "rejected", "expected_id", "outcome"),
    [
        ("cancel_reservation", 0, False, "R2", (1, 0)),
        ("cancel_reservation", 0, False, "R1", (0, 0)),
        ("cancel_reservation", 0, True, "R2", (0, 0)),
        ("cancel_reservation", 1, False, "R1", (0, 1)),
        ("cancel_reservation", 1, False, "R2", (0, 1)),
        ("cancel_reservation", 1, True, "R2", (0, 0)),
        ("get_reservation_details", 0, False, "R2", (0, 0)),
    ],
)
def test_what_counts_as_caught_or_wrongly_refused(
    tool: str, reward: int, rejected: bool, expected_id: str, outcome: tuple[int, int]
) -> None:
    call = {"id": "c", "function": {"name": tool, "arguments": '{"reservation_id": "R1"}'}}
    run = {
        "id": "r",
        "reward": reward,
        "messages": [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c"}],
        "failed_call_ids": ["c"] if rejected else [],
        "expected_actions": [{"name": tool, "arguments": {"reservation_id": expected_id}}],
    }
    scored = Score(1 - reward, reward, tuple(refusals(run, {("r", "c"): {"refused": True}})))
    assert (scored.caught, scored.wrongly_refused) == outcome
