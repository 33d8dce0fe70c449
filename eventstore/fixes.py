"""Following failed commands until they pass, to say what was changed in between."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any
from zlib import crc32

from msgspec import Struct

_OPEN_FAILURES = 100
_CHANGES = 20  # Of a longer stretch of work, the last changes are the likeliest fix.

_QUOTED = r"""(?s)\\.|'[^']*+'|"(?>(?:[^"\\]++|\\.)*)\""""
_SAME_EITHER_WAY = r" (?:2>&1|-[qv]+|--quiet|--verbose|--no-color|--tb=\w+)(?= |$)"
# An edit made through the shell names no file, but what it mends was not flaky.
_CHANGES_THINGS = (
    r"(?:^|[;&|\n(])\s{0,8}(?:sudo )?(?:(?:sed|perl) [^\n;|&]{0,40}-\w{0,3}i|rm |mv |cp |ln |mkdir "
    r"|touch |chmod |tee |patch |export |source |black |prettier |gofmt |ruff format"
    r"|git (?:apply|checkout|switch|restore|revert|reset|stash|pull|merge|rebase|cherry-pick)"
    r"|(?:\S{1,60} ){1,3}(?:install|uninstall|add|remove|upgrade|update|sync|ci|tidy|migrate|up"
    r"|start|restart|generate)(?= |$)(?<!git add))|--(?:fix|write)\b|(?<![\d&>=-])>>? ?(?!/dev|/tmp)[\w./~]"
)


class Failure(Struct, array_like=True):
    key: str  # Of its `error`.
    steps: list[int]
    changes: list[str] = []  # The keys of the edits since, and of runs that changed something.
    at: int = 0
    watched: bool = True  # Whether a change since would have been seen.


class Watch(Struct):
    """The failures of one worktree that have not passed yet. It holds no text, only hashes."""

    failures: list[Failure] = []

    def failed(self, key: str, command: str, folder: str, at: int) -> None:
        if all(failure.key != key for failure in self.failures):
            self.failures.append(Failure(key, _steps(command, folder), at=at))
            del self.failures[:-_OPEN_FAILURES]

    def changed(self, key: str) -> None:
        for failure in self.failures:
            if key not in failure.changes:
                failure.changes.append(key)
                del failure.changes[:-_CHANGES]

    def look_away(self) -> None:
        for failure in self.failures:
            failure.watched = False

    def unexplained_since(self, command: str, folder: str) -> int | None:
        """When this command last failed, if no change is known that would make it pass now."""
        steps = set(_steps(command, folder)) if self.failures else set()
        ended = (f for f in self.failures if steps.issuperset(f.steps) and not f.changes)
        return max((failure.at for failure in ended), default=None)

    def passed(self, key: str, command: str, folder: str) -> list[Failure]:
        """The failures that this run ends: those whose every step it ran."""
        if not self.failures:
            return []
        steps = set(_steps(command, folder))
        ended = [failure for failure in self.failures if steps.issuperset(failure.steps)]
        self.failures = [failure for failure in self.failures if failure not in ended]
        if re.search(_CHANGES_THINGS, re.sub(_QUOTED, "x", command)):
            self.changed(key)
            for failure in ended:
                if len(steps) > len(failure.steps):  # As in `sed -i … && pytest`.
                    failure.changes.append(key)
        return ended


def is_same_run(command: str, exit_code: int | None, failed: bool, told: Mapping[str, Any]) -> bool:
    """Whether a run that an agent `told` of may be this one, which it can shorten to one step."""
    code, steps = told.get("exit_code"), _steps(command, None)
    if code is not None and code != exit_code and not (exit_code is None and (code or not failed)):
        return False
    return _steps(str(told.get("command")), None) in (steps, steps[-1:])


def _steps(command: str, folder: str | None) -> list[int]:
    """Each command of an `&&` chain, with where it ran. If the chain passed, they all did."""
    bare = re.sub(_QUOTED, lambda quoted: f"'{crc32(quoted[0].encode())}'", command)
    steps = []
    for step in [bare] if re.search(r"\|\||[;\n]", bare) else bare.split("&&"):
        step = re.sub(_SAME_EITHER_WAY, "", " ".join(step.split()))
        if step.startswith("cd ") and step.count(" ") == 1:
            # Some clients report the folder that the command left them in.
            if folder is not None and not folder.endswith(f"/{step[3:].strip('/')}"):
                folder = posixpath.normpath(posixpath.join(folder, step[3:]))
        else:
            steps.append(crc32(f"{folder}\0{step}".encode()))
    return steps or [crc32(bare.encode())]
