"""Starts the servers and gateways that the checks talk to."""

import json
import os
import re
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

CHECKS = Path(__file__).resolve().parent
ROOT = CHECKS.parent
PATIENCE = 20.0

Json = dict[str, Any]
Command = Sequence[str | Path]
T = TypeVar("T")


def eventually(probe: Callable[[], T | None], awaited: str) -> T:
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {awaited}"
        time.sleep(0.02)
    return value


def read_lines(log: Path) -> list[Json]:
    """The finished lines of a JSON Lines file, which may still be growing or not exist yet."""
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def write_contract(folder: Path, server: Mapping[str, object]) -> Path:
    """A contract that names one server and says nothing more."""
    contract = folder / "stipule.yaml"
    contract.write_text(json.dumps({"version": 1, "servers": {"upstream": server}}, default=str))
    return contract


def reap(process: subprocess.Popen[bytes]) -> None:
    """Fails if a process that was told to end does not, and leaves nothing running either way."""
    try:
        process.wait(PATIENCE)
    finally:
        process.kill()


@dataclass
class LineProcess:
    """A child that reads and writes lines of JSON."""

    stdin: IO[bytes]
    stdout: IO[bytes]
    unread: bytes = b""

    def send(self, message: Json) -> None:
        self.stdin.write(json.dumps(message).encode() + b"\n")
        self.stdin.flush()

    def receive(self) -> Json:
        while b"\n" not in self.unread:
            assert select.select([self.stdout], [], [], PATIENCE)[0], "gave up waiting for an answer"
            chunk = os.read(self.stdout.fileno(), 1 << 16)
            assert chunk, "the process ended without an answer"
            self.unread += chunk
        line, _, self.unread = self.unread.partition(b"\n")
        return dict(json.loads(line))


@contextmanager
def talking(command: Command) -> Iterator[LineProcess]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin
        assert process.stdout
        try:
            yield LineProcess(process.stdin, process.stdout)
        finally:
            process.stdin.close()
            reap(process)


@contextmanager
def listening(command: Command) -> Iterator[str]:
    """Runs an HTTP server that picks its own port, and gives the URL that it prints."""
    with tempfile.NamedTemporaryFile() as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

        def announcement() -> re.Match[str] | None:
            assert process.poll() is None, f"{command} ended early"
            return re.search(r"listening on (http://127\.0\.0\.1:\d+/mcp)", Path(output.name).read_text())

        try:
            yield eventually(announcement, f"{command} to listen")[1]
        finally:
            process.terminate()
            # pytest shows this only beside a failure.
            print(Path(output.name).read_text(), file=sys.stderr)
            reap(process)


def output(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=6 * PATIENCE, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
