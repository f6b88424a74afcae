"""Enforces the contracts of an agent's tools, outside the model."""

from stipule._errors import (
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    RateLimited,
    ToolError,
    Unavailable,
)
from stipule._gate import Gate
from stipule._native import Answer, GateError
from stipule._task import Call, Permit, Task, Turn
from stipule._tool import Tool, tool
from stipule._types import Binding, Caller, Claim, Export, Format, Item, Pending, Problem, Routing, Status

__all__ = [
    "Answer",
    "Binding",
    "Call",
    "Caller",
    "Claim",
    "Export",
    "FailedPrecondition",
    "Format",
    "Gate",
    "GateError",
    "InvalidArgument",
    "Item",
    "NotFound",
    "Pending",
    "PermissionDenied",
    "Permit",
    "Problem",
    "RateLimited",
    "Routing",
    "Status",
    "Task",
    "Tool",
    "ToolError",
    "Turn",
    "Unavailable",
    "tool",
]
