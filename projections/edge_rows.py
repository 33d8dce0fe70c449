"""The edges that a batch of events adds. In each slot, the last writer wins."""

from typing import Any

from eventstore.events import INTERNAL, Event, Linked, Stated
from projections import derived
from projections.catalog import FOREVER, Catalog, append_rows, open_rows
from projections.columns import packed
from projections.keys import hashed


def link_slot(source: int, relation: str, target: int) -> int:
    return hashed(f"{source}\0{relation}\0{target}")


class NewEdges:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # slot, source, relation, target, clock (None if it always wins), seq, event, weight, present, note
        self._edges: list[tuple[int, int, str, int, int | None, int, int, float, bool, str]] = []

    def imply(
        self, ordinal: int, seq: int, slot: int, edge: tuple[int, str, int], present: bool
    ) -> None:
        """Set an edge that the fold has already decided."""
        source, relation, target = edge
        self._edges.append((slot, source, relation, target, None, seq, ordinal, 1.0, present, ""))

    def link(self, ordinal: int, seq: int, node: int, event: Event, body: Stated | Linked) -> None:
        for link in body.links:
            if (target := derived.node_for(link.to, body.project)) is not None:
                slot = link_slot(node, link.relation, target)
                edge = slot, node, link.relation, target, event.clock, seq, ordinal
                self._edges.append((*edge, link.weight, not link.removed, link.note))

    def unlink(self, ordinal: int, seq: int, node: int, body: Stated | Linked) -> None:
        for link in body.links:
            if (target := derived.node_for(link.to, body.project)) is not None:
                edge = node, link.relation, target
                self.imply(ordinal, seq, link_slot(*edge), edge, present=False)

    def finish(self) -> None:
        if not self._edges:
            return
        table = self._catalog.edges
        latest = open_rows(table, "slot", [edge[0] for edge in self._edges])
        first, code = len(table), self._catalog.codes.add
        rows: list[tuple[Any, ...]] = []
        notes = []
        for slot, source, relation, target, clock, seq, event, weight, present, note in self._edges:
            previous = latest.get(slot, -1)
            if previous >= 0 and clock is not None:
                held = rows[previous - first][3] if previous >= first else table["clock"][previous]
                if clock < held or (clock == held and self._loses_tie(event, previous, rows)):
                    continue
            latest[slot] = first + len(rows)
            ends = slot, source, target, clock or 0, seq, FOREVER, previous, event
            rows.append((*ends, code(relation), weight, present, relation.startswith(INTERNAL)))
            notes.append(note.encode())
        append_rows(table, rows)
        self._catalog.notes.extend(*packed(notes))

    def _loses_tie(self, event: int, previous: int, rows: list[tuple[Any, ...]]) -> bool:
        """Between equal clocks the ids decide, so that the order of arrival does not."""
        table, ids = self._catalog.edges, self._catalog.events["id"]
        rival = (
            rows[previous - len(table)][7] if previous >= len(table) else table["event"][previous]
        )
        return bool(ids[event] < ids[rival])
