"""A shop on the official SDK or on FastMCP. It offers `refund` under each NAME.

    python failing.py official|fastmcp FOLDER NAME…

The file FOLDER/fault says where that fails, and FOLDER/refunds is its ledger.
"""

import json
import sys
from pathlib import Path
from typing import cast

from mcp import MCPError, types
from pydantic import BaseModel

framework = sys.argv[1]
folder = Path(sys.argv[2])
names = sys.argv[3:]

# Each framework shows the message of its own error to the client.
tool_error: type[Exception]


class Refund(BaseModel):
    refunded: float


def get_order(order_id: str) -> dict[str, int]:
    return {"total": 100}


def refund(order_id: str, amount: float) -> Refund:
    fault = (folder / "fault").read_text()
    if fault == "named":
        raise tool_error("The card was declined.")
    if fault == "before":
        raise RuntimeError("Something broke.")
    with (folder / "refunds").open("a") as ledger:
        print(json.dumps({"order_id": order_id, "amount": amount}), file=ledger)
    if fault == "after":
        raise RuntimeError("Something broke.")
    if fault == "invalid-params":
        raise MCPError(types.INVALID_PARAMS, "The receipt is not valid.")
    if fault == "output-schema":
        return cast(Refund, "all")
    return Refund(refunded=amount)


if framework == "official":
    from mcp.server.mcpserver import MCPServer, exceptions

    tool_error = exceptions.ToolError
    official = MCPServer("failing")
    official.add_tool(get_order)
    for name in names:
        official.add_tool(refund, name=name)
    official.run()
else:
    import fastmcp.exceptions

    tool_error = fastmcp.exceptions.ToolError
    server = fastmcp.FastMCP("failing")
    server.add_tool(get_order)
    for name in names:
        server.tool(refund, name=name)
    # The banner asks a registry for the latest version.
    server.run(show_banner=False)
