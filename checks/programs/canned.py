"""An MCP server that lists the tools in one file, and answers each call as another then says."""

import json
import os
import sys
from pathlib import Path
from typing import Any

tools, plan, log = map(Path, sys.argv[1:])

for line in sys.stdin:
    request = json.loads(line)
    reply: dict[str, Any] = {"error": {"code": -32601, "message": "Method not found"}}
    if request["method"] == "initialize":
        server = {"serverInfo": {"name": "canned", "version": "1"}, "capabilities": {"tools": {}}}
        reply = {"result": {"protocolVersion": "2025-11-25", **server}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": json.loads(tools.read_text())}}
    elif request["method"] == "tools/call":
        with log.open("a") as file:
            print(json.dumps(request["params"]), file=file)
        results = json.loads(plan.read_text())
        reply = {"result": results.get(request["params"]["name"], results["*"])}
        if reply["result"] is None:
            os._exit(1)
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
