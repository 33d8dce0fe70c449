"""The store as a remote caller may know it. Every `Reader` of such a caller reads through this.

What its token does not cover is absent, so a tool needs no check of its own. A tool that goes
round the snapshot, to the catalog or the log, is refused rather than answered.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from eventstore.caller import Grant
from eventstore.checkout import Checkout
from eventstore.errors import HindlogError
from eventstore.events import Event
from projections import derived
from projections.columns import Array, Table, among
from projections.entity import Entity
from projections.projects import Directory, Project
from projections.snapshot import Snapshot

if TYPE_CHECKING:
    from projections.tables import Relations

# The parts of a projection that give nothing away but through a snapshot's rows.
_OPEN_PARTS = frozenset({"text", "traits", "vectors"})


def beyond_token() -> HindlogError:
    return HindlogError(
        "forbidden", "This reaches the whole store, and the token is limited to some projects."
    )


def remote_view(snapshot: Snapshot, grant: Grant) -> Snapshot:
    if isinstance(snapshot, _RemoteSnapshot):
        return snapshot
    return (_RemoteSnapshot if grant.projects is None else _LimitedSnapshot)(snapshot, grant)


class _RemoteDirectory(Directory):
    """It knows no folders, and the token says which project is the caller's own."""

    def __init__(self, entities: Iterable[Entity], grant: Grant) -> None:
        super().__init__(entities)
        self._home, self._is_limited = self.of_key(grant.home), grant.projects is not None
        for project in self.projects:
            project.roots.clear()

    def named(self, project_id: str) -> Project | None:
        """Even `personal`, which otherwise always exists, is absent unless it was granted."""
        project = super().named(project_id)
        if self._is_limited and not (project and (project.entity or project.key == self._home.key)):
            return None
        return project

    def of_checkout(self, checkout: Checkout | None) -> Project:
        return self._home


class _RemoteSnapshot(Snapshot):
    """All projects, but none of this machine's worktrees."""

    def __init__(self, whole: Snapshot, grant: Grant) -> None:
        super().__init__(whole.projection, whole.seq)
        self._whole, self._grant = whole, grant

    def at(self, seq: int) -> Snapshot:
        return remote_view(self._whole.at(seq), self._grant)

    @cached_property
    def directory(self) -> Directory:
        rows = self._holding(self.catalog.versions, np.array(self.catalog.project_rows, np.int64))
        return _RemoteDirectory(self.entities(rows), self._grant)

    def history(self, node: int) -> Array:
        rows = super().history(node)
        shown: Array = rows[self.covers(rows)]
        return shown

    def covers(self, rows: Array | slice) -> Array:
        covered: Array = ~self._internal[self.catalog.versions["type"][rows]]
        return covered

    @cached_property
    def _internal(self) -> Array:
        return self.catalog.codes.mask(derived.INTERNAL_TYPES)

    def _holds(self, table: Table, rows: Array | slice) -> Array:
        holds = super()._holds(table, rows)
        return holds & self.covers(rows) if table is self.catalog.versions else holds


class _LimitedSnapshot(_RemoteSnapshot):
    def __init__(self, whole: Snapshot, grant: Grant) -> None:
        super().__init__(whole, grant)
        granted = map(whole.directory.of_key, grant.projects or ())
        self.projects = sorted({key for project in granted for key in project.members})
        self._granted = self.catalog.codes.mask(self.projects)
        self.catalog = cast(Any, _GuardedCatalog(whole, self._granted))
        self.projection = cast(Any, _GuardedProjection(whole, self.catalog))

    def covers(self, rows: Array | slice) -> Array:
        projects = self.catalog.versions["project"][rows]
        covered: Array = super().covers(rows) & self._granted[projects]
        return covered

    def fields(self, rows: Array) -> Iterator[dict[str, Any]]:
        if not self.covers(rows).all():
            raise beyond_token()
        return self._whole.fields(rows)

    def event(self, ordinal: int) -> Event:
        event = self._whole.event(ordinal)
        if event.salt and getattr(event.decode(), "project", None) not in self.projects:
            raise beyond_token()
        return event

    def relations(self, only: Collection[str] | None = None) -> "Relations":
        granted = [key for key in self.projects if only is None or key in only]
        relations = self._whole.projection.relations()
        relations.move_to(self.seq, self.directory.ids, granted)
        return relations

    def _holds(self, table: Table, rows: Array | slice) -> Array:
        holds = super()._holds(table, rows)
        if table is self.catalog.edges:  # An edge's note may speak of either end.
            holds &= self._is_ours(table["source"][rows]) & self._is_ours(table["target"][rows])
        return holds

    def _is_ours(self, nodes: Array) -> Array:
        """True as well of a node that no entity has."""
        versions = self.catalog.versions
        rows = versions.find_all("node", nodes)
        return ~among(nodes, versions["node"][rows[~self.covers(rows)]])


class _GuardedCatalog:
    def __init__(self, whole: Snapshot, granted: Array) -> None:
        self._catalog, self._granted = whole.catalog, granted

    def __getattr__(self, name: str) -> Any:
        if name == "states":
            raise beyond_token()
        return getattr(self._catalog, name)

    def entity(self, row: int) -> Entity:
        if not self._granted[self._catalog.versions["project"].item(row)]:
            raise beyond_token()
        return self._catalog.entity(row)


class _GuardedProjection:
    def __init__(self, whole: Snapshot, catalog: Any) -> None:
        self._projection, self.catalog = whole.projection, catalog

    def __getattr__(self, name: str) -> Any:
        if name not in _OPEN_PARTS:
            raise beyond_token()
        return getattr(self._projection, name)
