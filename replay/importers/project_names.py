"""Finding the project that another program knows only by its folder's name."""

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from eventstore.checkout import Checkout
from projections.projects import EVERY_PROJECT, PERSONAL
from projections.snapshot import Snapshot
from replay import agent_homes
from replay.importers.job import Job


class ProjectNames:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._homes: dict[str, Checkout | str] = {}

    def home(self, name: str) -> Checkout | str:
        """Its checkout, or else the id of its project, which may be new."""
        if name not in self._homes:
            self._homes[name] = self._job.store.read(lambda snapshot: self._find(snapshot, name))
        return self._homes[name]

    def _find(self, snapshot: Snapshot, name: str) -> Checkout | str:
        directory, own = snapshot.directory, self._job.caller.checkout
        if name in (PERSONAL, EVERY_PROJECT, ""):
            name = f"{self._job.format}:{name or 'unnamed'}"
        if directory.named(name):  # Where an earlier import put it, perhaps.
            return name
        folder = name.partition("/")[0]  # A worktree is written repository/worktree.
        if own and folder in (own.root.name, own.identity.name):
            return own
        alike = [
            p.key for p in directory.projects if p.entity and p.entity.fields.get("name") == folder
        ]
        if len(alike) == 1:
            return alike[0]
        folders = [path for path in self._folders if path.name == folder and path.is_dir()]
        found = {c.place: c for c in map(Checkout.containing, folders) if c}
        return next(iter(found.values())) if len(found) == 1 else name

    @cached_property
    def _folders(self) -> list[Path]:
        """Those that Claude Code has worked in."""
        settings = agent_homes.claude_state()
        with suppress(OSError, ValueError, LookupError, TypeError):
            return list(map(Path, json.loads(settings.read_bytes())["projects"]))
        return []
