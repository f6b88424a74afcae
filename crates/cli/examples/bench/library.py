"""Times the workload on stdin through the Python package, beside other packages that only validate."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Literal

import stipule
from jsonschema import Draft202012Validator, validate
from pydantic import BaseModel, Field


class FourArguments(BaseModel, extra="forbid", strict=True):
    id: int = Field(ge=0)
    query: str = Field(max_length=200)
    limit: int = Field(default=10, ge=1, le=100)
    order: Literal["newest", "oldest"] = "newest"


def microseconds(work: Callable[[], object], seconds: float) -> float:
    began, runs, batch = time.perf_counter(), 0, 1
    while (elapsed := time.perf_counter() - began) < seconds:
        for _ in range(batch):
            work()
        runs, batch = runs + batch, batch + batch // 4 + 1
    return elapsed / runs * 1e6


workload, rounds, seconds = json.load(sys.stdin), int(sys.argv[1]), float(sys.argv[2])
arguments, value, definition = workload["arguments"], workload["value"], workload["definitions"][0]
task = stipule.Gate({"tools": workload["contract"]}, workload["definitions"], state=":memory:").task()


def call(tool: str = "work", arguments: dict[str, object] = arguments) -> object:
    step = task.begin(tool, arguments)
    return step.finish(value) if isinstance(step, stipule.Permit) else step


call("primer", {"id": 1, "query": ""})
answer = call()
assert isinstance(answer, stipule.Answer)
assert answer.ok != workload["is_refused"], answer

inputs = Draft202012Validator(definition["inputSchema"])
outputs = Draft202012Validator(definition["outputSchema"]) if "outputSchema" in definition else None
contenders: dict[str, Callable[[], object]] = {"stipule": call}
if workload["contract"] or workload["name"].startswith(("result", "unions")):
    # jsonschema has nothing to check in these, or takes exponential time.
    contenders["json.dumps"] = lambda: json.dumps([arguments, value])
else:
    contenders["jsonschema"] = lambda: (
        list(inputs.iter_errors(arguments)),
        outputs and outputs.is_valid(value),
    )
if workload["name"].startswith("small"):
    contenders["jsonschema.validate"] = lambda: validate(arguments, definition["inputSchema"])
    contenders["pydantic"] = lambda: FourArguments.model_validate(arguments)

samples = [[microseconds(work, seconds) for work in contenders.values()] for _ in range(rounds)]
print(json.dumps(list(zip(contenders, map(statistics.median, zip(*samples, strict=True)), strict=True))))
