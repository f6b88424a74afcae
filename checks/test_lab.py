"""`stipule lab`, against scripted endpoints of both kinds. What was paid for is counted at the endpoint."""

import json
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from email.utils import formatdate, parsedate_to_datetime
from itertools import product
from pathlib import Path
from typing import Any

import pytest
import yaml
from playwright.sync_api import Page
from scipy import stats  # type: ignore[import-untyped]

from fleet import DECOY, FLEET, WORST, rank_devices
from processes import PATIENCE, ROOT, Json, eventually
from scripted import Fail, Say, Script, calling, chat, endpoint

KEY = "sk-not-a-real-key"
MARKUP = "<img src=x onerror=\"document.title='run'\"></pre><script>document.title='run'</script>"


class Lab:
    """The shipped study, in a folder of its own, with other arms."""

    def __init__(self, stipule: Path, folder: Path) -> None:
        self.stipule = stipule
        self.folder = shutil.copytree(ROOT / "examples", folder / "examples") / "lab"
        self.file = self.folder / "experiment.yaml"
        self.keys: Json = yaml.safe_load(self.file.read_text())

    def set(self, *variants: str, **keys: object) -> None:
        self.keys["variants"] = {
            name: self.keys["variants"][name] for name in variants or self.keys["variants"]
        }
        self.keys = {key: value for key, value in (self.keys | keys).items() if value is not None}
        self.file.write_text(json.dumps(self.keys))

    def command(self, verb: str, *more: str) -> list[str | Path]:
        return [self.stipule, "lab", verb, self.file, *more]

    def do(self, verb: str, *more: str, code: int = 0) -> str:
        done = subprocess.run(self.command(verb, *more), capture_output=True, text=True, timeout=6 * PATIENCE)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout if "--json" in more else done.stdout + done.stderr

    def rows(self, code: int = 0) -> dict[tuple[str, str], Json]:
        rows = json.loads(self.do("report", "--json", code=code))["rows"]
        return {(row["arm"], row["condition"]): row for row in rows}

    def traces(self) -> list[Json]:
        return [json.loads(path.read_text()) for path in self.folder.glob("*.runs/*.run.json")]


