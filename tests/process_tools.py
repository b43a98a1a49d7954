"""Tools for worker processes to import."""

import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from datetime import date
from pathlib import Path

from toolreg import BaseTool, BaseToolWithFileAccess, Inject, Secret, Setting


def pid():
    print("A print does no harm.")
    return os.getpid()


async def weekday(day: date, user: Inject[str], offset: Inject[int], greeting: Setting[str]):
    return f"{greeting} {user}", day.weekday() + offset, day


def write_late(folder: str):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    Path(folder, "pids").write_text(f"{os.getpid()} {child.pid}")
    while not Path(folder, "go").exists():
        time.sleep(0.01)
    Path(folder, "written").touch()


class Awkward(ConnectionError):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


def misbehave(how: str):
    if how == "exit":
        os._exit(7)
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "fork and exit":
        os._exit(7) if os.fork() else time.sleep(60)
    if how == "raise":
        raise Awkward(1, 2)
    if how == "quit":
        sys.exit(3)
    if how == "leak":
        token = Secret("made-in-" + "the-worker")
        raise ValueError(f"bad {token}")
    time.sleep(0.3)
    return {"lock": threading.Lock(), "how": how}


class Connected(BaseTool):
    name = "connected"

    def __init__(self, cfg=None):
        super().__init__(cfg)
        self.db = sqlite3.connect(":memory:")

    def call(self, params, **kwargs):
        return self.db.execute("select ?", [self.cfg["marker"]]).fetchone()[0]

    def close(self):
        self.db.close()
        Path(f"{self.cfg['marker']}.{os.getpid()}").touch()


class Folder(BaseToolWithFileAccess):
    name = "folder"

    def call(self, params, **kwargs):
        return self.name, self.work_dir, sorted(kwargs)


def now():
    return time.monotonic()
