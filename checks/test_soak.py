"""Mixed calls while servers are killed and the contract is reloaded. `SOAK_SECONDS=1200` is the long form."""

import json
import os
import random
import signal
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from processes import read_lines
from strain import Gateway, call_text, fixture, open_tool, serving, status_of

SECONDS = int(os.environ.get("SOAK_SECONDS", "15"))
CLIENTS, SAMPLES = 8, 20
MOST_ENTRIES = 500_000 + 2_000
RULES = {
    "get": {"effect": "read", "establishes": {"order": {"key": "args.id", "ttl": "20s"}}},
    "check": {"effect": "read", "requires": {"order": "args.id"}},
    "send": {"effect": "write", "window": "20s"},
}
EXPECTED = {"OK", "INVALID_ARGUMENT", "FAILED_PRECONDITION", "ALREADY_DONE", "UNAVAILABLE", "OUTCOME_UNKNOWN"}


def keep_calling(gateway: Gateway, client: int, until: float) -> tuple[Counter[str], dict[str, str]]:
    """How its calls ended, and what it was told of each write."""
    chance, connection, told, writes = (
        random.Random(client),
        gateway.connect(),
        Counter[str](),
        dict[str, str](),
    )
    while time.monotonic() < until:
        task, order, kind = (
            f"chat-{chance.randrange(200)}",
            {"id": chance.randrange(20)},
            chance.randrange(100),
        )
        if kind == 0:
            with closing(gateway.connect()) as leaving:
                leaving.request("POST", "/mcp", call_text("get", '{"id": 0, "sleep": 50}'))
        elif kind < 4:
            told.update(
                map(
                    status_of, connection.post(f"[{','.join([call_text('strict', json.dumps(order))] * 20)}]")
                )
            )
        elif kind < 15:
            name = f"{client}-{len(writes)}"
            writes[name] = connection.call("send", {"name": name}, task)
            told.update(
                [writes[name], connection.call("send", {"name": name}, task)]
                if writes[name] == "OK"
                else [writes[name]]
            )
        else:
            padded = {**order, "pad": "x" * chance.choice([0] * 30 + [100_000])}
            told[connection.call(chance.choice(["get", "check", "act"]), padded, task)] += 1
    return told, writes


def servers_of(gateway: Gateway) -> list[int]:
    lists = Path(f"/proc/{gateway.process.pid}/task").glob("*/children")
    return [int(pid) for children in lists for pid in children.read_text().split()]


def test_use_levels_off_and_every_call_is_answered(stipule: Path, tmp_path: Path, state: Path) -> None:
    reads = [*map(open_tool, ["get", "check", "act"]), {"name": "strict", "inputSchema": {"type": "object"}}]
    servers = {
        "reads": {"command": fixture(stipule, tmp_path, reads, "--modern")},
        "writes": {"command": fixture(stipule, tmp_path, [open_tool("send")], "--effects", "effects")},
    }
    samples, kills, began = list[tuple[int, int, int]](), 0, time.monotonic()
    with (
        serving(stipule, tmp_path, {"servers": servers, "tools": RULES}) as gateway,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        clients = [pool.submit(keep_calling, gateway, client, began + SECONDS) for client in range(CLIENTS)]
        for sample in range(1, SAMPLES + 1):
            while (elapsed := time.monotonic() - began) < SECONDS * sample / SAMPLES:
                time.sleep(0.1)
                if elapsed > 6 * kills + 3:
                    with suppress(IndexError, OSError):
                        os.kill(random.choice(servers_of(gateway)), signal.SIGKILL)
                    gateway.process.send_signal(signal.SIGHUP)
                    kills += 1
            stored = sum(file.stat().st_size for file in state.iterdir()) // 1_000_000
            samples.append((gateway.megabytes("VmRSS"), gateway.descriptors(), stored))
        results = [client.result() for client in clients]

    told = sum((counted for counted, _ in results), Counter[str]())
    ran = Counter(effect["arguments"]["name"] for effect in read_lines(tmp_path / "effects"))
    [database] = state.glob("*.sqlite")
    with closing(sqlite3.connect(database)) as store:
        [(entries,)] = store.execute("SELECT count(*) FROM journal")
        [(overdue,)] = store.execute(
            "SELECT count(*) FROM rows WHERE expires < ?", [(time.time() - 120) * 1000]
        )
    memory, descriptors, stored_megabytes = zip(*samples, strict=True)
    print(f"{told.total()} calls {dict(told)}, {kills} kills and reloads, {entries} entries")
    print(f"memory {memory}\ndescriptors {descriptors}\nstore {stored_megabytes}")

    assert {"OK", "INVALID_ARGUMENT", "FAILED_PRECONDITION", "ALREADY_DONE"} <= set(told) <= EXPECTED
    possible = {"OK": {1}, "UNAVAILABLE": {0}, "OUTCOME_UNKNOWN": {0, 1}}
    assert all(ran[name] in possible[status] for _, writes in results for name, status in writes.items())
    assert entries <= MOST_ENTRIES
    assert overdue == 0
    half = SAMPLES // 2
    assert min(descriptors[-5:]) <= max(descriptors[:half])
    assert min(memory[-5:]) <= 1.1 * max(memory[:half]) + 10
