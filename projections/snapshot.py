"""What a store knew at one `seq`. Every read goes through one of these."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from eventstore.events import Event
from projections import derived
from projections.admission import logged_event
from projections.columns import Array, Table, integers
from projections.edge_rows import link_slot
from projections.entity import Entity
from projections.keys import hashed, label_of, node_of
from projections.projection import Projection
from projections.projects import Directory
from projections.text_index import RowFilter

if TYPE_CHECKING:
    from projections.tables import Relations

Nodes = Sequence[int] | Array
End = Literal["source", "target"]


class Scope(Struct, frozen=True):
    """Which entities a search covers. None is all."""

    projects: Collection[str] | None = None  # Keys.
    types: Collection[str] | None = None
    asserted: bool = False  # Nothing captured or imported.
    old_output_rows: int = 0  # Among this many first rows, no run that was captured or imported.


class Edge(NamedTuple):
    source: int
    relation: str
    target: int
    weight: float
    note: str
    row: int

    def far_from(self, end: End) -> int:
        return self.target if end == "source" else self.source


class _Fields(Struct, gc=False):
    fields: dict[str, Any]


_decode_fields = msgspec.json.Decoder(_Fields).decode


class Snapshot:
    def __init__(self, projection: Projection, seq: int) -> None:
        self.projection, self.catalog, self.seq = projection, projection.catalog, seq
        self.vectors = projection.vectors

    def at(self, seq: int) -> "Snapshot":
        """Another moment, for the same caller."""
        return Snapshot(self.projection, seq)

    @cached_property
    def directory(self) -> Directory:
        rows, known = self.catalog.project_rows, self.projection.directories
        count = bisect_left(rows, self.row_limit)
        if count not in known:
            if len(known) > 8:
                known.clear()
            current = self._holding(self.catalog.versions, integers(rows[:count]))
            known[count] = Directory(self.entities(current))
        return known[count]

    @cached_property
    def row_limit(self) -> int:
        """How many versions there were."""
        if self.seq == self.catalog.position.seq:
            return len(self.catalog.versions)
        return bisect_left(self.catalog.versions["seq"], self.seq + 1)

    @property
    def received_at(self) -> int:
        return self.catalog.records["at"].item(self.seq - 1) if self.seq else 0

    # Entities

    def entity(self, project: str, key: str, hidden: bool = False) -> Entity | None:
        return self.at_node(node_of(project, key), hidden)

    def at_node(self, node: int, hidden: bool = False) -> Entity | None:
        """With `hidden`, one that is retracted is given too."""
        rows = self.history(node)
        entity = self.catalog.entity(rows.item(-1)) if len(rows) else None
        return entity if entity and entity.type and (hidden or not entity.hidden) else None

    def history(self, node: int) -> Array:
        """The rows of an entity's versions, oldest first."""
        rows = self.catalog.versions.find("node", node)
        return rows[: rows.searchsorted(self.row_limit)]

    def entities(self, rows: Array | Iterable[int]) -> list[Entity]:
        return self.catalog.entities(rows if isinstance(rows, np.ndarray) else integers([*rows]))

    def fields(self, rows: Array) -> Iterator[dict[str, Any]]:
        """For a scan. So long as they are not kept, they cost a fraction of whole entities."""
        return (_decode_fields(state).fields for state in self.catalog.states.take(rows))

    def names(self, column: Literal["project", "type"], rows: Array) -> Iterator[str]:
        return map(
            self.catalog.codes.names.__getitem__, self.catalog.versions[column][rows].tolist()
        )

    def rows_of(self, nodes: Nodes, hidden: bool = False) -> Array:
        """The current row of each of the nodes that has one, in no set order."""
        versions = self.catalog.versions
        rows = self._holding(versions, versions.find_all("node", nodes))
        return rows if hidden else rows[~versions["hidden"][rows]]

    def named(self, name: str, hidden: bool = False) -> list[Entity]:
        """Those whose id, name, path or qualified name is this, ignoring case."""
        wanted = name.casefold()
        candidates = self.entities(np.sort(self.labelled(label_of(name), hidden)))
        return [e for e in candidates if wanted in map(str.casefold, derived.names(e)) and e.type]

    def labelled(self, label: int, hidden: bool = False) -> Array:
        """The current rows of entities that have, or once had, the label."""
        labels = self.catalog.labels
        nodes = labels["node"][labels.find("label", label)]
        return self.rows_of(nodes, hidden) if len(nodes) else nodes

    def in_series(self, series: int) -> Array:
        """The rows of the runs or failures that are alike, in order of time."""
        rows, versions = self.labelled(series), self.catalog.versions
        rows = rows[versions["series"][rows] == series]
        return integers(rows[np.lexsort((versions["node"][rows], versions["created"][rows]))])

    def rows_in(self, scope: Scope) -> Array:
        """Every current row of the scope, oldest first. This scans."""
        return self.row_filter(scope).keep(slice(0, self.row_limit)).nonzero()[0]

    def row_filter(self, scope: Scope) -> RowFilter:
        versions, codes = self.catalog.versions, self.catalog.codes
        wanted = {"project": scope.projects, "type": scope.types}
        masks = {column: codes.mask(names) for column, names in wanted.items() if names is not None}
        allowed = {column: mask.nonzero()[0].tolist() for column, mask in masks.items()}
        masks.setdefault("type", ~codes.mask(derived.INTERNAL_TYPES))
        if scope.asserted:
            allowed["asserted"] = [1]
        run = codes.of("tool-run")

        def passes(rows: Array | slice) -> Array:
            kept: Array = self._holds(versions, rows) & ~versions["hidden"][rows]
            for column, mask in masks.items():
                kept &= mask[versions[column][rows]]
            if scope.asserted:
                kept &= versions["asserted"][rows]
            elif scope.old_output_rows:
                is_old = versions["seq"][rows] <= versions["seq"].item(scope.old_output_rows - 1)
                kept &= ~is_old | (versions["type"][rows] != run) | versions["asserted"][rows]
            return kept

        # If it called itself, the cycle would keep the checkpoint mapped, and on Windows undeletable.
        def keep(rows: Array | slice) -> Array:
            if not isinstance(rows, slice) or scope.types is None:
                return passes(rows)
            kept: Array = masks["type"].take(versions["type"][rows])  # One pass leaves few rows.
            kept[kept] = passes(kept.nonzero()[0] + rows.start)
            return kept

        return RowFilter(keep, self.row_limit, allowed, (run, scope.old_output_rows))

    # Edges

    def edge_rows(self, end: End, nodes: Nodes, relation: str | None = None) -> Array:
        """The rows of the edges that have one of the nodes at that end, oldest first."""
        edges = self.catalog.edges
        if relation is None:
            rows = edges.find_all(end, nodes)
        elif (code := self.catalog.codes.of(relation)) < 0:
            return integers()
        else:
            rows = edges.find_all(end, nodes)
            rows = rows[edges["relation"][rows] == code]
        if not len(rows):
            return rows
        return np.sort(
            rows[self._holds(edges, rows) & edges["present"][rows] & ~edges["internal"][rows]]
        )

    def edges(self, end: End, node: int, relation: str | None = None) -> list[Edge]:
        """The entity at the other end may be hidden or unknown."""
        return [self.edge(row) for row in self.edge_rows(end, [node], relation).tolist()]

    def link(self, source: int, relation: str, target: int) -> Edge | None:
        """The edge that a `Link` made, if it stands."""
        edges = self.catalog.edges
        rows = self._holding(edges, edges.find("slot", link_slot(source, relation, target)))
        return self.edge(rows.item(0)) if edges["present"][rows].any() else None

    def edge(self, row: int) -> Edge:
        edges = self.catalog.edges
        relation = self.catalog.codes.names[edges["relation"].item(row)]
        source, target = edges["source"].item(row), edges["target"].item(row)
        weight, note = round(edges["weight"].item(row), 6), self.catalog.notes[row].decode()
        return Edge(source, relation, target, weight, note, row)

    # Events

    def has_event(self, event_id: str) -> bool:
        """Whether it was ever logged or named by a purge. An erased event counts."""
        is_held = len(self.catalog.events.find("id", hashed(event_id)))
        return bool(is_held) or self.was_erased(event_id)

    def was_erased(self, event_id: str) -> bool:
        return bool(len(self.catalog.erasures.find("id", hashed(event_id))))

    def event(self, ordinal: int) -> Event:
        return logged_event(self.catalog, self.projection.log, ordinal)

    # Text and SQL

    def search(self, weights: Mapping[str, float], scope: Scope, limit: int) -> tuple[Array, Array]:
        return self.projection.text.search(weights, self.row_filter(scope), limit)

    def relations(self, only: Collection[str] | None = None) -> "Relations":
        """The DuckDB views, which show this moment until they are asked for again.

        `only` holds the keys of the projects in view.
        """
        relations = self.projection.relations()
        relations.move_to(self.seq, self.directory.ids, only)
        return relations

    def sql(self, query: str, parameters: Any = None) -> list[tuple[Any, ...]]:
        return self.relations().fetch(query, parameters)

    def _holds(self, table: Table, rows: Array | slice) -> Array:
        holds: Array = (table["seq"][rows] <= self.seq) & (table["until"][rows] > self.seq)
        return holds

    def _holding(self, table: Table, rows: Array) -> Array:
        holding: Array = rows[self._holds(table, rows)]
        return holding
