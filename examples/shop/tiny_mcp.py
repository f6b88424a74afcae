"""Just enough of MCP to serve a few tools, on stdio or, with --http, on a free local port."""

import json
import os
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Tool = Callable[..., Json | str]

TYPES = {str: "string", int: "integer", float: "number"}


class ToolError(Exception):
    """A failure that is reported with `isError`."""


def record(entry: Json) -> None:
    """Appends a write to the file that LEDGER names, to show what really happened."""
    if ledger := os.environ.get("LEDGER"):
        with Path(ledger).open("a") as file:
            print(json.dumps(entry), file=file)


def describe(tool: Tool) -> Json:
    properties = {name: {"type": TYPES[kind]} for name, kind in tool.__annotations__.items() if kind in TYPES}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": tool.__name__, "description": tool.__doc__, "inputSchema": schema}


def run(tool: Tool, arguments: Json) -> Json:
    try:
        value = tool(**arguments)
    except (ToolError, TypeError) as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


class Server:
    def __init__(self, name: str, *tools: Tool, definitions: list[Json] | None = None) -> None:
        self.definitions = definitions or [describe(tool) for tool in tools]
        self.name = name
        self.tools = {tool.__name__: tool for tool in tools}

    def answer(self, request: Json) -> Json | None:
        if "id" not in request:
            return None
        reply = {"jsonrpc": "2.0", "id": request["id"]}
        match request["method"], request.get("params", {}):
            case "initialize", _:
                result: Json = {
                    "protocolVersion": "2025-11-25",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": self.name, "version": "1"},
                }
            case "ping", _:
                result = {}
            case "tools/list", _:
                result = {"tools": self.definitions}
            case "tools/call", params if params["name"] in self.tools:
                result = run(self.tools[params["name"]], params.get("arguments", {}))
            case "tools/call", _:
                return reply | {"error": {"code": -32602, "message": "Unknown tool"}}
            case _:
                return reply | {"error": {"code": -32601, "message": "Method not found"}}
        return reply | {"result": result}

    def serve(self) -> None:
        if "--http" in sys.argv:
            self.serve_http()
        else:
            for line in sys.stdin:
                if reply := self.answer(json.loads(line)):
                    print(json.dumps(reply), flush=True)

    def serve_http(self) -> None:
        answer, bearer = self.answer, f"Bearer {os.environ[f'{self.name.upper()}_TOKEN']}"

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if self.headers["Authorization"] != bearer:
                    self.send_error(401)
                    return
                reply = answer(request)
                body = json.dumps(reply).encode() if reply else b""
                self.send_response(200 if reply else 202)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def do_GET(self) -> None:
                self.send_error(405)

            do_DELETE = do_GET

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            print(f"listening on http://127.0.0.1:{server.server_port}/mcp", flush=True)
            server.serve_forever()
