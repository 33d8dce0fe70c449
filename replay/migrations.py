"""Migrations: rules that are run over what the log says, and whose difference is appended.

A rule states in a draft how things should be. What is so already logs nothing, so every
migration converges, and a dry run is the same draft thrown away.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, groupby
from typing import Any, Final

from projections import graph
from projections.columns import Array
from projections.draft import Draft, Tie
from projections.entity import Entity
from projections.snapshot import Scope


@dataclass
class Migration:
    id: str
    draft: Draft
    warnings: list[dict[str, str]] = field(default_factory=list)

    def rows(self, kind: str) -> Array:
        return self.draft.snapshot.rows_in(Scope(self.draft.project.members, [kind]))

    @cached_property
    def successes(self) -> dict[str, list[int]]:
        """The rows of the runs that passed, in order of time, under each of their `_settings`."""
        snapshot, rows, found = self.draft.snapshot, self.rows("tool-run"), defaultdict(list)
        rows = rows[snapshot.catalog.versions["created"][rows].argsort(kind="stable")]
        for row, fields in zip(rows.tolist(), snapshot.fields(rows), strict=True):
            if fields.get("exit_code") == 0:
                for setting in _settings(fields.get("command", ""), fields):
                    found[setting].append(row)
        return found


def _settings(command: Any, fields: dict[str, Any]) -> list[str]:
    """The command in that session, in that task, and anywhere."""
    near = [
        f"{command}\0{name}\0{fields[name]}" for name in ("@session", "@task") if name in fields
    ]
    return [*near, f"{command}"]


def backfill_error_resolution(migration: Migration) -> None:
    """An open error is resolved by its resolved_by link, or by its command's next success."""
    draft, rows = migration.draft, migration.rows("error")
    is_open = (f.get("status") not in ("resolved", "closed") for f in draft.snapshot.fields(rows))
    for error in draft.snapshot.entities(compress(rows, is_open)):
        fixes = [
            fix
            for relation in ("resolved_by", "resolved-by")
            for fix in graph.linked(draft.snapshot, error, relation)
        ]
        if fixes or (fixes := _link_to_fix(migration, error)):
            draft.update(error, {"status": "resolved"}, [Tie("refs", fix) for fix in fixes])


def _link_to_fix(migration: Migration, error: Entity) -> list[Entity]:
    draft, about = migration.draft, {"error_id": error.id}
    if (failed := draft.follow(error, "@tool_run")) is None or "command" not in failed.fields:
        migration.warnings.append({"reason": "missing_failing_tool_run"} | about)
        return []
    if (fix := _next_success(migration, error, failed)) is None:
        migration.warnings.append({"reason": "no_resolution_candidate"} | about)
        return []
    link_id = f"link:migration:{migration.id}:resolved:{error.id}:{fix.id}"
    if draft.within(draft.project, link_id, hidden=True):
        reason = {"reason": "resolution_link_id_already_exists", "link_id": link_id}
        migration.warnings.append(reason | about)
        return []
    ends = {"@from": error, "@to": fix, "relation": "resolved_by"}
    explanation = "The same command succeeded after it failed."
    draft.state(link_id, "link", {"name": "entity link", **ends, "explanation": explanation})
    return [fix]


def _next_success(migration: Migration, error: Entity, failed: Entity) -> Entity | None:
    """Of several at one instant, the one with the least id."""
    catalog = migration.draft.snapshot.catalog
    created = catalog.versions["created"].item
    for setting in _settings(failed.fields["command"], error.fields):
        rows = migration.successes.get(setting, [])
        places = range(bisect_left(rows, failed.created_at, key=created), len(rows))
        later = (rows[at] for at in places if rows[at] != failed.row)
        for _, earliest in groupby(later, created):
            return min(map(catalog.entity, earliest), key=lambda run: run.id)
    return None


def _needless(migration: Migration) -> None:
    """Types and file ids are made regular as they are written, and retries are worked out on
    reading, so no log holds what these would mend."""


RULES: Final[dict[str, Callable[[Migration], None]]] = {
    "normalize_entity_types": _needless,
    "backfill_error_resolution": backfill_error_resolution,
    "link_run_supersession": _needless,
    "scope_file_ids_by_project": _needless,
}
