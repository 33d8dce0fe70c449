"""Short-lived child processes that do a server's slow work off the request path."""

import math
import os
import runpy
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_PAUSE = 30


def command_for(module: str, *arguments: str | Path) -> list[str]:
    # -P keeps a `server/` or `replay.py` in the working folder off the import path.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


class Children:
    """At most one of each module at a time. Each must be safe to kill at any instant.

    A child ends with its parent, even one that is killed: it watches for the end of its input.
    """

    def __init__(self) -> None:
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._started: dict[str, tuple[object, float]] = {}

    def start(
        self, module: str, *arguments: str | Path, reason: object = None, pause: float = _PAUSE
    ) -> None:
        """Run `python -m module`, if it may start."""
        if not self.may_start(module, reason, pause):
            return
        self.reap()
        self._started[module] = reason, time.monotonic()
        with suppress(OSError):
            self._running[module] = subprocess.Popen(
                command_for("projections.children", module, *arguments),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
            )

    def is_running(self, module: str) -> bool:
        return module in self._running and self._running[module].poll() is None

    def may_start(self, module: str, reason: object = None, pause: float = _PAUSE) -> bool:
        """Not while it runs, nor for the same reason within `pause` seconds."""
        last_reason, at = self._started.get(module, (None, -math.inf))
        is_repeat = last_reason == reason and time.monotonic() - at < pause
        return not (is_repeat or self.is_running(module))

    def reap(self) -> None:
        for module in [module for module in self._running if not self.is_running(module)]:
            self._running.pop(module).communicate()

    def close(self) -> None:
        for child in self._running.values():
            child.kill()
            child.communicate()
        self._running.clear()


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
