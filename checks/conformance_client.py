"""What the conformance suite runs as its client: a bare one, whose every request goes through Stipule.

It uses whatever the server lists, and runs `stipule login` when Stipule asks for that.
"""

import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from person import log_in
from processes import Json, LineProcess, talking, write_contract

STIPULE, URL = sys.argv[1:]
REVISION = os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
IS_MODERN = REVISION >= "2026"
CAPABILITIES: Json = {"elicitation": {}, "roots": {}, "sampling": {}}
IDENTITY = {"name": "checks", "version": "1"}
SAMPLES = {"number": 1, "integer": 1, "boolean": True, "string": "a"}
MOST_LOGINS = 3


class LoginNeededError(Exception):
    pass


def answer(question: Json) -> Json:
    fields = question["params"].get("requestedSchema", {}).get("properties", {})
    content = {name: field.get("default", SAMPLES.get(field["type"])) for name, field in fields.items()}
    return {"action": "accept", "content": content}


@dataclass
class Client:
    gateway: LineProcess
    last_id: int = 0

    def request(self, method: str, params: Json) -> Json:
        self.last_id += 1
        meta = {"protocolVersion": REVISION, "clientCapabilities": CAPABILITIES, "clientInfo": IDENTITY}
        if IS_MODERN:
            params = {**params, "_meta": {f"io.modelcontextprotocol/{key}": meta[key] for key in meta}}
        self.gateway.send({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
        while "method" in (message := self.gateway.receive()):
            if "id" in message:
                self.gateway.send({"jsonrpc": "2.0", "id": message["id"], "result": answer(message)})
        if "stipule login" in json.dumps(message):
            raise LoginNeededError
        return dict(message.get("result", {}))

    def call_all(self, calls: list[Json]) -> None:
        # Every call is made before any question is answered, so that their states could get mixed.
        for call, result in [(call, self.request("tools/call", call)) for call in calls]:
            if questions := result.get("inputRequests"):
                state = {key: result[key] for key in ["requestState"] if key in result}
                answers = {key: answer(question) for key, question in questions.items()}
                self.request("tools/call", {**call, **state, "inputResponses": answers})

    def use_everything(self) -> None:
        if IS_MODERN:
            self.request("server/discover", {})
        else:
            greeting = {"protocolVersion": REVISION, "capabilities": CAPABILITIES, "clientInfo": IDENTITY}
            self.request("initialize", greeting)
            self.gateway.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        self.call_all(
            CONTEXT.get("toolCalls") or [*map(call_of, self.request("tools/list", {}).get("tools", []))]
        )
        if os.environ["MCP_CONFORMANCE_SCENARIO"] == "http-standard-headers":
            for resource in self.request("resources/list", {})["resources"]:
                self.request("resources/read", {"uri": resource["uri"]})
            for prompt in self.request("prompts/list", {})["prompts"]:
                self.request("prompts/get", {"name": prompt["name"]})


def call_of(tool: Json) -> Json:
    schema = tool["inputSchema"]
    required = schema.get("required", [])
    return {
        "name": tool["name"],
        "arguments": {name: SAMPLES.get(schema["properties"][name].get("type")) for name in required},
    }


def main(folder: Path) -> int:
    os.environ |= {"STIPULE_LOGINS": str(folder / "logins"), "STIPULE_STATE": str(folder / "state")}
    contract = write_contract(folder, {"url": URL, "protocol": "modern" if IS_MODERN else "legacy"})
    introduction = ["--client-metadata-url", "https://conformance-test.local/client-metadata.json"]
    if "client_id" in CONTEXT:
        introduction = ["--client-id", CONTEXT["client_id"]]
        os.environ["STIPULE_CLIENT_SECRET"] = CONTEXT["client_secret"]
    # One scenario sends a null that its own schema forbids, which the gate would refuse.
    flags = ["--observe"] if "toolCalls" in CONTEXT else []
    for _ in range(MOST_LOGINS):
        with talking([STIPULE, "run", "-c", contract, *flags]) as gateway:
            try:
                Client(gateway).use_everything()
                return 0
            except LoginNeededError:
                login = log_in(STIPULE, "upstream", "-c", contract, *introduction)
        if login.returncode:
            sys.exit(login.stderr)
    return 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
