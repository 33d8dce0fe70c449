"""Starts maintenance after every 25 episodes or facts."""

from typing import TYPE_CHECKING

from projections.lifecycle.pace import MAINTAIN_EVERY, unmaintained
from projections.snapshot import Snapshot

if TYPE_CHECKING:
    from server.registry import Tool
    from server.service import Service

_CHILD = "replay.maintenance"


def after_call(service: "Service", tool: "Tool") -> None:
    store = service.store
    if not store.children.may_start(
        _CHILD
    ):  # So a burst of writes starts one, not one for each 25.
        return
    if tool.name not in ("remember", "learn") and not tool.name.startswith("import_"):
        return

    def due(snapshot: Snapshot) -> str | None:
        """The project of the latest write, which need not be the caller's own."""
        if not snapshot.row_limit:
            return None
        key = snapshot.catalog.codes.names[snapshot.catalog.versions["project"].item(-1)]
        project = snapshot.directory.of_key(key)
        return project.key if unmaintained(snapshot, project) >= MAINTAIN_EVERY else None

    if project := store.read(due):
        store.children.start(_CHILD, store.path, project)
