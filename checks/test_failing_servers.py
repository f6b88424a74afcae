"""Servers on real SDKs fail before the work, after it, and while the result is validated.

From outside, these failures look alike. So none may free the write, and the server's ledger is the judge.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from clients import Client, connect
from processes import CHECKS, Json, output, read_lines

PROGRAMS = CHECKS / "programs"
SERVERS = {
    "typescript-1": ["node", str(PROGRAMS / "failing.js"), "1"],
    "typescript-2": ["node", str(PROGRAMS / "failing.js"), "2"],
    "python": [sys.executable, str(PROGRAMS / "failing.py"), "official"],
    "fastmcp": [sys.executable, str(PROGRAMS / "failing.py"), "fastmcp"],
}
# Each fault, and how many refunds the failing call makes.
FAULTS = {"before": 0, "after": 1, "invalid-params": 1, "output-schema": 1}

REFUND: Json = {
    "requires": {"order": "args.order_id"},
    "checks": [{"that": "args.amount <= order.total", "else": "That is over the total."}],
    "changes": {"order": "args.order_id"},
    "result": {"errors": [{"when": 'text.contains("was declined")', "status": "FAILED_PRECONDITION"}]},
}
# One server's tool under each kind of contract, so that a server starts only once.
KINDS: dict[str, Json] = {
    "write": {"effect": "write"},
    "approved": {"effect": "write", "approve": True},
    "irreversible": {"effect": "irreversible", "approve": False},
    "keyed": {"effect": "write", "key": "args.order_id"},
}
ORDERS = count()


def verdict(result: Json) -> Json:
    return dict(result.get("_meta", {}).get("stipule/verdict", {}))


def status(result: Json) -> str:
    return str(verdict(result).get("status"))


@dataclass
class Order:
    """One order that no other test touches."""

    client: Client
    folder: Path
    stipule: Path
    id: str

    def read(self) -> None:
        assert status(self.client.call("get_order", order_id=self.id)) == "OK"

    def refund(self, kind: str, fault: str = "", amount: int = 10, **more: str) -> Json:
        (self.folder / "fault").write_text(fault)
        return self.client.call(kind, order_id=self.id, amount=amount, **more)

    def refunds(self) -> int:
        return sum(entry["order_id"] == self.id for entry in read_lines(self.folder / "refunds"))

    def operate(self, *words: str) -> None:
        output(self.stipule, "-c", self.folder / "stipule.yaml", "--state", self.folder / "state", *words)

    def approve(self, result: Json) -> None:
        assert status(result) == "APPROVAL_REQUIRED"
        self.operate("approve", verdict(result)["proposal"])


@pytest.fixture(scope="module", params=SERVERS)
def shop(
    request: pytest.FixtureRequest, stipule: Path, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[tuple[Client, Path]]:
    folder = tmp_path_factory.mktemp("shop")
    tools = {
        "get_order": {"effect": "read", "establishes": {"order": {"key": "args.order_id"}}},
        **{kind: REFUND | rules for kind, rules in KINDS.items()},
    }
    servers = {"shop": {"command": [*SERVERS[request.param], str(folder), *KINDS]}}
    contract = folder / "stipule.yaml"
    contract.write_text(
        json.dumps({"version": 1, "approve_in_client": False, "servers": servers, "tools": tools})
    )
    with connect("python-legacy", [stipule, "run", "-c", contract, "--state", folder / "state"]) as client:
        yield client, folder


@pytest.fixture
def order(shop: tuple[Client, Path], stipule: Path) -> Order:
    order = Order(*shop, stipule, f"O{next(ORDERS)}")
    order.read()
    return order


@pytest.mark.parametrize(("fault", "done"), FAULTS.items())
def test_a_failed_write_is_repeated_only_on_purpose(order: Order, fault: str, done: int) -> None:
    assert order.refund("write", fault)["isError"]
    assert order.refunds() == done

    retry = order.refund("write")
    assert (status(retry), order.refunds()) == ("OUTCOME_UNKNOWN", done)
    stale = order.refund("write", amount=20)
    assert (status(stale), verdict(stale)["call_first"]) == ("FAILED_PRECONDITION", ["get_order"])

    order.read()
    assert (status(order.refund("write")), order.refunds()) == ("OUTCOME_UNKNOWN", done)
    assert (status(order.refund("write", amount=20)), order.refunds()) == ("OK", done + 1)

    order.read()
    receipt = verdict(retry)["receipt"]
    assert (status(order.refund("write", repeat_of=receipt)), order.refunds()) == ("OK", done + 2)
    order.read()
    assert (status(order.refund("write", repeat_of=receipt)), order.refunds()) == ("ALREADY_DONE", done + 2)


@pytest.mark.parametrize(("fault", "done"), FAULTS.items())
def test_one_approval_pays_at_most_once(order: Order, fault: str, done: int) -> None:
    order.approve(order.refund("approved"))
    assert order.refund("approved", fault)["isError"]
    order.read()
    retry = order.refund("approved", fault)
    assert (status(retry), order.refunds()) == ("OUTCOME_UNKNOWN", done)

    receipt = verdict(retry)["receipt"]
    order.approve(order.refund("approved", repeat_of=receipt))
    assert order.refunds() == done
    assert (status(order.refund("approved", repeat_of=receipt)), order.refunds()) == ("OK", done + 1)


@pytest.mark.parametrize("kind", ["irreversible", "keyed"])
@pytest.mark.parametrize(("fault", "done"), FAULTS.items())
def test_an_irreversible_or_keyed_write_is_unknown_until_resolved(
    order: Order, kind: str, fault: str, done: int
) -> None:
    assert order.refund(kind, fault)["isError"]
    order.read()
    retry = order.refund(kind)
    assert (status(retry), order.refunds()) == ("OUTCOME_UNKNOWN", done)
    receipt = verdict(retry)["receipt"]
    assert order.refund(kind, repeat_of=receipt)["isError"]
    assert (status(order.refund("write", amount=20)), order.refunds()) == ("OUTCOME_UNKNOWN", done)

    order.operate("resolve", receipt, "done" if done else "not-done")
    order.read()
    assert (status(order.refund(kind)), order.refunds()) == ("ALREADY_DONE" if done else "OK", 1)


@pytest.mark.parametrize("kind", ["write", "irreversible", "keyed"])
def test_a_named_error_frees_the_write(order: Order, kind: str) -> None:
    assert (status(order.refund(kind, "named")), order.refunds()) == ("FAILED_PRECONDITION", 0)
    assert (status(order.refund(kind)), order.refunds()) == ("OK", 1)
