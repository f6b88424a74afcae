"""`stipule login`, and refresh, at the official TypeScript SDK's authorization server."""

import json
import os
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from person import log_in
from processes import CHECKS, Json, LineProcess, eventually, listening, output, talking, write_contract


@contextmanager
def guarded(folder: Path, lifetime: int = 3600) -> Iterator[tuple[str, Path]]:
    with listening(["node", CHECKS / "programs/guarded.js", str(lifetime)]) as url:
        yield url.removesuffix("/mcp"), write_contract(folder, {"url": url})


def ask(origin: str, method: str, path: str) -> Json:
    with urllib.request.urlopen(urllib.request.Request(origin + path, method=method)) as response:
        return dict(json.load(response))


def call_at_once(gateways: list[LineProcess], count: int) -> list[Json]:
    for gateway in gateways:
        for number in range(count):
            gateway.send(
                {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": "count"}}
            )
    return [gateway.receive() for gateway in gateways for _ in range(count)]


def all_ran(responses: list[Json]) -> bool:
    return all("result" in response and not response["result"].get("isError") for response in responses)


def test_a_login_is_private_and_can_be_forgotten(stipule: Path, tmp_path: Path) -> None:
    with guarded(tmp_path) as (_, contract):
        call = [str(stipule), "call", "count", "-c", str(contract)]
        before = subprocess.run(call, capture_output=True, text=True)
        assert before.returncode != 0
        assert "stipule login upstream" in before.stdout + before.stderr

        login = log_in(stipule, "upstream", "-c", contract)
        assert login.returncode == 0, login.stderr
        assert output(*call) == "1\n"
        logins = Path(os.environ["STIPULE_LOGINS"])
        [stored] = logins.glob("*.json")
        assert "secret-" in stored.read_text()
        assert [path.stat().st_mode & 0o077 for path in (logins, stored)] == [0, 0]
        assert "secret-" not in login.stdout + login.stderr + output(stipule, "log", "-c", contract)

        output(stipule, "logout", "upstream", "-c", contract)
        assert subprocess.run(call, capture_output=True).returncode != 0


def test_parallel_calls_in_two_processes_share_one_refresh(stipule: Path, tmp_path: Path) -> None:
    with guarded(tmp_path) as (origin, contract):
        assert log_in(stipule, "upstream", "-c", contract).returncode == 0
        with (
            talking([stipule, "run", "-c", contract]) as one,
            talking([stipule, "run", "-c", contract]) as two,
        ):
            assert all_ran(call_at_once([one, two], 1))
            for expiries in (1, 2):
                ask(origin, "POST", "/expire")
                assert all_ran(call_at_once([one, two], 20))
                counts = ask(origin, "GET", "/counts")
                assert (counts["refreshes"], counts["rejectedRefreshes"]) == (expiries, 0)
                assert counts["calls"] == 2 + 40 * expiries

            ask(origin, "POST", "/revoke-all")
            refusals = json.dumps(call_at_once([one], 10))
            assert refusals.count("stipule login upstream") >= 10
            assert "secret-" not in refusals
            assert ask(origin, "GET", "/counts")["rejectedRefreshes"] == 1
            assert log_in(stipule, "upstream", "-c", contract).returncode == 0
            assert all_ran(call_at_once([one, two], 5))


def test_a_token_is_refreshed_before_it_is_refused(stipule: Path, tmp_path: Path) -> None:
    with guarded(tmp_path, lifetime=8) as (origin, contract):
        assert log_in(stipule, "upstream", "-c", contract).returncode == 0
        with talking([stipule, "run", "-c", contract]) as gateway:

            def has_refreshed() -> bool:
                assert all_ran(call_at_once([gateway], 1))
                time.sleep(0.2)
                return bool(ask(origin, "GET", "/counts")["refreshes"])

            eventually(has_refreshed, "a refresh")
        assert ask(origin, "GET", "/counts")["rejectedTokens"] == 0


def test_a_401_that_answers_a_call_renews_the_login_and_is_not_resent(stipule: Path, tmp_path: Path) -> None:
    with guarded(tmp_path) as (origin, contract):
        assert log_in(stipule, "upstream", "-c", contract).returncode == 0
        called = subprocess.run([stipule, "call", "lapse", "-c", contract], capture_output=True, text=True)
        counts = ask(origin, "GET", "/counts")
        assert (counts["calls"], counts["refreshes"]) == (1, 1)
        assert "The ledger refused the token." in called.stdout + called.stderr
