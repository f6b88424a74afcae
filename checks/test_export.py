"""Real catalogs in each provider's format. The rules here come from the providers' guides."""

import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from stipule import Format, Gate, Permit

from processes import Json, output, write_contract
from test_catalogs import CATALOGS, catalog_names

FORMATS: list[Format] = ["openai", "openai-responses", "anthropic", "gemini"]
COMMON = {"type", "description", "properties", "required", "additionalProperties", "items", "anyOf", "enum"}
COMMON |= {"$ref", "$defs", "format"}
BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}
KEYWORDS = {
    "openai": COMMON | BOUNDS | {"pattern", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "anthropic": COMMON | {"pattern", "minItems", "default"},
    "gemini": COMMON | BOUNDS | {"prefixItems"},
}
STRICT_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
SAMPLES = {"uuid": "0" * 8 + "-0000" * 3 + "-" + "0" * 12, "uri": "https://example.com/"}


def parts(tool: Json) -> tuple[str, Json, bool]:
    tool = tool.get("function", tool)
    schema = tool.get("parameters") or tool.get("input_schema") or tool["parametersJsonSchema"]
    return tool["name"], schema, tool.get("strict", False)


def subschemas(schema: Json) -> Iterator[Json]:
    yield schema
    below = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    below += [*schema.get("anyOf", []), *schema.get("prefixItems", [])]
    for inner in [*below, schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(inner, dict):
            yield from subschemas(inner)


def check_strict(node: Json, provider: str) -> None:
    types = node.get("type", [])
    assert types or "anyOf" in node or "$ref" in node
    assert node.get("format", "uuid") in STRICT_FORMATS | ({"uri"} if provider == "anthropic" else set())
    assert not re.search(r"\(\?<?[=!]|\\[1-9]", node.get("pattern", ""))
    if "object" in types:
        assert node["additionalProperties"] is False
        assert provider == "anthropic" or node["required"] == list(node["properties"])
    if provider == "anthropic":
        assert node.get("minItems", 0) <= 1
        assert not ("anyOf" in node and types)


@pytest.mark.parametrize("catalog", catalog_names())
def test_every_tool_exports_within_each_providers_rules(
    catalog: str, stipule: Path, tmp_path: Path, counts: Counter[str]
) -> None:
    contract = write_contract(tmp_path, {"definitions": CATALOGS / catalog})
    for format_ in FORMATS:
        provider, spent = format_.removesuffix("-responses"), Counter[str]()
        tools = json.loads(output(stipule, "export", "-c", contract, "--format", format_))
        assert len({parts(tool)[0] for tool in tools}) == len(
            json.loads((CATALOGS / catalog).read_text())["tools"]
        )
        for name, schema, is_strict in map(parts, tools):
            Draft202012Validator.check_schema(schema)
            assert re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII)
            assert schema["type"] == "object"
            assert not {"anyOf", "oneOf", "allOf", "enum", "not"} & set(schema)
            for node in subschemas(schema):
                assert "$ref" not in node or len(node) == 1
                assert "array" not in node.get("type", []) or "items" in node
                assert provider != "anthropic" or all(
                    re.fullmatch(r"[\w.-]{1,64}", key) for key in node.get("properties", {})
                )
                assert not (is_strict or provider == "gemini") or set(node) <= KEYWORDS[provider]
                if is_strict:
                    check_strict(node, provider)
                    spent["optional"] += len(node.get("properties", {})) - len(node.get("required", []))
                    spent["unions"] += "anyOf" in node or isinstance(node.get("type"), list)
            spent["strict"] += is_strict
        assert provider != "anthropic" or spent <= Counter(strict=20, optional=24, unions=16)
        counts[f"tools exported as {format_}"] += len(tools)
        counts[f"of them strict, as {format_}"] += spent["strict"]


def resolved(schema: Any, root: Json) -> Json:  # noqa: ANN401
    while isinstance(schema, dict) and "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        schema = target
    return schema if isinstance(schema, dict) else {}


def sample(schema: object, root: Json, rng: random.Random, depth: int = 0) -> object:
    """A value that the schema probably takes."""
    node = resolved(schema, root)
    if branches := node.get("anyOf") or node.get("oneOf"):
        return sample(rng.choice(branches), root, rng, depth)
    if "const" in node or "enum" in node:
        return rng.choice(node.get("enum") or [node["const"]])
    types = node.get("type", ["string", "null"])
    match rng.choice(types) if isinstance(types, list) else types:
        case "object":
            properties, required = node.get("properties", {}), node.get("required", [])
            names = [*required, *(name for name in properties if depth < 5 and rng.random() < 0.5)]
            return {name: sample(properties.get(name), root, rng, depth + 1) for name in names}
        case "array":
            length = max(node.get("minItems", 0), rng.randrange(3) * (depth < 5))
            return [sample(node.get("items"), root, rng, depth + 1) for _ in range(length)]
        case "string":
            return SAMPLES.get(node.get("format", "")) or rng.choice(["PROJ-12", "PROJ", "null", "12"])
        case "integer" | "number":
            return node.get("minimum", 1) if rng.random() < 0.5 else node.get("maximum", 2)
        case "boolean":
            return rng.random() < 0.5
    return None


def as_a_strict_model_writes(value: object, schema: object, root: Json) -> object:
    """With null for each required property that it lacks."""
    node = resolved(schema, root)
    for branch in node.get("anyOf", []):
        written = as_a_strict_model_writes(value, branch, root)
        if Draft202012Validator(branch | {"$defs": root.get("$defs", {})}).is_valid(written):
            return written
    if isinstance(value, list):
        return [as_a_strict_model_writes(item, node.get("items"), root) for item in value]
    if isinstance(value, dict) and "properties" in node:
        members = {
            key: as_a_strict_model_writes(member, node["properties"].get(key), root)
            for key, member in value.items()
        }
        return dict.fromkeys(node.get("required", [])) | members
    return value


@pytest.mark.parametrize("catalog", catalog_names())
def test_valid_arguments_survive_the_round_trip(catalog: str, counts: Counter[str]) -> None:
    tools, rng = json.loads((CATALOGS / catalog).read_text())["tools"], random.Random(catalog)
    with Gate(tools=tools, state=":memory:") as gate:
        task = gate.task()
        exports = {format_: task.export(format_)["tools"] for format_ in FORMATS}
        for position, tool in enumerate(tools):
            original = tool["inputSchema"]
            validator = validator_for(original, default=Draft202012Validator)(original)
            samples: list[Any] = [sample(original, original, rng) for _ in range(5)]
            for arguments in filter(validator.is_valid, samples):
                assert isinstance(arguments, dict)
                for format_ in FORMATS:
                    name, schema, is_strict = parts(exports[format_][position])
                    has_nulls = is_strict and format_ != "anthropic"
                    written = as_a_strict_model_writes(arguments, schema, schema) if has_nulls else arguments
                    Draft202012Validator(schema).validate(written)
                    permit = task.begin(name, json.dumps(written), format=format_)
                    assert isinstance(permit, Permit), permit
                    # Where null is the default, it is the same as leaving the argument out.
                    defaults = {
                        key: None
                        for key, node in original.get("properties", {}).items()
                        if node.get("default", 0) is None
                    }
                    assert defaults | permit.arguments == defaults | arguments
                    permit.finish()
                    counts["round trips"] += 1
