"""Each stated limit from just below and far above, in capped memory, while another caller is served."""

import json
import resource
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import pytest

from processes import Json, eventually, output, read_lines, talking, write_contract
from strain import Gateway, call_text, fixture, open_tool, serving, status_of

MIB = 1 << 20
MOST_MEGABYTES = 600
Start = Callable[..., AbstractContextManager[Gateway]]


@pytest.fixture
def start(stipule: Path, tmp_path: Path, counts: Counter[str], request: pytest.FixtureRequest) -> Start:
    @contextmanager
    def strained(
        *tools: Json,
        rules: Json | None = None,
        more: Json | None = None,
        flags: tuple[str, ...] = (),
        shell: str = ":",
    ) -> Iterator[Gateway]:
        servers = {
            "strained": {"command": fixture(stipule, tmp_path, [open_tool("act"), *tools], *flags)},
            "calm": {"command": fixture(stipule, tmp_path, [open_tool("other")])},
        }
        is_over = threading.Event()

        def stand_by(gateway: Gateway) -> float:
            connection, longest = gateway.connect(), 0.0
            while not is_over.wait(0.005):
                began = time.monotonic()
                assert connection.call("other", {}) == "OK"
                longest = max(longest, time.monotonic() - began)
            return longest

        contract = {"servers": servers | (more or {}), "tools": rules or {}}
        with (
            serving(stipule, tmp_path, contract, f"ulimit -v 4000000; {shell}") as gateway,
            ThreadPoolExecutor() as pool,
        ):
            assert gateway.connect().call("other", {}) == "OK"
            bystander = pool.submit(stand_by, gateway)
            try:
                yield gateway
            finally:
                is_over.set()
            peak = gateway.megabytes("VmHWM")
            counts[f"ms, the bystander's longest wait, at a peak of {peak} MB: {request.node.name}"] = round(
                bystander.result() * 1000
            )
            assert peak < MOST_MEGABYTES

    return strained


def tool(name: str, schema: Json) -> Json:
    return {"name": name, "inputSchema": {"type": "object", **schema}}


def brief(arguments: str) -> str:
    """A call whose result does not echo it."""
    return call_text("act", '{"reply":"{\\"content\\":[]}",' + arguments + "}")


def test_the_size_of_a_message(start: Start) -> None:
    with start() as gateway:
        assert status_of(gateway.connect().post(brief(f'"a":"{"x" * (64 * MIB - 200)}"'))) == "OK"
        assert b" 413 " in gateway.send_head(f"content-length: {1 << 40}").recv(100)
        endless, sent = gateway.send_head("transfer-encoding: chunked"), 0
        with suppress(ConnectionError):
            for sent in range(1000):  # noqa: B007
                endless.sendall(b"100000\r\n" + b"x" * MIB + b"\r\n")
        assert sent < 100


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda: brief(f'"a":[{"0," * 30 * MIB}0]'), "more than 4000000 values"),
        (lambda: f"[{'0,' * 30 * MIB}0]", "1000"),
        (
            lambda: call_text("act", "{}", "{" + ",".join(f'"{n}":0' for n in range(5_000_000)) + "}"),
            "members",
        ),
        (lambda: brief(f'"a":{"[" * 30 * MIB}{"]" * 30 * MIB}'), "nested"),
    ],
    ids=["values", "batch", "members", "nesting"],
)
def test_a_message_of_many_small_parts_is_refused(start: Start, body: Callable[[], str], words: str) -> None:
    with start() as gateway:
        assert words in json.dumps(gateway.connect().post(body()))


def test_values_nesting_and_a_batch_just_below_their_limits(start: Start) -> None:
    with start() as gateway:
        post = gateway.connect().post
        assert status_of(post(brief(f'"a":[{"0," * 3_999_990}0]'))) == "OK"
        assert [status_of(post(brief(f'"a":{"[" * depth}{"]" * depth}'))) for depth in (99, 101)] == [
            "OK",
            "INVALID_ARGUMENT",
        ]
        assert [*map(status_of, post(f"[{','.join([call_text('act')] * 1000)}]"))] == ["OK"] * 1000


