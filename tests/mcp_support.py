"""Servers for the MCP tests, and ways to see what became of them."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from threading import Thread

import pytest

from tests.support import ROOT

SERVERS = ROOT / "tests" / "servers"
SERVE = [sys.executable, "-m", "toolreg", "serve", "--import", str(SERVERS / "served_tools.py")]


def npm_program(name):
    path = SERVERS / "node_modules" / ".bin" / name
    if not path.exists() or not shutil.which("node"):
        pytest.skip(f"{name} needs Node.js, and `npm install` in tests/servers")
    return str(path)


def is_running(pid):
    """A zombie that only init can reap has ended."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class Scripted:
    """`servers/scripted.py`, and its log."""

    def __init__(self, folder, name="s"):
        self.log = Path(folder, f"{name}.log")

    def arguments(self, *flags):
        return [str(SERVERS / "scripted.py"), str(self.log), *flags]

    def server(self, *flags, **keys):
        return {"command": sys.executable, "args": self.arguments(*flags), **keys}

    def entry(self, *flags, **keys):
        return {"mcpServers": {"s": self.server(*flags, **keys)}}

    def noted(self, kind):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [line.split()[1] for line in lines if line.startswith(kind)]

    def running(self):
        return [pid for pid in self.noted("pid") if is_running(pid)]


@contextlib.contextmanager
def serving(*options, env=None):
    """`toolreg serve` on a free loopback port. Gives the process, with its `url`."""
    command = [*SERVE, *(options if "--port" in options else ("--port", "0", *options))]
    process = subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {})
    )
    with process:
        try:
            process.url = next(m[0] for line in process.stderr if (m := re.search("http.*", line)))
            Thread(target=process.stderr.read, daemon=True).start()
            yield process
        finally:
            process.kill()
