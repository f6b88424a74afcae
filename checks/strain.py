"""A gateway on the Rust fixture, with bare clients and a view of what its process uses."""

import http.client
import json
import re
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processes import PATIENCE, Json, eventually, reap


def fixture(stipule: Path, folder: Path, tools: list[Json], *flags: str) -> list[str]:
    """The command of the server in crates/cli/examples/fixture, which `cargo test` builds."""
    listed = folder / f"{tools[0]['name']}.json"
    listed.write_text(json.dumps(tools))
    return [str(stipule.with_name("examples") / "fixture"), "--tools", f"@{listed}", *flags]


def open_tool(name: str) -> Json:
    return {"name": name, "inputSchema": {"type": "object", "additionalProperties": True}}


def call_text(tool: str, arguments: str = "{}", meta: str = "{}") -> str:
    params = f'{{"name":"{tool}","arguments":{arguments},"_meta":{meta}}}'
    return f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}'


def status_of(response: Json) -> str:
    if "error" in response:
        return str(response["error"]["message"])
    return str(response["result"].get("_meta", {}).get("stipule/verdict", {}).get("status", "OK"))


class Connection(http.client.HTTPConnection):
    def post(self, body: str, headers: Mapping[str, str] | None = None, path: str = "/mcp") -> Any:  # noqa: ANN401
        self.request("POST", path, body.encode(), {"accept": "application/json", **(headers or {})})
        return json.loads(self.getresponse().read())

    def call(self, tool: str, arguments: object, task: str = "") -> str:
        return status_of(
            self.post(call_text(tool, json.dumps(arguments)), {"stipule-task": task} if task else {})
        )


@dataclass
class Gateway:
    process: subprocess.Popen[bytes]
    port: int

    def connect(self) -> Connection:
        return Connection("127.0.0.1", self.port, timeout=3 * PATIENCE)

    def send_head(self, *headers: str) -> socket.socket:
        stream = socket.create_connection(("127.0.0.1", self.port), timeout=3 * PATIENCE)
        stream.sendall("\r\n".join(["POST /mcp HTTP/1.1", "host: localhost", *headers, "", ""]).encode())
        return stream

    def megabytes(self, field: str) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) // 1000

    def descriptors(self) -> int:
        return len([*Path(f"/proc/{self.process.pid}/fd").iterdir()])


@contextmanager
def serving(stipule: Path, folder: Path, contract: Json, shell: str = ":") -> Iterator[Gateway]:
    """`shell` sets limits. The log goes to a pipe that nobody reads after its first line."""
    (folder / "stipule.yaml").write_text(json.dumps({"version": 1, **contract}))
    command = ["bash", "-c", f'{shell}; exec "$0" serve --listen 0', str(stipule)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as process:
        log = process.stderr
        assert log
        try:
            port = eventually(
                lambda: re.findall(r"127\.0\.0\.1:(\d+)/mcp", log.readline().decode()), "a port"
            )
            yield Gateway(process, int(port[0]))
            assert process.poll() is None, "the gateway has died"
        finally:
            process.terminate()
            reap(process)
