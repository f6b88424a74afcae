"""Does what a person does for `stipule login`: opens its link, at a server that asks nothing."""

import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

from processes import PATIENCE


def log_in(stipule: str | Path, *args: str | Path) -> subprocess.CompletedProcess[str]:
    command = [stipule, "login", "--no-browser", *args]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True) as login:
        assert login.stderr
        told = ""
        try:
            while line := login.stderr.readline():
                told += line
                if line.strip().startswith("http"):
                    with suppress(OSError):
                        urllib.request.urlopen(line.strip(), timeout=PATIENCE).close()
            printed, _ = login.communicate(timeout=PATIENCE)
        finally:
            login.kill()
    return subprocess.CompletedProcess(command, login.returncode, printed, told)
