"""Real servers' tool definitions, each served through `stipule run` by programs/catalog.js."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for

from clients import faults_of
from processes import CHECKS, Json, LineProcess, read_lines, talking

CATALOGS = CHECKS.parent.parent / "shared/data/catalogs"
STRAY = "stray_name"


def catalog_names() -> list[str]:
    """Read from the index, so that missing data is an error and not an empty list of checks."""
    return [row.split("\t")[0] for row in (CATALOGS / "INDEX.tsv").read_text().splitlines()[1:]]


def is_valid(schema: Json) -> bool:
    try:
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
    except SchemaError:
        return False
    return True


@dataclass
class Served:
    """One catalog behind the gateway."""

    catalog: Path
    gateway: LineProcess
    log: Path

    @cached_property
    def tools(self) -> list[Json]:
        return list(json.loads(self.catalog.read_text())["tools"])

    @cached_property
    def valid_schemas(self) -> dict[str, Json]:
        return {tool["name"]: tool["inputSchema"] for tool in self.tools if is_valid(tool["inputSchema"])}

    def request(self, method: str, **params: object) -> Json:
        self.gateway.send({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        response = self.gateway.receive()
        assert "result" in response, response
        return dict(response["result"])

    def shown(self) -> dict[str, Json]:
        listing = self.request("tools/list")
        assert "nextCursor" not in listing
        return {tool["name"]: tool for tool in listing["tools"]}

    def call(self, tool: str, arguments: Json) -> tuple[Json, list[Json]]:
        """The result, and the arguments of each call that reached the server."""
        self.log.write_text("")
        result = self.request("tools/call", name=tool, arguments=arguments)
        return result, [call["params"]["arguments"] for call in read_lines(self.log)]


@contextmanager
def serving(stipule: Path, catalog: Path, folder: Path) -> Iterator[Served]:
    log = folder / "calls.jsonl"
    with talking([stipule, "run", "--", "node", CHECKS / "programs/catalog.js", catalog, log]) as gateway:
        served = Served(catalog, gateway, log)
        identity = {"name": "checks", "version": "1.0.0"}
        served.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=identity)
        gateway.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield served


@pytest.fixture(scope="module", params=catalog_names())
def served(
    request: pytest.FixtureRequest, stipule: Path, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Served]:
    with serving(stipule, CATALOGS / request.param, tmp_path_factory.mktemp("catalog")) as served:
        yield served


def test_every_valid_tool_is_shown_with_a_valid_schema(served: Served, counts: Counter[str]) -> None:
    shown = served.shown()
    assert served.valid_schemas.keys() - shown.keys() == set()
    assert [name for name, tool in shown.items() if not is_valid(tool["inputSchema"])] == []
    counts["catalogs"] += 1
    counts["catalog tools"] += len(served.tools)
    counts["catalog tools with a valid schema"] += len(served.valid_schemas)
    counts["catalog tools shown, each with a valid schema"] += len(shown)


def test_every_witness_reaches_the_server(stipule: Path, tmp_path: Path, counts: Counter[str]) -> None:
    changes = [change for change in read_lines(CATALOGS / "changes.jsonl") if "witness" in change]
    assert changes
    faults = []
    for old, group in groupby(changes, lambda change: change["old"]):
        with serving(stipule, CATALOGS / old, tmp_path) as served:
            for change in group:
                result, received = served.call(change["tool"], change["witness"])
                if received != [change["witness"]]:
                    faults.append(
                        f"{old} {change['tool']} {change['witness']}: {received} {result['content']}"
                    )
    counts["witnesses"] += len(changes)
    counts["witnesses that reached the server unchanged"] += len(changes) - len(faults)
    assert not faults, "\n".join(faults)


def test_a_stray_name_is_refused(served: Served, counts: Counter[str]) -> None:
    for name, schema in served.valid_schemas.items():
        # No tool in these catalogs says that it takes any name; the next test has some that do.
        assert schema.get("additionalProperties", False) is False, name
        result, received = served.call(name, {STRAY: 1})
        status, fields = faults_of(result)
        assert (status, received) == ("INVALID_ARGUMENT", []), name
        assert f"/{STRAY}" in fields, name
        counts["stray names refused"] += 1


@pytest.mark.parametrize("others", [True, {}, {"type": "integer"}], ids=json.dumps)
def test_a_stray_name_passes_where_the_schema_takes_any(
    stipule: Path, tmp_path: Path, others: object
) -> None:
    schema = {"type": "object", "properties": {"id": {"type": "string"}}, "additionalProperties": others}
    catalog = tmp_path / "catalog.json"
    catalog.write_text(json.dumps({"tools": [{"name": "label", "inputSchema": schema}]}))
    with serving(stipule, catalog, tmp_path) as served:
        _, received = served.call("label", {STRAY: 1})
    assert received == [{STRAY: 1}]