def chain(length: int, link: Callable[[Json], Json]) -> Json:
    steps = {f"s{n}": link({"$ref": f"#/$defs/s{n + 1}"}) for n in range(length)}
    return {
        "properties": {"a": {"$ref": "#/$defs/s0"}},
        "$defs": {**steps, f"s{length}": {"type": "integer"}},
    }


def test_a_schema_past_a_limit_costs_only_its_own_tool(start: Start) -> None:
    def wide(count: int) -> Json:
        return {
            "properties": {"a": {"type": "integer"}} | {f"p{n}": {"type": "string"} for n in range(count)}
        }

    usable = [tool("wide", wide(19_990)), tool("long", chain(62, lambda then: then))]
    unusable = [tool("too_wide", wide(200_000)), tool("too_long", chain(10_000, lambda then: then))]
    with start(*usable, *unusable) as gateway:
        call = gateway.connect().call
        for name in ("wide", "long"):
            assert [call(name, {"a": value}) for value in (1, "x")] == ["OK", "INVALID_ARGUMENT"]
        assert {call(name, {"a": 1}) for name in ("too_wide", "too_long")} == {"INTERNAL"}


@pytest.mark.parametrize("keyword", ["allOf", "anyOf", "oneOf"])
def test_references_that_double_at_each_step(start: Start, keyword: str) -> None:
    with start(
        tool("doubling", chain(30, lambda then: {keyword: [then, {**then, "title": "again"}]}))
    ) as gateway:
        call = gateway.connect().call
        assert call("doubling", {"a": "x"}) == "INVALID_ARGUMENT"
        assert call("doubling", {"a": 1}) == ("INVALID_ARGUMENT" if keyword == "oneOf" else "OK")


def test_a_union_whose_tag_comes_after_its_children(start: Start) -> None:
    kinds = [{"properties": {"of": {"$ref": "#/$defs/node"}, "op": {"const": op}}} for op in "abc"]
    nested: Json = {}
    for _ in range(90):
        nested = {"of": nested, "op": "c"}
    with start(tool("tree", {"$ref": "#/$defs/node", "$defs": {"node": {"anyOf": kinds}}})) as gateway:
        call, wrong = gateway.connect().call, json.loads(json.dumps(nested).replace("{}", '{"op": "d"}'))
        assert [call("tree", nested), call("tree", wrong)] == ["OK", "INVALID_ARGUMENT"]


def test_backtracking(start: Start) -> None:
    with start(
        tool("match", {"properties": {"a": {"type": "array", "items": {"pattern": "^(?=a)(a|aa)+\\1$"}}}})
    ) as gateway:
        statuses = [
            gateway.connect().call("match", {"a": [text] * 1000}) for text in ("a" * 20, "a" * 5000 + "b")
        ]
        assert statuses == ["OK", "INVALID_ARGUMENT"]


def test_loop_steps(start: Start) -> None:
    squared = {"that": "args.a.all(x, args.a.all(y, true))", "else": "No."}
    with start(rules={"act": {"effect": "read", "checks": [squared]}}) as gateway:
        assert [gateway.connect().call("act", {"a": [0] * count}) for count in (990, 100_000)] == [
            "OK",
            "INTERNAL",
        ]


@pytest.mark.parametrize(("terms", "is_taken"), [(19_000, True), (500_000, False)])
def test_nodes_in_an_expression(stipule: Path, tmp_path: Path, terms: int, is_taken: bool) -> None:
    check = {"that": f"size([{'1,' * terms}1]) > 0", "else": "No."}
    contract = {"servers": {"s": {"command": fixture(stipule, tmp_path, [open_tool("act")])}}}
    (tmp_path / "c.yaml").write_text(
        json.dumps({"version": 1, **contract, "tools": {"act": {"effect": "read", "checks": [check]}}})
    )
    told = output(
        "bash",
        "-c",
        'ulimit -v 4000000; "$0" call -c "$1" act 2>&1 | cut -c-300; echo "=${PIPESTATUS[0]}"',
        stipule,
        tmp_path / "c.yaml",
    )
    assert told.endswith("=0\n" if is_taken else "=2\n"), told