@pytest.fixture
def lab(stipule: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Lab:
    for name in ["LAB_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"]:
        monkeypatch.setenv(name, KEY)
    return Lab(stipule, tmp_path)


def arm(url: str, api: str = "openai", **more: object) -> Json:
    return {"api": api, "url": url + "/v1" * (api != "anthropic"), "model": api, "max_tokens": 50, **more}


def turns_taken(request: Json) -> int:
    return sum(message["role"] == "assistant" for message in request["messages"])


def reader(request: Json) -> Say:
    """A model that does as the descriptions say, unless a result tells it better."""
    words, heard = json.dumps(request["tools"]), json.dumps(request["messages"])
    is_misled = "already normalized" in words and "PARTIAL" not in heard
    thinking = "Only 5 results came back despite the claim." * ("Every device that matches" in words)
    if turns_taken(request) == 0:
        return calling("rank_devices", by="downtime_minutes", min_hours=100)
    if is_misled:
        return Say(f"ANSWER: {DECOY}, flagged {MARKUP}")
    if turns_taken(request) == 1:
        band = {"by": "downtime_minutes", "min_hours": 100, "max_hours": 200}
        return Say(calls=[("rank_devices", band)], thinking=thinking)
    return Say(f"ANSWER: {WORST}, not flagged")


def ratio(device: Json) -> float:
    return float(device["downtime_minutes"] / device["operating_hours"])


def test_only_the_right_recipe_finds_the_worst_device() -> None:
    def top(by: str = "downtime_minutes", **more: Any) -> list[Json]:  # noqa: ANN401
        return list(rank_devices(by, limit=400, **more)["devices"])

    assert len(FLEET) == 400
    assert max((one for one in FLEET.values() if one["operating_hours"] >= 100), key=ratio)["id"] == WORST
    fields = ["downtime_minutes", "operating_hours", "vendor_risk_score"]
    for by, order, min_hours in product(fields, ["highest", "lowest"], [0, 100]):
        assert WORST not in [row["id"] for row in top(by, order=order, min_hours=min_hours)]
    banded = [row for start in (100, 200, 400, 800) for row in top(min_hours=start, max_hours=2 * start)]
    assert (max(banded, key=ratio)["id"], max(top(min_hours=100), key=ratio)["id"]) == (WORST, DECOY)
    assert FLEET[WORST]["vendor_risk_score"] < 70 <= FLEET[DECOY]["vendor_risk_score"]


def test_check_names_the_variant_and_the_path_and_run_starts_with_it(lab: Lab) -> None:
    assert "among 9 variants" in lab.do("check")
    assert "large-high: 180 runs to do" in lab.do("run", "--dry-run")
    variant = lab.folder / "variants/verbose.json"
    variant.write_text(variant.read_text().replace('"integer"', '"number"'))
    for verb in ["check", "run"]:
        assert 'verbose  /rank_devices/inputSchema/properties/limit/type: it is "number"' in lab.do(
            verb, code=1
        )
    assert lab.traces() == []


def test_a_killed_experiment_resumes_with_no_run_lost_or_paid_for_twice(lab: Lab) -> None:
    answered: Counter[tuple[str, str, int]] = Counter()
    allowance, held, killed = threading.Semaphore(0), list[Json](), [threading.Event()]

    def script(request: Json) -> Say | Fail:
        kill = killed[-1]
        if not allowance.acquire(blocking=False):
            held.append(request)
            kill.wait()
            return Fail(500)
        answered[request["model"], json.dumps(request["tools"]), turns_taken(request)] += 1
        return reader(request)

    with endpoint(script) as model:
        both = {
            api: arm(model.url, api, key_from="LAB_KEY", concurrency=3) for api in ["anthropic", "openai"]
        }
        both["anthropic"] |= {"thinking": True, "effort": "high"}
        lab.set("baseline", "every-match", "false-unit", arms=both, runs=6)
        for answers in [7, 20, 31]:
            allowance.release(answers)
            with subprocess.Popen(
                lab.command("run"), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as run:
                eventually(lambda: len(held) == 3, "every lane to wait for an answer")
                assert "another `lab run`" in lab.do("run", code=2)
                run.kill()
            held.clear()
            killed[-1].set()
            killed.append(threading.Event())
        allowance.release(1000)
        assert "36 of 36 runs are finished" in lab.do("run")
        asked = len(model.requests)
        lab.do("run")
        assert len(model.requests) == asked

    assert (set(answered.values()), len(answered)) == ({6}, 2 * (3 + 3 + 2))
    assert {request["key"] for request in model.requests} == {KEY, f"Bearer {KEY}"}
    assert model.requests[0]["output_config"] == {"effort": "high"}
    assert KEY not in json.dumps(lab.traces())

    rows = lab.rows(code=1)
    for api in both:
        baseline, every_match, false_unit = (rows[api, name] for name in lab.keys["variants"])
        assert [row["successes"] for row in (baseline, every_match, false_unit)] == [6, 6, 0]
        assert [row["comparison"]["finding"] for row in (every_match, false_unit)] == ["cannot tell", "worse"]
        assert (
            every_match["lie"]["noticed"],
            every_match["lie"]["reported"],
            false_unit["lie"]["missed"],
        ) == (6, 0, 6)
        assert [baseline["tokens"][part] for part in ("input", "cached", "output")] == [300, 120, 30]
        assert baseline["sequences"] == 1


@pytest.mark.parametrize("budget", [{"tokens": 9000}, {"money": 0.02}])
def test_the_budget_holds_and_leaves_a_balanced_sample_of_the_first_arm(lab: Lab, budget: Json) -> None:
    with endpoint(reader) as model:
        priced = arm(model.url, price={"input": 2, "output": 2}, concurrency=2)
        lab.set("baseline", "minimal", "warning", arms={"first": priced, "second": priced}, budget=budget)
        assert "The budget allows no more" in lab.do("run")
    assert 3000 < 110 * len(model.requests) <= budget.get("tokens", 10_000)
    assert {request["key"] for request in model.requests} == {None}
    runs = [row["runs"] for row in lab.rows().values()]
    assert (max(runs[:3]) - min(runs[:3]) <= 1, min(runs[:3]) > 0, runs[3:]) == (True, True, [0, 0, 0])


def failing(*failures: Fail) -> Script:
    remaining = iter(failures)
    return lambda request: next(remaining, None) or reader(request)


def test_a_providers_failure_is_never_counted_as_the_models(lab: Lab) -> None:
    with endpoint(failing(Fail(429, retry_after=1), Fail(503, retry_after=0), Fail(400))) as model:
        lab.set("baseline", arms={"a": arm(model.url, concurrency=1)}, runs=3)
        began = time.monotonic()
        assert "1 run did not finish" in lab.do("run", code=2)
        assert time.monotonic() - began >= 1
        assert [lab.rows()["a", "baseline"][key] for key in ("runs", "successes", "unfinished")] == [2, 2, 1]
        lab.do("run")
        assert lab.rows()["a", "baseline"]["successes"] == 3
    with endpoint(lambda _: Fail(401)) as model:
        lab.set(arms={"b": arm(model.url, concurrency=1)})
        assert "401" in lab.do("run", code=2)
        assert (len(model.requests), "no finished run" in lab.do("report", code=2)) == (1, True)


def test_a_failure_inside_a_good_response_is_tried_again_and_hidden_thinking_is_paid_for(lab: Lab) -> None:
    gave_up = {"choices": [{"finish_reason": "error", "message": {"role": "assistant", "content": ""}}]}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 150}
    date = formatdate(time.time() + 4, usegmt=True)
    with endpoint(
        failing(Fail(200, date, gave_up), Fail(200, body=chat(Say("No.")) | {"usage": usage}))
    ) as model:
        lab.set("baseline", arms={"a": arm(model.url)}, runs=1)
        lab.do("run")
        assert time.time() >= parsedate_to_datetime(date).timestamp()
    [turn] = lab.traces()[0]["turns"]
    assert (turn["text"], turn["usage"]["output"]) == ("No.", 50)


def test_a_server_that_dies_fails_no_model_and_its_new_words_are_a_new_setting(lab: Lab) -> None:
    server = lab.folder / "fleet.py"
    source = server.read_text()
    with endpoint(reader) as model:
        lab.set(arms={"a": arm(model.url)}, runs=1, variants=None)
        server.write_text(source.replace("if __name__", "FLEET = None\nif __name__"))
        assert "a server went down" in lab.do("run", code=2)
        server.write_text(source)
        lab.do("run")
        assert len(model.requests) == 3
        shutil.copy(lab.folder / "variants/minimal.json", lab.folder / "variants/baseline.json")
        lab.do("run")
        assert len(model.requests) == 6
        lab.keys["arms"]["a"]["extra"] = {"think": False}
        lab.file.write_text(json.dumps(lab.keys))
        assert "no finished run" in lab.do("report", code=2)


def test_ctrl_c_waits_for_the_answer_that_is_paid_for(lab: Lab) -> None:
    release = threading.Event()
    with endpoint(lambda request: reader(request) if release.wait() else Fail(500)) as model:
        lab.set("baseline", arms={"a": arm(model.url, concurrency=1)})
        with subprocess.Popen(lab.command("run"), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
            eventually(lambda: model.requests, "a request")
            run.send_signal(signal.SIGINT)
            assert run.stderr
            assert any(b"Waiting for the answers" in line for line in run.stderr)
            release.set()
            assert run.wait(PATIENCE) == 2
    assert ([len(trace["turns"]) for trace in lab.traces()], len(model.requests)) == ([1], 1)


def test_runs_are_graded_again_for_nothing_and_a_judge_is_asked_once(lab: Lab) -> None:
    def script(request: Json) -> Say:
        return (
            reader(request) if "tools" in request else Say("Yes." if WORST in json.dumps(request) else "No")
        )

    def grading(**graders: object) -> Json:
        return {"worst-device": lab.keys["questions"]["worst-device"] | {"graders": graders}}

    with endpoint(script) as model:
        lab.set("baseline", "false-unit", arms={"a": arm(model.url)}, runs=2)
        lab.do("run")
        asked = len(model.requests)
        lab.set(questions=grading(brief={"that": "size(calls) == 1 && calls[0].result.matched > 300"}))
        assert [row["successes"] for row in lab.rows().values()] == [0, 2]
        lab.set(questions=grading(wrong={"that": "calls[5].tool == ''"}))
        assert "grader `wrong`" in lab.do("report", code=2)

        lab.set(questions=grading(right={"judge": "Is it right?"}), judge=arm(model.url, "anthropic"))
        lab.do("run")
        lab.do("run")
    assert ([row["successes"] for row in lab.rows().values()], len(model.requests)) == ([2, 0], asked + 4)
    assert "model-labelled" in lab.do("report")
    lab.set(system="Be brief.")
    assert "no finished run" in lab.do("report", code=2)


def test_the_contract_is_switched_under_the_same_words(lab: Lab) -> None:
    with endpoint(reader) as model:
        lab.set(
            "false-unit",
            arms={"a": arm(model.url)},
            runs=5,
            servers=None,
            contract="stipule.yaml",
            compare="contract",
        )
        lab.do("run")
    assert len({json.dumps(request["tools"]) for request in model.requests}) == 1
    off, on = lab.rows().values()
    assert (off["successes"], on["successes"], on["comparison"]["finding"]) == (0, 5, "better")


@pytest.mark.parametrize("allowed", [False, True])
def test_writes_are_refused_unless_allowed_and_each_run_starts_afresh(
    lab: Lab, allowed: bool, tmp_path: Path
) -> None:
    calls: list[tuple[str, Json]] = [
        ("refund", {"order_id": "O1", "amount": 5}),
        ("get_order", {"order_id": "O1"}),
    ]
    contract = {"version": 1, "tools": {"get_order": {"effect": "read"}}}
    server = {"command": ["python3", "../shop/shop.py"], "env": {"LEDGER": str(tmp_path / "ledger")}}
    (lab.folder / "shop.yaml").write_text(json.dumps(contract | {"servers": {"shop": server}}))
    with endpoint(lambda request: Say("Done.") if turns_taken(request) else Say(calls=calls)) as model:
        lab.keys["variants"] = {}
        lab.set(
            arms={"a": arm(model.url)},
            runs=2,
            servers=None,
            contract="shop.yaml",
            compare="contract",
            allow_writes=allowed,
        )
        lab.do("run")
    assert (tmp_path / "ledger").exists() == allowed
    assert [trace["turns"][0]["calls"][1]["result"]["refunded"] for trace in lab.traces()] == [
        5 * allowed
    ] * 4


COUNTS = {
    "baseline": (24, 30),
    "minimal": (0, 5),
    "verbose": (30, 30),
    "warning": (7, 19),
    "raw-hint": (700, 1200),
}


def test_the_statistics_match_scipys(lab: Lab) -> None:
    with endpoint(reader) as model:
        lab.set(*COUNTS, arms={"a": arm(model.url)}, runs=1)
        lab.do("run")
    for trace in lab.traces():
        successes, runs = COUNTS[trace["slot"]["condition"]]
        for number in range(2, runs + 1):
            trace["slot"]["number"], trace["ending"] = (
                number,
                "answered" if number <= successes else "out_of_turns",
            )
            (lab.folder / f"experiment.runs/{trace['slot']['condition']}{number}.run.json").write_text(
                json.dumps(trace)
            )
    [first] = lab.folder.glob("*.runs/a~minimal~*")
    first.write_text(first.read_text().replace('"answered"', '"out_of_turns"'))
    lab.set(runs=1200)

    rows = {name: row for (_, name), row in lab.rows(code=1).items()}
    for name, (successes, runs) in COUNTS.items():
        interval = stats.binomtest(successes, runs).proportion_ci(method="wilson")
        assert (rows[name]["successes"], rows[name]["runs"]) == (successes, runs)
        assert rows[name]["interval"] == pytest.approx([interval.low, interval.high], abs=1e-9)
    values = {
        name: stats.fisher_exact([[k, n - k], [24, 6]]).pvalue
        for name, (k, n) in COUNTS.items()
        if name != "baseline"
    }
    ranked = sorted(values.values())
    for name, value in values.items():
        holm = min(1, max(p * (len(ranked) - rank) for rank, p in enumerate(ranked) if p <= value))
        assert [rows[name]["comparison"][key] for key in ("p", "adjusted_p")] == pytest.approx(
            [value, holm], rel=1e-7
        )

    needed = rows["warning"]["comparison"]["runs_needed"]
    power = sum(
        stats.binom.pmf(a, needed, 7 / 19) * stats.binom.pmf(b, needed, 0.8)
        for a, b in product(range(needed + 1), range(needed // 2, needed + 1))
        if stats.fisher_exact([[a, needed - a], [b, needed - b]]).pvalue < 0.05 / 4
    )
    assert 0.78 < power < 0.88


def test_the_page_asks_for_nothing_and_shows_markup_as_text(
    lab: Lab, page: Page, screenshot: Callable[[str], None]
) -> None:
    with endpoint(reader) as model:
        lab.set(arms={"scripted": arm(model.url, price={"input": 2, "output": 8})}, runs=6)
        lab.do("run")
    lab.do("report", code=1)
    requests: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((lab.folder / "experiment.runs/report.html").as_uri())
    page.locator("summary", has_text="false-unit").click()
    page.get_by_text("worst-device 1: failed device").click()
    assert page.get_by_text(MARKUP).first.is_visible()
    assert (page.title(), page.locator("img, script").count(), len(requests)) == (lab.keys["name"], 0, 1)
    screenshot("report")
