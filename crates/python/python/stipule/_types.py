"""The shapes of the plain values that a gate takes and gives."""

from typing import Any, Literal, TypeAlias, TypedDict

Json: TypeAlias = dict[str, Any]

Format: TypeAlias = Literal["openai", "openai-responses", "anthropic", "gemini"]

Status: TypeAlias = Literal[
    "OK",
    "EMPTY",
    "PARTIAL",
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "FAILED_PRECONDITION",
    "PERMISSION_DENIED",
    "APPROVAL_REQUIRED",
    "ALREADY_DONE",
    "OUTCOME_UNKNOWN",
    "RATE_LIMITED",
    "UNAVAILABLE",
    "TOOL_ERROR",
    "INTERNAL",
]


class Caller(TypedDict, total=False):
    """Who is calling. Expressions see it as `caller`."""

    id: str
    scopes: list[str]
    claims: Json


class Problem(TypedDict, total=False):
    """One thing that is wrong with a call. `field` is a JSON Pointer."""

    field: str
    reason: str
    did_you_mean: str
    example: Any


class Binding(TypedDict):
    """How the gate computed an argument. Each source is a fact's name and its receipt."""

    argument: str
    expression: str
    sources: list[list[str]]


class Claim(TypedDict):
    """Something that a task has established, and the run that did."""

    fact: str
    key: str
    value: Any
    tool: str
    receipt: str
    at: str
    bound: list[Binding]


class Item(TypedDict, total=False):
    """A call that waits for approval, or a write that is running or unknown."""

    proposal: str
    receipt: str
    tool: str
    caller: str
    task: str | None
    at: str
    arguments: Json | None
    evidence: list[Claim]


class Pending(TypedDict):
    """What waits for a person, oldest first."""

    proposals: list[Item]
    unknown: list[Item]
    running: list[Item]


class Loss(TypedDict):
    """Something about a tool that a format cannot say. The gate still enforces it."""

    tool: str
    path: str
    reason: str


class Export(TypedDict):
    """Definitions in a provider's format."""

    tools: list[Json]
    losses: list[Loss]


class Bound(TypedDict):
    route: Literal["bound"]
    name: str
    tool: str
    args: Json


class Unresolved(TypedDict):
    route: Literal["unresolved"]
    reasons: list[str]


class NoRoute(TypedDict):
    route: Literal["none"]


Routing: TypeAlias = Bound | Unresolved | NoRoute
