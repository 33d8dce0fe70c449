"""Records to catalog rows. A tail, a checkpoint and a rebuild all go through `project`."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from eventstore.events import ASSERTED, Body, Event, Linked, Stated
from eventstore.log import Entry, Log, Position
from eventstore.stand_ins import substituted
from projections import derived
from projections.admission import ErasurePendingError, admit, logged_event
from projections.catalog import FOREVER, Catalog, append_rows, open_rows
from projections.columns import packed_json
from projections.edge_rows import NewEdges
from projections.entity import Edit, Entity, evolve, fold, follows
from projections.keys import hashed, node_of

_BATCH_RECORDS = 1_000  # More would not stay in the processor's cache.
_BATCH_BYTES = 4 << 20


class Projected(NamedTuple):
    """What the catalog's new rows stand for, in row order."""

    events: list[Event]
    entities: list[Entity]


def unprojected(log: Log, after: Position) -> Iterator[list[Entry]]:
    """The rest of the log in batches, with each masked copy in its original's place."""
    return (substituted(log, batch) for batch in batches(log.read(after)))


def batches(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    """Groups that are large enough to project quickly and small enough to hold."""
    while True:
        batch, size = [], 0
        for entry in islice(entries, _BATCH_RECORDS):
            batch.append(entry)
            if (size := size + len(entry.line)) > _BATCH_BYTES:
                break
        if not batch:
            return
        yield batch


def project(catalog: Catalog, log: Log, entries: Sequence[Entry]) -> Projected:
    """Add the records' rows. If this raises, the catalog is half updated and must be dropped."""
    catalog.records.extend([(entry.record.at, entry.offset) for entry in entries])
    events, changes, displaced = admit(catalog, log, entries)
    nodes = [node for _, _, node, _, _ in changes]
    batch = _Batch(catalog, log, nodes + [node_of(b.project, b.entity) for b in displaced.values()])
    for ordinal, seq, node, event, body in changes:
        if ordinal in displaced:
            batch.withdraw(ordinal, seq, displaced[ordinal])
        if not isinstance(body, Linked):
            batch.edit(ordinal, seq, node, event, body)
        if (type(body) is Stated or type(body) is Linked) and body.links:
            batch.edges.link(ordinal, seq, node, event, body)
    batch.finish()
    catalog.position = entries[-1].position
    return Projected(events, batch.entities)


class _Batch:
    """The rows that some events add, gathered so that the catalog is searched once for all."""

    def __init__(self, catalog: Catalog, log: Log, nodes: list[int]) -> None:
        self._catalog, self._log = catalog, log
        self._first_row = len(catalog.versions)
        self._latest = open_rows(catalog.versions, "node", nodes)
        self._edits: dict[int, tuple[Event, Body | None]] = {}
        self.entities: list[Entity] = []
        self._versions: list[tuple[Any, ...]] = []
        self._labels: list[tuple[int, int]] = []
        self.edges = NewEdges(catalog)

    def edit(self, ordinal: int, seq: int, node: int, event: Event, edit: Edit) -> None:
        before = self._current(node) if node in self._latest else None
        if before is None or follows(before, event):
            after = evolve(before, event, edit)
        elif (refolded := self._refold(node, ordinal)) is None:
            raise ErasurePendingError(seq)
        else:
            after = refolded
        if after is not before:
            self._add_version(ordinal, seq, node, before, after)

    def withdraw(self, ordinal: int, seq: int, said: Edit | Linked) -> None:
        """Take back what an event said, now that an earlier copy of it has come."""
        node = node_of(said.project, said.entity)
        if not isinstance(said, Linked) and (before := self._current(node)):
            gone = msgspec.structs.replace(before, type="", fields={}, heads=[], hidden=True)
            self._add_version(ordinal, seq, node, before, self._refold(node, ordinal) or gone)
        if isinstance(said, Stated | Linked) and said.links:
            self.edges.unlink(ordinal, seq, node, said)
            for standing, event, body in self._history(node, ordinal):
                if standing != ordinal and isinstance(body, Stated | Linked):
                    self.edges.link(standing, seq, node, event, body)

    def _add_version(
        self, ordinal: int, seq: int, node: int, before: Entity | None, after: Entity
    ) -> None:
        previous = self._latest.get(node, -1)
        row = self._latest[node] = self._first_row + len(self.entities)
        code, series = self._catalog.codes.add, derived.series(after)
        self.entities.append(after)
        self._versions.append(
            (
                node,
                after.created_at,
                after.updated_at,
                series,
                seq,
                FOREVER,
                previous,
                ordinal,
                code(after.project),
                code(after.type),
                after.hidden,
                after.by.via == ASSERTED,
            )
        )
        if after.type == "project":
            self._catalog.project_rows.append(row)
        labels, edges = derived.labels(after), derived.implied_edges(after, node)
        if series:
            labels.add(series)
        changed = edges
        if before is not None:
            labels -= derived.labels(before) | {derived.series(before)}
            old = derived.implied_edges(before, node)
            changed = {n: edge for n, edge in (old | edges).items() if edges.get(n) != old.get(n)}
        for label in labels:
            self._labels.append((label, node))
        for name, edge in changed.items():
            self.edges.imply(ordinal, seq, hashed(f"{node}\0{name}"), edge, name in edges)

    def finish(self) -> None:
        catalog = self._catalog
        if self._versions:
            append_rows(catalog.versions, self._versions)
            catalog.states.extend(*packed_json(self.entities))
            catalog.labels.extend(self._labels)
        self.edges.finish()

    def _current(self, node: int) -> Entity | None:
        if (row := self._latest.get(node)) is None:
            return None
        if row >= self._first_row:
            return self.entities[row - self._first_row]
        return self._catalog.entity(row)

    def _refold(self, node: int, last: int) -> Entity | None:
        """An event arrived out of order or concurrently: fold the entity's whole history."""
        history = self._history(node, last)
        return fold((event, body) for _, event, body in history if isinstance(body, Edit))

    def _history(self, node: int, last: int) -> Iterator[tuple[int, Event, Body | None]]:
        """Its events up to row `last`. Of several rows with one id, the latest outranks the rest."""
        events = self._catalog.events
        copies = sorted(events.find_all("id", events["id"][events.find("node", node)]).tolist())
        standing = {events["id"].item(ordinal): ordinal for ordinal in copies if ordinal <= last}
        for ordinal in standing.values():
            if events["node"].item(ordinal) != node:
                continue
            if ordinal not in self._edits:
                event = logged_event(self._catalog, self._log, ordinal)
                self._edits[ordinal] = event, event.decode()
            yield ordinal, *self._edits[ordinal]
