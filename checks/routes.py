"""The ways from a client, through Stipule, to a server."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from clients import CLIENTS, Client, connect
from processes import CHECKS, Command, Json, listening, read_lines


@dataclass(frozen=True)
class Route:
    client: str
    front: str

    def __str__(self) -> str:
        return f"{self.client}-{self.front}"

    @contextmanager
    def to(self, stipule: Path, server: str | Command) -> Iterator[Client]:
        """The server is a URL or a command."""
        upstream = ["--url", server] if isinstance(server, str) else ["--", *server]
        if self.front == "run":
            with connect(self.client, [stipule, "run", *upstream]) as client:
                yield client
        else:
            with (
                listening([stipule, "serve", "--listen", "127.0.0.1:0", *upstream]) as url,
                connect(self.client, url) as client,
            ):
                yield client


ROUTES = [Route(client, front) for client in CLIENTS for front in ("run", "serve")]


@dataclass(frozen=True)
class Tap:
    """Records what reaches one of the reference servers from npm."""

    log: Path

    def command(self, program: str, *arguments: str | Path) -> Command:
        script = shutil.which(program)
        assert script, f"{program} is not on PATH: see checks/install"
        return ["env", f"TAP={self.log}", "node", "--import", CHECKS / "programs/tap.js", script, *arguments]

    def received(self, method: str) -> list[Json]:
        return [message for message in read_lines(self.log) if message.get("method") == method]

    def clear(self) -> None:
        self.log.write_text("")