@pytest.mark.parametrize(("pages", "is_listed"), [(1000, True), (5000, False)])
def test_pages_in_a_list(start: Start, pages: int, is_listed: bool) -> None:
    with start(*(open_tool(f"t{n}") for n in range(1, pages)), flags=("--page", "1")) as gateway:
        assert (gateway.connect().call("t999", {}) == "OK") == is_listed


def test_a_reader_that_never_reads_and_a_writer_that_never_ends(start: Start) -> None:
    with start() as gateway:
        body = call_text("act", '{"progress": 60000, "flood": 10}', '{"progressToken": 1}').encode()
        deaf = gateway.send_head(f"content-length: {len(body)}", "accept: text/event-stream")
        deaf.sendall(body)
        slow = [gateway.send_head(f"content-length: {60 * MIB}") for _ in range(500)]
        for stream in slow:
            stream.sendall(b"{")
        assert gateway.connect().call("act", {"sleep": 500}) == "OK"


def test_a_servers_endless_line_and_flood_of_changes(start: Start, tmp_path: Path) -> None:
    with start() as gateway:
        call = gateway.connect().call
        assert call("act", {"flood": 300}) in ("OK", "OUTCOME_UNKNOWN")
        assert call("act", {"announce": 50_000}) == "OK"
        assert call("act", {}) == "OK"


def test_sessions(start: Start) -> None:
    greeting = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "c", "version": "1"},
    }
    initialize = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting})
    with start() as gateway:
        connection = gateway.connect()

        def open_sessions(count: int) -> None:
            for _ in range(count // 1000):
                connection.post(f"[{','.join([initialize] * 1000)}]")

        connection.request("POST", "/mcp", initialize)
        response = connection.getresponse()
        first, _ = {"mcp-session-id": response.headers["mcp-session-id"]}, response.read()
        open_sessions(19_000)
        assert status_of(connection.post(call_text("act"), first)) == "OK"
        open_sessions(40_000)
        assert "session has ended" in status_of(connection.post(call_text("act"), first))


def test_runs_that_wait(start: Start, tmp_path: Path) -> None:
    (tmp_path / "own.json").write_text(json.dumps([open_tool("own")]))
    with start(more={"program": {"definitions": "own.json"}}) as gateway:
        post = gateway.connect().post
        calls = f"/v1/tasks/{post('', path='/v1/tasks')['task']}/calls"
        replies = [post('{"tool": "own", "arguments": {}}', path=calls) for _ in range(12_000)]
        assert ["run" in reply for reply in replies] == [True] * 10_000 + [False] * 2_000
        assert replies[-1]["answer"]["status"] == "UNAVAILABLE"


def test_calls_in_flight_on_stdio(stipule: Path, tmp_path: Path) -> None:
    contract = write_contract(tmp_path, {"command": fixture(stipule, tmp_path, [open_tool("act")])})
    with talking([stipule, "run", "-c", contract]) as gateway, ThreadPoolExecutor() as pool:
        params = {"name": "act", "arguments": {"sleep": 600_000}}
        calls = [{"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": params} for n in range(30_000)]
        pool.submit(lambda: [*map(gateway.send, calls)])
        assert [gateway.receive()["id"] for _ in range(20_000)] == [*range(10_000, 30_000)]
        gateway.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}})
        ping = {"jsonrpc": "2.0", "id": "p", "method": "ping"}
        eventually(lambda: gateway.send(ping) or "result" in gateway.receive(), "room")  # type: ignore[func-returns-value]


def test_a_full_disk(start: Start, tmp_path: Path) -> None:
    effects = tmp_path / "effects"
    flags, shell = ("--effects", str(effects)), "trap '' XFSZ; ulimit -S -f 600"
    with start(rules={"act": {"effect": "write"}}, flags=flags, shell=shell) as gateway:
        call, told = gateway.connect().call, list[str]()
        while told[-3:] != ["UNAVAILABLE"] * 3:
            told.append(call("act", {"n": len(told)}))
        ran = [effect["arguments"]["n"] for effect in read_lines(effects)]
        assert ran == [n for n, status in enumerate(told) if status == "OK"]
        assert set(told) == {"OK", "UNAVAILABLE"}

        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert [call("act", {"n": n}) for n in (ran[-1], len(told) - 1)] == ["ALREADY_DONE", "OK"]
