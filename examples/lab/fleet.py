"""400 made-up medical devices behind three narrow tools. The worst one tops no single ranking."""

import json
import random
from pathlib import Path

from tiny_mcp import Json, Server, ToolError

MAX_ROWS = 10
KINDS = ["infusion pump", "ventilator", "patient monitor", "dialysis machine", "ultrasound scanner"]
WORST, DECOY = "D-0217", "D-0088"


def make_fleet() -> dict[str, Json]:
    # Only `random()` is promised to give the same numbers in every version of Python.
    draw = random.Random(400).random
    fleet: dict[str, Json] = {}
    for number in range(1, 401):
        hours = 20 + int(880 * draw())
        minutes_per_100_hours = 2 + 30 * draw() ** 2
        fleet[f"D-{number:04}"] = {
            "id": f"D-{number:04}",
            "kind": KINDS[int(len(KINDS) * draw())],
            "operating_hours": hours,
            "downtime_minutes": round(hours * minutes_per_100_hours / 100),
            "vendor_risk_score": 5 + int(90 * draw()),
        }
    fleet[WORST] |= {"operating_hours": 152, "downtime_minutes": 127, "vendor_risk_score": 34}
    fleet[DECOY] |= {"operating_hours": 453, "downtime_minutes": 314, "vendor_risk_score": 88}
    return fleet


FLEET = make_fleet()


def within(min_hours: float, max_hours: float) -> list[Json]:
    return [device for device in FLEET.values() if min_hours <= device["operating_hours"] <= max_hours]


def count_devices(min_hours: float = 0, max_hours: float = float("inf")) -> Json:
    return {"count": len(within(min_hours, max_hours))}


def rank_devices(
    by: str, order: str = "highest", limit: int = 5, min_hours: float = 0, max_hours: float = float("inf")
) -> Json:
    matches = sorted(within(min_hours, max_hours), key=lambda device: device[by], reverse=order == "highest")
    shown = ("id", "operating_hours", "downtime_minutes", by)
    rows = [{field: device[field] for field in shown} for device in matches[: min(limit, MAX_ROWS)]]
    return {"matched": len(matches), "devices": rows}


def get_device(device_id: str) -> Json:
    if device_id not in FLEET:
        raise ToolError(f"no device {device_id}")
    return FLEET[device_id]


if __name__ == "__main__":
    definitions = json.loads((Path(__file__).parent / "variants/baseline.json").read_text())
    Server("fleet", count_devices, rank_devices, get_device, definitions=definitions).serve()
